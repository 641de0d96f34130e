//! The terms of the additive model, and the loss's derivatives with respect to their coefficients.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_shard::requests::scores::{AddBinEffects, BinEffects};
use gbm_shard::requests::tree::SplitLeaves;
use gbm_tree::binning::FeatureBins;
use gbm_tree::tree::Histogram;

use super::basis::{Basis, Kind};
use crate::boost::Scores;
use crate::input::BinnedDataset;

/// One column's part in the model.
pub(super) struct Term {
    pub column: usize,
    /// In each bin.
    pub rows: Vec<f64>,
    pub kinds: Vec<Kind>,
    basis: Basis,
    /// Where its coefficients are among those of an output.
    place: Range<usize>,
}

impl Term {
    /// The effect in each bin, from all the coefficients of an output.
    pub fn effect(&self, coefficients: &[f64]) -> Vec<f64> {
        self.basis.effect(&coefficients[self.place.clone()])
    }
}

/// The loss and its derivatives at some coefficients.
pub(super) struct Slope {
    pub loss: f64,
    pub gradient: Vec<f64>,
    /// For each output, the sum of the hessians.
    pub curvatures: Vec<f64>,
    /// The squared gradients over the hessians.
    pub dispersion: f64,
}

/// Each output has an intercept, and then the coefficients of each term.
pub(super) struct Regression<'a> {
    pub dataset: &'a BinnedDataset<'a>,
    pub terms: Vec<Term>,
    /// For each coefficient of an output, the mean square of its curve.
    pub squares: Vec<f64>,
    spare: Vec<Histogram>,
}

impl<'a> Regression<'a> {
    /// `None` if no feature can have a term. Those that are monotone, or encoded categories, are left to the trees.
    pub fn new(dataset: &'a BinnedDataset<'a>, column_bins: &[FeatureBins], scores: &Scores) -> Result<Option<Self>> {
        let mut own = Self { dataset, terms: Vec::new(), squares: vec![1.0], spare: Vec::new() };
        for ((column, feature_bins), totals) in column_bins.iter().enumerate().zip(own.root(scores, 0)?) {
            let feature = feature_bins.feature;
            if dataset.constraints.directions[feature] != 0 || dataset.mapper.encoded.contains(&feature) {
                continue;
            }
            let rows: Vec<f64> = totals.each_bin().map(|sums| sums.rows).collect();
            let shares: Vec<f64> = rows.iter().map(|rows| rows / scores.rows as f64).collect();
            let (basis, first) = (Basis::new(feature_bins, shares.clone()), own.squares.len());
            let (kinds, squares): (Vec<_>, Vec<_>) = basis.coefficients(&shares).into_iter().unzip();
            own.squares.extend(squares);
            own.terms.push(Term { column, rows, kinds, basis, place: first..own.squares.len() });
        }
        Ok((!own.terms.is_empty()).then_some(own))
    }

    /// The histogram of all the training rows.
    fn root(&mut self, scores: &Scores, output: usize) -> Result<Histogram> {
        check_cancelled(self.dataset.job.monitor)?;
        let (tree, spare) = (scores.tree_id(0, output), std::mem::take(&mut self.spare).into());
        let request = SplitLeaves { tree, splits: Default::default(), leaves: [0][..].into(), spare_histograms: spare };
        Ok(self.dataset.shard.ask(&request)?.remove(0))
    }

    /// At the latest gradients, whose loss is given.
    pub fn slope(&mut self, scores: &Scores, loss: f64) -> Result<Slope> {
        let (mut gradient, mut curvatures, mut squares) = (Vec::new(), Vec::new(), 0.0);
        for output in 0..self.dataset.task.outputs {
            let (histogram, scales) = (self.root(scores, output)?, scores.scales(output));
            let (all, unit) = (histogram[0].all(), 1.0 / scales.gradient);
            gradient.push(all.gradient * unit);
            for Term { column, basis, .. } in &self.terms {
                let gradients = histogram[*column].each_bin().map(|sums| sums.gradient * unit);
                basis.project(gradients, all.gradient * unit, &mut gradient);
            }
            curvatures.push(all.hessian / scales.hessian);
            squares += scores.dispersion(output) * curvatures[output];
            self.spare = vec![histogram];
        }
        Ok(Slope { loss, gradient, dispersion: squares / curvatures.iter().sum::<f64>(), curvatures })
    }

    /// Moves the training rows' scores by a change in the coefficients, and gives the slope there.
    pub fn step(&mut self, scores: &mut Scores, change: &[f64]) -> Result<Slope> {
        for (output, own) in change.chunks(self.squares.len()).enumerate() {
            let mut effects: Vec<_> =
                self.terms.iter().map(|term| BinEffects { column: term.column, values: term.effect(own) }).collect();
            effects[0].values.iter_mut().for_each(|effect| *effect += own[0]);
            self.dataset.shard.ask(&AddBinEffects { run: scores.run, output, effects: effects.into() })?;
        }
        let loss = scores.update_gradients()?;
        self.slope(scores, loss)
    }
}
