//! A formula as a function of the raw score, with symbolic differentiation. Equal subexpressions share one node, and
//! every node is simplified as it is added.
//!
//! The rules that cancel a link, such as `ln(exp(x)) = x`, also keep a loss finite where a prediction rounds to 0 or 1.

use foldhash::HashMap;

use super::Link;
use super::syntax::Binary::*;
use super::syntax::Unary::*;
use super::syntax::{Binary, Id, Node, Syntax, Unary};

/// A power with an integer exponent up to this size is replaced by multiplications.
const MAX_EXPANDED_POWER: f64 = 8.0;

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Graph {
    /// Builds the graph of a formula under a link. Returns the graph and the node of the whole formula.
    pub fn from_syntax(syntax: &Syntax, link: Link) -> (Self, Id) {
        let (mut graph, mut ids) = (Self::default(), Vec::new());
        let score = graph.add(Node::Variable);
        let prediction = match link {
            Link::Identity => score,
            Link::Log => graph.unary(Exp, score),
            Link::Logit => graph.unary(Sigmoid, score),
        };
        for &node in &syntax.nodes {
            ids.push(if node == Node::Variable { prediction } else { graph.add(node.map_operands(|id| ids[id])) });
        }
        (graph, ids[syntax.root])
    }

    pub fn as_constant(&self, id: Id) -> Option<f64> {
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

    /// Simplifies a node and adds it. Returns the node that has its value, which may already exist.
    pub fn add(&mut self, node: Node) -> Id {
        let operands = node.operands();
        if !operands.is_empty() && operands.iter().all(|&id| self.as_constant(id).is_some()) {
            return self.constant(node.evaluate([0.0; 2], |id| self.as_constant(id).unwrap_or_default()));
        }
        let simplified = match node {
            Node::Unary(op, a) => self.simplify_unary(op, a),
            // Ordering the operands makes `a + b` and `b + a` the same node.
            Node::Binary(op @ (Add | Multiply), a, b) if a > b => Some(self.binary(op, b, a)),
            Node::Binary(op, a, b) => self.simplify_binary(op, a, b),
            Node::Select(_, then, otherwise) if then == otherwise => Some(then),
            Node::Select(condition, then, otherwise) => {
                self.as_constant(condition).map(|holds| if holds != 0.0 { then } else { otherwise })
            }
            _ => None,
        };
        simplified.unwrap_or_else(|| self.intern(node))
    }

    /// Adds a node without simplifying it, unless an equal node exists.
    pub fn intern(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    fn simplify_unary(&mut self, op: Unary, a: Id) -> Option<Id> {
        Some(match (op, self.nodes[a]) {
            (Negate, Node::Unary(Negate, x)) | (Ln, Node::Unary(Exp, x)) => x,
            (Abs, Node::Unary(Negate, x)) => self.unary(Abs, x),
            // ln(sigmoid(x)) = -softplus(-x)
            (Ln, Node::Unary(Sigmoid, x)) => {
                let opposite = self.unary(Negate, x);
                let softplus = self.unary(Softplus, opposite);
                self.unary(Negate, softplus)
            }
            // ln(1 + exp(x)) = softplus(x)
            (Ln, Node::Binary(Add, left, right)) => {
                let both_orders = [(left, right), (right, left)];
                let (_, other) = both_orders.into_iter().find(|&(one, _)| self.as_constant(one) == Some(1.0))?;
                let Node::Unary(Exp, x) = self.nodes[other] else { return None };
                self.unary(Softplus, x)
            }
            _ => return None,
        })
    }

    fn simplify_binary(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        Some(match (op, self.as_constant(a), self.as_constant(b), self.nodes[a], self.nodes[b]) {
            (Add, Some(0.0), ..) | (Multiply, Some(1.0), ..) | (Multiply, _, Some(0.0), ..) => b,
            (Add | Subtract, _, Some(0.0), ..) | (Multiply | Divide | Power, _, Some(1.0), ..) => a,
            (Multiply | Divide, Some(0.0), ..) => a,
            (Subtract, ..) if a == b => self.constant(0.0),
            (Subtract, Some(0.0), ..) | (Multiply, Some(-1.0), ..) => self.unary(Negate, b),
            (Multiply, _, Some(-1.0), ..) => self.unary(Negate, a),
            // 1 - sigmoid(x) = sigmoid(-x)
            (Subtract, Some(1.0), _, _, Node::Unary(Sigmoid, x)) => {
                let opposite = self.unary(Negate, x);
                self.unary(Sigmoid, opposite)
            }
            (Power, _, Some(0.0), ..) => self.constant(1.0),
            (Power, _, Some(0.5), ..) => self.unary(Sqrt, a),
            // exp(x)^b = exp(x * b)
            (Power, _, Some(_), Node::Unary(Exp, x), _) => {
                let product = self.binary(Multiply, x, b);
                self.unary(Exp, product)
            }
            (Power, _, Some(power), ..) if power.fract() == 0.0 && power.abs() <= MAX_EXPANDED_POWER => {
                // An even power of `abs(x)` equals that of `x`, and dropping the `abs` removes its kink.
                let base = match self.nodes[a] {
                    Node::Unary(Abs, x) if power % 2.0 == 0.0 => x,
                    _ => a,
                };
                let product = (1..power.abs() as usize).fold(base, |product, _| self.binary(Multiply, product, base));
                let one = self.constant(1.0);
                if power < 0.0 { self.binary(Divide, one, product) } else { product }
            }
            _ => return None,
        })
    }

    /// Adds the derivative of a node with respect to the raw score, and returns it. At a kink, the result is the
    /// derivative on one side, or 0 for `abs`.
    pub fn derivative(&mut self, root: Id) -> Id {
        let zero = self.constant(0.0);
        let mut derivatives = Vec::with_capacity(root + 1);
        for id in 0..=root {
            let node = self.nodes[id];
            let is_flat = node != Node::Variable && node.operands().iter().all(|&operand| derivatives[operand] == zero);
            derivatives.push(if is_flat { zero } else { self.chain_rule(id, &derivatives) });
        }
        derivatives[root]
    }

    /// Adds the derivative of one node, given the derivatives of all earlier nodes.
    fn chain_rule(&mut self, id: Id, derivatives: &[Id]) -> Id {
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
                    Ln => return self.binary(Divide, derivatives[a], a),
                    Sigmoid => {
                        let complement = self.binary(Subtract, one, id);
                        self.binary(Multiply, id, complement)
                    }
                    Softplus => self.unary(Sigmoid, a),
                };
                self.binary(Multiply, outer, derivatives[a])
            }
            Node::Binary(op @ (Add | Subtract), a, b) => self.binary(op, derivatives[a], derivatives[b]),
            Node::Binary(Multiply, a, b) => {
                let (first, second) =
                    (self.binary(Multiply, derivatives[a], b), self.binary(Multiply, a, derivatives[b]));
                self.binary(Add, first, second)
            }
            // (a / b)' = (a' - (a / b) b') / b
            Node::Binary(Divide, a, b) => {
                let correction = self.binary(Multiply, id, derivatives[b]);
                let numerator = self.binary(Subtract, derivatives[a], correction);
                self.binary(Divide, numerator, b)
            }
            // (a^b)' = b a^(b - 1) a' + a^b ln(a) b'
            Node::Binary(Power, a, b) => {
                let (lower_exponent, logarithm) = (self.binary(Subtract, b, one), self.unary(Ln, a));
                let lower_power = self.binary(Power, a, lower_exponent);
                let [first, second] =
                    [[b, lower_power, derivatives[a]], [id, logarithm, derivatives[b]]].map(|factors| {
                        factors.into_iter().fold(one, |product, factor| self.binary(Multiply, product, factor))
                    });
                self.binary(Add, first, second)
            }
            Node::Select(condition, then, otherwise) => {
                self.add(Node::Select(condition, derivatives[then], derivatives[otherwise]))
            }
            Node::Variable => one,
            _ => zero,
        }
    }
}
