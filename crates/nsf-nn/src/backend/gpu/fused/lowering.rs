//! Lowers a program to a forward pass and, by reverse mode, a backward pass.
//!
//! ```text
//! forward     inputs → output;   writes to the tape what the backward pass reads
//! backward    output gradient, tape → input gradients;   writes each layer's δ to the tape
//! ```
//!
//! With n inputs, port i is input i, port n the output or its gradient, and port n + 1 + i the gradient of input i.

use foldhash::HashMap;

use super::layers::{Layer, LayerUse, Layers};
use super::pass::{Destination, Load, Operation, Pass, Product, Source, Value};
use super::templates;
use crate::backend::OutputMode;
use crate::ir::derivative::Side;
use crate::ir::vjp::{RequiresGrad, find_active_nodes};
use crate::ir::{Binary, NodeId, Op, Program};

pub(super) struct Lowered {
    pub forward: Pass,
    pub backward: Pass,
    pub layers: Layers,
    /// Numbers on the tape for each row and step.
    pub tape_width: usize,
}

/// A term of the gradient of a node's entries from `start` on.
#[derive(Clone, Copy)]
struct GradientTerm {
    start: usize,
    value: Value,
}

struct Lowering<'a> {
    program: &'a Program,
    requires_grad: &'a RequiresGrad,
    lowered: Lowered,
    /// Each node's value in the forward pass. A node of width 0 has none.
    values: Vec<Option<Value>>,
    gradient_terms: Vec<Vec<GradientTerm>>,
    /// The tape offset of each forward value that has one.
    tape_offsets: HashMap<Value, usize>,
    /// The backward pass's copy of each forward value that it has read.
    restored: HashMap<Value, Value>,
}

pub(super) fn lower_program(program: &Program, requires_grad: &RequiresGrad, output_mode: OutputMode) -> Lowered {
    let mut lowering = Lowering {
        program,
        requires_grad,
        lowered: Lowered {
            forward: Pass::default(),
            backward: Pass::default(),
            layers: Layers::default(),
            tape_width: 0,
        },
        values: vec![None; program.nodes.len()],
        gradient_terms: vec![Vec::new(); program.nodes.len()],
        tape_offsets: HashMap::default(),
        restored: HashMap::default(),
    };
    lowering.lower_forward();
    if requires_grad.any() {
        lowering.lower_backward(output_mode);
    }
    lowering.lowered
}

