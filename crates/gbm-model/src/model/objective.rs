//! The objectives that a model can be trained for. Each has a name, a link, and the targets that it accepts.
//!
//! An entry in the table below declares the variant, the value of the option `objective`, and the stored form, which is
//! the name and the parameter. So never change an existing name. `docs/internals/extending.md` lists the other steps
//! of adding a loss.

use Link::*;

use super::declare_objectives::{Parameter, objectives};
use crate::formula;
use crate::formula::Formula;

objectives! {
    SquaredError => name: "squared_error", link: Identity, targets: ANY;
    AbsoluteError => name: "absolute_error", link: Identity, targets: ANY;
    Huber { delta: f64 } => name: "huber", link: Identity, targets: ANY;
    /// The model has one output for each level. The levels are in ascending order.
    Quantile { levels: Vec<f64> } => name: "quantile", link: Identity, targets: ANY;
    Poisson => name: "poisson", link: Log, targets: NOT_NEGATIVE;
    Gamma => name: "gamma", link: Log, targets: POSITIVE;
    Tweedie { power: f64 } => name: "tweedie", link: Log, targets: NOT_NEGATIVE;
    /// A binary model has one output, the log odds of the second label. A multiclass model has one for each label.
    LogLoss => name: "log_loss", link: Classifier, targets: ANY;
    /// The model has one output, which is positive for the second of two labels.
    Hinge => name: "hinge", link: Classifier, targets: ANY;
    LambdaRank => name: "lambdarank", link: RawScore, targets: RELEVANCES;
    /// The target is a survival time, and the prediction is a hazard ratio.
    Cox => name: "cox", link: LogRatio, targets: TIMES;
}

/// How a prediction relates to the raw score, and what it means.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// The prediction is the raw score, and estimates the target.
    Identity,
    /// The prediction is the raw score, but does not estimate the target. A ranking score is an example.
    RawScore,
    /// The prediction is `exp(score)`, and estimates the target.
    Log,
    /// The prediction is `exp(score)`, but is a ratio and does not estimate the target.
    LogRatio,
    /// The prediction is `sigmoid(score)`. Only formulas use this link.
    Logit,
    /// There is a prediction for each label.
    Classifier,
}

/// The targets that an objective accepts.
#[derive(Clone, Copy)]
pub struct TargetDomain {
    /// The words for an error message, such as "above 0".
    pub description: &'static str,
    /// Returns whether the objective accepts a target.
    pub contains: fn(f64) -> bool,
}

const ANY: Option<TargetDomain> = None;
const POSITIVE: Option<TargetDomain> = Some(TargetDomain { description: "above 0", contains: |target| target > 0.0 });
const NOT_NEGATIVE: Option<TargetDomain> =
    Some(TargetDomain { description: "0 or more", contains: |target| target >= 0.0 });
const RELEVANCES: Option<TargetDomain> =
    Some(TargetDomain { description: "a relevance of 0 or more", contains: |target| target >= 0.0 });
const TIMES: Option<TargetDomain> =
    Some(TargetDomain { description: "a time of 0 or more", contains: |target| target >= 0.0 });

impl From<formula::Link> for Link {
    #[inline]
    fn from(link: formula::Link) -> Self {
        match link {
            formula::Link::Identity => Identity,
            formula::Link::Log => Log,
            formula::Link::Logit => Logit,
        }
    }
}

impl ObjectiveKind {
    pub fn is_classifier(&self) -> bool {
        self.link_kind() == Classifier
    }

    /// Returns whether a prediction estimates the target, in the target's units.
    pub fn predicts_the_target(&self) -> bool {
        matches!(self.link_kind(), Identity | Log)
    }

    /// Returns the formula of a loss that was given in the option `loss`.
    pub fn formula(&self) -> Option<&Formula> {
        if let Self::Formula(formula) = self { Some(formula) } else { None }
    }

    /// Returns whether the objective is a formula whose prediction is `sigmoid(score)`.
    pub fn has_logit_link(&self) -> bool {
        self.link_kind() == Logit
    }

    /// Returns whether the prediction is `exp(score)`.
    #[inline]
    pub fn is_exponential(&self) -> bool {
        matches!(self.link_kind(), Log | LogRatio)
    }

    /// Returns whether the prediction is `exp(score)` and estimates the target. A hazard ratio does not.
    #[inline]
    pub fn has_log_link(&self) -> bool {
        self.link_kind() == Log
    }
}
