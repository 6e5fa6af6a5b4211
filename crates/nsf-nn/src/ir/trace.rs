//! Records a closure on [`Expr`]s as a graph and its scalar arguments.
//!
//! Operators take no context argument, so they append to the innermost builder of their thread. The builder is
//! scoped to the closure: it is removed when the closure returns or unwinds.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

use scoped_tls::scoped_thread_local;

use super::{Expr, Graph, Node, Op};
use crate::{Error, Result};

pub(super) const FOREIGN_EXPR: &str = "an Expr is only usable inside the closure that created it";

/// A graph under construction.
pub(super) struct GraphBuilder {
    /// Identifies the builder, so that an `Expr` of another is detected.
    pub serial: u32,
    pub nodes: Vec<Node>,
    pub scalars: Vec<f64>,
    pub noise_count: u32,
    /// The first error. Tracing computes nothing, so it continues and reports at the end.
    pub error: Option<String>,
}

scoped_thread_local!(static BUILDER: RefCell<GraphBuilder>);

#[inline]
pub(super) fn with_builder<T>(action: impl FnOnce(&mut GraphBuilder) -> T) -> T {
    assert!(BUILDER.is_set(), "{FOREIGN_EXPR}");
    BUILDER.with(|builder| action(&mut builder.borrow_mut()))
}

/// What a traced closure returns.
pub(crate) struct Outputs {
    pub output: Expr,
    pub next_state: Option<Expr>,
}

impl From<Expr> for Outputs {
    fn from(output: Expr) -> Self {
        Self { output, next_state: None }
    }
}

/// A recorded closure.
pub(crate) struct Trace {
    pub graph: Graph,
    pub scalars: Vec<f64>,
}

/// Records `body` on inputs of these widths.
pub(crate) fn trace_graph(input_widths: &[usize], body: impl FnOnce(&[Expr]) -> Outputs) -> Result<Trace> {
    static NEXT_SERIAL: AtomicU32 = AtomicU32::new(0);
    let builder = RefCell::new(GraphBuilder {
        serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
        nodes: Vec::with_capacity(256),
        scalars: Vec::with_capacity(64),
        noise_count: 0,
        error: None,
    });
    let (output, next_state) = BUILDER.set(&builder, || {
        let inputs: Vec<Expr> = input_widths.iter().map(|&width| Expr::push(Op::Input, width)).collect();
        let outputs = body(&inputs);
        (outputs.output.id(), outputs.next_state.map(Expr::id))
    });
    match builder.into_inner() {
        GraphBuilder { error: Some(error), .. } => Err(Error::Invalid(error)),
        GraphBuilder { nodes, scalars, .. } => Ok(Trace { graph: Graph { nodes, output, next_state }, scalars }),
    }
}
