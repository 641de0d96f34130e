//! A formula as a function of the raw score, in which equal parts are one node. It simplifies as it is built.
//!
//! The rules that cancel a link, such as `ln(exp(x)) = x`, also keep a loss finite where a prediction rounds to 0 or 1.

use foldhash::HashMap;

use super::Link;
use super::syntax::Binary::*;
use super::syntax::Unary::*;
use super::syntax::{Binary, Id, Node, Syntax, Unary};

/// A whole power up to this is multiplied out.
const MAX_FACTORS: f64 = 8.0;

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Graph {
    /// It also gives the node of the whole.
    pub fn of(syntax: &Syntax, link: Link) -> (Self, Id) {
        let (mut graph, mut ids) = (Self::default(), Vec::new());
        let score = graph.add(Node::Variable);
        let prediction = match link {
            Link::Identity => score,
            Link::Log => graph.unary(Exp, score),
            Link::Logit => graph.unary(Sigmoid, score),
        };
        for &node in &syntax.nodes {
            ids.push(if node == Node::Variable { prediction } else { graph.add(node.map(|id| ids[id])) });
        }
        (graph, ids[syntax.root])
    }

    pub fn constant_of(&self, id: Id) -> Option<f64> {
        if let Node::Constant(bits) = self.nodes[id] { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn constant(&mut self, number: f64) -> Id {
        self.add(Node::constant(number))
    }

    pub fn unary(&mut self, op: Unary, a: Id) -> Id {
        self.add(Node::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Node::Binary(op, a, b))
    }

    pub fn add(&mut self, node: Node) -> Id {
        let operands = node.operands();
        if !operands.is_empty() && operands.iter().all(|&id| self.constant_of(id).is_some()) {
            return self.constant(node.value([0.0; 2], |id| self.constant_of(id).unwrap_or_default()));
        }
        let simpler = match node {
            Node::Unary(op, a) => self.simpler_unary(op, a),
            Node::Binary(op @ (Add | Multiply), a, b) if a > b => Some(self.binary(op, b, a)),
            Node::Binary(op, a, b) => self.simpler_binary(op, a, b),
            Node::Select(_, b, c) if b == c => Some(b),
            Node::Select(a, b, c) => self.constant_of(a).map(|holds| if holds != 0.0 { b } else { c }),
            _ => None,
        };
        simpler.unwrap_or_else(|| self.keep(node))
    }

    /// Adds a node as it is.
    pub fn keep(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    fn simpler_unary(&mut self, op: Unary, a: Id) -> Option<Id> {
        Some(match (op, self.nodes[a]) {
            (Negate, Node::Unary(Negate, x)) | (Ln, Node::Unary(Exp, x)) => x,
            (Abs, Node::Unary(Negate, x)) => self.unary(Abs, x),
            (Ln, Node::Unary(Sigmoid, x)) => {
                let opposite = self.unary(Negate, x);
                let softplus = self.unary(Softplus, opposite);
                self.unary(Negate, softplus)
            }
            (Ln, Node::Binary(Add, x, y)) => {
                match [[x, y], [y, x]].into_iter().find(|own| self.constant_of(own[0]) == Some(1.0)) {
                    Some([_, other]) if matches!(self.nodes[other], Node::Unary(Exp, _)) => {
                        self.unary(Softplus, self.nodes[other].operands()[0])
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn simpler_binary(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        Some(match (op, self.constant_of(a), self.constant_of(b), self.nodes[a], self.nodes[b]) {
            (Add, Some(0.0), ..) | (Multiply, Some(1.0), ..) | (Multiply, _, Some(0.0), ..) => b,
            (Add | Subtract, _, Some(0.0), ..) | (Multiply | Divide | Power, _, Some(1.0), ..) => a,
            (Multiply | Divide, Some(0.0), ..) => a,
            (Subtract, ..) if a == b => self.constant(0.0),
            (Subtract, Some(0.0), ..) | (Multiply, Some(-1.0), ..) => self.unary(Negate, b),
            (Multiply, _, Some(-1.0), ..) => self.unary(Negate, a),
            (Subtract, Some(1.0), _, _, Node::Unary(Sigmoid, x)) => {
                let opposite = self.unary(Negate, x);
                self.unary(Sigmoid, opposite)
            }
            (Power, _, Some(0.0), ..) => self.constant(1.0),
            (Power, _, Some(0.5), ..) => self.unary(Sqrt, a),
            (Power, _, Some(_), Node::Unary(Exp, x), _) => {
                let product = self.binary(Multiply, x, b);
                self.unary(Exp, product)
            }
            (Power, _, Some(power), ..) if power.fract() == 0.0 && power.abs() <= MAX_FACTORS => {
                // A square has no kink where its base's size has one.
                let base = match self.nodes[a] {
                    Node::Unary(Abs, x) if power % 2.0 == 0.0 => x,
                    _ => a,
                };
                let (product, one) = (
                    (1..power.abs() as usize).fold(base, |own, _| self.binary(Multiply, own, base)),
                    self.constant(1.0),
                );
                if power < 0.0 { self.binary(Divide, one, product) } else { product }
            }
            _ => return None,
        })
    }

    /// The derivative by the score. Where there is a kink, it is that of one side, or 0 for `abs`.
    pub fn derivative(&mut self, of: Id) -> Id {
        let (zero, mut slopes) = (self.constant(0.0), Vec::with_capacity(of + 1));
        for id in 0..=of {
            let is_flat =
                self.nodes[id] != Node::Variable && self.nodes[id].operands().iter().all(|&own| slopes[own] == zero);
            slopes.push(if is_flat { zero } else { self.slope(id, &slopes) });
        }
        slopes[of]
    }

    fn slope(&mut self, id: Id, slopes: &[Id]) -> Id {
        let [zero, one, half] = [0.0, 1.0, 0.5].map(|number| self.constant(number));
        match self.nodes[id] {
            Node::Unary(op, a) => {
                let outer = match op {
                    Negate => self.constant(-1.0),
                    Abs => {
                        let (above, below) = (self.binary(Less, zero, a), self.binary(Less, a, zero));
                        self.binary(Subtract, above, below)
                    }
                    Sqrt => self.binary(Divide, half, id),
                    Exp => id,
                    Ln => return self.binary(Divide, slopes[a], a),
                    Sigmoid => {
                        let rest = self.binary(Subtract, one, id);
                        self.binary(Multiply, id, rest)
                    }
                    Softplus => self.unary(Sigmoid, a),
                };
                self.binary(Multiply, outer, slopes[a])
            }
            Node::Binary(op @ (Add | Subtract), a, b) => self.binary(op, slopes[a], slopes[b]),
            Node::Binary(Multiply, a, b) => {
                let (first, second) = (self.binary(Multiply, slopes[a], b), self.binary(Multiply, a, slopes[b]));
                self.binary(Add, first, second)
            }
            Node::Binary(Divide, a, b) => {
                let lost = self.binary(Multiply, id, slopes[b]);
                let net = self.binary(Subtract, slopes[a], lost);
                self.binary(Divide, net, b)
            }
            // b a^(b - 1) a' + a^b ln(a) b'
            Node::Binary(Power, a, b) => {
                let (lower, logarithm) = (self.binary(Subtract, b, one), self.unary(Ln, a));
                let lowered = self.binary(Power, a, lower);
                let [first, second] = [[b, lowered, slopes[a]], [id, logarithm, slopes[b]]].map(|factors| {
                    factors.into_iter().fold(one, |product, factor| self.binary(Multiply, product, factor))
                });
                self.binary(Add, first, second)
            }
            Node::Select(a, b, c) => self.add(Node::Select(a, slopes[b], slopes[c])),
            Node::Variable => one,
            _ => zero,
        }
    }
}
