//! The neural candidates of a fit, from the simplest on, with their architectures and training budgets.

use anyhow::{Result, ensure};
use nsf_base::statistics::select_quantile;
use nsf_core::{
    CalendarConfig, CovariateConfig, FilteredConfig, FlowConfig, FlowLossConfig, NetworkConfig, NsfConfig, PairsConfig,
    RecurrentConfig, TrainConfig,
};
use nsf_data::{Mention, message};

use super::split::{Fold, count_rows};
use crate::model::linear::LinearBase;
use crate::model::markov::frame::{Frame, list_time_steps};
use crate::model::markov::{BOX_MARGIN, MarkovConfig, MarkovFlow};
use crate::model::predictor::NeuralFlow;
use crate::model::recurrent::{RecurrentFlow, RecurrentSpec};
use crate::preprocess::Prefix;
use crate::{Kind, Settings};

/// With fewer training rows, `auto` tries no neural flow.
const MIN_NEURAL_ROWS: usize = 300;
/// Several series can teach a common course from fewer.
const MIN_PANEL_SERIES: usize = 6;
const MIN_PANEL_ROWS: usize = 80;
/// A filter's cost grows as the cube of its size, so `auto` tries one on at most this many variables.
const MAX_LATENT_VARIABLES: usize = 12;
/// A direct flow has a spline up to this many variables, and from this many rows on.
const MAX_SPLINE_VARIABLES: usize = 8;
const MIN_SPLINE_ROWS: usize = 1000;
/// With fewer rows, the networks are narrower.
const MIN_WIDE_ROWS: usize = 400;
/// `auto` tries a flow on a Markov state only if at most this fraction of the values are censored or coarsely rounded.
const MAX_COARSE_FRACTION: f64 = 0.05;
/// The most periods whose phases a recurrent flow reads.
const MAX_PERIODS: usize = 3;
/// A recurrent flow reads a calendar if this many rows share each of its intervals on average, and it has at most
/// this many cells.
const MIN_ROWS_PER_INTERVAL: usize = 100;
const MAX_CALENDAR_CELLS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Candidate {
    Direct { depends_on_level: bool },
    Latent { depends_on_level: bool },
    Recurrent,
}

/// Whether the held-out rows stay among the levels of the training rows. If they do not, later ones hardly will.
fn stays_in_range(frame: &Frame, fold: &Fold) -> bool {
    let encoded: Vec<_> = fold.held_out.iter().map(|segment| frame.encode(segment.series, None)).collect();
    frame.variables.iter().enumerate().all(|(index, variable)| {
        let rows = encoded
            .iter()
            .zip(&fold.held_out)
            .flat_map(|(series, segment)| segment.rows.clone().map(|row| series.get_row(row)));
        let values = rows.map(|row| row[index]).filter(|x| !x.is_nan());
        4 * values.clone().filter(|x| !(variable.range[0]..=variable.range[1]).contains(x)).count() <= values.count()
    })
}

/// Whether a continuous density describes every variable.
fn is_continuous(base: &LinearBase, training: &[Prefix]) -> bool {
    base.shared.iter().enumerate().all(|(column, fit)| {
        let Some(fit) = fit else { return true };
        let values = training.iter().flat_map(|prefix| prefix.iter_values(column));
        let is_coarse = |&(_, value): &(usize, f64)| {
            fit.observation.to_interval(value, None).is_none_or(|interval| interval.upper - interval.lower > fit.scale)
        };
        values.clone().filter(is_coarse).count() as f64 <= MAX_COARSE_FRACTION * values.count() as f64
    })
}

/// The fraction of adjacent rows that both have every variable.
fn measure_complete_fraction(frame: &Frame, training: &[Prefix]) -> f64 {
    let count_complete = |prefix: &Prefix| {
        let series = frame.encode(prefix.series, None);
        (1..prefix.row_count).filter(|&row| series.is_complete(row - 1) && series.is_complete(row)).count()
    };
    training.iter().map(count_complete).sum::<usize>() as f64 / (count_rows(training) - training.len()) as f64
}

