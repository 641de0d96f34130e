//! Builds one tree: grows its splits, sets its leaf values, and adds it to the scores.
//!
//! While a tree grows, the shard divides its rows into *parts*, which are the leaves of its `Partition`. The exact
//! learner may ask for splits that the tree does not keep, so one leaf of the tree can consist of several parts.
//! `part_to_leaf` maps each part to its leaf.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::math::mix;
use gbm_model::model::Tree;
use gbm_shard::TreeId;
use gbm_shard::requests::sampled_tree::{AddRoutedTree, DrawSample, RouteRows};
use gbm_shard::requests::tree::{AddTree, RowSample, SplitLeaves, StartTree, SumLeaves};
use gbm_tree::loss::{LeafStep, Scales};
use gbm_tree::tree::sampled::{ByteSplit, CategoryRanks, Sample, SampleSpec, SampledLearner};
use gbm_tree::tree::{BinSplit, ExactLearner, LeafEstimator, LeafSums, StepTree, TreeSpec, TreeStructure};

use super::feature_weights::FeatureWeights;
use super::leaf_totals::merge_by_leaf;
use super::scores::Scores;
use crate::input::{BinnedDataset, LossStats};
use crate::plan::{BoostParams, Sampling};

/// The state that the trees of one round share.
pub(super) struct TreeBuilder<'a> {
    pub dataset: &'a BinnedDataset<'a>,
    pub loss_stats: &'a LossStats,
    pub params: &'a BoostParams,
    pub feature_weights: FeatureWeights,
    /// The number of the round that is being grown, from 1. The rounds of a GAM initialisation do not count.
    pub round: usize,
}

