//! Evaluates some nodes of a graph on many rows. Each node is one vectorised loop over a block of rows, which is small
//! enough to stay in the cache.

use std::cell::RefCell;

use gbm_base::numeric::math::{exp, precise_ln};
use gbm_base::numeric::simd::dispatch;

use super::graph::Graph;
use super::syntax::{Binary, Id, Node, Unary};

const BLOCK_ROWS: usize = 128;
/// Loops run over a multiple of this many rows, so that they need no scalar tail.
const VECTOR_ROWS: usize = 16;

/// The value of one node on each row of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([f64; BLOCK_ROWS]);

thread_local! {
    static REGISTERS: RefCell<Vec<Register>> = const { RefCell::new(Vec::new()) };
}

pub struct Program {
    /// Step `i` writes register `i`, and its operands are the numbers of earlier registers.
    steps: Vec<Node>,
    /// The register that holds each result.
    results: Vec<Id>,
}

impl Program {
    /// Compiles the nodes that `results` depend on, and drops the rest.
    pub(super) fn compile(graph: &Graph, results: &[Id]) -> Self {
        let (nodes, mut results) = expand_sigmoids(graph, results);
        let mut is_used = vec![false; nodes.len()];
        results.iter().for_each(|&id| is_used[id] = true);
        for id in (0..nodes.len()).rev() {
            if is_used[id] {
                nodes[id].operands().into_iter().for_each(|operand| is_used[operand] = true);
            }
        }
        let (mut steps, mut register_of) = (Vec::new(), vec![0; nodes.len()]);
        for id in (0..nodes.len()).filter(|&id| is_used[id]) {
            register_of[id] = steps.len();
            steps.push(nodes[id].map_operands(|operand| register_of[operand]));
        }
        results.iter_mut().for_each(|id| *id = register_of[*id]);
        Self { steps, results }
    }

    /// Evaluates the program on each row, and writes result `i` to `outs[i]`. Results beyond the last slice are
    /// dropped.
    pub fn run(&self, targets: &[f64], scores: &[f64], outs: &mut [&mut [f64]]) {
        REGISTERS.with_borrow_mut(|registers| {
            registers.resize(registers.len().max(self.steps.len()), Register([0.0; BLOCK_ROWS]));
            for (index, (targets, scores)) in targets.chunks(BLOCK_ROWS).zip(scores.chunks(BLOCK_ROWS)).enumerate() {
                dispatch(
                    #[inline(always)]
                    |_| self.run_block(targets, scores, registers, index == 0),
                );
                for (out, &result) in outs.iter_mut().zip(&self.results) {
                    out[index * BLOCK_ROWS..][..targets.len()].copy_from_slice(&registers[result].0[..targets.len()]);
                }
            }
        });
    }

    /// Runs every step on one block. Past the block's last row, registers hold stale values that no result includes.
    /// Constants are written only in the first block.
    #[inline(always)]
    fn run_block(&self, targets: &[f64], scores: &[f64], registers: &mut [Register], is_first_block: bool) {
        let padded_rows = targets.len().next_multiple_of(VECTOR_ROWS).min(BLOCK_ROWS);
        for (index, &step) in self.steps.iter().enumerate() {
            let (earlier, later) = registers.split_at_mut(index);
            let (out, operand) = (&mut later[0].0[..padded_rows], |id: Id| &earlier[id].0[..padded_rows]);
            // `each!(|x in a, y in b| x + y)` computes the expression on each row of the registers `a` and `b`.
            macro_rules! each {
                (|$($value:ident in $id:ident),+| $result:expr) => {{
                    $(let $value = operand($id);)+
                    for (row, out) in out.iter_mut().enumerate() {
                        $(let $value = $value[row];)+
                        *out = $result;
                    }
                }};
            }
            match step {
                Node::Constant(bits) if is_first_block => out.fill(f64::from_bits(bits)),
                Node::Constant(_) => {}
                Node::Target => out[..targets.len()].copy_from_slice(targets),
                Node::Variable => out[..targets.len()].copy_from_slice(&scores[..targets.len()]),
                Node::Unary(Unary::Negate, a) => each!(|x in a| -x),
                Node::Unary(Unary::Abs, a) => each!(|x in a| x.abs()),
                Node::Unary(Unary::Sqrt, a) => each!(|x in a| x.sqrt()),
                Node::Unary(Unary::Exp, a) => each!(|x in a| exp(x)),
                Node::Unary(Unary::Ln, a) => each!(|x in a| precise_ln(x)),
                Node::Unary(Unary::Sigmoid | Unary::Softplus, _) => unreachable!("these have been expanded"),
                Node::Binary(Binary::Add, a, b) => each!(|x in a, y in b| x + y),
                Node::Binary(Binary::Subtract, a, b) => each!(|x in a, y in b| x - y),
                Node::Binary(Binary::Multiply, a, b) => each!(|x in a, y in b| x * y),
                Node::Binary(Binary::Divide, a, b) => each!(|x in a, y in b| x / y),
                Node::Binary(Binary::Less, a, b) => each!(|x in a, y in b| if x < y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::LessOrEqual, a, b) => each!(|x in a, y in b| if x <= y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::Equal, a, b) => each!(|x in a, y in b| if x == y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::Power, a, b) => {
                    each!(|x in a, y in b| exp(y * precise_ln(x)));
                    // That identity needs a positive, normal base. The other rows take the slow way.
                    let is_ordinary = |row: usize| (f64::MIN_POSITIVE..f64::MAX).contains(&operand(a)[row]);
                    for row in (0..targets.len()).filter(|&row| !is_ordinary(row)) {
                        out[row] = libm::pow(operand(a)[row], operand(b)[row]);
                    }
                }
                Node::Select(a, b, c) => each!(|holds in a, x in b, y in c| if holds != 0.0 { x } else { y }),
            }
        }
    }
}

/// Rewrites each sigmoid and softplus in terms of `exp(-|x|)`, so that those of `x` and of `-x` share one exponential.
/// Returns the new nodes, and the new ids of `results`.
fn expand_sigmoids(graph: &Graph, results: &[Id]) -> (Vec<Node>, Vec<Id>) {
    let (mut expanded, mut ids) = (Graph::default(), Vec::new());
    let [zero, one] = [0.0, 1.0].map(|number| expanded.constant(number));
    for node in &graph.nodes {
        let node = node.map_operands(|id| ids[id]);
        let Node::Unary(op @ (Unary::Sigmoid | Unary::Softplus), x) = node else {
            ids.push(expanded.intern(node));
            continue;
        };
        let magnitude = expanded.unary(Unary::Abs, x);
        let exponent = expanded.unary(Unary::Negate, magnitude);
        let odds = expanded.unary(Unary::Exp, exponent);
        let (total, is_negative) = (expanded.binary(Binary::Add, one, odds), expanded.binary(Binary::Less, x, zero));
        ids.push(if op == Unary::Sigmoid {
            let larger = expanded.binary(Binary::Divide, one, total);
            let smaller = expanded.binary(Binary::Multiply, odds, larger);
            expanded.add(Node::Select(is_negative, smaller, larger))
        } else {
            let positive_part = expanded.add(Node::Select(is_negative, zero, x));
            let logarithm = expanded.intern(Node::Unary(Unary::Ln, total));
            expanded.binary(Binary::Add, positive_part, logarithm)
        });
    }
    (expanded.nodes, results.iter().map(|&id| ids[id]).collect())
}