impl Candidate {
    /// `base` is the shared fit to the fold's training rows.
    pub fn list(base: &LinearBase, fold: &Fold, settings: &Settings) -> Result<Vec<Self>> {
        let is_auto = settings.model == Kind::Auto;
        let min_rows = if fold.training.len() >= MIN_PANEL_SERIES { MIN_PANEL_ROWS } else { MIN_NEURAL_ROWS };
        if settings.model == Kind::Linear || is_auto && count_rows(&fold.training) < min_rows {
            return Ok(Vec::new());
        }
        let frame = Frame::fit(base, &fold.training, settings.reach).ok();
        let complete_fraction = frame.as_ref().map(|frame| measure_complete_fraction(frame, &fold.training));
        let levels = match (settings.level, frame.as_ref().is_some_and(|frame| stays_in_range(frame, fold))) {
            (Some(level), _) => vec![level],
            (None, is_stationary) if is_auto => is_stationary.then_some(true).into_iter().collect(),
            (None, is_stationary) => [false].into_iter().chain(is_stationary.then_some(true)).collect(),
        };
        let direct = levels.iter().map(|&depends_on_level| Self::Direct { depends_on_level });
        let latent = levels.iter().map(|&depends_on_level| Self::Latent { depends_on_level });
        Ok(match settings.model {
            Kind::Direct => {
                ensure!(
                    complete_fraction.is_none_or(|fraction| fraction >= 0.05),
                    message![
                        "a direct model learns from complete rows, but nearly all rows have a missing value; use ",
                        Mention::argument("model", "latent"),
                    ]
                );
                direct.collect()
            }
            Kind::Latent => latent.collect(),
            Kind::Auto => {
                let is_markov =
                    complete_fraction.is_some_and(|fraction| fraction >= 0.25) && is_continuous(base, &fold.training);
                let is_small = base.shared.iter().flatten().count() <= MAX_LATENT_VARIABLES;
                let has_level = base.shared.iter().flatten().any(|fit| !fit.observation.support.is_cumulative);
                direct
                    .chain(latent.filter(|_| is_small))
                    .filter(|_| is_markov)
                    .chain(has_level.then_some(Self::Recurrent))
                    .collect()
            }
            Kind::Recurrent | Kind::Linear => vec![Self::Recurrent],
        })
    }

    pub fn get_name(self) -> String {
        let describe = |depends_on_level: bool| if depends_on_level { "level-dependent" } else { "level-free" };
        match self {
            Self::Direct { depends_on_level } => format!("direct, {}", describe(depends_on_level)),
            Self::Latent { depends_on_level } => format!("latent, {}", describe(depends_on_level)),
            Self::Recurrent => "recurrent".into(),
        }
    }

    /// The untrained flow, which reads the first `control_count` controls.
    pub fn create_flow(
        self,
        base: &LinearBase,
        training: &[Prefix],
        control_count: usize,
        settings: &Settings,
    ) -> Result<NeuralFlow> {
        if self == Self::Recurrent {
            let spec = configure_recurrent(base, training, control_count, settings);
            return Ok(NeuralFlow::Recurrent(RecurrentFlow::new(spec, base.shared.len(), settings.seed)?));
        }
        let frame = Frame { control_count, ..Frame::fit(base, training, settings.reach)? };
        let config = self.configure_markov(&frame, count_rows(training), settings).with_box(&frame, BOX_MARGIN);
        Ok(NeuralFlow::Markov(MarkovFlow::new(frame, config, settings.seed)?))
    }

    fn configure_markov(self, frame: &Frame, row_count: usize, settings: &Settings) -> MarkovConfig {
        let width = frame.variables.len();
        let scale_layers = |thirds: usize| {
            let thirds = if row_count < MIN_WIDE_ROWS { 1 } else { thirds };
            settings.layers.iter().map(|width| (width * thirds).div_ceil(3)).collect()
        };
        let depends_on_level =
            matches!(self, Self::Direct { depends_on_level: true } | Self::Latent { depends_on_level: true });
        let max_state = frame.variables.iter().flat_map(|variable| variable.range).map(f64::abs).fold(1.0, f64::max);
        let configure_flow = |network: NetworkConfig| FlowConfig {
            network: NetworkConfig { diffusive: false, ..network },
            time_scale: frame.time_scale,
            shortest_gap: Some(frame.short_step / frame.reach),
            gap_waves: 0,
            level_free: if depends_on_level { 0 } else { width },
            input_bound: Some(2.0 * max_state),
            log_gap: true,
            known: CovariateConfig { controls: frame.control_count, ..CovariateConfig::default() },
            ..FlowConfig::default()
        };
        if let Self::Latent { .. } = self {
            return MarkovConfig::Latent(FilteredConfig {
                hidden: settings.hidden.unwrap_or(width.min(2)),
                flow: configure_flow(NetworkConfig {
                    trunk: scale_layers(2),
                    couplings: 0,
                    ..NetworkConfig::default()
                }),
                noise: 0.3 * (frame.median_step / (frame.median_step + frame.time_scale * frame.reach)).sqrt(),
                pairs: PairsConfig { batch: 16, ..FilteredConfig::default().pairs },
                ..FilteredConfig::default()
            });
        }
        let has_spline = row_count >= MIN_SPLINE_ROWS && width <= MAX_SPLINE_VARIABLES;
        MarkovConfig::Direct(NsfConfig {
            flow: configure_flow(NetworkConfig {
                trunk: scale_layers(3),
                couplings: if width > 1 { settings.couplings } else { 0 },
                spline_bins: if has_spline { settings.spline_bins } else { 0 },
                ..NetworkConfig::default()
            }),
            flow_loss: FlowLossConfig::off(),
            pairs: PairsConfig { adjacent: 0.3, log_uniform: true, ..PairsConfig::default() },
        })
    }

