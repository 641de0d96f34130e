//! Evaluates some nodes of a graph on many rows: one vector loop for each node, on a block that stays in a cache.

use std::cell::RefCell;

use gbm_base::numeric::math::{exp, log};
use gbm_base::numeric::simd::dispatch;

use super::graph::Graph;
use super::syntax::{Binary, Id, Node, Unary};

const ROWS: usize = 128;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([f64; ROWS]);

thread_local! {
    static REGISTERS: RefCell<Vec<Register>> = const { RefCell::new(Vec::new()) };
}

/// Each step writes the register with its own number.
pub struct Program {
    steps: Vec<Node>,
    results: Vec<Id>,
}

impl Program {
    pub(super) fn new(graph: &Graph, results: &[Id]) -> Self {
        let (nodes, mut results) = lowered(graph, results);
        let mut is_used = vec![false; nodes.len()];
        results.iter().for_each(|&id| is_used[id] = true);
        for id in (0..nodes.len()).rev() {
            if is_used[id] {
                nodes[id].operands().into_iter().for_each(|operand| is_used[operand] = true);
            }
        }
        let (mut steps, mut places) = (Vec::new(), vec![0; nodes.len()]);
        for id in (0..nodes.len()).filter(|&id| is_used[id]) {
            places[id] = steps.len();
            steps.push(nodes[id].map(|operand| places[operand]));
        }
        results.iter_mut().for_each(|id| *id = places[*id]);
        Self { steps, results }
    }

    /// Writes the first results, one to each of `outs`, for each of `targets`.
    pub fn run(&self, targets: &[f64], scores: &[f64], outs: &mut [&mut [f64]]) {
        REGISTERS.with_borrow_mut(|registers| {
            registers.resize(registers.len().max(self.steps.len()), Register([0.0; ROWS]));
            for (index, (targets, scores)) in targets.chunks(ROWS).zip(scores.chunks(ROWS)).enumerate() {
                dispatch(
                    #[inline(always)]
                    |_| self.run_block(targets, scores, registers, index == 0),
                );
                for (out, &result) in outs.iter_mut().zip(&self.results) {
                    out[index * ROWS..][..targets.len()].copy_from_slice(&registers[result].0[..targets.len()]);
                }
            }
        });
    }

    /// Rows past the targets hold whatever an earlier block left, and nothing reads them.
    #[inline(always)]
    fn run_block(&self, targets: &[f64], scores: &[f64], registers: &mut [Register], is_first: bool) {
        let count = targets.len().next_multiple_of(16).min(ROWS);
        for (at, &step) in self.steps.iter().enumerate() {
            let (earlier, later) = registers.split_at_mut(at);
            let (out, of) = (&mut later[0].0[..count], |id: Id| &earlier[id].0[..count]);
            macro_rules! each {
                (|$($value:ident in $id:ident),+| $result:expr) => {{
                    $(let $value = of($id);)+
                    for (row, out) in out.iter_mut().enumerate() {
                        $(let $value = $value[row];)+
                        *out = $result;
                    }
                }};
            }
            match step {
                Node::Constant(bits) if is_first => out.fill(f64::from_bits(bits)),
                Node::Constant(_) => {}
                Node::Target => out[..targets.len()].copy_from_slice(targets),
                Node::Variable => out[..targets.len()].copy_from_slice(&scores[..targets.len()]),
                Node::Unary(Unary::Negate, a) => each!(|x in a| -x),
                Node::Unary(Unary::Abs, a) => each!(|x in a| x.abs()),
                Node::Unary(Unary::Sqrt, a) => each!(|x in a| x.sqrt()),
                Node::Unary(Unary::Exp, a) => each!(|x in a| exp(x)),
                Node::Unary(Unary::Ln, a) => each!(|x in a| log(x)),
                Node::Unary(Unary::Sigmoid | Unary::Softplus, _) => unreachable!("these have been lowered"),
                Node::Binary(Binary::Add, a, b) => each!(|x in a, y in b| x + y),
                Node::Binary(Binary::Subtract, a, b) => each!(|x in a, y in b| x - y),
                Node::Binary(Binary::Multiply, a, b) => each!(|x in a, y in b| x * y),
                Node::Binary(Binary::Divide, a, b) => each!(|x in a, y in b| x / y),
                Node::Binary(Binary::Less, a, b) => each!(|x in a, y in b| if x < y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::AtMost, a, b) => each!(|x in a, y in b| if x <= y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::Equal, a, b) => each!(|x in a, y in b| if x == y { 1.0 } else { 0.0 }),
                Node::Binary(Binary::Power, a, b) => {
                    each!(|x in a, y in b| exp(y * log(x)));
                    for row in (0..targets.len()).filter(|&row| !(f64::MIN_POSITIVE..f64::MAX).contains(&of(a)[row])) {
                        out[row] = libm::pow(of(a)[row], of(b)[row]);
                    }
                }
                Node::Select(a, b, c) => each!(|holds in a, x in b, y in c| if holds != 0.0 { x } else { y }),
            }
        }
    }
}

/// Writes the sigmoids and softpluses in terms of `exp(-|x|)`, which those of `x` and `-x` then share.
fn lowered(graph: &Graph, results: &[Id]) -> (Vec<Node>, Vec<Id>) {
    let (mut plain, mut ids) = (Graph::default(), Vec::new());
    let [zero, one] = [0.0, 1.0].map(|number| plain.constant(number));
    for node in &graph.nodes {
        let node = node.map(|id| ids[id]);
        let Node::Unary(op @ (Unary::Sigmoid | Unary::Softplus), x) = node else {
            ids.push(plain.keep(node));
            continue;
        };
        let size = plain.unary(Unary::Abs, x);
        let exponent = plain.unary(Unary::Negate, size);
        let odds = plain.unary(Unary::Exp, exponent);
        let (total, is_negative) = (plain.binary(Binary::Add, one, odds), plain.binary(Binary::Less, x, zero));
        ids.push(if op == Unary::Sigmoid {
            let larger = plain.binary(Binary::Divide, one, total);
            let smaller = plain.binary(Binary::Multiply, odds, larger);
            plain.add(Node::Select(is_negative, smaller, larger))
        } else {
            let (linear, rest) =
                (plain.add(Node::Select(is_negative, zero, x)), plain.keep(Node::Unary(Unary::Ln, total)));
            plain.binary(Binary::Add, linear, rest)
        });
    }
    (plain.nodes, results.iter().map(|&id| ids[id]).collect())
}
