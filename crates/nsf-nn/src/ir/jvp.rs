//! Forward-mode derivatives, written into the graph itself, so that one backward pass covers them too.
//!
//! ```text
//! ẏ = Σ ∂y/∂xᵢ · ẋᵢ
//! ```

use super::derivative::{Real, Side, differentiate_binary, differentiate_unary};
use super::trace::with_builder;
use super::{Binary, Expr, Node, Op};

impl Expr {
    /// The directional derivative of `self`, where each of the `seeds` `(x, ẋ)` moves with the tangent ẋ.
    ///
    /// It only follows what was computed from those very `Expr`s.
    pub fn tangent(self, seeds: &[(Expr, Expr)]) -> Expr {
        let last = self.id();
        let nodes: Vec<Node> = with_builder(|builder| builder.nodes[..=last].to_vec());
        let value = |id: usize| self.sibling(id, nodes[id].width);
        let mut tangents: Vec<Option<Expr>> = vec![None; nodes.len()];
        for (id, node) in nodes.iter().enumerate() {
            let tangent = |x: usize| tangents[x].unwrap_or_else(|| Expr::full(nodes[x].width, 0.0));
            let seed = seeds.iter().find(|(x, _)| x.id() == id).map(|&(_, tangent)| tangent);
            let is_active = node.op.operands().iter().any(|&x| tangents[x].is_some());
            tangents[id] = match node.op {
                _ if seed.is_some() || !is_active => seed,
                Op::Dense { x, offset, .. } => {
                    Some(Expr::push(Op::Dense { x: tangent(x).id(), offset, bias: false }, node.width))
                }
                Op::Affine { x, argument } => Some(tangent(x) * with_builder(|builder| builder.scalars[argument])),
                Op::Unary(op, x) => Some(differentiate_unary(op, value(x), value(id), tangent(x))),
                Op::Binary(Binary::Less, _) => None,
                Op::Binary(op, [a, b]) => {
                    let terms = Side::BOTH.into_iter().zip([tangents[a], tangents[b]]);
                    let sum = terms.fold(None, |sum, (side, t)| {
                        t.map(|t| differentiate_binary(op, side, value(a), value(b), t, sum)).or(sum)
                    });
                    // The tangent of a broadcast operand has width 1.
                    sum.map(|sum| if sum.width() == node.width { sum } else { sum + Expr::full(node.width, 0.0) })
                }
                Op::Slice { x, start } => Some(tangent(x).slice(start..start + node.width)),
                Op::Join(ref parts) => Some(Expr::join(&parts.iter().map(|&part| tangent(part)).collect::<Vec<_>>())),
                Op::Sum(x) => Some(tangent(x).sum()),
                Op::Input | Op::Noise(_) | Op::Constant { .. } | Op::Weights { .. } | Op::Detach(_) => None,
            };
        }
        tangents[last].unwrap_or_else(|| Expr::full(self.width(), 0.0))
    }
}

impl Real for Expr {
    fn zero() -> Self {
        Self::full(1, 0.0)
    }

    fn scale_and_shift(self, scale: f32, shift: f32) -> Self {
        self.affine(scale.into(), shift.into())
    }

    fn multiply_add(self, factor: Self, addend: Self) -> Self {
        addend + self * factor
    }

    fn one_minus_square(self) -> Self {
        1.0 - self.square()
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn cosine(self) -> Self {
        self.cos()
    }

    fn logistic(self) -> Self {
        self.sigmoid()
    }

    fn recover_logistic(self, _: Self) -> Self {
        self.sigmoid()
    }

    fn select_less(self, other: Self, if_less: Self, otherwise: Self) -> Self {
        otherwise + self.less(other) * (if_less - otherwise)
    }
}
