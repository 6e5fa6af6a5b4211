//! Chooses the longest step that a direct or latent flow takes in one pass.
//!
//! One pass over the whole reach is the fastest, and for most diffusions as accurate as any. For a chaotic system a
//! chain of short steps is far sharper. The longer step stands unless the shorter one is clearly better on held-out rows.

use anyhow::Result;
use nsf_base::statistics::{EmpiricalDistribution, mean};
use nsf_core::Stream;

use super::comparison::Gain;
use super::split::Fold;
use super::training::list_distant_cases;
use crate::evaluate::cases::{Case, Prediction};
use crate::model::markov::MarkovFlow;
use crate::model::markov::density::SampleBudget;

/// The shorter steps that are tried, in median time steps.
const STEP_COUNTS: [f64; 3] = [16.0, 4.0, 1.0];
/// They are compared on rows at least these fractions of the reach ahead.
const DISTANCES: [f64; 2] = [0.25, 0.75];
const MAX_CASES: usize = 160;
const BUDGET: SampleBudget = SampleBudget { count: 32, includes_targets: true };
/// The least relative gain in CRPS that pays for more steps.
const MIN_GAIN: f64 = 0.05;

/// `flow`, with the step that forecasts the fold's held-out rows best.
pub(super) fn select_step_length(flow: MarkovFlow, fold: &Fold) -> Result<MarkovFlow> {
    let frame = flow.frame.clone();
    let encoded: Vec<_> = fold.held_out.iter().map(|segment| frame.encode(segment.series, None)).collect();
    let cases = DISTANCES.map(|fraction| list_distant_cases(&frame, fold, &encoded, fraction, MAX_CASES)).concat();
    // In the frame's coordinates, where all variables have one scale.
    let score_case = |case: &Case, prediction: Prediction| {
        let variables = frame.variables.iter().filter(|variable| case.has_column(variable.column));
        mean(variables.zip(prediction.samples.chunks(BUDGET.count)).map(|(variable, samples)| {
            let encode = |value: f64| variable.observation.to_point(value).z / variable.scale;
            EmpiricalDistribution::new(samples.iter().copied().map(encode))
                .crps(encode(case.get_value(variable.column)))
        }))
    };
    let mut best_errors = flow.predict(&cases, BUDGET, &mut Stream::new(0), score_case)?;
    let mut best = flow;
    for step in STEP_COUNTS.map(|count| count * frame.median_step / frame.reach).into_iter().filter(|&step| step < 0.5)
    {
        let challenger = best.with_max_step(step)?;
        let errors = challenger.predict(&cases, BUDGET, &mut Stream::new(0), score_case)?;
        let gain = Gain::new(&best_errors.iter().zip(&errors).map(|(best, own)| best - own).collect::<Vec<_>>());
        if gain.is_significant() && gain.mean > MIN_GAIN * mean(best_errors.iter().copied()) {
            best = challenger;
            best_errors = errors;
        }
    }
    Ok(best)
}
