//! Adam on a GPU, which holds the weights, their gradient, the moments and the running average.
//!
//! An update is two launches. The first writes partial sums of the squared gradient and of the loss to a log. The
//! second reads them, decides whether to skip, clips and updates. The host reads the log once for many steps.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::adam::{BETA_1, BETA_2, EPSILON};
use super::checkpoint::State;
use super::optimizer::{Optimizer, StepLoss, UpdateRequest};
use crate::backend::gpu::{Binding, Buffer, DeviceSum, Gpu, ResidentWeights, Shader, Word, to_words};
use crate::backend::gradient::describe_missing_gradient;
use crate::{Result, TrainConfig, Weights, require, sum_terms};

/// The words of the log.
const LOG_SIZE: usize = 1 << 16;
/// The words of an entry before its partial sums: two update counts, and whether the update was applied.
const HEADER_SIZE: usize = 3;
/// The log is read after this time, which bounds the delay of progress reports and of a divergence's detection.
const LOG_INTERVAL: Duration = Duration::from_millis(200);
/// The arrays that one launch of `reduce.wgsl` reads.
const SOURCE_COUNT: usize = 4;
/// An array is summed in parts of at least this many numbers, and in at most `MAX_PART_COUNT` parts.
const MIN_PART_SIZE: usize = 1 << 11;
const MAX_PART_COUNT: usize = 128;
/// The gradient is scaled by this before it is squared, so that a large one is clipped and does not overflow.
const NORM_SCALE: f64 = 1.0 / (1 << 24) as f64;

/// A loss term as a function of an entry's partial sums.
struct LoggedTerm {
    name: &'static str,
    constant: f64,
    /// The factor of each range of the log.
    parts: Vec<(f64, Range<usize>)>,
}

struct LoggedStep {
    entry: usize,
    terms: Vec<LoggedTerm>,
}

pub(super) struct DeviceOptimizer<'a> {
    config: &'a TrainConfig,
    gpu: Arc<Gpu>,
    weights: ResidentWeights,
    group_ranges: [Range<usize>; 2],
    groups: Buffer,
    first_moment: Buffer,
    second_moment: Buffer,
    average: Buffer,
    log: Buffer,
    /// The last entry of the log.
    last_entry: Range<usize>,
    logged_steps: Vec<LoggedStep>,
    losses: Vec<Option<StepLoss>>,
    last_read: Instant,
}

/// The sums of one update, which follow each other in the log.
struct Reductions<'a> {
    sources: Vec<Binding<'a>>,
    /// The `Job`s of `reduce.wgsl`, by source.
    jobs: Vec<Vec<[u32; 4]>>,
    end: usize,
}

impl<'a> Reductions<'a> {
    fn add_source(&mut self, source: Binding<'a>) {
        self.sources.push(source);
        self.jobs.push(Vec::new());
    }

    /// Sums `range` of the last source, and returns where its partial sums are in the log.
    fn add_sum(&mut self, range: Range<usize>, square_scale: f64) -> Range<usize> {
        let source = self.sources.len() - 1;
        let part_size = range.len().div_ceil(MAX_PART_COUNT).max(MIN_PART_SIZE);
        let first = self.end;
        for start in range.clone().step_by(part_size) {
            self.jobs[source].push(to_words![
                source % SOURCE_COUNT,
                start,
                range.end.min(start + part_size),
                square_scale
            ]);
            self.end += 1;
        }
        first..self.end
    }

    fn dispatch(&self, gpu: &Gpu, log: &Buffer) -> Result<()> {
        let mut offset = self.end - self.jobs.iter().map(Vec::len).sum::<usize>();
        for (sources, jobs) in self.sources.chunks(SOURCE_COUNT).zip(self.jobs.chunks(SOURCE_COUNT)) {
            let jobs = jobs.concat();
            let arguments = [&[offset.to_word()], jobs.as_flattened()].concat();
            let mut bindings = vec![Binding::Host(&arguments), Binding::Buffer(log)];
            bindings.extend(sources.iter().cycle().take(SOURCE_COUNT));
            gpu.dispatch(&Shader::Reduce, jobs.len(), &bindings)?;
            offset += jobs.len();
        }
        Ok(())
    }
}

impl<'a> DeviceOptimizer<'a> {
    pub fn new(config: &'a TrainConfig, weights: &Weights, gpu: &Arc<Gpu>, state: &State) -> Result<Self> {
        let mut groups = vec![2; weights.count()];
        for (group, range) in (0..).zip(weights.groups()) {
            weights.split_at_buffers(range).for_each(|range| groups[range].fill(group));
        }
        let upload = |values: &[f32]| gpu.upload(bytemuck::cast_slice(values));
        let mut optimizer = Self {
            config,
            gpu: gpu.clone(),
            group_ranges: weights.groups(),
            groups: gpu.upload(&groups)?,
            first_moment: upload(&state.first_moment)?,
            second_moment: upload(&state.second_moment)?,
            average: upload(&state.average)?,
            log: gpu.allocate(LOG_SIZE)?,
            weights: weights.make_resident(gpu)?,
            last_entry: 0..HEADER_SIZE,
            logged_steps: Vec::new(),
            losses: Vec::new(),
            last_read: Instant::now(),
        };
        optimizer.reset_log(state)?;
        Ok(optimizer)
    }

