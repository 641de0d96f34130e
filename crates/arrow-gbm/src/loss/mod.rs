//! Losses: each gives its starting score, and its value and derivatives on every row.
//!
//! Most judge a row by its own target and score. Such a loss implements [`Loss`] and needs nothing else.

mod classification;
pub(crate) mod gradients;
mod pointwise;
mod ranking;
mod regression;
mod robust;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use ranking::Gain;
pub(crate) use robust::{Residual, weighted_quantile};

use crate::data::Dataset;
use crate::model::ObjectiveKind;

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

/// A loss on one dataset, as boosting uses it. Scores are given as a list of rows for each output.
pub(crate) trait Objective: Sync {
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

/// The loss of an objective on a dataset. `custom` is the loss of [`ObjectiveKind::Custom`].
pub(crate) fn objective<'a>(
    objective: &'a ObjectiveKind,
    outputs: usize,
    custom: Option<&'a dyn Loss>,
    gain: Gain,
    dataset: &'a Dataset,
) -> Box<dyn Objective + 'a> {
    use pointwise::Pointwise;
    match (objective, custom) {
        (_, Some(loss)) => Box::new(Pointwise(loss, dataset)),
        (ObjectiveKind::SquaredError | ObjectiveKind::Custom { .. }, _) => {
            Box::new(Pointwise(regression::Squared, dataset))
        }
        (ObjectiveKind::Poisson, _) => Box::new(Pointwise(regression::Poisson, dataset)),
        (ObjectiveKind::Gamma, _) => Box::new(Pointwise(regression::Gamma, dataset)),
        (&ObjectiveKind::Tweedie { power }, _) => Box::new(Pointwise(regression::Tweedie(power), dataset)),
        (ObjectiveKind::AbsoluteError, _) => Box::new(robust::Pinball { levels: &[0.5], factor: 2.0, dataset }),
        (ObjectiveKind::Quantile { levels }, _) => Box::new(robust::Pinball { levels, factor: 1.0, dataset }),
        (&ObjectiveKind::Huber { delta }, _) => Box::new(robust::Huber { delta, dataset }),
        (ObjectiveKind::LogLoss, _) if outputs == 1 => Box::new(Pointwise(classification::Logistic, dataset)),
        (ObjectiveKind::LogLoss, _) => Box::new(classification::Softmax { labels: outputs, dataset }),
        (ObjectiveKind::Hinge, _) => Box::new(Pointwise(classification::Hinge, dataset)),
        (ObjectiveKind::LambdaRank, _) => Box::new(ranking::LambdaRank::new(dataset, gain)),
    }
}
