//! The sampled learner, which tries a few random thresholds on each column of a sample of the rows.
//!
//! It builds no histograms. A row's bins, its gradient and its hessian are a byte each, so one vector instruction
//! compares 64 rows with a threshold, and another adds up those on the right. The sample only chooses a tree's splits.
//! Leaf values come from the gradients of all the rows, which are not rounded to bytes.
//!
//! | Module | Job | Where it runs |
//! |---|---|---|
//! | `ranks` | Number a column's categories, so that a threshold can split them | Training |
//! | `draw` | Choose the rows of a `sample`, and round their gradients | Each shard |
//! | `finder` | Find the splits of one tree, with `search`, `settle`, `columns` and `node_rows` | Training |
//! | `route` | Send all the rows down the finished splits | Each shard |
//! | `kernels` | The inner loops, for each instruction set | Both |

mod columns;
mod draw;
mod finder;
mod kernels;
mod node_rows;
mod ranks;
mod route;
mod sample;
mod search;
mod settle;
#[cfg(test)]
mod tests;

use columns::SearchColumns;
pub use draw::{SampleSpec, SourceRows};
use finder::SampleFinder;
use gbm_base::Result;
use gbm_base::numeric::math::mix;
use node_rows::RowStore;
pub use ranks::CategoryRanks;
pub use route::{ByteSplit, add_leaf_values, route_rows, sum_by_bin_and_side, sum_by_leaf};
pub use sample::Sample;
use search::{Candidates, NodeSearch};

use super::finder::TreeSpec;
use super::grower;
use super::params::TreeParams;
use super::structure::TreeStructure;
use crate::binning::FeatureBins;

/// A row's leaf is stored in one byte.
pub const MAX_LEAVES: usize = 256;
/// So is its bin, which may also be that of the missing values.
pub const MAX_BINS: usize = 255;

/// How hard one tree looks for its thresholds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thoroughness {
    /// The number of random thresholds that a node tries on each sampled column. It must be a power of two.
    pub thresholds: usize,
    /// Whether the winning threshold is then moved to the best place nearby.
    pub refines: bool,
}

/// Grows trees one after another on the same columns, and reuses its memory between them.
pub struct SampledLearner<'a> {
    params: &'a TreeParams,
    column_bins: &'a [FeatureBins],
    columns: SearchColumns,
    candidates: Vec<Candidates>,
}

impl<'a> SampledLearner<'a> {
    /// `params` must allow at most [`MAX_LEAVES`], and each numeric column at most [`MAX_BINS`].
    pub fn new(params: &'a TreeParams, column_bins: &'a [FeatureBins]) -> Self {
        Self { params, column_bins, columns: SearchColumns::default(), candidates: Vec::new() }
    }

    /// Returns roughly the most bytes that a tree takes while it grows on a sample of this many rows.
    pub fn working_bytes(&self, sample_rows: usize) -> usize {
        let (columns, leaves) = (self.column_bins.len(), self.params.max_leaves.min(sample_rows));
        let candidates = if self.params.is_depthwise() { leaves } else { 2 } * columns.div_ceil(kernels::LANES);
        RowStore::max_bytes(sample_rows, columns, leaves) + candidates * size_of::<Candidates>()
    }

    /// Grows one tree on `sample`, whose memory it then overwrites. `spec` must have the sample's scales, and `ranks`
    /// has an entry for each column. Also returns the tree's splits in terms of bytes.
    pub fn grow(
        &mut self,
        spec: &TreeSpec,
        thoroughness: Thoroughness,
        ranks: &[Option<CategoryRanks>],
        sample: &mut Sample,
    ) -> Result<(TreeStructure, Vec<ByteSplit>)> {
        let (params, column_bins) = (self.params, self.column_bins);
        let split_params = params.split_params(&spec.scales);
        self.columns.shuffle(column_bins, &params.constraints, spec);
        self.candidates.clear();
        let mut finder = SampleFinder {
            params,
            column_bins,
            ranks,
            thoroughness,
            columns: &self.columns,
            candidates: &mut self.candidates,
            search: NodeSearch::new(split_params, !mix(spec.seed)),
            store: RowStore::new(sample),
            byte_splits: Vec::with_capacity(params.max_leaves),
            level_gains: Vec::new(),
        };
        let structure = grower::grow(params, column_bins, spec, &mut finder)?;
        Ok((structure, finder.byte_splits))
    }
}
