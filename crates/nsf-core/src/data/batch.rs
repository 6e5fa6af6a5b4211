//! Windows side by side as tensors, the shorter ones padded at their ends.

use nsf_nn::{Result, Tensor, require};

use crate::data::rows::from_rows;
use crate::data::window::Window;
use crate::transition::context::CovariateConfig;

/// Each tensor is `[windows, steps, width]`.
#[derive(Clone, Debug)]
pub struct Batch {
    /// How many windows there are.
    pub windows: usize,
    /// Rows in the longest.
    pub steps: usize,
    /// The values, with 0 for a missing one.
    pub values: Tensor,
    /// 1 where a value is there. It has width 1 if none may be missing.
    pub mask: Tensor,
    /// The transition that leads to each row. A first row's and the padding's have a time step of 0.
    pub contexts: Tensor,
}

impl Batch {
    /// Windows of `observed` variables. Unless values may be `missing`, a missing one is an error.
    pub fn new(windows: &[Window], observed: usize, known: &CovariateConfig, missing: bool) -> Result<Self> {
        let steps = windows.iter().map(|window| window.len).max().unwrap_or(0);
        let (mut values, mut contexts, mut there) =
            (Vec::with_capacity(windows.len() * steps * observed), Vec::new(), Vec::new());
        for (index, window) in windows.iter().enumerate() {
            for row in 0..window.len {
                window.push_row(row, &mut values);
                known.push_context(&mut contexts, window.time_point(row.saturating_sub(1)), window.time_point(row));
            }
            values.resize((index + 1) * steps * observed, if missing { f32::NAN } else { 0.0 });
            contexts.resize((index + 1) * steps * known.context_width(), 0.0);
            there.extend((0..steps).map(|row| f32::from(row < window.len)));
        }
        let (mask, seen_width) = if missing { (take_missing(&mut values), observed) } else { (there, 1) };
        let complete = values.iter().fold(true, |complete, value| complete & !value.is_nan());
        require!(
            complete,
            "some values are missing, but the encoder's `missing` setting is off; turn it on and train again"
        );
        let stacked = |rows: Vec<f32>, width: usize| -> Result<Tensor> {
            Ok(from_rows(rows, width)?.reshape((windows.len(), steps, width))?)
        };
        let (values, mask, contexts) =
            (stacked(values, observed)?, stacked(mask, seen_width)?, stacked(contexts, known.context_width())?);
        Ok(Self { windows: windows.len(), steps, values, mask, contexts })
    }
}

/// Takes the missing values out of `values`, leaving zeros, and returns 1 for each value that was there.
pub fn take_missing(values: &mut [f32]) -> Vec<f32> {
    let mask = values.iter().map(|value| f32::from(!value.is_nan())).collect();
    values.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
    mask
}
