//! One pass over a row, forward or backward, as a graph of vectors with explicit loads and stores.

use super::templates;

/// The entries `start .. start + width` of a node. A value of width 1 is broadcast by an elementwise operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub node: usize,
    pub start: usize,
    pub width: usize,
}

/// Memory that a pass reads. A port is an array with one vector for each row and step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Port(usize),
    /// The scalar arguments from this index on.
    Scalars(usize),
    /// The noise node with this index.
    Noise(u32),
    /// This offset in the record of a row and step, which the forward pass wrote.
    Tape(usize),
    /// One number in every entry.
    Fill(f64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub source: Source,
    /// Whether rows that only pad a tile get zeros. Otherwise they repeat the last row.
    pub is_masked: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Destination {
    Port(usize),
    Tape(usize),
}

/// The product with a layer's matrix, with or without its bias, or with the transposed matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Product {
    /// An index into the program's layers.
    pub layer: usize,
    pub has_bias: bool,
    pub is_transposed: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Load(Load),
    /// The vector that a recurrence carries between steps, with its source at the first step.
    Carry(Load),
    /// `operands[i]` replaces `$i` in the template, and the scalar arguments from `coefficient` on replace `$c`.
    Elementwise {
        template: &'static str,
        operands: Vec<Option<Value>>,
        coefficient: Option<usize>,
    },
    /// With no operand, the result is the bias.
    Product(Product, Option<Value>),
    Sum(Value),
    Join(Vec<Value>),
}

impl Operation {
    pub fn list_operands(&self) -> Vec<Value> {
        match self {
            Self::Load(_) | Self::Carry(_) => Vec::new(),
            Self::Elementwise { operands, .. } => operands.iter().flatten().copied().collect(),
            Self::Product(_, x) => x.iter().copied().collect(),
            Self::Sum(x) => vec![*x],
            Self::Join(parts) => parts.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct PassNode {
    pub operation: Operation,
    /// Positive.
    pub width: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Store {
    pub value: Value,
    pub destination: Destination,
}

#[derive(Debug, Default)]
pub(super) struct Pass {
    pub nodes: Vec<PassNode>,
    pub stores: Vec<Store>,
    /// The carry of the next step.
    pub next_carry: Option<Value>,
}

impl Pass {
    pub fn push(&mut self, operation: Operation, width: usize) -> Value {
        self.nodes.push(PassNode { operation, width });
        Value { node: self.nodes.len() - 1, start: 0, width }
    }

    pub fn load(&mut self, source: Source, width: usize) -> Value {
        match source {
            Source::Scalars(argument) if width == 1 => self.apply_scalars(templates::SCALAR, None, argument, 1),
            _ => self.push(Operation::Load(Load { source, is_masked: false }), width),
        }
    }

    pub fn store(&mut self, value: Value, destination: Destination) {
        self.stores.push(Store { value, destination });
    }

    pub fn apply(&mut self, template: &'static str, operands: &[Option<Value>], width: usize) -> Value {
        self.push(Operation::Elementwise { template, operands: operands.to_vec(), coefficient: None }, width)
    }

    /// A template that reads the scalar arguments from `argument` on.
    pub fn apply_scalars(&mut self, template: &'static str, x: Option<Value>, argument: usize, width: usize) -> Value {
        self.push(Operation::Elementwise { template, operands: vec![x], coefficient: Some(argument) }, width)
    }

    pub fn join(&mut self, parts: Vec<Value>) -> Value {
        let width = parts.iter().map(|part| part.width).sum();
        if let [only] = parts[..] { only } else { self.push(Operation::Join(parts), width) }
    }

    pub fn sum(&mut self, x: Value) -> Value {
        if x.width == 1 { x } else { self.push(Operation::Sum(x), 1) }
    }

    /// Entries of `x`. Those within one part of a join are read from that part.
    pub fn slice(&self, x: Value, start: usize, width: usize) -> Value {
        let start = x.start + start;
        if let Operation::Join(parts) = &self.nodes[x.node].operation {
            let mut part_start = 0;
            for &part in parts {
                if part_start <= start && start + width <= part_start + part.width {
                    return self.slice(part, start - part_start, width);
                }
                part_start += part.width;
            }
        }
        Value { node: x.node, start, width }
    }
}
