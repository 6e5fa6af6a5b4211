//! Schedules tasks on the warps of a workgroup, and allocates their arrays in its workspace.
//!
//! A workgroup computes one tile of rows, and each number in it is a `vec4f` of four rows: a quad. It runs in rounds.
//! In a round each warp follows its own instruction, and a barrier ends the round, so independent tasks overlap.

use std::collections::BTreeMap;

use super::super::shaders::Workgroup;
use super::super::{Word, to_words};
use super::fusion::{Location, MAX_COEFFICIENTS, MAX_OPERANDS, Operand, Task, TaskList, Work};
use super::layers::{Layers, PRODUCT_UNROLL};
use super::pass::{Destination, Source};

/// The most parts that the inner axis of a product is split into.
const MAX_SPLIT_COUNT: usize = 16;
/// The shader's loops. On a software device each counts one iteration in every round, even where it is not entered.
const LOOP_COUNT: usize = 8;

/// The instruction kinds of `fused.wgsl`.
#[derive(Clone, Copy)]
enum Kind {
    Elementwise = 1,
    Product,
    Fold,
    Load,
    Store,
}

/// The `Instruction` of `fused.wgsl`.
type Instruction = [u32; 12];

#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub workgroup: Workgroup,
    pub layers: &'a Layers,
    /// A power of two, at most the lane count.
    pub quad_count: usize,
    /// Tasks may run this far ahead of the first unfinished one. More overlap needs more workspace.
    pub lookahead: usize,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// One for each round and warp.
    pub instructions: Vec<Instruction>,
    /// An upper bound on the loop iterations of a thread, for each round.
    pub loop_iterations: Vec<usize>,
    /// The entries of the workspace that it uses for each quad.
    pub workspace_size: usize,
}

/// The free ranges of a workspace: their ends, by their starts.
struct Allocator(BTreeMap<usize, usize>);

impl Allocator {
    fn allocate(&mut self, width: usize) -> Option<usize> {
        let (&start, &end) = self.0.iter().find(|&(start, end)| end - start >= width)?;
        self.0.remove(&start);
        self.0.extend((start + width < end).then_some((start + width, end)));
        Some(start)
    }

    fn release(&mut self, start: usize, width: usize) {
        let end = self.0.remove(&(start + width)).unwrap_or(start + width);
        let previous = self.0.range(..start).next_back().filter(|&(_, &end)| end == start);
        self.0.insert(previous.map_or(start, |(&start, _)| start), end);
    }
}

/// How a task divides into items, each of which one thread computes for one quad.
#[derive(Clone, Copy)]
struct Division {
    item_count: usize,
    /// The iterations of an item's inner loop.
    inner_iterations: usize,
}

