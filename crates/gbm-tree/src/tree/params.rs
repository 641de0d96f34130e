//! The options that shape a tree.

use super::constraints::Constraints;
use super::split::SplitParams;
use crate::loss::Scales;

/// The order in which a tree's leaves are split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrowPolicy {
    /// The leaf with the highest gain is split next, as in LightGBM.
    Lossguide,
    /// The tree grows level by level. With the sampled learner, the nodes of a level split on one column where they
    /// can.
    Depthwise,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TreeParams {
    pub max_leaves: usize,
    pub max_depth: Option<usize>,
    pub min_leaf_rows: usize,
    pub min_leaf_hessian: f64,
    pub min_gain: f64,
    pub l1: f64,
    pub l2: f64,
    /// The fraction of the features that each node tries first.
    pub feature_sample: f64,
    pub grow_policy: GrowPolicy,
    pub constraints: Constraints,
}

impl TreeParams {
    pub(super) fn is_depthwise(&self) -> bool {
        self.grow_policy == GrowPolicy::Depthwise
    }

    /// Converts the options that the split search needs to scaled units.
    pub(super) fn split_params(&self, scales: &Scales) -> SplitParams {
        SplitParams {
            min_rows: self.min_leaf_rows as f64,
            min_hessian: (self.min_leaf_hessian * scales.hessian).max(1.0),
            min_gain: self.min_gain * scales.gradient / scales.hessian * scales.gradient,
            l1: self.l1 * scales.gradient,
            l2: (self.l2 * scales.hessian).min(1e100),
            category_penalty: if self.l2 > 0.0 { scales.dispersion } else { 0.0 },
        }
    }
}
