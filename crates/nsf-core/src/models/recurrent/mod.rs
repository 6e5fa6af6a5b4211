//! A flow that is conditioned on the history, for series that are partly observed or have many variables.
//!
//! ```text
//! y_c(t + Δ) = location + scale · Q(n_c(Δ) | rows up to t, Δ, c),      n a standard Gaussian process
//! ```
//!
//! Q is a [`QuantileSpline`] whose knots the networks give, so any future time takes one pass, and no sample is fed
//! back. The [`Anchor`] (location, scale) is another model's forecast, which this one then corrects by a bounded
//! amount; with zero weights it changes nothing. Standing alone, the anchor is (0, 1).

mod batch;
mod bounds;
mod calendar;
mod dependence;
mod lags;
mod network;

use std::ops::Range;
use std::path::Path;

use nsf_nn::{Builder, Result, Step, Stream, Tensor, Weights, require};
use serde::{Deserialize, Serialize};

pub use self::batch::{Anchor, RecurrentBatch};
pub use self::calendar::CalendarConfig;
use self::network::{NetworkInputs, RecurrentNetwork};
use crate::data::rows::{from_rows, to_vec};
use crate::data::series::{Dataset, Series};
use crate::distribution::check_layers;
use crate::distribution::quantile_spline::{KNOT_COUNT, QuantileSpline};
use crate::is_default;
use crate::models::forecaster::{Forecaster, Query, load};
use crate::transition::context::CovariateConfig;

const KIND: &str = "recurrent-nsf";
const MAX_CHANNELS: usize = 256;

/// The settings of a [`RecurrentNsf`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RecurrentConfig {
    /// The width of the GRU and of the trunk.
    pub width: usize,
    /// Numbers that the trunk passes to the head for each channel.
    pub code: usize,
    /// Hidden widths of the head, which all channels have in common.
    pub head: Vec<usize>,
    /// Rows that the GRU reads.
    pub rows: usize,
    /// Windows in a training step.
    pub batch: usize,
    /// In training, each row predicts one of this many rows after it.
    pub lookahead: usize,
    /// Whether that choice favours near rows, so that each doubling of the distance is as likely.
    #[serde(skip_serializing_if = "is_default")]
    pub log_uniform: bool,
    /// A typical time step.
    pub time_scale: f64,
    /// The longest time step that training covers. A longer one is read as this one.
    pub horizon: f64,
    /// What else the distribution depends on.
    pub known: CovariateConfig,
    /// Whether the networks also read the one-step errors of the model that gives the anchors.
    pub residuals: bool,
    /// Whether the head also reads each channel's recent volatility and repeats, and for each period of `known`,
    /// the channel's earlier values near the target's phase; and whether the GRU reads each value's deviation from
    /// its moving average.
    #[serde(skip_serializing_if = "is_default")]
    pub extended_lags: bool,
    /// Whether a channel's least or greatest training value, if it is frequent, becomes a bound with a point mass.
    #[serde(skip_serializing_if = "is_default")]
    pub bounds: bool,
    /// If given, the head reads the mean and the standard deviation of all training series at the target's time.
    #[serde(skip_serializing_if = "is_default")]
    pub calendar: Option<CalendarConfig>,
    /// If given, this many networks train side by side from different first weights, and their quantiles are averaged.
    #[serde(skip_serializing_if = "is_default")]
    pub ensemble: Option<usize>,
}

impl Default for RecurrentConfig {
    fn default() -> Self {
        Self {
            width: 64,
            code: 12,
            head: vec![32; 2],
            rows: 48,
            batch: 32,
            lookahead: 8,
            log_uniform: false,
            time_scale: 0.1,
            horizon: 1.0,
            known: CovariateConfig::default(),
            residuals: false,
            extended_lags: false,
            bounds: false,
            calendar: None,
            ensemble: None,
        }
    }
}

impl RecurrentConfig {
    /// The rows that the GRU reads for a forecast from the row `origin`.
    pub fn select_context(&self, origin: usize) -> Range<usize> {
        (origin + 1).saturating_sub(self.rows)..origin + 1
    }

    /// The rows of a training window that holds `row`, in a series of `length` rows.
    pub fn select_window(&self, row: usize, length: usize) -> Range<usize> {
        let start = row.saturating_sub(self.rows / 2).min(length.saturating_sub(self.rows));
        start..length.min(start + self.rows)
    }

