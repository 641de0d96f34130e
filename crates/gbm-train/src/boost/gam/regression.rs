//! The terms of the GAM, and the loss's derivatives with respect to their coefficients.
//!
//! All the coefficients are in one vector, output by output. Each output has an intercept, and then the coefficients of
//! each term in turn.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_shard::requests::scores::{AddBinEffects, BinEffects};
use gbm_shard::requests::tree::SplitLeaves;
use gbm_tree::binning::FeatureBins;
use gbm_tree::tree::Constraints;
use gbm_tree::tree::Histogram;

use super::basis::{Basis, CoefficientKind};
use crate::boost::scores::Scores;
use crate::input::BinnedDataset;

/// The index of the intercept among the coefficients of one output.
pub(super) const INTERCEPT: usize = 0;

/// One column's part of the model.
pub(super) struct Term {
    pub column: usize,
    /// The number of training rows in each bin.
    pub bin_rows: Vec<f64>,
    /// The kind of each of the term's coefficients.
    pub kinds: Vec<CoefficientKind>,
    basis: Basis,
    /// The indices of the term's coefficients among those of one output.
    indices: Range<usize>,
}

impl Term {
    /// Returns the term's effect on the raw score in each bin, given all the coefficients of one output.
    pub fn effect(&self, output_coefficients: &[f64]) -> Vec<f64> {
        self.basis.effect(&output_coefficients[self.indices.clone()])
    }
}

/// The training loss and its derivatives at some coefficients, without the penalties.
pub(super) struct Derivatives {
    /// The mean loss of the rows.
    pub loss: f64,
    /// The derivative of the rows' total loss with respect to each coefficient.
    pub gradient: Vec<f64>,
    /// For each output, the sum of the rows' hessians.
    pub hessian_sums: Vec<f64>,
    /// The sum of the rows' squared gradients over the sum of their hessians, over all the outputs.
    pub dispersion: f64,
}

pub(super) struct Regression<'a> {
    pub dataset: &'a BinnedDataset<'a>,
    pub terms: Vec<Term>,
    /// For each coefficient of one output, the mean square of its curve over the training rows.
    pub mean_squares: Vec<f64>,
    /// A used histogram, whose memory the next request can reuse.
    spare_histograms: Vec<Histogram>,
}

impl<'a> Regression<'a> {
    /// Returns a regression with a term for each column, or `None` if no column can have a term.
    ///
    /// Monotone features and target-encoded features get no term, and are left to the trees.
    pub fn build(
        dataset: &'a BinnedDataset<'a>,
        constraints: &Constraints,
        column_bins: &[FeatureBins],
        scores: &Scores,
    ) -> Result<Option<Self>> {
        // The intercept's curve is the constant 1.
        let mut regression = Self { dataset, terms: Vec::new(), mean_squares: vec![1.0], spare_histograms: Vec::new() };
        let histogram = regression.root_histogram(scores, 0)?;
        for ((column, feature_bins), column_histogram) in column_bins.iter().enumerate().zip(histogram) {
            let feature = feature_bins.feature;
            if constraints.monotone_directions[feature] != 0
                || constraints.ignored_features.contains(&feature)
                || dataset.mapper.encoded_features.contains(&feature)
            {
                continue;
            }
            let bin_rows: Vec<f64> = column_histogram.each_bin().map(|sums| sums.rows).collect();
            let row_fractions: Vec<f64> = bin_rows.iter().map(|rows| rows / scores.rows as f64).collect();
            let basis = Basis::build(feature_bins, &row_fractions);
            let (kinds, mean_squares): (Vec<_>, Vec<_>) =
                basis.kinds_and_mean_squares(&row_fractions).into_iter().unzip();
            let first_index = regression.mean_squares.len();
            let indices = first_index..first_index + mean_squares.len();
            regression.mean_squares.extend(mean_squares);
            regression.terms.push(Term { column, bin_rows, kinds, basis, indices });
        }
        Ok((!regression.terms.is_empty()).then_some(regression))
    }

    pub fn coefficients_per_output(&self) -> usize {
        self.mean_squares.len()
    }

    /// Returns the derivatives at the present scores.
    /// The gradients must be up to date, and `loss` is the training loss.
    pub fn derivatives(&mut self, scores: &Scores, loss: f64) -> Result<Derivatives> {
        let (mut gradient, mut hessian_sums, mut squared_gradients) = (Vec::new(), Vec::new(), 0.0);
        for output in 0..self.dataset.task.outputs {
            let histogram = self.root_histogram(scores, output)?;
            // Histograms hold gradients and hessians as scaled integers.
            let scales = scores.scales(output);
            let gradient_unit = 1.0 / scales.gradient;
            let totals = histogram[0].total();
            let (gradient_sum, hessian_sum) = (totals.gradient * gradient_unit, totals.hessian / scales.hessian);

            // This is the derivative with respect to the intercept.
            gradient.push(gradient_sum);
            for Term { column, basis, .. } in &self.terms {
                let bin_gradients = histogram[*column].each_bin().map(|sums| sums.gradient * gradient_unit);
                basis.append_gradient(bin_gradients, gradient_sum, &mut gradient);
            }
            hessian_sums.push(hessian_sum);
            squared_gradients += scores.dispersion(output) * hessian_sum;
            self.spare_histograms = vec![histogram];
        }
        let dispersion = squared_gradients / hessian_sums.iter().sum::<f64>();
        Ok(Derivatives { loss, gradient, hessian_sums, dispersion })
    }

    /// Adds the effect of a `change` in the coefficients to the training rows' scores, and returns the new derivatives.
    pub fn apply_change(&mut self, scores: &mut Scores, change: &[f64]) -> Result<Derivatives> {
        for (output, output_change) in change.chunks(self.coefficients_per_output()).enumerate() {
            let term_effects = |term: &Term| BinEffects { column: term.column, values: term.effect(output_change) };
            let mut effects: Vec<_> = self.terms.iter().map(term_effects).collect();
            // Every row is in one bin of the first term, so that term can carry the intercept.
            effects[0].values.iter_mut().for_each(|effect| *effect += output_change[INTERCEPT]);
            self.dataset.shard.ask(&AddBinEffects { run: scores.run, output, effects: effects.into() })?;
        }
        let loss = scores.update_gradients()?;
        self.derivatives(scores, loss)
    }

    /// Asks the shard for one output's histogram of all the training rows.
    fn root_histogram(&mut self, scores: &Scores, output: usize) -> Result<Histogram> {
        check_cancelled(self.dataset.job.monitor)?;
        let request = SplitLeaves {
            tree: scores.tree_id(0, output),
            splits: Default::default(),
            leaves: [0][..].into(),
            spare_histograms: std::mem::take(&mut self.spare_histograms).into(),
        };
        Ok(self.dataset.shard.ask(&request)?.remove(0))
    }
}