impl TreeBuilder<'_> {
    pub fn add_exact_tree(&self, tree: TreeId, scores: &Scores, learner: &mut ExactLearner) -> Result<Tree> {
        let (shard, monitor, fraction) = (self.dataset.shard, self.dataset.job.monitor, self.params.row_sample);
        let (row_sample, spec) =
            ((fraction < 1.0).then_some(RowSample { seed: self.round_seed(), fraction }), self.spec(tree, scores));
        check_cancelled(monitor)?;
        shard.ask(&StartTree { tree, row_sample })?;
        let (mut structure, bin_splits) = learner.grow(&spec, &|splits, leaves, spare| {
            check_cancelled(monitor)?;
            shard.ask(&SplitLeaves {
                tree,
                splits: splits.into(),
                leaves: leaves.into(),
                spare_histograms: spare.into(),
            })
        })?;
        let part_to_leaf = structure.partition_to_tree_leaf();
        // The histograms' sums are rounded, and cover only the sampled rows. Where that matters, the leaves are summed
        // again.
        let needs_sums = spec.scales.high_precision || row_sample.is_some();
        let finished = self.set_leaf_values(&mut structure, &part_to_leaf, needs_sums, scores, tree)?;
        self.add_to_scores(tree, &bin_splits, &part_to_leaf, &finished)?;
        Ok(finished)
    }

    /// `ranks` has an entry for each column. The new sample reuses the memory of `sample`.
    /// Also returns the tree's splits in terms of bytes.
    pub fn add_sampled_tree(
        &self,
        tree: TreeId,
        scores: &Scores,
        learner: &mut SampledLearner,
        sampling: Sampling,
        ranks: &[Option<CategoryRanks>],
        sample: &mut Sample,
    ) -> Result<(Tree, Vec<ByteSplit>)> {
        let (shard, spec) = (self.dataset.shard, self.spec(tree, scores));
        check_cancelled(self.dataset.job.monitor)?;
        let fraction = sampling.sample_rows(scores.rows, ranks.len()) as f64 / scores.rows as f64;
        let (sample_spec, scales) = SampleSpec::plan(&spec.scales, fraction, self.params.row_sample, spec.seed);
        *sample = shard.ask(&DrawSample { tree, spec: sample_spec, spare: std::mem::take(sample).into() })?;
        let (mut structure, splits) =
            learner.grow(&TreeSpec { scales, ..spec }, sampling.thoroughness(self.round), ranks, sample)?;

        let needs_sums = spec.scales.high_precision;
        let fills_partition = needs_sums || scores.objective.leaf_step() == LeafStep::LineSearch;
        structure.set_leaf_sums(&shard.ask(&RouteRows { tree, splits: Cow::Borrowed(&splits), fills_partition })?);
        let part_to_leaf = if fills_partition { structure.partition_to_tree_leaf() } else { Vec::new() };
        let finished = self.set_leaf_values(&mut structure, &part_to_leaf, needs_sums, scores, tree)?;
        let values = finished.leaves.iter().map(|leaf| leaf.value).collect();
        shard.ask(&AddRoutedTree { tree, splits: Cow::Borrowed(&splits), values })?;
        Ok((finished, splits))
    }

    fn round_seed(&self) -> u64 {
        mix(mix(self.params.seed).wrapping_add(self.round as u64))
    }

    fn spec(&self, tree: TreeId, scores: &Scores) -> TreeSpec<'_> {
        TreeSpec {
            scales: scores.scales(tree.output),
            seed: mix(self.round_seed() ^ tree.output as u64),
            feature_weights: &self.feature_weights.factors,
        }
    }

    /// Returns the finished tree, whose leaf values are Newton steps or the results of a line search.
    /// With `needs_sums`, the shard is asked for each leaf's cover and high-precision sums.
    fn set_leaf_values(
        &self,
        structure: &mut TreeStructure,
        part_to_leaf: &[u32],
        needs_sums: bool,
        scores: &Scores,
        tree: TreeId,
    ) -> Result<Tree> {
        let (params, step, scales) = (self.params, scores.objective.leaf_step(), scores.scales(tree.output));
        let leaf_sums = if needs_sums { self.sum_leaves(tree, part_to_leaf)? } else { Vec::new() };
        let searched_values = match step {
            LeafStep::LineSearch => {
                scores.objective.search_leaf_steps(tree.output, &scores.leaf_totals(tree, part_to_leaf))?
            }
            _ => Vec::new(),
        };
        let estimator = LeafEstimator {
            params: &params.tree,
            learning_rate: params.learning_rate_at(self.round),
            step,
            scales,
            sums: &leaf_sums,
            weight_scale: self.weight_scale(),
            searched_steps: &searched_values,
        };
        Ok(estimator.finish_tree(structure))
    }

    /// Adds a tree of the GAM initialisation, whose splits and leaf values are known already.
    pub fn add_gam_tree(&self, id: TreeId, step_tree: StepTree) -> Result<Tree> {
        let StepTree { mut structure, bin_splits, leaf_values } = step_tree;
        let (shard, part_to_leaf) = (self.dataset.shard, structure.partition_to_tree_leaf());
        check_cancelled(self.dataset.job.monitor)?;
        shard.ask(&StartTree { tree: id, row_sample: None })?;
        let splits = Cow::Borrowed(&bin_splits[..]);
        shard.ask(&SplitLeaves { tree: id, splits, leaves: Cow::default(), spare_histograms: Default::default() })?;
        let estimator = LeafEstimator {
            params: &self.params.tree,
            learning_rate: 1.0,
            // With this kind of step, the estimator takes `searched_steps` as they are.
            step: LeafStep::LineSearch,
            scales: Scales::ONE,
            sums: &self.sum_leaves(id, &part_to_leaf)?,
            weight_scale: self.weight_scale(),
            searched_steps: &leaf_values,
        };
        let tree = estimator.finish_tree(&mut structure);
        self.add_to_scores(id, &bin_splits, &part_to_leaf, &tree)?;
        Ok(tree)
    }

    fn add_to_scores(&self, id: TreeId, bin_splits: &[BinSplit], part_to_leaf: &[u32], tree: &Tree) -> Result<()> {
        let values = part_to_leaf.iter().map(|&leaf| tree.leaves[leaf as usize].value).collect();
        self.dataset.shard.ask(&AddTree { tree: id, splits: bin_splits.into(), values })
    }

    fn sum_leaves(&self, tree: TreeId, part_to_leaf: &[u32]) -> Result<Vec<LeafSums>> {
        let request = SumLeaves { tree, leaves: part_to_leaf.len(), weight_scale: self.weight_scale() };
        Ok(merge_by_leaf(self.dataset.shard.ask(&request)?, part_to_leaf))
    }

    fn weight_scale(&self) -> f64 {
        self.loss_stats.weight_scale((1_u64 << 62) as f64)
    }
}
