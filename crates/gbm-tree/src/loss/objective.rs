//! The interface between boosting and a loss.

use std::ops::Range;

use gbm_base::data::RowMetadata;
use gbm_base::{Result, error};

use super::aggregates::RowAggregates;

/// The maximum number of rows on which a loss is evaluated in one call.
pub const BLOCK_ROWS: usize = 256;

/// A loss as boosting uses it. `scores[output][row]` is always a raw score, before the link function.
///
/// The training rows may be spread over several machines. [`Self::initial_scores`] and [`Self::search_leaf_steps`] run
/// once, in `gbm-train`, and see the rows only through [`RowAggregates`]. The methods that take rows run on each shard.
pub trait Objective: Send + Sync {
    /// Returns the constant score that boosting starts from, for each output. It usually minimises the loss.
    ///
    /// `rows` has a single set, which holds all the training rows. Their scores are their offsets, or else zero.
    fn initial_scores(&self, rows: &dyn RowAggregates) -> Result<Vec<f64>>;

    /// Writes the unweighted loss, gradients and hessians of `rows`, which are at most [`BLOCK_ROWS`].
    ///
    /// `targets` and `scores` cover the whole dataset, while `out` starts at the first of `rows`.
    fn evaluate_block(&self, targets: &[f64], rows: Range<usize>, scores: &[&[f64]], out: &mut LossBlock);

    /// Returns the method by which leaves get their values.
    fn leaf_step(&self) -> LeafStep {
        LeafStep::Newton
    }

    /// Returns the step that minimises the loss in each leaf. Only [`LeafStep::LineSearch`] needs this.
    fn search_leaf_steps(&self, _output: usize, _leaves: &dyn RowAggregates) -> Result<Vec<f64>> {
        Err(error!(Internal, "a loss with a line search must implement search_leaf_steps"))
    }

    /// Writes the values that [`RowAggregates::sum_moments`] adds up, for at most [`BLOCK_ROWS`] rows. Returns the
    /// indices of the moments that it wrote. Only a loss that calls `sum_moments` needs this.
    fn write_moments(&self, _targets: &[f64], _scores: &[f64], _out: &mut Moments) -> &'static [usize] {
        &[]
    }

    /// Does any work that needs all of a dataset's scores at once. It runs before each pass of
    /// [`Self::evaluate_block`] over that dataset.
    fn prepare(&mut self, _dataset: &RowMetadata, _scores: &[&[f64]]) {}

    /// Returns the term of a row's loss that does not depend on the score, if [`Self::evaluate_block`] leaves one out.
    /// Training adds these terms up once, rather than in every round.
    fn constant_term(&self, _target: f64) -> Option<f64> {
        None
    }

    /// Returns how much a row counts in the denominator of the mean loss, before its weight. `None` stands for 1.
    /// Call [`Self::prepare`] first.
    fn row_fraction(&self, _row: usize) -> Option<f64> {
        None
    }
}

/// How a leaf's step is computed. The leaf's value is its step times the learning rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeafStep {
    /// Minus the sum of the gradients, divided by the sum of the hessians.
    Newton,
    /// The Newton step, clamped. It suits scores on a log scale, where a hessian near zero would give a huge step.
    BoundedNewton,
    /// The step that [`Objective::search_leaf_steps`] finds on the loss itself.
    LineSearch,
}

/// The unweighted loss and derivatives of a block of rows.
pub struct LossBlock {
    pub loss: [f64; BLOCK_ROWS],
    /// Indexed by output and then by row, as are the hessians.
    pub gradients: Vec<[f64; BLOCK_ROWS]>,
    pub hessians: Vec<[f64; BLOCK_ROWS]>,
}

impl LossBlock {
    pub fn new(outputs: usize) -> Self {
        Self {
            loss: [0.0; BLOCK_ROWS],
            gradients: vec![[0.0; BLOCK_ROWS]; outputs],
            hessians: vec![[0.0; BLOCK_ROWS]; outputs],
        }
    }
}

/// Up to three values for each row of a block, indexed by moment and then by row. A moment is any value whose weighted
/// sum a loss needs. Each loss defines the first two, often as its gradient and hessian. The third is the loss itself.
pub(crate) type Moments = [[f64; BLOCK_ROWS]; 3];

/// Implements [`Objective::write_moments`] for a loss that has only the first two moments.
pub(super) fn write_two_moments(
    targets: &[f64],
    scores: &[f64],
    out: &mut Moments,
    row_moments: impl Fn(f64, f64) -> [f64; 2],
) -> &'static [usize] {
    for (row, (&target, &score)) in targets.iter().zip(scores).enumerate() {
        [out[0][row], out[1][row]] = row_moments(target, score);
    }
    &[0, 1]
}
