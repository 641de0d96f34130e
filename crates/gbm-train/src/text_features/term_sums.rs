//! The gradients of the training rows for one output, summed by term, and what each term could gain.

use gbm_tree::loss::gradients::GradientSum;

/// A term's gain has an L2 penalty of this many average rows' hessians.
const GAIN_PENALTY_ROWS: f64 = 5.0;

pub(super) struct TermSums {
    /// The sums over the rows that have each term, followed by the sums over all the rows.
    pub sums: Vec<GradientSum<i64>>,
    /// What a split gains by chance, in the scaled units of `sums`.
    pub chance_gain: f64,
}

impl TermSums {
    /// Returns the gain of a split on whether a row has the term `code`, as a multiple of what a split gains by chance.
    pub fn flag_gain(&self, code: usize) -> f64 {
        self.slope_gain(code, self.sums[code].gradient as f64, self.sums[code].hessian as f64)
    }

    /// Returns the like gain of a slope on a term's values, given their sums with the gradients and with the hessians
    /// as weights. The values must have a mean square of 1 on the rows that have the term.
    pub fn slope_gain(&self, code: usize, with_gradients: f64, with_hessians: f64) -> f64 {
        let (term, total) = (self.sums[code], self.sums[self.sums.len() - 1]);
        let mean = with_hessians / total.hessian.max(1) as f64;
        let penalty = GAIN_PENALTY_ROWS * total.hessian as f64 / total.rows as f64;
        // The gradient and the hessian of the values, once they have been centred.
        let gradient = with_gradients - mean * total.gradient as f64;
        let hessian = (term.hessian as f64 - mean * with_hessians).max(0.0);
        gradient * gradient / ((hessian + penalty) * self.chance_gain).max(1.0)
    }
}
