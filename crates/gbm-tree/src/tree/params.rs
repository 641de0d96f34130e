//! The options that shape a tree.

use super::constraints::Constraints;
use super::split::SplitParams;
use crate::loss::Scales;

#[derive(Clone, Debug, PartialEq)]
pub struct TreeParams {
    pub max_leaves: usize,
    pub max_depth: Option<usize>,
    pub min_leaf_rows: usize,
    pub min_leaf_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    pub l2: f64,
    pub feature_sample: f64,
    /// Whether a tree grows level by level, rather than best leaf first.
    pub by_level: bool,
    pub constraints: Constraints,
}

impl TreeParams {
    /// The same in the units of gradients with these scales.
    pub(super) fn split_params(&self, scales: &Scales) -> SplitParams {
        let (g, h) = (scales.gradient, scales.hessian);
        SplitParams {
            min_rows: self.min_leaf_rows as f64,
            min_hessian: (self.min_leaf_hessian * h).max(1.0),
            min_gain: self.min_gain * g / h * g,
            l1: self.l1 * g,
            extra_trees: false,
            l2: (self.l2 * h).min(1e100),
            category_penalty: if self.l2 > 0.0 { scales.dispersion } else { 0.0 },
        }
    }
}