    /// The distance of a training target from its origin, which `row_count` rows follow.
    fn sample_lag(&self, row_count: usize, rng: &mut Stream) -> usize {
        let max_lag = self.lookahead.min(row_count);
        match self.log_uniform {
            true => ((max_lag as f64 + 1.0).powf(rng.uniform(0.0, 1.0)) as usize).min(max_lag),
            false => 1 + rng.below(max_lag),
        }
    }

    fn check(&self, channels: usize) -> Result<()> {
        require!(
            (1..=MAX_CHANNELS).contains(&channels),
            "there are {channels} channels, but the limits are 1 and {MAX_CHANNELS}"
        );
        check_layers("width and code", &[self.width, self.code])?;
        check_layers("head", &self.head)?;
        for (name, count) in [("rows", self.rows), ("batch", self.batch), ("lookahead", self.lookahead)] {
            require!((1..=1 << 16).contains(&count), "{name} is {count}, but must be from 1 to 65,536");
        }
        for (name, value) in [("time_scale", self.time_scale), ("horizon", self.horizon)] {
            require!(value > 0.0 && value.is_finite(), "{name} is {value}, but must be a positive number");
        }
        require!(self.ensemble.is_none_or(|count| (1..=64).contains(&count)), "ensemble must be from 1 to 64");
        require!(
            self.calendar.is_none_or(|calendar| calendar.intervals <= 1 << 16 && calendar.start.is_finite()),
            "a calendar needs a finite start and at most 65,536 intervals"
        );
        self.known.check()
    }
}

/// The interval in which a target's value lies, in units of its anchor. The ends are equal for an exact value.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// It may be −∞, for a value that was clipped at a lower bound.
    pub lower: f32,
    /// It may be ∞.
    pub upper: f32,
}

/// A history-conditioned flow. Standing alone, it works best on data with a standard deviation near 1.
#[derive(Debug)]
pub struct RecurrentNsf {
    channels: usize,
    config: RecurrentConfig,
    networks: Vec<RecurrentNetwork>,
    weights: Weights,
}

impl RecurrentNsf {
    /// An untrained model of `channels` variables. [`fit`](crate::fit) trains it.
    pub fn new(channels: usize, config: &RecurrentConfig, seed: u64) -> Result<Self> {
        config.check(channels)?;
        let mut builder = Builder::new(seed);
        let build_network = |index| RecurrentNetwork::new(&mut builder, index, channels, config);
        let networks = (0..config.ensemble.unwrap_or(1)).map(build_network).collect();
        builder.buffer(dependence::CORRELATIONS, channels * channels);
        builder.buffer(dependence::PERSISTENCE, channels);
        if config.bounds {
            builder.buffer(bounds::BOUNDS, 2 * channels);
        }
        if let Some(CalendarConfig { intervals, .. }) = config.calendar {
            builder.buffer(calendar::CALENDAR, intervals * channels * calendar::SUM_COUNT);
        }
        Ok(Self { channels, config: config.clone(), networks, weights: builder.finish()? })
    }

    /// Reads what [`Forecaster::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), KIND, Self::new)
    }

    /// The settings.
    pub fn config(&self) -> &RecurrentConfig {
        &self.config
    }

    /// An empty batch, for [`Self::predict`] or [`Self::compute_loss`].
    pub fn create_batch(&self) -> Result<RecurrentBatch<'_>> {
        Ok(RecurrentBatch::new(&self.config, self.channels, self.get_calendar()?))
    }

    /// The distribution of each of the batch's cells, in units of its anchor.
    pub fn predict(&self, batch: &RecurrentBatch) -> Result<Vec<QuantileSpline>> {
        if batch.cell_count() == 0 {
            return Ok(Vec::new());
        }
        let inputs = NetworkInputs::new(batch, &self.config)?;
        let knots =
            to_vec(&self.average_networks(|network| network.predict_knots(&self.weights.detached(), &inputs))?)?;
        Ok(knots
            .as_chunks::<KNOT_COUNT>()
            .0
            .iter()
            .map(|knots| QuantileSpline { knots: knots.map(f64::from) })
            .collect())
    }

    /// An approximate mean CRPS of the batch's cells under `weights`, given a target for each.
    pub fn compute_loss(&self, weights: &Tensor, batch: &RecurrentBatch, targets: &[Target]) -> Result<Tensor> {
        require!(
            targets.len() == batch.cell_count(),
            "found {} targets for {} cells",
            targets.len(),
            batch.cell_count()
        );
        if targets.is_empty() {
            // Zero, as a function of the weights, so that it has a gradient.
            let total = weights.sum_all()?;
            return Ok(total.sub(&total)?);
        }
        let ends = targets.iter().flat_map(|target| [target.lower, target.upper]).map(|end| end.clamp(-1e6, 1e6));
        let ends = from_rows(ends.collect(), 2)?;
        let inputs = NetworkInputs::new(batch, &self.config)?;
        self.average_networks(|network| network.compute_loss(weights, &inputs, &ends))
    }

    fn average_networks(&self, evaluate: impl Fn(&RecurrentNetwork) -> Result<Tensor>) -> Result<Tensor> {
        let mut total = evaluate(&self.networks[0])?;
        for network in &self.networks[1..] {
            total = (total + evaluate(network)?)?;
        }
        Ok((total / self.networks.len() as f64)?)
    }
}