impl Tile<'_> {
    /// The entries that the workspace has for each quad.
    fn get_capacity(&self) -> usize {
        self.workgroup.memory_size.map_or(u32::MAX as usize, |size| size / 4 / self.quad_count)
    }

    fn count_items_per_warp(&self) -> usize {
        self.workgroup.lane_count / self.quad_count
    }

    /// The inputs of each part of a product. A product with few outputs is split, so that all warps take part.
    fn choose_split_length(&self, input_width: usize, output_width: usize) -> usize {
        let item_capacity = self.count_items_per_warp() * self.workgroup.warp_count;
        let split_count = (item_capacity / output_width.div_ceil(4)).min(self.get_capacity() / 3 / output_width);
        input_width
            .div_ceil(split_count.clamp(1, MAX_SPLIT_COUNT))
            .max(2 * PRODUCT_UNROLL)
            .next_multiple_of(PRODUCT_UNROLL)
    }

    fn count_splits(&self, input_width: usize, output_width: usize) -> usize {
        input_width.div_ceil(self.choose_split_length(input_width, output_width)).max(1)
    }

    /// Lets each split product write partial sums, and adds the task that folds them.
    fn split_products(&self, list: &TaskList) -> TaskList {
        let mut split = TaskList { tasks: Vec::new(), ..list.clone() };
        for task in &list.tasks {
            split.tasks.push(task.clone());
            let Work::Product { input_width, .. } = task.work else { continue };
            let length = self.count_splits(input_width, task.width) * task.width;
            if length > task.width {
                let location = split.add_array(length);
                split.tasks.last_mut().expect("it was just added").result = Some(location);
                let operands = vec![Operand { location, is_broadcast: false }];
                split.tasks.push(Task { work: Work::Fold { length }, operands, ..task.clone() });
            }
        }
        split
    }

    fn divide_task(&self, task: &Task) -> Division {
        match task.work {
            Work::Product { input_width, .. } => Division {
                item_count: task.width.div_ceil(4) * self.count_splits(input_width, task.width),
                inner_iterations: self.choose_split_length(input_width, task.width) / PRODUCT_UNROLL,
            },
            Work::Fold { length } => Division { item_count: task.width, inner_iterations: length.div_ceil(task.width) },
            _ => Division { item_count: task.width, inner_iterations: 0 },
        }
    }

    /// The instruction for all of a task's items. `resolve` gives the index of a location in the workspace.
    fn encode_task(&self, task: &Task, resolve: impl Fn(Location) -> usize) -> Instruction {
        let mut operands = [0; MAX_OPERANDS];
        operands.iter_mut().zip(&task.operands).for_each(|(word, x)| *word = resolve(x.location).to_word());
        let x = operands[0];
        let (kind, options, operands, extra) = match task.work {
            Work::Elementwise { case, ref coefficients } => {
                let mut extra = [0; MAX_COEFFICIENTS + 1];
                extra.iter_mut().zip(coefficients).for_each(|(word, argument)| *word = argument.to_word());
                let broadcast_mask =
                    task.operands.iter().rev().fold(0, |mask, x| mask << 1 | u32::from(x.is_broadcast));
                extra[MAX_COEFFICIENTS] =
                    broadcast_mask | task.operands.len().to_word() << 4 | coefficients.len().to_word() << 8;
                (Kind::Elementwise, case, operands, extra)
            }
            Work::Product { product, input_width } => {
                let operands = to_words![x, self.layers.get_packed_offset(product), input_width, task.width];
                (
                    Kind::Product,
                    0,
                    operands,
                    to_words![self.choose_split_length(input_width, task.width), 0u32, 0u32, 0u32],
                )
            }
            Work::Fold { length } => (Kind::Fold, 0, to_words![x, length, task.width, 0u32], [0; 4]),
            Work::Load { load, is_first_step_only } => {
                let (source, index) = match load.source {
                    Source::Tape(offset) => (0, offset.to_word()),
                    Source::Port(port) => (1, port.to_word()),
                    Source::Scalars(argument) => (2, argument.to_word()),
                    Source::Noise(index) => (3, index),
                    Source::Fill(value) => (4, value.to_word()),
                };
                (Kind::Load, source, to_words![index, task.width, load.is_masked, is_first_step_only], [0; 4])
            }
            Work::Store(Destination::Tape(offset)) => (Kind::Store, 0, to_words![x, offset, 0u32, 0u32], [0; 4]),
            Work::Store(Destination::Port(port)) => (Kind::Store, 1, to_words![x, port, 0u32, 0u32], [0; 4]),
        };
        let header = to_words![kind as usize | options << 4, 0u32, 0u32, task.result.map_or(0, resolve)];
        *[header, operands, extra].as_flattened().as_array().expect("three times four words")
    }

    /// Appends the rounds of `list` to `schedule`. Returns nothing if its arrays do not fit in the workspace.
    pub fn schedule_tasks(&self, list: &TaskList, schedule: &mut Schedule) -> Option<()> {
        let TaskList { tasks, array_widths, carry } = self.split_products(list);
        let warp_count = self.workgroup.warp_count;
        let mut allocator = Allocator(BTreeMap::from([(0, self.get_capacity())]));
        let mut offsets: Vec<Option<usize>> = vec![None; array_widths.len()];
        let mut writer_counts = vec![0; array_widths.len()];
        let mut reader_counts = vec![0; array_widths.len()];
        for (index, task) in tasks.iter().enumerate() {
            task.operands.iter().for_each(|x| reader_counts[x.location.array] += 1);
            let is_carry_update = carry.is_some() && index + 1 == tasks.len();
            task.result.iter().filter(|_| !is_carry_update).for_each(|result| writer_counts[result.array] += 1);
        }
        if let Some(array) = carry {
            offsets[array] = Some(allocator.allocate(array_widths[array])?);
            reader_counts[array] += 1;
        }

        let is_load = |task: &Task| matches!(task.work, Work::Load { .. });
        let mut is_done = vec![false; tasks.len()];
        let mut first = 0;
        while first < tasks.len() {
            // Loads wait for memory, so they share rounds: they run only when one of them holds up all else.
            let is_loading = is_load(&tasks[first]);
            let end = if carry.is_some() && first + 1 < tasks.len() { tasks.len() - 1 } else { tasks.len() };
            let mut round: Vec<Instruction> = Vec::new();
            let mut started = Vec::new();
            let mut loop_iterations = 0;
            for index in (first..end.min(first + self.lookahead)).filter(|&index| !is_done[index]) {
                let task = &tasks[index];
                let Division { item_count, inner_iterations } = self.divide_task(task);
                let chunk_count = item_count.div_ceil(self.count_items_per_warp());
                let chunks_per_warp = chunk_count.div_ceil(warp_count);
                if is_load(task) && !is_loading
                    || round.len() + chunk_count.div_ceil(chunks_per_warp) > warp_count
                    || task.operands.iter().any(|x| writer_counts[x.location.array] > 0)
                {
                    continue;
                }
                if let Some(Location { array, .. }) = task.result {
                    offsets[array] = offsets[array].or_else(|| allocator.allocate(array_widths[array]));
                    match offsets[array] {
                        Some(offset) => {
                            schedule.workspace_size = schedule.workspace_size.max(offset + array_widths[array])
                        }
                        None => continue,
                    }
                }
                let resolve = |location: Location| offsets[location.array].expect("it has a writer") + location.start;
                let mut instruction = self.encode_task(task, resolve);
                let items_per_warp = chunks_per_warp * self.count_items_per_warp();
                for start in (0..item_count).step_by(items_per_warp) {
                    instruction[1..3].copy_from_slice(&to_words![start, item_count.min(start + items_per_warp)]);
                    round.push(instruction);
                }
                loop_iterations = loop_iterations.max((chunks_per_warp + 1) * (inner_iterations + 2));
                started.push(index);
            }
            if started.is_empty() {
                return None;
            }
            for index in started {
                is_done[index] = true;
                let task = &tasks[index];
                task.result.iter().for_each(|result| {
                    writer_counts[result.array] = usize::saturating_sub(writer_counts[result.array], 1)
                });
                for array in task.operands.iter().map(|x| x.location.array) {
                    reader_counts[array] -= 1;
                    if reader_counts[array] == 0 {
                        allocator.release(offsets[array].expect("it has a writer"), array_widths[array]);
                    }
                }
            }
            first += is_done[first..].iter().take_while(|&&is_done| is_done).count();
            round.resize(warp_count, [0; 12]);
            schedule.instructions.extend(round);
            schedule.loop_iterations.push(LOOP_COUNT + loop_iterations);
        }
        Some(())
    }
}
