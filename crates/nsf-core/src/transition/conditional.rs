//! An NSF conditioned on a batch of starts and time steps: a distribution to sample from and to evaluate.

use nsf_nn::{DType, Result, Stream, Tensor, fused, require};

use crate::data::rows::{find_first, from_rows, to_vec};
use crate::transition::context::{TimePoint, count_transitions};
use crate::transition::flow::{Flow, Transition};

/// p(· | x; time step) for each row of a batch. [`Nsf::given`](crate::Nsf::given) makes one.
#[derive(Clone, Debug)]
pub struct ConditionalDistribution<'a> {
    flow: &'a Flow,
    weights: Tensor,
    x: Tensor,
    /// `[rows or 1, context width]`
    contexts: Tensor,
    rows: usize,
    first_zero_step: Option<usize>,
}

fn check_states(name: &str, states: &Tensor, dim: usize) -> Result<usize> {
    require!(
        states.rank() == 2 && states.dims()[1] == dim,
        "{name} has shape {:?}, but must be [rows, {dim}]",
        states.dims()
    );
    if let Some(index) = find_first(states, |value| !value.is_finite())? {
        require!(
            false,
            "{name} is not finite in row {}; drop that row, or use a latent model for missing values",
            index / dim
        );
    }
    Ok(states.dims()[0])
}

impl<'a> ConditionalDistribution<'a> {
    pub(crate) fn new(flow: &'a Flow, weights: Tensor, x: &Tensor, contexts: Tensor) -> Result<Self> {
        let (starts, count) = (check_states("x", x, flow.dim())?, contexts.dim(0)?);
        require!(
            starts == count || starts == 1 || count == 1,
            "there are {starts} starts but {count} gaps; give as many of each, or one"
        );
        let time_steps = contexts.narrow(1, 0, 1)?;
        if let Some(row) = find_first(&time_steps, |dt| !(dt >= 0.0 && dt.is_finite()))? {
            let dt = to_vec(&time_steps)?[row];
            require!(
                false,
                "the gap is {dt} in row {row}, but gaps must be finite and at least 0; sort the observation times"
            );
        }
        let first_zero_step = find_first(&time_steps, |dt| dt == 0.0)?;
        Ok(Self {
            flow,
            weights,
            x: x.clone(),
            contexts,
            rows: if starts == 1 { count } else { starts },
            first_zero_step,
        })
    }

    /// One sample for each row, `[rows, dim]`, in one transition.
    pub fn sample(&self, rng: &mut Stream) -> Result<Tensor> {
        fused::map(&self.weights, [&self.x, &self.contexts], Some(rng), |[x, context]| self.flow.sample(x, context))
    }

    /// One sample for each row, in ⌈time step / `horizon`⌉ transitions.
    pub fn sample_recursively(&self, horizon: f64, rng: &mut Stream) -> Result<Tensor> {
        let width = self.contexts.dim(1)?;
        let longest = to_vec(&self.contexts)?.chunks(width).map(|context| context[0]).fold(0.0, f32::max);
        let steps = count_transitions(longest.into(), horizon)?;
        // Rows that arrive early go on in transitions of zero, which change nothing.
        let bounds = (0..steps)
            .flat_map(|step| [step as f64 * horizon, if step + 1 < steps { horizon } else { f32::MAX.into() }]);
        let bounds = from_rows(bounds.map(|bound| bound as f32).collect(), 2)?;
        let starts = self.x.broadcast_as((self.rows, self.flow.dim()))?;
        fused::fold(
            &self.weights,
            &starts,
            [&self.contexts.unsqueeze(1)?, &bounds],
            Some(rng),
            |x, [context, bounds]| {
                self.flow.sample_transition(x, self.flow.context(context).piece(bounds.at(0), bounds.at(1)))
            },
        )
    }

    /// log p(y) for each row, `[rows]`. At a time step of zero there is no density, which is an error.
    pub fn log_prob(&self, y: &Tensor) -> Result<Tensor> {
        let rows = check_states("y", y, self.flow.dim())?;
        require!(rows == self.rows || self.rows == 1, "y has {rows} rows, but the law has {}", self.rows);
        if let Some(row) = self.first_zero_step {
            require!(false, "the gap is 0 in row {row}, where the law is a point mass with no density; drop that row");
        }
        let log_prob = |[x, context, y]: [_; 3]| self.flow.distribution(x, self.flow.context(context)).log_prob(y);
        Ok(fused::map(&self.weights, [&self.x, &self.contexts, y], None, log_prob)?.squeeze(1)?)
    }
}

/// The transitions of an autonomous flow, from time steps given as `[rows]`, `[rows, 1]` or one number.
pub(crate) fn build_autonomous_contexts(time_steps: &Tensor) -> Result<Tensor> {
    require!(
        matches!(time_steps.dims(), [] | [_] | [_, 1]),
        "the gaps have shape {:?}, but must be [rows] or [rows, 1]",
        time_steps.dims()
    );
    require!(
        matches!(time_steps.dtype(), DType::F32 | DType::F64),
        "the gaps are {:?}, but must be f32 or f64",
        time_steps.dtype()
    );
    Ok(time_steps.reshape((time_steps.elem_count(), 1))?)
}

/// The transitions between pairs of moments.
pub(crate) fn build_contexts<'m>(
    flow: &Flow,
    spans: impl IntoIterator<Item = (TimePoint<'m>, TimePoint<'m>)>,
) -> Result<Tensor> {
    let (known, mut rows) = (&flow.config().known, Vec::new());
    for (from, to) in spans {
        require!(
            [from, to].iter().all(|end| end.controls.len() == known.controls),
            "the flow needs {} controls at each moment",
            known.controls
        );
        known.push_context(&mut rows, from, to);
    }
    from_rows(rows, known.context_width())
}