impl Forecaster for RecurrentNsf {
    fn weights(&self) -> &Weights {
        &self.weights
    }

    fn describe(&self) -> (&'static str, serde_json::Value) {
        (KIND, serde_json::json!([self.channels, self.config]))
    }

    fn loss(&self, weights: &Tensor, data: &Dataset, _: Step, rng: &mut Stream) -> Result<Tensor> {
        let mut batch = self.create_batch()?;
        let mut targets = Vec::new();
        let bounds = self.get_bounds()?;
        for _ in 0..self.config.batch {
            let (series, row) = data.sample_row(rng);
            let rows = self.config.select_window(row, series.len() - 1);
            batch.push_window(series, &[], rows.clone())?;
            batch.apply_calendar_dropout(rng);
            for (step, origin) in rows.enumerate() {
                let row = origin + self.config.sample_lag(series.len() - 1 - origin, rng);
                batch.push_query(step, series.time_point(row));
                for (channel, &value) in series.row(row).iter().enumerate().filter(|(_, value)| !value.is_nan()) {
                    batch.push_training_cell(channel, Anchor::STANDARD, Some(value));
                    targets.push(bounds[channel].to_target(value));
                }
            }
        }
        self.compute_loss(weights, &batch, &targets)
    }

    fn initialise(&self, data: &Dataset) -> Result<()> {
        self.fit_bounds(data)?;
        self.fit_calendar(data.series())
    }

    fn finalise(&self, data: &Dataset) -> Result<()> {
        self.estimate_dependence(data)
    }

    /// The samples are paths in either [`SamplingMode`](crate::SamplingMode).
    fn forecast(&self, history: &Series, query: &Query, rng: &mut Stream) -> Result<Tensor> {
        require!(!history.is_empty(), "a recurrent NSF forecasts from observations, but the history is empty");
        let origin = history.time_point(history.len() - 1);
        query.check(origin)?;
        let rows = self.config.select_context(history.len() - 1);
        let mut batch = self.create_batch()?;
        batch.push_window(history, &[], rows.clone())?;
        for index in 0..query.times.len() {
            batch.push_query(rows.len() - 1, query.time_point(index));
            (0..self.channels).for_each(|channel| batch.push_cell(channel, Anchor::STANDARD));
        }
        let splines = self.predict(&batch)?;
        let time_steps: Vec<f64> = query.times.iter().map(|time| time - origin.time).collect();
        let scores = self.sample_scores(&time_steps, query.samples, rng)?;
        let bounds = self.get_bounds()?;
        let cells = splines.iter().zip(scores.chunks(query.samples)).zip(bounds.iter().cycle());
        let samples = cells.flat_map(|((spline, scores), bounds)| {
            scores.iter().map(|&score| bounds.clamp(spline.transform(score) as f32))
        });
        let samples = from_rows(samples.collect(), query.samples)?.t()?.contiguous()?;
        Ok(samples.reshape((query.samples, query.times.len(), self.channels))?)
    }

    fn flops(&self, _dt: f64) -> Result<usize> {
        Ok(self.networks.len() * self.networks[0].count_flops(self.channels, &self.config)?)
    }
}