    /// More rows get more steps. A larger state gets fewer, as each costs more.
    pub fn configure_training(self, width: usize, row_count: usize, settings: &Settings) -> TrainConfig {
        let root = (row_count as f64).sqrt();
        let width = width as f64;
        let steps = match self {
            Self::Direct { .. } => 40.0 * root * (8.0 / width).min(1.0),
            Self::Latent { .. } => 16.0 * root * (16.0 / (width + 2.0).powi(2)).min(1.0),
            Self::Recurrent => 10.0 * root,
        };
        let steps = settings.steps.unwrap_or((steps as usize).clamp(200, 20_000));
        TrainConfig {
            steps,
            learning_rate: settings.learning_rate * if matches!(self, Self::Latent { .. }) { 2.0 } else { 1.0 },
            weight_decay: settings.weight_decay.unwrap_or((200.0 / row_count as f64).powi(2).clamp(0.02, 2.0)),
            warmup: steps / 20,
            average_over: steps / 20 + 1,
            validate_every: steps.div_ceil(20),
            patience: if self == Self::Recurrent { 5 } else { 8 },
            ..TrainConfig::default()
        }
    }
}

/// A calendar over all rows of the `training` series, the held-out ones included, if many series share their times.
fn configure_calendar(training: &[Prefix], width: usize, time_step: f64) -> Option<CalendarConfig> {
    let times = || training.iter().flat_map(|prefix| &prefix.series.timeline.times).copied();
    let start = times().reduce(f64::min)?;
    let intervals = ((times().reduce(f64::max)? - start) / time_step).min(MAX_CALENDAR_CELLS as f64) as usize + 2;
    let is_dense = times().count() >= MIN_ROWS_PER_INTERVAL * intervals;
    (is_dense && intervals * width <= MAX_CALENDAR_CELLS).then_some(CalendarConfig { start, intervals })
}

fn configure_recurrent(
    base: &LinearBase,
    training: &[Prefix],
    control_count: usize,
    settings: &Settings,
) -> RecurrentSpec {
    let mut periods: Vec<f64> = Vec::new();
    for &period in base.shared.iter().flatten().flat_map(|fit| &fit.seasons.periods) {
        if periods.len() < MAX_PERIODS && periods.iter().all(|known| (period / known - 1.0).abs() > 0.01) {
            periods.push(period);
        }
    }
    let median_step = select_quantile(list_time_steps(training), 0.5);
    let spans = training
        .iter()
        .map(|prefix| prefix.series.timeline.times[prefix.row_count - 1] - prefix.series.timeline.times[0]);
    let max_span = spans.fold(median_step, f64::max);
    let config = RecurrentConfig {
        width: if base.shared.len() <= 8 { 32 } else { 64 },
        code: 8,
        head: vec![32; 2],
        rows: 32,
        batch: 16,
        time_scale: median_step,
        horizon: (settings.reach * median_step)
            .min(if training.len() > 1 { max_span } else { max_span / 4.0 })
            .max(median_step),
        known: CovariateConfig { controls: control_count + 2 * periods.len(), ..CovariateConfig::default() },
        residuals: true,
        calendar: configure_calendar(training, base.shared.len(), median_step),
        ..RecurrentConfig::default()
    };
    RecurrentSpec { config, periods }
}
