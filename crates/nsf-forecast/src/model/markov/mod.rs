//! The flows on a Markov state: a direct one on the rows themselves, and a latent one behind a filter.
//!
//! Each is stable by construction in a box around its training range, and reaches any time within its reach in one pass.

mod bridge;
mod dataset;
pub(crate) mod density;
pub(crate) mod frame;
mod particles;
mod paths;
mod start;

use nsf_core::parts::{Filter, Flow};
use nsf_core::{FilteredConfig, FilteredNsf, FlowConfig, Forecaster, Nsf, NsfConfig, StateBounds, Tensor};
use serde::{Deserialize, Serialize};

use self::frame::{Frame, MarkovSeries};

/// The box extends the training range by this fraction of it on each side.
pub(crate) const BOX_MARGIN: f64 = 0.25;
/// The bound on a hidden coordinate, which starts with a standard deviation near 1.
const MAX_HIDDEN: f64 = 20.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MarkovConfig {
    Direct(NsfConfig),
    Latent(FilteredConfig),
}

impl MarkovConfig {
    fn get_flow_mut(&mut self) -> &mut FlowConfig {
        match self {
            Self::Direct(config) => &mut config.flow,
            Self::Latent(config) => &mut config.flow,
        }
    }

    /// This flow, confined to the training range of `frame` widened by `margin`.
    pub fn with_box(mut self, frame: &Frame, margin: f64) -> Self {
        let hidden_count = if let Self::Latent(config) = &self { config.hidden.min(256) } else { 0 };
        let observed = frame.variables.iter().map(|variable| variable.widen_range(margin));
        let sides = observed.chain(std::iter::repeat_n([-MAX_HIDDEN, MAX_HIDDEN], hidden_count));
        let (lower, upper) = sides.map(|[lower, upper]| (lower, upper)).unzip();
        self.get_flow_mut().state_bounds = Some(StateBounds { lower, upper });
        self
    }
}

#[derive(Debug)]
enum Network {
    Direct(Box<Nsf>),
    Latent(Box<FilteredNsf>),
}

/// A flow with the frame that it works in.
#[derive(Debug)]
pub(crate) struct MarkovFlow {
    pub frame: Frame,
    pub config: MarkovConfig,
    network: Network,
}

impl MarkovFlow {
    pub fn new(frame: Frame, config: MarkovConfig, seed: u64) -> nsf_core::Result<Self> {
        let network = match &config {
            MarkovConfig::Direct(config) => Network::Direct(Box::new(Nsf::new(frame.variables.len(), config, seed)?)),
            MarkovConfig::Latent(config) => {
                Network::Latent(Box::new(FilteredNsf::new(frame.variables.len(), config, seed)?))
            }
        };
        Ok(Self { frame, config, network })
    }

    /// The same flow, taking steps of at most this fraction of its reach.
    pub fn with_max_step(&self, max_step: f64) -> nsf_core::Result<Self> {
        let mut config = self.config.clone();
        config.get_flow_mut().max_step = Some(max_step);
        let flow = Self::new(self.frame.clone(), config, 0)?;
        flow.get_network().weights().set(&self.get_network().weights().values()?)?;
        Ok(flow)
    }

    /// The longest step of one pass, in the unit of the timeline.
    pub fn get_max_step(&self) -> f64 {
        self.frame.reach * self.get_flow().config().get_max_step()
    }

    pub fn get_network(&self) -> &dyn Forecaster {
        match &self.network {
            Network::Direct(nsf) => &**nsf,
            Network::Latent(nsf) => &**nsf,
        }
    }

    pub fn get_weights(&self) -> Tensor {
        self.get_network().weights().detached()
    }

    fn get_filter(&self) -> Filter<'_> {
        match &self.network {
            Network::Direct(nsf) => Filter::exact(nsf.flow()),
            Network::Latent(nsf) => nsf.filter(),
        }
    }

    pub fn get_flow(&self) -> &Flow {
        self.get_filter().flow()
    }

    pub fn is_translation_invariant(&self) -> bool {
        self.get_flow().config().level_free > 0
    }

    /// Whether the series has kept to the support up to `origin`, and has shown each variable, last within the box.
    pub fn covers(&self, series: &MarkovSeries, origin: usize) -> bool {
        origin < series.first_unsupported_row
            && self.frame.variables.iter().enumerate().all(|(index, variable)| {
                let [min, max] = variable.widen_range(BOX_MARGIN);
                let last = series.find_last_row(origin, index).map(|row| series.get_row(row)[index]);
                last.is_some_and(|x| self.is_translation_invariant() || (min..=max).contains(&x))
            })
    }
}
