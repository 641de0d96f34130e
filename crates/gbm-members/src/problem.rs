//! What members learn from: a sample of rows, its folds, and the loss on each row.

use std::ops::Range;

use gbm_base::Monitor;

use crate::algebra::Matrix;

/// The loss of the model, as a function of the members' scores. Those scores should have a spread of about 1.
pub trait Loss: Sync {
    /// Returns the loss of each of `rows`, and its gradient. `scores` has a row for each of them, and a column for
    /// each output.
    fn evaluate(&self, rows: &[u32], scores: &Matrix) -> (Vec<f64>, Matrix);
}

/// How the mean of a row's [responses](Problem::responses) relates to its best score.
#[derive(Clone, Copy, PartialEq)]
pub enum ResponseKind {
    /// The mean is the score.
    Score,
    /// The mean is the exponential of the score.
    Ratio,
    /// The mean is a probability, and the score is its log odds.
    Probability,
}

/// Some rows of a problem, and their weights. A typical weight is 1.
#[derive(Default)]
pub struct Subset {
    pub rows: Vec<u32>,
    pub weights: Vec<f32>,
}

impl Subset {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns the rows at some positions in this subset.
    pub(crate) fn take(&self, positions: &[u32]) -> Self {
        let (rows, weights) = positions.iter().map(|&at| (self.rows[at as usize], self.weights[at as usize])).unzip();
        Self { rows, weights }
    }
}

/// Each of its subsets has a row.
pub struct Fold {
    pub train: Subset,
    pub validation: Subset,
}

pub struct Problem<'a> {
    /// The inputs of each row. The rows must be in a random order.
    pub inputs: Matrix,
    /// The columns of each feature.
    pub feature_columns: Vec<Range<usize>>,
    pub loss: &'a dyn Loss,
    /// What least squares should fit, in place of the loss. It has a column for each output.
    pub responses: Matrix,
    pub response_kind: ResponseKind,
    /// The range that a member's scores are clamped to, which keeps a wild row from getting a wild prediction.
    pub score_range: [f32; 2],
    pub folds: Vec<Fold>,
    /// The rows of a refit.
    pub all_rows: Subset,
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

impl Problem<'_> {
    pub(crate) fn n_outputs(&self) -> usize {
        self.responses.n_columns
    }

    /// Returns the weighted total of the loss on a subset, and its gradient. A loss that is NaN becomes infinite.
    pub(crate) fn evaluate(&self, subset: &Subset, scores: &Matrix) -> (f64, Matrix) {
        let (losses, mut gradients) = self.loss.evaluate(&subset.rows, scores);
        gradients.scale_rows(&subset.weights);
        let total: f64 = losses.iter().zip(&subset.weights).map(|(loss, &weight)| loss * f64::from(weight)).sum();
        (if total.is_nan() { f64::INFINITY } else { total }, gradients)
    }

    /// Returns the second derivative of a typical row's loss. It is measured over a wide step, so that a loss with a
    /// kink has one too.
    pub(crate) fn curvature(&self) -> f64 {
        const STEP: f32 = 0.25;
        // Moving all of a classifier's scores together would change nothing.
        let direction = |output: usize| if output.is_multiple_of(2) { 1.0 } else { -1.0 };
        let slope_at = |step: f32| -> f64 {
            let scores = Matrix::from_fn(self.all_rows.len(), self.n_outputs(), |_, output| step * direction(output));
            let sums = self.evaluate(&self.all_rows, &scores).1.column_sums();
            sums.iter().enumerate().map(|(output, sum)| f64::from(sum * direction(output))).sum()
        };
        let cells = (self.all_rows.len() * self.n_outputs()) as f64;
        ((slope_at(STEP) - slope_at(-STEP)) / (2.0 * f64::from(STEP) * cells)).max(1e-6)
    }
}
