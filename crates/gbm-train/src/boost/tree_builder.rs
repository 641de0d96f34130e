//! Builds the trees of one round: grows each tree's splits, sets its leaf values, and adds it to the scores.
//!
//! While a tree grows, the shard divides its rows into *parts*, which are the leaves of its `Partition`. The grower
//! may ask for splits that the tree does not keep, so one leaf of the tree can consist of several parts.
//! `part_to_leaf` maps each part to its leaf.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use gbm_model::model::Tree;
use gbm_shard::TreeId;
use gbm_shard::requests::tree::{AddTree, RowSample, SplitLeaves, StartTree, SumLeaves};
use gbm_tree::binning::FeatureBins;
use gbm_tree::loss::{LeafStep, Scales};
use gbm_tree::tree::{LeafEstimator, LeafSums, Scheduling, TreeGrower, TreeSpec, TreeStructure};

use super::feature_weights::FeatureWeights;
use super::gam::GamRound;
use super::leaf_totals::merge_by_leaf;
use super::scores::Scores;
use crate::input::{BinnedDataset, LossStats};
use crate::plan::BoostParams;

/// One tree is worth several threads if it has this many rows, or this many bins over all its columns.
const MIN_ROWS_FOR_THREADS: usize = 4_096;
const MIN_BINS_FOR_THREADS: usize = 20_000;
/// On a scanned table with this many cells, each request may cost a pass over the table, however few leaves it covers.
const MIN_CELLS_TO_SAVE_REQUESTS: usize = 1 << 28;

/// Builds a run's rounds, one after another. A round has one tree for each output.
pub(super) struct RoundBuilder<'a> {
    tree_builder: TreeBuilder<'a>,
    /// A grower for each tree that can grow at once, with the number of its tree slot in the shard.
    growers: Vec<(usize, TreeGrower<'a>)>,
    /// The rounds of the GAM initialisation that have not been added yet. They come before any tree is grown.
    gam_rounds: std::vec::IntoIter<GamRound>,
}

/// The state that the trees of one round share.
struct TreeBuilder<'a> {
    dataset: &'a BinnedDataset<'a>,
    loss_stats: &'a LossStats,
    params: &'a BoostParams,
    feature_weights: FeatureWeights,
    /// The number of the round that is being grown, from 1. The rounds of a GAM initialisation do not count.
    round: usize,
}

impl<'a> RoundBuilder<'a> {
    pub fn new(
        dataset: &'a BinnedDataset<'a>,
        loss_stats: &'a LossStats,
        params: &'a BoostParams,
        scores: &Scores,
        column_bins: &'a [FeatureBins],
        gam_rounds: Vec<GamRound>,
    ) -> Result<Self> {
        let total_bins: usize = column_bins.iter().map(FeatureBins::bin_count).sum();
        let is_large = scores.rows >= MIN_ROWS_FOR_THREADS || total_bins >= MIN_BINS_FOR_THREADS;
        let saves_requests = dataset.shard.is_remote()
            || (dataset.shard.scans_input() && scores.rows * column_bins.len() >= MIN_CELLS_TO_SAVE_REQUESTS);
        let scheduling = Scheduling { uses_threads: is_large, saves_requests };
        let new_grower = || TreeGrower::new(&params.tree, column_bins, scheduling, dataset.job.monitor);
        // One grower is needed. If memory is too short for the others, fewer trees grow at once.
        let first_grower = new_grower()?;
        let other_growers = (1..scores.tree_slots).map_while(|_| new_grower().ok());
        let feature_weights =
            FeatureWeights::new(params.feature_weight_power, dataset.mapper.features.len(), &params.prior_gains);
        Ok(Self {
            tree_builder: TreeBuilder { dataset, loss_stats, params, feature_weights, round: 0 },
            growers: [first_grower].into_iter().chain(other_growers).enumerate().collect(),
            gam_rounds: gam_rounds.into_iter(),
        })
    }

    /// Fits a tree to each output's gradients, adds it to that output's scores, and returns the trees.
    pub fn add_round(&mut self, scores: &Scores) -> Result<Vec<Tree>> {
        if let Some(gam_round) = self.gam_rounds.next() {
            let add = |(output, (structure, leaf_values)): (usize, (TreeStructure, Vec<f64>))| {
                self.tree_builder.add_gam_tree(scores.tree_id(0, output), structure, &leaf_values)
            };
            return gam_round.into_iter().enumerate().map(add).collect();
        }
        self.tree_builder.round += 1;
        let builder = &self.tree_builder;
        let outputs = builder.dataset.task.outputs;
        let trees = tasks::run_concurrently(&mut self.growers, outputs, |(tree_slot, grower), output| {
            let id = scores.tree_id(*tree_slot, output);
            let mut structure = builder.grow_splits(grower, scores, id)?;
            let part_to_leaf = structure.partition_to_tree_leaf();
            let tree = builder.set_leaf_values(&mut structure, &part_to_leaf, scores, id)?;
            builder.add_to_scores(id, structure, &part_to_leaf, &tree)?;
            Ok(tree)
        });
        let trees = trees.into_iter().collect::<Result<Vec<_>>>()?;
        self.tree_builder.feature_weights.update(&trees);
        Ok(trees)
    }
}

