//! The intermediate representation, which no backend owns.
//!
//! ```text
//! closure on Exprs ─trace→ Graph (hashed structure) + scalar arguments ─analyse→ Program ─compile→ a backend's kernel
//! ```

pub(crate) mod derivative;
mod expr;
mod graph;
pub(crate) mod hoisting;
mod jvp;
pub(crate) mod noise;
mod program;
mod trace;
pub(crate) mod vjp;

pub use expr::Expr;
pub(crate) use graph::{Binary, Graph, Node, NodeId, Op, Unary};
pub(crate) use program::Program;
pub(crate) use trace::{Outputs, Trace, trace_graph};
