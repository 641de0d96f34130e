//! A formula as it was written, and its plain evaluation, which explains a value that is not finite.

use gbm_base::error::shortened;
use gbm_base::{Error, error};

use super::Link;

/// A place in a list of nodes. A node's operands come before it.
pub(super) type Id = usize;

/// A condition is 1 where it holds, and otherwise 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The bits of a number.
    Constant(u64),
    Target,
    /// The prediction or, in a graph, the raw score.
    Variable,
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second if the first holds, and otherwise the third.
    Select(Id, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Negate,
    Abs,
    Sqrt,
    Exp,
    Ln,
    /// Only a link brings in these two. The second is `ln(1 + exp(x))`.
    Sigmoid,
    Softplus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Less,
    AtMost,
    Equal,
}

impl Node {
    pub fn constant(number: f64) -> Self {
        Self::Constant((number + 0.0).to_bits())
    }

    pub fn operands(self) -> Vec<Id> {
        match self {
            Self::Unary(_, a) => vec![a],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Select(a, b, c) => vec![a, b, c],
            _ => Vec::new(),
        }
    }

    /// The same, with other operands.
    pub fn map(self, new: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(a, b, c) => Self::Select(new(a), new(b), new(c)),
            leaf => leaf,
        }
    }

    /// Its value, from those of its operands.
    pub fn value(self, [target, variable]: [f64; 2], of: impl Fn(Id) -> f64) -> f64 {
        match self {
            Self::Constant(bits) => f64::from_bits(bits),
            Self::Target => target,
            Self::Variable => variable,
            Self::Unary(op, a) => match (op, of(a)) {
                (Unary::Negate, x) => -x,
                (Unary::Abs, x) => x.abs(),
                (Unary::Sqrt, x) => x.sqrt(),
                (Unary::Exp, x) => libm::exp(x),
                (Unary::Ln, x) => libm::log(x),
                (Unary::Sigmoid, x) => 1.0 / (1.0 + libm::exp(-x)),
                (Unary::Softplus, x) => x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            },
            Self::Binary(op, a, b) => match (op, of(a), of(b)) {
                (Binary::Add, x, y) => x + y,
                (Binary::Subtract, x, y) => x - y,
                (Binary::Multiply, x, y) => x * y,
                (Binary::Divide, x, y) => x / y,
                (Binary::Power, x, y) => libm::pow(x, y),
                (Binary::Less, x, y) => f64::from(x < y),
                (Binary::AtMost, x, y) => f64::from(x <= y),
                (Binary::Equal, x, y) => f64::from(x == y),
            },
            Self::Select(a, b, c) => of(if of(a) != 0.0 { b } else { c }),
        }
    }
}

#[derive(Default)]
pub(super) struct Syntax {
    pub nodes: Vec<Node>,
    /// For each node, the start of its text.
    pub texts: Vec<String>,
    pub root: Id,
}

impl Syntax {
    /// The value of each node.
    pub fn values(&self, target: f64, prediction: f64) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.nodes.len());
        self.nodes.iter().for_each(|node| values.push(node.value([target, prediction], |id| values[id])));
        values
    }

    /// Names the innermost part that is not finite.
    pub fn fault(&self, target: f64, prediction: f64, link: Link) -> Error {
        let (values, mut at) = (self.values(target, prediction), self.root);
        let used = |at: Id| match self.nodes[at] {
            Node::Select(a, b, c) => vec![if values[a] != 0.0 { b } else { c }],
            node => node.operands(),
        };
        while let Some(inner) = used(at).into_iter().find(|&id| !values[id].is_finite()) {
            at = inner;
        }
        let row = format!("where the target is {target} and the prediction is {prediction}");
        if values[at].is_finite() {
            return error!(
                Data,
                "the loss, or its slope, is too large {row}. Rescale the target, the weight or the loss."
            );
        }
        let remedy = match link == Link::Identity && values[at].is_nan() && self.reads_prediction(at) {
            _ if matches!(self.nodes[at], Node::Binary(Binary::Power, base, _) if values[base] < 0.0) => {
                "A negative number has no such power: take its abs, or keep predictions above 0 with the link 'log'"
            }
            true => "Guard it with CASE, or keep predictions in its domain with the link 'log' or 'logit'",
            false => "Guard it with CASE, or filter such rows out",
        };
        error!(Data, "in the loss, {} is {} {row}. {remedy}.", shortened(&self.texts[at]), values[at])
    }

    pub fn reads_prediction(&self, at: Id) -> bool {
        let mut reads = Vec::with_capacity(at + 1);
        for node in &self.nodes[..=at] {
            reads.push(*node == Node::Variable || node.operands().iter().any(|&id| reads[id]));
        }
        reads[at]
    }
}
