//! Losses: each gives its starting score, and its value and derivatives on every row.
//!
//! Most judge a row by its own target and score. Such a loss implements [`Loss`] and needs nothing else.

mod classification;
pub mod cox;
mod formula;
pub mod gradients;
mod line_search;
mod pointwise;
mod ranking;
mod regression;
mod robust;
mod scales;

use std::ops::Range;

use gbm_base::Result;
use gbm_base::data::Dataset;
use gbm_model::formula::Shape;
use gbm_model::model::ObjectiveKind;
pub use ranking::Gain;
pub use scales::{LossEvaluator, Rounding, Scales};

/// A differentiable loss of one row's target and raw score. See `train_with_loss`.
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
pub const BLOCK: usize = 256;

/// A loss and its derivatives on a block of rows, before weights.
pub struct Terms {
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

/// Three numbers for each row of a block, whose meaning is the loss's own. If it has the last, that is the loss.
pub(crate) type Moments = [[f64; BLOCK]; 3];

/// The first two moments, from those of each row.
fn two_moments(
    targets: &[f64],
    scores: &[f64],
    out: &mut Moments,
    of: impl Fn(f64, f64) -> [f64; 2],
) -> &'static [usize] {
    for (row, (&target, &score)) in targets.iter().zip(scores).enumerate() {
        [out[0][row], out[1][row]] = of(target, score);
    }
    &[0, 1]
}

/// A loss as boosting uses it. Scores are given as a list of rows for each output.
///
/// [`Self::start`] and [`Self::search`] see rows only through a [`Totals`]. The other methods run beside the rows.
pub trait Objective: Send + Sync {
    /// The constant score of each output that minimises the loss. `rows` has one set, whose scores are the offsets.
    fn start(&self, rows: &dyn Totals) -> Result<Vec<f64>>;

    /// For [`Step::Search`]: the step that minimises the loss of each set.
    fn search(&self, _output: usize, _leaves: &dyn Totals) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    /// How a leaf's step is set.
    fn step(&self) -> Step {
        Step::Newton
    }

    /// Writes the parts of up to a block of rows in [`Totals::moments`], and says which moments it has.
    fn moments(&self, _targets: &[f64], _scores: &[f64], _out: &mut Moments) -> &'static [usize] {
        &[]
    }

    /// Called with all the scores of a dataset before [`Self::derive`] is called with blocks of them.
    fn prepare(&mut self, _dataset: &Dataset, _scores: &[&[f64]]) {}

    fn derive(&self, target: &[f64], rows: Range<usize>, scores: &[&[f64]], terms: &mut Terms);

    /// The part of a row's loss that no score changes, which [`Self::derive`] leaves out, if there is such a part.
    fn constant(&self, _target: f64) -> Option<f64> {
        None
    }

    /// The share of a row in the mean loss before its weight, if that is not 1. It is known after [`Self::prepare`].
    fn share(&self, _row: usize) -> Option<f64> {
        None
    }
}

/// What a loss may ask about some sets of training rows, wherever those are: all the rows, or each leaf's.
pub trait Totals {
    /// For each set, the weighted quantile of the targets less the scores. Between two values, it is halfway.
    fn quantiles(&self, level: f64) -> Result<Vec<f64>>;

    /// For each set that has a step, the weighted sums of [`Objective::moments`] with that added to the scores.
    fn moments(&self, steps: &[Option<f64>]) -> Result<Vec<[f64; 3]>>;

    /// For each set, the weighted median of the distances between the targets and the scores.
    fn deviations(&self) -> Result<Vec<f64>>;

    /// The least target and score at which the loss is not finite, with a step added to the scores.
    fn first_fault(&self, step: f64) -> Result<Option<[f64; 2]>>;

    fn has_one_target(&self) -> bool;

    /// Each label's share of the weight of all the rows.
    fn label_shares(&self) -> &[f64];

    fn has_offset(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Minus the sum of gradients over the sum of hessians.
    Newton,
    /// The same but bounded, for a score on a log scale, where a hessian near zero would throw it far out.
    BoundedNewton,
    /// A line search on the loss itself.
    Search,
}

/// The loss of an objective. `custom` is the loss of [`ObjectiveKind::Custom`].
pub fn objective<'a>(
    objective: &ObjectiveKind,
    outputs: usize,
    custom: Option<&'a dyn Loss>,
    gain: Gain,
) -> Box<dyn Objective + 'a> {
    use pointwise::Pointwise;
    match (objective, custom) {
        (_, Some(loss)) => Box::new(Pointwise(loss)),
        (ObjectiveKind::SquaredError | ObjectiveKind::Custom { .. }, _) => Box::new(Pointwise(regression::Squared)),
        (ObjectiveKind::Poisson, _) => Box::new(Pointwise(regression::Poisson)),
        (ObjectiveKind::Gamma, _) => Box::new(Pointwise(regression::Gamma)),
        (&ObjectiveKind::Tweedie { power }, _) => Box::new(Pointwise(regression::Tweedie(power))),
        (ObjectiveKind::AbsoluteError, _) => Box::new(robust::Pinball { levels: vec![0.5], factor: 2.0 }),
        (ObjectiveKind::Quantile { levels }, _) => Box::new(robust::Pinball { levels: levels.clone(), factor: 1.0 }),
        (&ObjectiveKind::Huber { delta }, _) => Box::new(robust::Huber { delta }),
        (ObjectiveKind::LogLoss, _) if outputs == 1 => Box::new(Pointwise(classification::Logistic)),
        (ObjectiveKind::LogLoss, _) => Box::new(classification::Softmax { labels: outputs }),
        (ObjectiveKind::Hinge, _) => Box::new(Pointwise(classification::Hinge)),
        (ObjectiveKind::LambdaRank, _) => Box::new(ranking::LambdaRank::new(gain)),
        (ObjectiveKind::Cox, _) => Box::new(cox::Cox::default()),
        (ObjectiveKind::Formula(own), _) => match own.shape {
            Shape::Pinball { level, factor } => Box::new(robust::Pinball { levels: vec![level], factor }),
            _ => Box::new(formula::FormulaLoss(own.clone())),
        },
    }
}
