//! Turns a pass into tasks on arrays of a workspace, and generates the code of its elementwise operations.
//!
//! An elementwise node with one reader is inlined into that reader, so a tree of them is one task that keeps its
//! values in registers. Trees of the same structure share one case of the shader, however often a program repeats them.

use std::fmt::Write;

use foldhash::HashMap;

use super::pass::{Destination, Load, Operation, Pass, Product, Value};
use super::templates;

/// The arrays that one tree may read.
pub(super) const MAX_OPERANDS: usize = 4;
/// The pairs of scalar arguments that one tree may read.
pub(super) const MAX_COEFFICIENTS: usize = 3;
const MAX_TREE_SIZE: usize = 12;
/// A longer sum is folded in two tasks.
const MAX_SERIAL_SUM: usize = 16;

/// The entries of a workspace array from `start` on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Location {
    pub array: usize,
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Operand {
    pub location: Location,
    pub is_broadcast: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Work {
    Load {
        load: Load,
        is_first_step_only: bool,
    },
    Store(Destination),
    Elementwise {
        case: usize,
        coefficients: Vec<usize>,
    },
    Product {
        product: Product,
        input_width: usize,
    },
    /// `result[j] = Σ_s operand[j + s · width]`, over the operand's first `length` entries.
    Fold {
        length: usize,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Task {
    pub work: Work,
    pub operands: Vec<Operand>,
    /// A store has none.
    pub result: Option<Location>,
    pub width: usize,
}

/// The tasks of a pass, in an order in which they can run.
#[derive(Clone, Debug, Default)]
pub(super) struct TaskList {
    pub tasks: Vec<Task>,
    pub array_widths: Vec<usize>,
    /// The array that lives from step to step. The last task overwrites it, and must follow all others.
    pub carry: Option<usize>,
}

impl TaskList {
    pub fn add_array(&mut self, width: usize) -> Location {
        self.array_widths.push(width);
        Location { array: self.array_widths.len() - 1, start: 0 }
    }

    /// Adds a task that writes a new array.
    pub fn add_task(&mut self, work: Work, operand: Option<Location>, width: usize) -> Location {
        let result = self.add_array(width);
        let operands = operand.map(|location| Operand { location, is_broadcast: false }).into_iter().collect();
        self.tasks.push(Task { work, operands, result: Some(result), width });
        result
    }
}

/// The distinct bodies of a shader's elementwise tasks.
#[derive(Default)]
pub(super) struct Cases(HashMap<String, usize>);

impl Cases {
    fn register_body(&mut self, body: String) -> usize {
        let next_case = self.0.len();
        *self.0.entry(body).or_insert(next_case)
    }

    /// WGSL that runs the body of case `index`. It is a binary search, because a driver may compile a `switch` into
    /// nested conditions, and Mesa's software driver silently ignores those that are more than 80 deep.
    pub fn generate_code(&self) -> String {
        fn generate_search(cases: &[(usize, &String)]) -> String {
            match cases.split_at(cases.len() / 2) {
                ([], only) => only.iter().map(|(_, body)| body.as_str()).collect(),
                (lower, upper) => format!(
                    "if index < {}u {{\n{}\n}} else {{\n{}\n}}",
                    upper[0].0,
                    generate_search(lower),
                    generate_search(upper)
                ),
            }
        }
        let mut cases: Vec<_> = self.0.iter().map(|(body, &case)| (case, body)).collect();
        cases.sort();
        generate_search(&cases)
    }
}

/// Upper bounds on what an inlined tree reads and computes.
#[derive(Clone, Copy, Default)]
struct TreeSize {
    operands: usize,
    coefficients: usize,
    operations: usize,
}

/// A tree under construction.
#[derive(Default)]
struct Tree {
    statements: String,
    variable_count: usize,
    operands: Vec<Operand>,
    coefficients: Vec<usize>,
}

fn find_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// The operands of a node, with a value that it reads twice listed once.
fn list_distinct_operands(operation: &Operation) -> Vec<Value> {
    let mut operands = operation.list_operands();
    if matches!(operation, Operation::Elementwise { .. }) {
        operands.dedup();
    }
    operands
}

struct Fusion<'a> {
    pass: &'a Pass,
    cases: &'a mut Cases,
    is_inlined: Vec<bool>,
    /// The array of each node whose tasks have been added.
    arrays: Vec<Option<Location>>,
    list: TaskList,
}

pub(super) fn fuse_pass(pass: &Pass, cases: &mut Cases) -> TaskList {
    let reader_counts = count_readers(pass);
    let is_inlined = choose_inlined_nodes(pass, &reader_counts);
    let mut fusion =
        Fusion { pass, cases, is_inlined, arrays: vec![None; pass.nodes.len()], list: TaskList::default() };
    let mut stores = pass.stores.clone();
    stores.sort_by_key(|store| store.value.node);
    let mut stores = stores.into_iter().peekable();
    for (id, node) in pass.nodes.iter().enumerate() {
        // A load is added before its first reader.
        let is_due = match node.operation {
            Operation::Carry(_) => true,
            Operation::Load(_) => false,
            _ => reader_counts[id] > 0 && !fusion.is_inlined[id],
        };
        if is_due {
            fusion.materialize(Value { node: id, start: 0, width: node.width });
        }
        while let Some(store) = stores.next_if(|store| store.value.node == id) {
            let operands = vec![Operand { location: fusion.materialize(store.value), is_broadcast: false }];
            let work = Work::Store(store.destination);
            fusion.list.tasks.push(Task { work, operands, result: None, width: store.value.width });
        }
    }
    if let (Some(next), Some(array)) = (pass.next_carry, fusion.list.carry) {
        // It is computed apart, since its tree may read the carry at other entries.
        let operands = vec![Operand { location: fusion.materialize(next), is_broadcast: false }];
        let work =
            Work::Elementwise { case: fusion.cases.register_body("result = x0;".into()), coefficients: Vec::new() };
        fusion.list.tasks.push(Task { work, operands, result: Some(Location { array, start: 0 }), width: next.width });
    }
    fusion.list
}

/// The readers of each node that a result depends on.
fn count_readers(pass: &Pass) -> Vec<usize> {
    let mut counts = vec![0; pass.nodes.len()];
    pass.stores.iter().map(|store| store.value).chain(pass.next_carry).for_each(|value| counts[value.node] += 1);
    for (id, node) in pass.nodes.iter().enumerate().rev() {
        if counts[id] > 0 {
            list_distinct_operands(&node.operation).iter().for_each(|operand| counts[operand.node] += 1);
        }
    }
    counts
}

fn choose_inlined_nodes(pass: &Pass, reader_counts: &[usize]) -> Vec<bool> {
    let mut is_inlined = vec![false; pass.nodes.len()];
    let mut sizes: Vec<Option<TreeSize>> = vec![None; pass.nodes.len()];
    for (id, node) in pass.nodes.iter().enumerate().filter(|&(id, _)| reader_counts[id] > 0) {
        let operands = list_distinct_operands(&node.operation);
        // A constant is computed by each of its readers.
        let is_constant = |size: &TreeSize| size.operands == 0 && size.operations == 1;
        let find_size = |x: Value| sizes[x.node].filter(|size| is_constant(size) || reader_counts[x.node] == 1);
        match node.operation {
            Operation::Join(_) => operands.iter().for_each(|&x| is_inlined[x.node] |= find_size(x).is_some()),
            Operation::Elementwise { coefficient, .. } => {
                let coefficients = usize::from(coefficient.is_some());
                let mut size = TreeSize { operands: operands.len(), coefficients, operations: 1 };
                // Constants come first, and always fit: a node has at most three operands and coefficients together.
                let mut candidates: Vec<_> = operands.iter().filter_map(|&x| Some((x, find_size(x)?))).collect();
                candidates.sort_by_key(|(_, inner)| !is_constant(inner));
                for (x, inner) in candidates {
                    let merged = TreeSize {
                        operands: size.operands - 1 + inner.operands,
                        coefficients: size.coefficients + inner.coefficients,
                        operations: size.operations + inner.operations,
                    };
                    let is_within_limits = merged.operands <= MAX_OPERANDS
                        && merged.coefficients <= MAX_COEFFICIENTS
                        && merged.operations <= MAX_TREE_SIZE;
                    if is_constant(&inner) || is_within_limits {
                        is_inlined[x.node] = true;
                        size = merged;
                    }
                }
                sizes[id] = Some(size);
            }
            _ => {}
        }
    }
    is_inlined
}

impl Fusion<'_> {
    /// Adds the tasks of `value`'s node, unless they have been added.
    fn materialize(&mut self, value: Value) -> Location {
        let array = self.arrays[value.node].unwrap_or_else(|| self.add_tasks(value.node));
        self.arrays[value.node] = Some(array);
        Location { start: value.start, ..array }
    }

    fn add_tasks(&mut self, id: usize) -> Location {
        let node = &self.pass.nodes[id];
        let width = node.width;
        match node.operation {
            Operation::Load(load) => self.list.add_task(Work::Load { load, is_first_step_only: false }, None, width),
            Operation::Carry(load) => {
                let carry = self.list.add_task(Work::Load { load, is_first_step_only: true }, None, width);
                self.list.carry = Some(carry.array);
                carry
            }
            Operation::Product(product, x) => {
                let operand = x.map(|x| self.materialize(x));
                self.list.add_task(Work::Product { product, input_width: x.map_or(0, |x| x.width) }, operand, width)
            }
            Operation::Sum(x) => {
                let mut operand = self.materialize(x);
                let mut length = x.width;
                if length > MAX_SERIAL_SUM {
                    operand = self.list.add_task(Work::Fold { length }, Some(operand), length.isqrt());
                    length = length.isqrt();
                }
                self.list.add_task(Work::Fold { length }, Some(operand), 1)
            }
            Operation::Elementwise { .. } => {
                let result = self.list.add_array(width);
                let mut tree = Tree::default();
                let name = self.append_operation(&mut tree, Value { node: id, start: 0, width }, false);
                self.add_tree(tree, &name, result, width);
                result
            }
            Operation::Join(ref parts) => {
                let array = self.list.add_array(width);
                let mut result = array;
                for &part in parts {
                    let mut tree = Tree::default();
                    let name = self.append_value(&mut tree, part, false);
                    self.add_tree(tree, &name, result, part.width);
                    result.start += part.width;
                }
                array
            }
        }
    }

    fn add_tree(&mut self, tree: Tree, name: &str, result: Location, width: usize) {
        let case = self.cases.register_body(format!("{}result = {name};", tree.statements));
        let work = Work::Elementwise { case, coefficients: tree.coefficients };
        self.list.tasks.push(Task { work, operands: tree.operands, result: Some(result), width });
    }

    /// Returns the name of `value` in `tree`. If it `is_broadcast`, each entry of the tree reads its first entry.
    fn append_value(&mut self, tree: &mut Tree, value: Value, is_broadcast: bool) -> String {
        if self.is_inlined[value.node] {
            return self.append_operation(tree, value, is_broadcast);
        }
        format!("x{}", find_or_push(&mut tree.operands, Operand { location: self.materialize(value), is_broadcast }))
    }

    fn append_operation(&mut self, tree: &mut Tree, value: Value, is_broadcast: bool) -> String {
        let operation = &self.pass.nodes[value.node].operation;
        let Operation::Elementwise { template, ref operands, coefficient } = *operation else {
            unreachable!("only elementwise nodes are inlined")
        };
        let mut code = template.to_owned();
        for x in list_distinct_operands(operation) {
            let name = match x.width {
                1 => self.append_value(tree, x, true),
                _ => self.append_value(tree, Value { start: x.start + value.start, ..x }, is_broadcast),
            };
            for index in (0..operands.len()).filter(|&index| operands[index] == Some(x)) {
                code = code.replace(&format!("${index}"), &name);
            }
        }
        if let Some(argument) = coefficient {
            code = code.replace("$c", &format!("c{}", find_or_push(&mut tree.coefficients, argument)));
        }
        if template == templates::IDENTITY {
            return code;
        }
        tree.variable_count += 1;
        _ = write!(tree.statements, "let v{} = {code}; ", tree.variable_count);
        format!("v{}", tree.variable_count)
    }
}
