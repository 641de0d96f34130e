//! The syntax tree of a formula as it was written, with a slow evaluator that explains why a value is not finite.

use gbm_base::error::shorten;
use gbm_base::{Error, error};

use super::Link;

/// An index into a list of nodes. A node's operands come before it in the list.
pub(super) type Id = usize;

/// One operation. A condition has the value 1 where it holds, and 0 elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// A number, held as its bits so that nodes can be hashed.
    Constant(u64),
    Target,
    /// The prediction in a syntax tree, or the raw score in a graph.
    Variable,
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second operand where the first one holds, and the third operand elsewhere.
    Select(Id, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Negate,
    Abs,
    Sqrt,
    Exp,
    Ln,
    /// Users cannot write this function. It comes from the logit link.
    Sigmoid,
    /// `ln(1 + exp(x))`. Users cannot write this function. It comes from simplification.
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
    LessOrEqual,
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

    /// Returns the same operation with each operand replaced by `replace(operand)`.
    pub fn map_operands(self, replace: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Unary(op, a) => Self::Unary(op, replace(a)),
            Self::Binary(op, a, b) => Self::Binary(op, replace(a), replace(b)),
            Self::Select(a, b, c) => Self::Select(replace(a), replace(b), replace(c)),
            leaf => leaf,
        }
    }

    /// Returns the node's value. `value_of` returns the value of an operand.
    pub fn evaluate(self, [target, variable]: [f64; 2], value_of: impl Fn(Id) -> f64) -> f64 {
        match self {
            Self::Constant(bits) => f64::from_bits(bits),
            Self::Target => target,
            Self::Variable => variable,
            Self::Unary(op, a) => match (op, value_of(a)) {
                (Unary::Negate, x) => -x,
                (Unary::Abs, x) => x.abs(),
                (Unary::Sqrt, x) => x.sqrt(),
                (Unary::Exp, x) => libm::exp(x),
                (Unary::Ln, x) => libm::log(x),
                (Unary::Sigmoid, x) => 1.0 / (1.0 + libm::exp(-x)),
                (Unary::Softplus, x) => x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            },
            Self::Binary(op, a, b) => match (op, value_of(a), value_of(b)) {
                (Binary::Add, x, y) => x + y,
                (Binary::Subtract, x, y) => x - y,
                (Binary::Multiply, x, y) => x * y,
                (Binary::Divide, x, y) => x / y,
                (Binary::Power, x, y) => libm::pow(x, y),
                (Binary::Less, x, y) => f64::from(x < y),
                (Binary::LessOrEqual, x, y) => f64::from(x <= y),
                (Binary::Equal, x, y) => f64::from(x == y),
            },
            Self::Select(condition, then, otherwise) => {
                value_of(if value_of(condition) != 0.0 { then } else { otherwise })
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Syntax {
    pub nodes: Vec<Node>,
    /// For each node, the text of the expression that it came from, shortened for error messages.
    pub texts: Vec<String>,
    pub root: Id,
}

impl Syntax {
    /// Returns the value of every node on one row.
    pub fn evaluate_all(&self, target: f64, prediction: f64) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.nodes.len());
        self.nodes.iter().for_each(|node| values.push(node.evaluate([target, prediction], |id| values[id])));
        values
    }

    /// Returns an error that names the innermost expression that is not finite on this row, and suggests a remedy.
    pub fn non_finite_error(&self, target: f64, prediction: f64, link: Link) -> Error {
        let values = self.evaluate_all(target, prediction);
        let operands_used = |id: Id| match self.nodes[id] {
            Node::Select(condition, then, otherwise) => vec![if values[condition] != 0.0 { then } else { otherwise }],
            node => node.operands(),
        };
        let mut culprit = self.root;
        while let Some(inner) = operands_used(culprit).into_iter().find(|&id| !values[id].is_finite()) {
            culprit = inner;
        }
        let row = format!("where the target is {target} and the prediction is {prediction}");
        if values[culprit].is_finite() {
            return error!(
                Data,
                "the loss, or its slope, is too large {row}. Rescale the target, the weight or the loss."
            );
        }
        let has_negative_base =
            matches!(self.nodes[culprit], Node::Binary(Binary::Power, base, _) if values[base] < 0.0);
        let link_would_help = link == Link::Identity && values[culprit].is_nan() && self.reads_prediction(culprit);
        let remedy = if has_negative_base {
            "A negative number has no such power: take its abs, or keep predictions above 0 with the link 'log'"
        } else if link_would_help {
            "Guard it with CASE, or keep predictions in its domain with the link 'log' or 'logit'"
        } else {
            "Guard it with CASE, or filter such rows out"
        };
        error!(Data, "in the loss, {} is {} {row}. {remedy}.", shorten(&self.texts[culprit]), values[culprit])
    }

    /// Returns whether a node's value depends on the prediction.
    pub fn reads_prediction(&self, id: Id) -> bool {
        let mut reads = Vec::with_capacity(id + 1);
        for node in &self.nodes[..=id] {
            reads.push(*node == Node::Variable || node.operands().iter().any(|&operand| reads[operand]));
        }
        reads[id]
    }
}