impl Lowering<'_> {
    fn get_output_port(&self) -> usize {
        self.requires_grad.inputs.len()
    }

    /// The layer of a node that reads weights. A learned vector is a layer with no inputs.
    fn register_layer(&mut self, id: NodeId) -> Product {
        let outputs = self.program.width(id);
        let (layer, has_bias) = match self.program.nodes[id].op {
            Op::Dense { x, offset, bias } => (Layer { offset, inputs: self.program.width(x), outputs }, bias),
            Op::Weights { offset } => (Layer { offset, inputs: 0, outputs }, true),
            _ => unreachable!("only these operations read weights"),
        };
        Product { layer: self.lowered.layers.register_layer(layer), has_bias, is_transposed: false }
    }

    fn lower_forward(&mut self) {
        let program = self.program;
        for (id, node) in program.live_nodes().filter(|(_, node)| node.width > 0) {
            let product = matches!(node.op, Op::Dense { .. } | Op::Weights { .. }).then(|| self.register_layer(id));
            let operands: Vec<Option<Value>> = node.op.operands().iter().map(|&x| self.values[x]).collect();
            let first = operands.first().copied().flatten();
            let pass = &mut self.lowered.forward;
            let width = node.width;
            self.values[id] = match node.op {
                Op::Input if id == 0 && program.is_recurrence() => {
                    Some(pass.push(Operation::Carry(Load { source: Source::Port(0), is_masked: false }), width))
                }
                Op::Input => Some(pass.load(Source::Port(id), width)),
                Op::Noise(index) => Some(pass.load(Source::Noise(index), width)),
                Op::Constant { argument } => Some(pass.load(Source::Scalars(argument), width)),
                Op::Weights { .. } | Op::Dense { .. } => {
                    product.map(|product| pass.push(Operation::Product(product, first), width))
                }
                Op::Affine { argument, .. } => Some(pass.apply_scalars(templates::AFFINE, first, argument, width)),
                Op::Unary(op, _) => Some(pass.apply(templates::get_unary(op), &operands, width)),
                Op::Binary(op, _) => Some(pass.apply(templates::get_binary(op), &operands, width)),
                Op::Slice { start, .. } => first.map(|x| pass.slice(x, start, width)),
                Op::Join(_) => Some(pass.join(operands.into_iter().flatten().collect())),
                Op::Sum(_) => Some(match first {
                    Some(x) => pass.sum(x),
                    None => pass.apply(templates::ZERO, &[], 1),
                }),
                Op::Detach(_) => first,
            };
        }
        if let Some(output) = self.values[program.output] {
            self.lowered.forward.store(output, Destination::Port(self.get_output_port()));
        }
        self.lowered.forward.next_carry = program.next_state.and_then(|next| self.values[next]);
    }

    fn lower_backward(&mut self, output_mode: OutputMode) {
        let program = self.program;
        let is_active = find_active_nodes(program, self.requires_grad);
        let output_gradient = Source::Port(self.get_output_port());
        // The output of a fold is its next state, so its gradient is the first carry.
        let (first_carry, seed) = match output_mode {
            OutputMode::EachStep => (Source::Fill(0.0), Some(output_gradient)),
            OutputMode::LastStep => (output_gradient, None),
            OutputMode::Sum => (Source::Fill(0.0), Some(Source::Fill(1.0))),
        };
        let carry = Operation::Carry(Load { source: first_carry, is_masked: true });
        let seed = seed.map(|source| (program.output, Operation::Load(Load { source, is_masked: true })));
        for (id, operation) in program.next_state.map(|next| (next, carry)).into_iter().chain(seed) {
            if program.width(id) > 0 {
                let value = self.lowered.backward.push(operation, program.width(id));
                self.gradient_terms[id].push(GradientTerm { start: 0, value });
            }
        }
        for (id, node) in program.live_nodes().rev().filter(|(_, node)| node.width > 0) {
            if node.op == Op::Input {
                self.store_input_gradient(id);
            } else if is_active[id] && !self.gradient_terms[id].is_empty() {
                let gradient = self.sum_gradient_terms(id);
                self.propagate_gradient(id, gradient, &is_active);
            }
        }
    }

    fn store_input_gradient(&mut self, id: NodeId) {
        let gradient = self.sum_gradient_terms(id);
        if self.requires_grad.inputs[id] {
            self.lowered.backward.store(gradient, Destination::Port(self.get_output_port() + 1 + id));
        }
        if id == 0 && self.program.is_recurrence() {
            self.lowered.backward.next_carry = Some(gradient);
        }
    }

    /// Cuts the node at the ends of all its terms, and adds up the terms of each segment.
    fn sum_gradient_terms(&mut self, id: NodeId) -> Value {
        let terms = std::mem::take(&mut self.gradient_terms[id]);
        let pass = &mut self.lowered.backward;
        let mut bounds: Vec<usize> =
            terms.iter().flat_map(|term| [term.start, term.start + term.value.width]).collect();
        bounds.extend([0, self.program.width(id)]);
        bounds.sort_unstable();
        bounds.dedup();
        let mut segments = Vec::new();
        for &[start, end] in bounds.array_windows() {
            let width = end - start;
            let mut sum = None;
            for term in terms.iter().filter(|term| term.start <= start && end <= term.start + term.value.width) {
                let part = pass.slice(term.value, start - term.start, width);
                let add = templates::get_binary(Binary::Add);
                sum = Some(if sum.is_some() { pass.apply(add, &[sum, Some(part)], width) } else { part });
            }
            segments.push(sum.unwrap_or_else(|| pass.apply(templates::ZERO, &[], width)));
        }
        pass.join(segments)
    }

    /// Adds the terms that node `id`, with this `gradient`, gives to its active operands and its layer.
    fn propagate_gradient(&mut self, id: NodeId, gradient: Value, is_active: &[bool]) {
        let program = self.program;
        let op = &program.nodes[id].op;
        let product = matches!(op, Op::Dense { .. } | Op::Weights { .. }).then(|| self.register_layer(id));
        if let Some(Product { layer, has_bias, .. }) = product.filter(|_| self.requires_grad.weights) {
            let input = op.operands().first().and_then(|&x| self.values[x]).map(|x| self.save_on_tape(x));
            let delta_offset = self.allocate_tape(gradient.width);
            self.lowered.backward.store(gradient, Destination::Tape(delta_offset));
            self.lowered.layers.add_use(layer, LayerUse { delta_offset, input_offset: input.unwrap_or(0), has_bias });
        }
        let mut part_start = 0;
        for (index, &x) in op.operands().iter().enumerate() {
            let width = program.width(x);
            part_start += width;
            if !is_active[x] || width == 0 {
                continue;
            }
            let value = match (op, product) {
                (_, Some(Product { layer, .. })) => {
                    let transposed = Product { layer, has_bias: false, is_transposed: true };
                    self.lowered.backward.push(Operation::Product(transposed, Some(gradient)), width)
                }
                (&Op::Affine { argument, .. }, _) => {
                    self.lowered.backward.apply_scalars(templates::SCALE, Some(gradient), argument, width)
                }
                (&Op::Unary(op, _), _) => self.apply_rule(templates::get_unary_derivative(op), [x, id], gradient),
                (&Op::Binary(op, pair), _) => {
                    let term = self.apply_rule(templates::get_binary_derivative(op, Side::BOTH[index]), pair, gradient);
                    if width == 1 { self.lowered.backward.sum(term) } else { term }
                }
                (Op::Join(_), _) => self.lowered.backward.slice(gradient, part_start - width, width),
                (Op::Sum(_), _) if width > 1 => {
                    self.lowered.backward.apply(templates::IDENTITY, &[Some(gradient)], width)
                }
                _ => gradient,
            };
            let start = if let Op::Slice { start, .. } = *op { start } else { 0 };
            self.gradient_terms[x].push(GradientTerm { start, value });
        }
    }

    /// A derivative's `template`, on the forward values of those `nodes` that it reads.
    fn apply_rule(&mut self, template: &'static str, nodes: [NodeId; 2], gradient: Value) -> Value {
        if template == "$2" {
            return gradient;
        }
        let [first, second] = [("$0", nodes[0]), ("$1", nodes[1])]
            .map(|(name, id)| self.values[id].filter(|_| template.contains(name)).map(|value| self.restore(value)));
        self.lowered.backward.apply(template, &[first, second, Some(gradient)], gradient.width)
    }

    /// A forward `value` in the backward pass.
    fn restore(&mut self, value: Value) -> Value {
        if let Some(&restored) = self.restored.get(&value) {
            return restored;
        }
        let source = match self.lowered.forward.nodes[value.node].operation {
            Operation::Load(Load { source: Source::Scalars(argument), .. }) => Source::Scalars(argument + value.start),
            Operation::Elementwise { template: templates::SCALAR, coefficient: Some(argument), .. } => {
                Source::Scalars(argument)
            }
            _ => Source::Tape(self.save_on_tape(value)),
        };
        let restored = self.lowered.backward.load(source, value.width);
        self.restored.insert(value, restored);
        restored
    }

    fn save_on_tape(&mut self, value: Value) -> usize {
        if let Some(&offset) = self.tape_offsets.get(&value) {
            return offset;
        }
        let offset = self.allocate_tape(value.width);
        self.lowered.forward.store(value, Destination::Tape(offset));
        self.tape_offsets.insert(value, offset);
        offset
    }

    fn allocate_tape(&mut self, width: usize) -> usize {
        self.lowered.tape_width += width;
        self.lowered.tape_width - width
    }
}
