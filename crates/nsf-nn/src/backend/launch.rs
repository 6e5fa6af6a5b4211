//! The arguments of one run of a program, other than its tensors. None depends on the backend or the thread count.

use std::sync::Arc;

use crate::ir::Program;
use crate::ir::noise::NoiseKey;

/// Which outputs make the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OutputMode {
    EachStep,
    LastStep,
    Sum,
}

/// The inputs' first two axes. A recurrence iterates over `inner`; otherwise all rows are independent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub outer: usize,
    pub inner: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct KernelLaunch {
    pub program: Arc<Program>,
    /// The values of the program's constants and affine coefficients.
    pub scalars: Vec<f64>,
    pub output_mode: OutputMode,
    pub grid: Grid,
    pub noise: NoiseKey,
}

impl KernelLaunch {
    pub fn row_count(&self) -> usize {
        if self.program.is_recurrence() { self.grid.outer } else { self.grid.outer * self.grid.inner }
    }

    pub fn step_count(&self) -> usize {
        if self.program.is_recurrence() { self.grid.inner } else { 1 }
    }

    /// The number of steps whose outputs are in the result.
    pub fn output_step_count(&self) -> usize {
        if self.output_mode == OutputMode::EachStep { self.step_count() } else { 1 }
    }

    /// The position of `step` among the output steps, if it is one.
    pub fn find_output_step(&self, step: usize) -> Option<usize> {
        (step + self.output_step_count()).checked_sub(self.step_count())
    }

    pub fn output_shape(&self) -> Vec<usize> {
        let width = self.program.width(self.program.output);
        match self.output_mode {
            OutputMode::EachStep => vec![self.grid.outer, self.grid.inner, width],
            OutputMode::LastStep => vec![self.grid.outer, 1, width],
            OutputMode::Sum => vec![],
        }
    }
}
