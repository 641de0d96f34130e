//! Losses: each gives its starting score, and its value and derivatives on every row.
//!
//! Most judge a row by its own target and score. Such a loss implements [`Loss`] and needs nothing else.

mod classification;
mod pointwise;
mod ranking;
mod regression;
mod robust;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use ranking::Gain;
pub(crate) use robust::{Residual, weighted_quantile};

use crate::model::Objective;
use crate::sample::Sample;

/// A differentiable loss of one row's target and raw score. See [`train_with_loss`](crate::train_with_loss).
///
/// Models are repeatable to the extent that these methods are. They are called from many threads.
pub trait Loss: Sync {
    /// The name that the model records as its objective.
    fn name(&self) -> &str;

    /// The loss, then its first and second derivatives with respect to the score.
    ///
    /// Where the second is zero or unknown, give 1 for plain gradient descent. A negative one counts as zero.
    fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64);

    /// Whether a finite target is in the loss's domain. Training refuses a target that is not.
    fn accepts(&self, _target: f64) -> bool {
        true
    }
}

/// The rows in a block of [`Terms`].
pub(crate) const BLOCK: usize = 256;

/// A loss and its derivatives on a block of rows, before weights.
pub(crate) struct Terms {
    pub loss: [f64; BLOCK],
    /// For each output.
    pub gradients: Vec<[f64; BLOCK]>,
    pub hessians: Vec<[f64; BLOCK]>,
}

impl Terms {
    pub fn new(outputs: usize) -> Self {
        Self { loss: [0.0; BLOCK], gradients: vec![[0.0; BLOCK]; outputs], hessians: vec![[0.0; BLOCK]; outputs] }
    }
}

/// A loss on one sample, as boosting uses it. Scores are given as a list of rows for each output.
pub(crate) trait Criterion: Sync {
    /// The constant score of each output that minimises the loss.
    fn start(&self) -> Vec<f64>;

    /// Called with all the scores before [`Self::derive`] is called with blocks of them.
    fn prepare(&mut self, _scores: &[Vec<f64>]) {}

    fn derive(&self, rows: Range<usize>, scores: &[Vec<f64>], terms: &mut Terms);

    /// The part of the weighted total loss that no score changes, which [`Self::derive`] leaves out.
    fn constant(&self) -> f64 {
        0.0
    }

    /// How a leaf's step is set.
    fn step(&self) -> Step {
        Step::Newton
    }

    /// For [`Step::Search`]: the constant that minimises the loss of these residuals.
    fn search(&self, _output: usize, _residuals: &mut [Residual]) -> f64 {
        0.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Minus the sum of gradients over the sum of hessians.
    Newton,
    /// The same but bounded, for a score on a log scale, where a hessian near zero would throw it far out.
    BoundedNewton,
    /// A line search on the loss itself.
    Search,
}

/// The loss of an objective on a sample. `custom` is the loss of [`Objective::Custom`].
pub(crate) fn criterion<'a>(
    objective: &'a Objective,
    outputs: usize,
    custom: Option<&'a dyn Loss>,
    gain: Gain,
    sample: &'a Sample,
) -> Box<dyn Criterion + 'a> {
    use pointwise::Pointwise;
    match (objective, custom) {
        (_, Some(loss)) => Box::new(Pointwise(loss, sample)),
        (Objective::SquaredError | Objective::Custom { .. }, _) => Box::new(Pointwise(regression::Squared, sample)),
        (Objective::Poisson, _) => Box::new(Pointwise(regression::Poisson, sample)),
        (Objective::Gamma, _) => Box::new(Pointwise(regression::Gamma, sample)),
        (&Objective::Tweedie { power }, _) => Box::new(Pointwise(regression::Tweedie(power), sample)),
        (Objective::AbsoluteError, _) => Box::new(robust::Pinball { levels: &[0.5], factor: 2.0, sample }),
        (Objective::Quantile { levels }, _) => Box::new(robust::Pinball { levels, factor: 1.0, sample }),
        (&Objective::Huber { delta }, _) => Box::new(robust::Huber { delta, sample }),
        (Objective::LogLoss, _) if outputs == 1 => Box::new(Pointwise(classification::Logistic, sample)),
        (Objective::LogLoss, _) => Box::new(classification::Softmax { labels: outputs, sample }),
        (Objective::Hinge, _) => Box::new(Pointwise(classification::Hinge, sample)),
        (Objective::LambdaRank, _) => Box::new(ranking::LambdaRank::new(sample, gain)),
    }
}

type Accepts = fn(f64) -> bool;

/// The targets that an objective accepts, in words and as a test, if that is not every finite number.
pub(crate) fn domain(objective: &Objective) -> Option<(&'static str, Accepts)> {
    match objective {
        Objective::Poisson | Objective::Tweedie { .. } => Some(("0 or more", |target| target >= 0.0)),
        Objective::Gamma => Some(("above 0", |target| target > 0.0)),
        Objective::LambdaRank => Some(("a relevance of 0 or more", |target| target >= 0.0)),
        _ => None,
    }
}
