//! [`Formula`], which compiles the text of a loss and holds the result.

use std::fmt;
use std::sync::Arc;

use gbm_base::error::shorten;
use gbm_base::{Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::graph::Graph;
use super::program::Program;
use super::syntax::Syntax;
use super::{Link, LossShape, parse};

/// A compiled loss. It is cheap to clone. It is serialised as its text and its link, and compiled again on arrival.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "(String, Link)", into = "(String, Link)")]
pub struct Formula(Arc<Compiled>);

pub struct Compiled {
    pub text: String,
    pub link: Link,
    syntax: Syntax,
    /// Computes the loss and the gradient from raw scores, and also the hessian if the shape is [`LossShape::Curved`].
    pub derivatives: Program,
    /// Computes the loss from predictions.
    pub loss: Program,
    pub shape: LossShape,
}

impl Formula {
    /// Parses, differentiates and compiles a loss.
    pub fn compile(text: &str, link: Link) -> Result<Self> {
        let syntax = parse::parse(text)?;
        let (mut graph, loss) = Graph::from_syntax(&syntax, link);
        let gradient = graph.derivative(loss);
        ensure!(
            graph.as_constant(gradient) != Some(0.0),
            Option,
            "option 'loss' has no slope in the prediction, so nothing can be learned from it: {}",
            shorten(text)
        );
        let hessian = graph.derivative(gradient);
        let with_hessian = Program::compile(&graph, &[loss, gradient, hessian]);
        let shape = LossShape::classify(&syntax, link, &with_hessian);
        let derivatives = match shape {
            LossShape::Curved { .. } => with_hessian,
            _ => Program::compile(&graph, &[loss, gradient]),
        };
        // Under the identity link, the graph's variable is the prediction itself.
        let (graph_of_prediction, loss) = Graph::from_syntax(&syntax, Link::Identity);
        let loss = Program::compile(&graph_of_prediction, &[loss]);
        Ok(Self(Arc::new(Compiled { text: text.into(), link, syntax, derivatives, loss, shape })))
    }

    /// Returns the error for a target and a raw score at which the loss or its gradient is not finite.
    pub fn non_finite_error_at_score(&self, target: f64, score: f64) -> Error {
        self.non_finite_error(target, self.link.inverse(score))
    }

    /// Returns the error for a target and a prediction at which the loss or its gradient is not finite.
    pub fn non_finite_error(&self, target: f64, prediction: f64) -> Error {
        self.syntax.non_finite_error(target, prediction, self.link)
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
        write!(f, "'{}' with the link '{}'", shorten(&self.text), self.link.name())
    }
}

impl TryFrom<(String, Link)> for Formula {
    type Error = Error;

    fn try_from((text, link): (String, Link)) -> Result<Self> {
        Self::compile(&text, link)
    }
}

impl From<Formula> for (String, Link) {
    fn from(formula: Formula) -> Self {
        (formula.text.clone(), formula.link)
    }
}