impl TreeBuilder<'_> {
    fn grow_splits(&self, grower: &mut TreeGrower, scores: &Scores, tree: TreeId) -> Result<TreeStructure> {
        let (shard, monitor, params) = (self.dataset.shard, self.dataset.job.monitor, self.params);
        let round_seed = mix(mix(params.seed).wrapping_add(self.round as u64));
        let row_sample =
            (params.row_sample < 1.0).then_some(RowSample { seed: round_seed, fraction: params.row_sample });
        check_cancelled(monitor)?;
        shard.ask(&StartTree { tree, row_sample })?;
        let spec = TreeSpec {
            scales: scores.scales(tree.output),
            seed: mix(round_seed ^ tree.output as u64),
            extra_trees: params.uses_extra_trees(self.round),
            feature_weights: &self.feature_weights.factors,
        };
        grower.grow(&spec, &|splits, leaves, spare| {
            check_cancelled(monitor)?;
            shard.ask(&SplitLeaves {
                tree,
                splits: splits.into(),
                leaves: leaves.into(),
                spare_histograms: spare.into(),
            })
        })
    }

    /// Returns the finished tree, whose leaf values are Newton steps or the results of a line search.
    fn set_leaf_values(
        &self,
        structure: &mut TreeStructure,
        part_to_leaf: &[u32],
        scores: &Scores,
        tree: TreeId,
    ) -> Result<Tree> {
        let (params, step, scales) = (self.params, scores.objective.leaf_step(), scores.scales(tree.output));
        // The histograms' sums are rounded, and cover only the sampled rows. Where that matters, the leaves are summed
        // again.
        let needs_sums = scales.high_precision || params.row_sample < 1.0;
        let leaf_sums = if needs_sums { self.sum_leaves(tree, part_to_leaf)? } else { Vec::new() };
        let searched_values = match step {
            LeafStep::LineSearch => {
                scores.objective.search_leaf_steps(tree.output, &scores.leaf_totals(tree, part_to_leaf))?
            }
            _ => Vec::new(),
        };
        let estimator = LeafEstimator {
            params: &params.tree,
            learning_rate: params.learning_rate,
            step,
            scales,
            sums: &leaf_sums,
            weight_scale: self.weight_scale(),
            searched_steps: &searched_values,
        };
        Ok(estimator.finish_tree(structure))
    }

    /// Adds a tree of the GAM initialisation, whose splits and leaf values are known already.
    fn add_gam_tree(&self, id: TreeId, mut structure: TreeStructure, leaf_values: &[f64]) -> Result<Tree> {
        let (shard, part_to_leaf) = (self.dataset.shard, structure.partition_to_tree_leaf());
        check_cancelled(self.dataset.job.monitor)?;
        shard.ask(&StartTree { tree: id, row_sample: None })?;
        let splits = Cow::Borrowed(&structure.bin_splits[..]);
        shard.ask(&SplitLeaves { tree: id, splits, leaves: Cow::default(), spare_histograms: Default::default() })?;
        let estimator = LeafEstimator {
            params: &self.params.tree,
            learning_rate: 1.0,
            // With this kind of step, the estimator takes `searched_steps` as they are.
            step: LeafStep::LineSearch,
            scales: Scales::ONE,
            sums: &self.sum_leaves(id, &part_to_leaf)?,
            weight_scale: self.weight_scale(),
            searched_steps: leaf_values,
        };
        let tree = estimator.finish_tree(&mut structure);
        self.add_to_scores(id, structure, &part_to_leaf, &tree)?;
        Ok(tree)
    }

    fn add_to_scores(&self, id: TreeId, structure: TreeStructure, part_to_leaf: &[u32], tree: &Tree) -> Result<()> {
        let values = part_to_leaf.iter().map(|&leaf| tree.leaves[leaf as usize].value).collect();
        self.dataset.shard.ask(&AddTree { tree: id, splits: structure.bin_splits.into(), values })
    }

    fn sum_leaves(&self, tree: TreeId, part_to_leaf: &[u32]) -> Result<Vec<LeafSums>> {
        let request = SumLeaves { tree, leaves: part_to_leaf.len(), weight_scale: self.weight_scale() };
        Ok(merge_by_leaf(self.dataset.shard.ask(&request)?, part_to_leaf))
    }

    fn weight_scale(&self) -> f64 {
        self.loss_stats.weight_scale((1_u64 << 62) as f64)
    }
}
