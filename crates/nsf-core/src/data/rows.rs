//! Between plain vectors and the tensors that kernels read.

use nsf_nn::{DType, Device, Result, Tensor};

/// Rows of `width` numbers, given end to end, as a `[rows, width]` tensor.
pub fn from_rows(values: Vec<f32>, width: usize) -> Result<Tensor> {
    let rows = values.len().checked_div(width).unwrap_or(0);
    Ok(Tensor::from_vec(values, (rows, width), &Device::Cpu)?)
}

/// All of a tensor's numbers, last axis fastest.
pub fn to_vec(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
}

/// The rows of a `[rows, width]` tensor at these positions.
pub fn gather_rows(rows: &Tensor, positions: Vec<u32>) -> Result<Tensor> {
    Ok(rows.contiguous()?.index_select(&Tensor::new(positions, rows.device())?, 0)?)
}

/// A `[rows, width]` tensor of zeros.
pub fn zeros(rows: usize, width: usize) -> Result<Tensor> {
    Ok(Tensor::zeros((rows, width), DType::F32, &Device::Cpu)?)
}

/// The position of the first number that passes `test`, last axis fastest.
pub(crate) fn find_first(tensor: &Tensor, test: impl Fn(f32) -> bool) -> Result<Option<usize>> {
    Ok(tensor.to_dtype(DType::F32)?.with_values(|values| {
        // A pass with no early exit vectorises, and nearly always finds nothing.
        let any = values.iter().fold(false, |any, &value| any | test(value));
        if any { values.iter().position(|&value| test(value)) } else { None }
    })?)
}
