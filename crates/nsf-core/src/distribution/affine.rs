//! x = mean + (I + N)·(sd · z), with N strictly lower-triangular.
//!
//! N holds regression slopes, which stay near 1 in size however thin the distribution is.

use nsf_nn::Expr;

use super::{Bijector, Mapped};

pub(crate) struct Affine {
    pub mean: Expr,
    pub sd: Expr,
    /// N's columns below the diagonal, end to end.
    pub lower: Option<Expr>,
}

impl Affine {
    /// Entries of N for a state of `dim` numbers.
    pub fn lower_size(dim: usize) -> usize {
        dim * (dim - 1) / 2
    }

    /// (I + N)·w, or its inverse by forward substitution.
    fn mix(&self, w: Expr, invert: bool) -> Expr {
        let Some(lower) = self.lower else { return w };
        let (mut done, mut rest, mut used) = (Vec::new(), w, 0);
        for column in 0..w.width() - 1 {
            let [head, tail] = rest.split([1, rest.width() - 1]);
            let slopes = lower.slice(used..used + tail.width());
            rest = if invert { tail - slopes * head } else { tail + slopes * w.at(column) };
            done.push(head);
            used += tail.width();
        }
        done.push(rest);
        Expr::join(&done)
    }
}

impl Bijector for Affine {
    fn forward(&self, z: Expr) -> Mapped {
        Mapped { value: self.mean + self.mix(self.sd * z, false), log_det: self.sd.log().sum() }
    }

    fn inverse(&self, x: Expr) -> Mapped {
        Mapped { value: self.mix(x - self.mean, true) / self.sd, log_det: self.sd.log().sum() }
    }
}
