//! A tree on one column that follows a given value in each of its bins, in as few steps as will do.

use super::partition::BinSplit;
use super::split::{SplitCondition, SplitInfo};
use super::structure::{Place, TreeStructure};
use crate::binning::FeatureBins;
use crate::loss::Scales;
use crate::loss::gradients::GradientSum;

pub struct Staircase<'a> {
    pub column: usize,
    pub feature_bins: &'a FeatureBins,
    /// For each bin.
    pub rows: &'a [f64],
    pub values: &'a [f64],
    /// The loss's second derivative on an average row, which turns squared differences into gains.
    pub curvature: f64,
    pub min_gain: f64,
}

impl Staircase<'_> {
    /// It also gives the value of each leaf.
    pub fn tree(&self) -> (TreeStructure, Vec<f64>) {
        let (FeatureBins { feature, missing, edges, .. }, column) = (self.feature_bins, self.column);
        let mut bins: Vec<usize> = (0..=*missing).filter(|&bin| self.rows[bin] > 0.0).collect();
        if edges.is_none() {
            bins.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        }
        let mut structure = TreeStructure::new(self.sums(&bins));
        let mut open = vec![(&bins[..], Place::ROOT, 0)];
        while let Some((bins, place, part)) = open.pop() {
            structure.set_part(place, part);
            let Some((gain, count)) = self.cut(bins) else { continue };
            let (left, right) = bins.split_at(count);
            let sides = [self.sums(left), self.sums(right)];
            let missing_left = left.contains(missing) || (!right.contains(missing) && sides[0].rows >= sides[1].rows);
            let condition = match edges {
                Some(_) => SplitCondition::UpTo(left[count - 1], right[0] - 1),
                None => SplitCondition::Apart(
                    (if missing_left { right } else { left }).iter().map(|&bin| bin as u32).collect(),
                ),
            };
            let split = SplitInfo { gain, penalized_gain: gain, column, sides, condition, missing_left };
            let (test, bin_split) = BinSplit::of(part, &split, self.feature_bins);
            let right_part = structure.add_bin_split(bin_split);
            let places = structure.add_split(place, *feature, test, &split, &Scales::ONE);
            open.extend([(right, places[1], right_part), (left, places[0], part)]);
        }
        let values = structure.sums.iter().map(|sums| sums.gradient / sums.rows).collect();
        (structure, values)
    }

    /// The rows of some bins, with the sum of their values as the gradient.
    fn sums(&self, bins: &[usize]) -> GradientSum {
        let of_bin = |&bin: &usize| GradientSum {
            gradient: self.values[bin] * self.rows[bin],
            hessian: 0.0,
            rows: self.rows[bin],
        };
        bins.iter().map(of_bin).fold(GradientSum::default(), |all, own| all + own)
    }

    /// The gain of the best cut that is worth making, and the number of bins before it.
    fn cut(&self, bins: &[usize]) -> Option<(f64, usize)> {
        let (whole, mut left) = (self.sums(bins), GradientSum::default());
        let cuts = (1..bins.len()).map(|count| {
            left = left + self.sums(&bins[count - 1..count]);
            let right = whole - left;
            let step = left.gradient / left.rows - right.gradient / right.rows;
            (self.curvature * step * step * left.rows * right.rows / whole.rows, count)
        });
        cuts.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(gain, _)| gain > self.min_gain)
    }
}
