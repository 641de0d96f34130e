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
use gbm_shard::requests::sampled_tree::{AddRoutedTree, DrawSample, RouteRows};
use gbm_shard::requests::tree::{AddTree, RowSample, SplitLeaves, StartTree, SumLeaves};
use gbm_shard::requests::vector_tree::{AddVectorTree, ProjectGradients, SumEachOutput};
use gbm_shard::{PROJECTION, TreeId};
use gbm_tree::loss::{LeafStep, Projection, Scales};
use gbm_tree::tree::sampled::{ByteSplit, CategoryRanks, Sample, SampleSpec, SampledLearner};
use gbm_tree::tree::{
    BinSplit, ExactLearner, LeafEstimator, LeafSums, PrunedTree, StepTree, TreeSpec, TreeStructure,
    prune_for_each_label,
};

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

/// The sampled learner, and the memory of its latest sample.
pub(super) struct SampledGrower<'a> {
    pub learner: SampledLearner<'a>,
    pub sampling: Sampling,
    pub sample: Sample,
}

impl SampledGrower<'_> {
    /// Has the shard draw a sample, and grows a tree's splits on it.
    fn grow(
        &mut self,
        builder: &TreeBuilder,
        tree: TreeId,
        scores: &Scores,
        spec: &TreeSpec,
        ranks: &[Option<CategoryRanks>],
    ) -> Result<(TreeStructure, Vec<ByteSplit>)> {
        check_cancelled(builder.dataset.job.monitor)?;
        let fraction = self.sampling.sample_rows(scores.rows, ranks.len()) as f64 / scores.rows as f64;
        let (sample_spec, scales) = SampleSpec::plan(&spec.scales, fraction, builder.params.row_sample, spec.seed);
        let spare = std::mem::take(&mut self.sample).into();
        self.sample = builder.dataset.shard.ask(&DrawSample { tree, spec: sample_spec, spare })?;
        let thoroughness = self.sampling.thoroughness(builder.round);
        self.learner.grow(&TreeSpec { scales, ..*spec }, thoroughness, ranks, &mut self.sample)
    }
}

impl TreeBuilder<'_> {
    pub fn add_exact_tree(&self, tree: TreeId, scores: &Scores, learner: &mut ExactLearner) -> Result<Tree> {
        let (shard, monitor, fraction) = (self.dataset.shard, self.dataset.job.monitor, self.params.row_sample);
        let (row_sample, spec) = (
            (fraction < 1.0).then_some(RowSample { seed: self.round_seed(), fraction }),
            self.spec(tree, scores.scales(tree.output)),
        );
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

    /// `ranks` has an entry for each column. Also returns the tree's splits in terms of bytes.
    pub fn add_sampled_tree(
        &self,
        tree: TreeId,
        scores: &Scores,
        grower: &mut SampledGrower,
        ranks: &[Option<CategoryRanks>],
    ) -> Result<(Tree, Vec<ByteSplit>)> {
        let (shard, spec) = (self.dataset.shard, self.spec(tree, scores.scales(tree.output)));
        let (mut structure, splits) = grower.grow(self, tree, scores, &spec, ranks)?;

        let needs_sums = spec.scales.high_precision;
        let fills_partition = needs_sums || scores.objective.leaf_step() == LeafStep::LineSearch;
        structure.set_leaf_sums(&shard.ask(&RouteRows { tree, splits: Cow::Borrowed(&splits), fills_partition })?);
        let part_to_leaf = if fills_partition { structure.partition_to_tree_leaf() } else { Vec::new() };
        let finished = self.set_leaf_values(&mut structure, &part_to_leaf, needs_sums, scores, tree)?;
        let values = finished.leaves.iter().map(|leaf| leaf.value).collect();
        shard.ask(&AddRoutedTree { tree, splits: Cow::Borrowed(&splits), values })?;
        Ok((finished, splits))
    }

    /// Has the shard project the outputs' gradients for this round's tree. Returns the scales of the projection.
    pub fn project_gradients(&self, scores: &Scores) -> Result<Scales> {
        let projection = Projection::draw(scores.all_scales(), !self.round_seed());
        let stats =
            self.dataset.shard.ask(&ProjectGradients { run: scores.run, projection: Cow::Borrowed(&projection) })?;
        let mut scales = projection.scales;
        scales.measure([&stats[0], &stats[1]], scores.rows);
        Ok(scales)
    }

    /// Works like [`Self::add_sampled_tree`] for a tree with vector leaves, and returns a tree for each output.
    /// `scales` is the result of [`Self::project_gradients`].
    pub fn add_vector_tree(
        &self,
        scales: Scales,
        scores: &Scores,
        grower: &mut SampledGrower,
        ranks: &[Option<CategoryRanks>],
    ) -> Result<(Vec<Tree>, Vec<ByteSplit>)> {
        let (shard, tree) = (self.dataset.shard, scores.tree_id(0, PROJECTION));
        let (structure, splits) = grower.grow(self, tree, scores, &self.spec(tree, scales), ranks)?;

        let needs_sums = scores.scales(0).high_precision;
        let route = RouteRows { tree, splits: Cow::Borrowed(&splits), fills_partition: needs_sums };
        let sums = shard.ask(&SumEachOutput(route))?;
        let copies = prune_for_each_label(&structure, &sums, scores.all_scales(), &self.params.tree);
        let (mut trees, mut values) = (Vec::new(), Vec::new());
        for (output, PrunedTree { mut structure, merged_leaves }) in copies.into_iter().enumerate() {
            let id = scores.tree_id(0, output);
            let finished = self.set_leaf_values(&mut structure, &merged_leaves, needs_sums, scores, id)?;
            values.push(merged_leaves.iter().map(|&leaf| finished.leaves[leaf as usize].value).collect());
            trees.push(finished);
        }
        shard.ask(&AddVectorTree { tree, splits: Cow::Borrowed(&splits), values })?;
        Ok((trees, splits))
    }

    fn round_seed(&self) -> u64 {
        mix(mix(self.params.seed).wrapping_add(self.round as u64))
    }

    fn spec(&self, tree: TreeId, scales: Scales) -> TreeSpec<'_> {
        TreeSpec {
            scales,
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