    fn reset_log(&mut self, state: &State) -> Result<()> {
        self.last_entry = 0..HEADER_SIZE;
        self.last_read = Instant::now();
        Ok(self.gpu.write(&self.log, 0, &state.counters.updates.map(Word::to_word))?)
    }

    fn read_log(&mut self, state: &mut State) -> Result<()> {
        let log = self.gpu.download(&self.log, 0..self.last_entry.end)?;
        state.counters.updates = [0, 1].map(|group| log[self.last_entry.start + group].to_bits() as usize);
        for LoggedStep { entry, terms } in self.logged_steps.drain(..) {
            let evaluate = |LoggedTerm { name, constant, parts }| {
                let sum_part = |(factor, range): (f64, Range<usize>)| {
                    factor * log[range].iter().copied().map(f64::from).sum::<f64>()
                };
                (name, constant + parts.into_iter().map(sum_part).sum::<f64>())
            };
            let terms: Vec<_> = terms.into_iter().map(evaluate).collect();
            let total = terms.iter().map(|(_, value)| value).sum();
            self.losses.push((log[entry + 2].to_bits() == 1).then_some(StepLoss { total, terms }));
        }
        self.reset_log(state)
    }
}

impl Optimizer for DeviceOptimizer<'_> {
    fn apply_update(&mut self, state: &mut State, request: UpdateRequest) -> Result<()> {
        let sums = request.terms.iter().map(|term| DeviceSum::from_scalar(&term.value));
        let sums = sums.collect::<Result<Vec<_>, _>>()?;
        let loss = DeviceSum::from_scalar(&sum_terms(request.terms)?)?;
        if !loss.get_anchor().map_or(Ok(false), |anchor| self.weights.accumulate_gradient(anchor))? {
            return Err(describe_missing_gradient());
        }
        let max_entry_size = HEADER_SIZE + MAX_PART_COUNT * (2 + loss.terms.len());
        require!(
            max_entry_size < LOG_SIZE,
            "the loss has {} sums, too many for a GPU; use --device cpu",
            loss.terms.len()
        );
        if self.last_entry.end + max_entry_size > LOG_SIZE {
            self.read_log(state)?;
        }

        let entry = self.last_entry.end;
        let weights = self.weights.get_values_mut();
        let gradient = Binding::Buffer(&self.weights.gradient);
        let mut reductions = Reductions { sources: Vec::new(), jobs: Vec::new(), end: entry + HEADER_SIZE };
        reductions.add_source(gradient);
        let [_, auxiliary_norm] = self.group_ranges.clone().map(|range| reductions.add_sum(range, NORM_SCALE));
        let mut terms = Vec::new();
        for (term, sum) in request.terms.iter().zip(&sums) {
            let parts = sum.terms.iter().map(|part| {
                reductions.add_source(part.array.get_binding());
                let start = part.array.get_offset();
                (part.factor, reductions.add_sum(start..start + part.array.count_values(), 0.0))
            });
            terms.push(LoggedTerm { name: term.name, constant: sum.constant, parts: parts.collect() });
        }
        reductions.dispatch(&self.gpu, &self.log)?;

        let weight_count = self.group_ranges[1].end;
        let workgroup_count = Shader::count_workgroups(weight_count).clamp(1, 1024);
        let [is_main_updated, is_auxiliary_updated] = request.is_group_updated.map(u32::from);
        let arguments = to_words![
            weight_count,
            workgroup_count * Shader::WORKGROUP_SIZE,
            self.last_entry.start,
            entry,
            auxiliary_norm.start,
            auxiliary_norm.end,
            reductions.end,
            is_main_updated | is_auxiliary_updated << 1,
            loss.terms.iter().map(|term| term.factor).chain([loss.constant]).all(f64::is_finite),
            request.rate,
            self.config.clip * NORM_SCALE,
            1.0 - request.rate * self.config.weight_decay,
            f64::from(request.average_fraction),
            f64::from(BETA_1),
            f64::from(BETA_2),
            f64::from(BETA_1).ln(),
            f64::from(BETA_2).ln(),
            f64::from(EPSILON)
        ];
        let mut bindings = vec![Binding::Host(&arguments)];
        bindings.extend([&self.log, &self.groups, &weights].map(Binding::Buffer));
        bindings.push(gradient);
        bindings.extend([&self.first_moment, &self.second_moment, &self.average].map(Binding::Buffer));
        self.gpu.dispatch(&Shader::Adam, workgroup_count, &bindings)?;
        self.last_entry = entry..reductions.end;
        self.logged_steps.extend(request.is_step.then_some(LoggedStep { entry, terms }));
        Ok(())
    }

    fn is_log_due(&self) -> bool {
        !self.losses.is_empty() || self.last_read.elapsed() >= LOG_INTERVAL
    }

    fn take_losses(&mut self, state: &mut State) -> Result<Vec<Option<StepLoss>>> {
        self.read_log(state)?;
        Ok(std::mem::take(&mut self.losses))
    }

    fn store_state(&self, state: &mut State, with_moments: bool) -> Result<()> {
        let download = |buffer| self.gpu.download(buffer, 0..self.group_ranges[1].end);
        if with_moments {
            state.first_moment = download(&self.first_moment)?;
            state.second_moment = download(&self.second_moment)?;
        }
        if self.config.average_over > 1 {
            state.average = download(&self.average)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.weights.copy_to_host()?)
    }
}
