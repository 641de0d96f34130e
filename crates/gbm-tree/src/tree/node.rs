//! A node of a tree that is still growing.

use gbm_model::model::Decision;

use super::constraints::FeatureSample;
use super::histogram::Histogram;
use super::split::{Bounds, SplitInfo};

pub(super) struct TreeNode {
    /// Its number among the leaves of the partition, while it is one.
    pub part: usize,
    pub depth: usize,
    /// It follows from the path to the node, so the order of the splits changes no draw.
    pub seed: u64,
    pub bounds: Bounds,
    /// The sets of interactions that are still open.
    pub sets: Vec<usize>,
    pub feature_sample: FeatureSample,
    /// Empty if it has none.
    pub histogram: Histogram,
    pub best: Option<SplitInfo>,
    /// In a tree that grows by level, its best split on each sampled column that has one.
    pub splits: Vec<SplitInfo>,
    /// Where no split gains, one with two equal sides.
    pub probe: Option<Box<SplitInfo>>,
    /// Once its rows are split: the first of its two children, and the test between them.
    pub children: Option<(usize, Decision)>,
}

impl TreeNode {
    #[inline(always)]
    pub fn new(
        part: usize,
        depth: usize,
        seed: u64,
        bounds: Bounds,
        sets: Vec<usize>,
        feature_sample: FeatureSample,
    ) -> Self {
        let (histogram, best, splits, probe, children) = Default::default();
        Self { part, depth, seed, bounds, sets, feature_sample, histogram, best, splits, probe, children }
    }

    /// Orders nodes by what their splits gain.
    pub fn priority(&self) -> Option<u64> {
        self.best.as_ref().map(|best| best.penalized_gain.to_bits())
    }

    pub fn may_split(&self) -> bool {
        self.feature_sample != FeatureSample::NONE
    }
}
