//! A loss that a user has written as a SQL expression of `target` and `prediction`.
//!
//! Its text is [`parse`]d into [`syntax`]. That becomes a simpler [`graph`] of the raw score, which is differentiated
//! there, and a [`program`] evaluates the result on blocks of rows. [`shape`] says how a leaf's step can be found.

mod graph;
mod parse;
mod program;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use gbm_base::error::shortened;
use gbm_base::numeric::math::{exp, sigmoid};
use gbm_base::{Error, Result, ensure};
use graph::Graph;
pub(crate) use program::Program;
use serde::{Deserialize, Serialize};
pub use shape::Shape;
use syntax::Syntax;

/// What makes a prediction of a raw score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    pub const NAMES: &[&str] = &["identity", "log", "logit"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Identity, Self::Log, Self::Logit].into_iter().find(|link| link.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    fn prediction(self, score: f64) -> f64 {
        match self {
            Self::Identity => score,
            Self::Log => exp(score),
            Self::Logit => sigmoid(score),
        }
    }
}

/// It is cheap to clone, and travels as its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "(String, Link)", into = "(String, Link)")]
pub struct Formula(Arc<Compiled>);

pub struct Compiled {
    pub text: String,
    pub link: Link,
    syntax: Syntax,
    /// The loss at a score, its gradient and, unless the shape has no use for it, its hessian.
    pub derivatives: Program,
    /// The loss at a prediction.
    pub loss: Program,
    pub shape: Shape,
}

impl Formula {
    pub fn new(text: &str, link: Link) -> Result<Self> {
        let syntax = parse::parse(text)?;
        let (mut graph, loss) = Graph::of(&syntax, link);
        let gradient = graph.derivative(loss);
        ensure!(
            graph.constant_of(gradient) != Some(0.0),
            Option,
            "option 'loss' has no slope in the prediction, so nothing can be learned from it: {}",
            shortened(text)
        );
        let hessian = graph.derivative(gradient);
        let all = Program::new(&graph, &[loss, gradient, hessian]);
        let shape = Shape::of(&syntax, link, &all);
        let derivatives =
            if matches!(shape, Shape::Curved { .. }) { all } else { Program::new(&graph, &[loss, gradient]) };
        let (plain, loss) = Graph::of(&syntax, Link::Identity);
        let loss = Program::new(&plain, &[loss]);
        Ok(Self(Arc::new(Compiled { text: text.into(), link, syntax, derivatives, loss, shape })))
    }

    /// The error for a row on which the loss or its gradient is not finite.
    pub fn fault_at_score(&self, target: f64, score: f64) -> Error {
        self.fault(target, self.link.prediction(score))
    }

    pub fn fault(&self, target: f64, prediction: f64) -> Error {
        self.syntax.fault(target, prediction, self.link)
    }
}

impl std::ops::Deref for Formula {
    type Target = Compiled;

    fn deref(&self) -> &Compiled {
        &self.0
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.link) == (&other.text, other.link)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' with the link '{}'", shortened(&self.text), self.link.name())
    }
}

impl TryFrom<(String, Link)> for Formula {
    type Error = Error;

    fn try_from((text, link): (String, Link)) -> Result<Self> {
        Self::new(&text, link)
    }
}

impl From<Formula> for (String, Link) {
    fn from(formula: Formula) -> Self {
        (formula.text.clone(), formula.link)
    }
}
