//! An affine coupling, which is the identity where the gate is zero.
//!
//! ```text
//! z_B ← z_B · exp(gate · s · tanh a) + gate · b,      (a, b) = net(z_A, code),      s = 1 or learned
//! ```

use nsf_nn::{Activation, Builder, Expr, Mlp, MlpShape, Parameter};

use super::{Bijector, Mapped, NetworkConfig};

#[derive(Clone, Debug)]
pub(crate) struct Coupling {
    net: Mlp,
    scale: Option<Parameter>,
    moves_front: bool,
}

impl Coupling {
    /// Couplings of even `index` move the front half, and the others the back half.
    ///
    /// The front is the smaller. A thin, bent distribution in three dimensions needs two coordinates that follow the first.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        index: usize,
        dim: usize,
        code: usize,
        config: &NetworkConfig,
    ) -> Self {
        let moves_front = index.is_multiple_of(2) && dim > 1;
        let moved = if moves_front { dim / 2 } else { dim.div_ceil(2) };
        let shape = MlpShape { inputs: dim - moved + code, hidden: &config.coupling, outputs: 2 * moved };
        let name = format!("{name}.coupling{index}");
        let net = Mlp::new(builder, &name, shape, Activation::Silu, 0.1);
        let scale = config.learned_scale.then(|| builder.vector(&format!("{name}.scale"), &vec![1.0; moved]));
        Self { net, scale, moves_front }
    }

    pub fn given(&self, code: Expr, gate: Expr) -> impl Bijector {
        ConditionedCoupling { coupling: self, code, gate }
    }
}

struct ConditionedCoupling<'a> {
    coupling: &'a Coupling,
    code: Expr,
    gate: Expr,
}

impl ConditionedCoupling<'_> {
    /// Replaces the moved half by `change(half, log-scale, shift)`.
    fn apply(&self, z: Expr, change: impl Fn(Expr, Expr, Expr) -> Expr) -> Mapped {
        let [front, back] = z.split([z.width() / 2, z.width().div_ceil(2)]);
        let (moved, kept) = if self.coupling.moves_front { (front, back) } else { (back, front) };
        let [a, b] = self.coupling.net.apply(Expr::join(&[kept, self.code])).chunks();
        let a = a.tanh();
        let log_scale = self.gate * self.coupling.scale.map_or(a, |scale| scale.value() * a);
        let moved = change(moved, log_scale, self.gate * b);
        let value = Expr::join(&if self.coupling.moves_front { [moved, kept] } else { [kept, moved] });
        Mapped { value, log_det: log_scale.sum() }
    }
}

impl Bijector for ConditionedCoupling<'_> {
    fn forward(&self, z: Expr) -> Mapped {
        self.apply(z, |half, log_scale, shift| half * log_scale.exp() + shift)
    }

    fn inverse(&self, x: Expr) -> Mapped {
        self.apply(x, |half, log_scale, shift| (half - shift) / log_scale.exp())
    }
}
