//! Checks a loss's gradient against central differences, for tests of new models.
//!
//! ```text
//! ∇L · u ≈ (L(w + hu) − L(w − hu)) / 2h      for a random direction u in each named array
//! ```

use crate::{DType, Result, Stream, Tensor, Weights, require};

/// Moves every weight by a normal sample of this standard deviation, so that no part of a model sits at a special point.
pub fn perturb_weights(weights: &Weights, sd: f64, rng: &mut Stream) -> Result<()> {
    weights.set(&weights.values()?.iter().map(|w| w + (sd * rng.normal()) as f32).collect::<Vec<_>>())
}

/// Fails unless every array of `weights` has a gradient, and one that matches finite differences in `f64`.
/// The current backend's `f32` gradient must then match the `f64` one. `loss` must sample the same noise at each call.
/// Buffers are left out.
pub fn check_gradients(weights: &Weights, loss: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    check_gradients_except(weights, &[], loss)
}

/// As [`check_gradients`], but the loss must not depend on the arrays named in `redundant`.
pub fn check_gradients_except(
    weights: &Weights,
    redundant: &[&str],
    loss: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<()> {
    const H: f64 = 1e-6;
    let gradient_in = |dtype: DType| -> Result<Vec<f64>> {
        let variable = weights.detached().to_dtype(dtype)?.to_variable()?;
        let gradient = loss(&variable)?.backward()?.remove(&variable).map_or_else(|| variable.zeros_like(), Ok)?;
        Ok(gradient.to_dtype(DType::F64)?.to_vec1()?)
    };
    let exact = gradient_in(DType::F64)?;
    let fast = gradient_in(DType::F32)?;
    let centre = weights.detached().to_dtype(DType::F64)?;
    let mut rng = Stream::new(0);
    for (name, range) in weights.trainable_arrays().filter(|(_, range)| !range.is_empty()) {
        let size = exact[range.clone()].iter().map(|g| g * g).sum::<f64>().sqrt();
        if redundant.contains(&name) {
            require!(size < 1e-9, "{name} should be redundant, but has a gradient of size {size}");
            continue;
        }
        require!(size > 0.0, "{name} gets no gradient");
        let distance = range.clone().map(|i| (fast[i] - exact[i]).powi(2)).sum::<f64>().sqrt();
        require!(
            distance < 2e-3 * size + 1e-5,
            "the f32 gradient of {name} is {distance} from the f64 one, of size {size}"
        );

        let direction: Vec<f64> =
            (0..exact.len()).map(|i| if range.contains(&i) { rng.normal() } else { 0.0 }).collect();
        let slope: f64 = direction.iter().zip(&exact).map(|(u, g)| u * g).sum();
        let direction = Tensor::new(direction, centre.device())?;
        let at = |h: f64| -> Result<f64> { Ok(loss(&(&centre + (&direction * h)?)?)?.to_scalar()?) };
        let measured = (at(H)? - at(-H)?) / (2.0 * H);
        require!(
            (slope - measured).abs() < 1e-4 * size + 1e-7,
            "the slope along {name} is {slope}, but differences give {measured}"
        );
    }
    Ok(())
}
