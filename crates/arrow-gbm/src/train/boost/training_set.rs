//! Fits trees to the gradients of the training rows.

use std::borrow::Cow;

use super::Booster;
use super::scores::Scores;
use super::totals::by_leaf;
use crate::Result;
use crate::binning::FeatureBins;
use crate::data::Categories;
use crate::loss::Step;
use crate::model::{Encoding, Tree};
use crate::monitor::proceed;
use crate::numeric::math::mix;
use crate::numeric::tasks;
use crate::shard::Shard;
use crate::shard::columns::{GatherColumns, SumCells};
use crate::shard::keys::Deal;
use crate::shard::tree::{AddTree, SplitLeaves, StartTree, SumLeaves, TreeId};
use crate::tree::{LeafEstimator, TreeGrower, TreeSpec, TreeStructure};

/// A tree is worth several threads with this many rows, or this many bins.
const FEWEST_ROWS_FOR_THREADS: usize = 4_096;
const FEWEST_BINS_FOR_THREADS: usize = 20_000;

/// Makes the run's encodings, and has the shards gather its columns. It gives what the bins of each column mean.
pub(super) fn gather_columns<'a, S: Shard>(
    Booster { prepared, params, .. }: &Booster<'_, 'a, S>,
    scores: &Scores<S>,
) -> Result<(Cow<'a, [FeatureBins]>, Vec<Encoding>)> {
    let (mapper, run, deal) = (&prepared.mapper, scores.run, Deal { seed: !params.seed, copies: prepared.copies });
    let (mut column_bins, mut encodings, mut encoded) = (Cow::from(&mapper.columns), Vec::new(), Vec::new());
    for &feature in &mapper.encoded {
        let categories = mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
        let sums = prepared.shard.ask(&SumCells { run, feature, categories, deal })?;
        let (bins, columns) = sums.encode(feature, encodings.len(), prepared.max_bins);
        encoded.push(bins);
        for (feature_bins, encoding) in columns {
            column_bins.to_mut().push(feature_bins);
            encodings.push(encoding);
        }
    }
    prepared.shard.ask(&GatherColumns { run, encoded, deal })?;
    Ok((column_bins, encodings))
}

pub(super) struct TrainingSet<'a> {
    /// One for each tree that grows at once, with the number of its lane.
    growers: Vec<(usize, TreeGrower<'a>)>,
}

impl<'a> TrainingSet<'a> {
    pub fn new<S: Shard>(
        booster: &Booster<'a, 'a, S>,
        scores: &Scores<S>,
        column_bins: &'a [FeatureBins],
    ) -> Result<Self> {
        let bins: usize = column_bins.iter().map(FeatureBins::bins).sum();
        let is_large = scores.rows >= FEWEST_ROWS_FOR_THREADS || bins >= FEWEST_BINS_FOR_THREADS;
        let threads = if is_large { tasks::threads().div_ceil(scores.lanes) } else { 1 };
        let grower = || TreeGrower::new(&booster.params.tree, column_bins, threads, booster.prepared.job.monitor);
        // Where memory is short, fewer trees grow at once.
        let first = grower()?;
        let others = (1..scores.lanes).map_while(|_| grower().ok());
        Ok(Self { growers: [first].into_iter().chain(others).enumerate().collect() })
    }

    /// Fits a tree to each output's gradients, and adds it to the scores.
    pub fn add_trees<S: Shard>(&mut self, booster: &Booster<S>, scores: &Scores<S>, round: usize) -> Result<Vec<Tree>> {
        let trees = tasks::side_by_side(&mut self.growers, booster.prepared.task.outputs, |(lane, grower), output| {
            let id = scores.tree(*lane, output);
            let mut structure = booster.grow(grower, scores, id, round)?;
            let leaf_of_part = structure.leaf_of_part();
            let tree = booster.set_leaves(&mut structure, &leaf_of_part, scores, id)?;
            let values = leaf_of_part.iter().map(|&leaf| tree.leaves[leaf as usize].value).collect();
            booster.prepared.shard.ask(&AddTree { tree: id, splits: structure.bin_splits.into(), values })?;
            Ok(tree)
        });
        trees.into_iter().collect()
    }
}

impl<S: Shard> Booster<'_, '_, S> {
    fn grow(&self, grower: &mut TreeGrower, scores: &Scores<S>, tree: TreeId, round: usize) -> Result<TreeStructure> {
        let (shard, monitor, params) = (self.prepared.shard, self.prepared.job.monitor, self.params);
        let seed = mix(mix(params.seed).wrapping_add(round as u64));
        proceed(monitor)?;
        shard.ask(&StartTree { tree, bag: (params.row_sample < 1.0).then_some((seed, params.row_sample)) })?;
        let (scales, extra_trees) = (scores.scales(tree.output), params.uses_extra_trees(round));
        grower.grow(
            &TreeSpec { scales, seed: mix(seed ^ tree.output as u64), extra_trees },
            &|splits, leaves, spare| {
                proceed(monitor)?;
                shard.ask(&SplitLeaves { tree, splits: splits.into(), leaves: leaves.into(), spare: spare.into() })
            },
        )
    }

    fn set_leaves(
        &self,
        structure: &mut TreeStructure,
        leaf_of_part: &[u32],
        scores: &Scores<S>,
        tree: TreeId,
    ) -> Result<Tree> {
        let (params, step, scales) = (self.params, scores.objective.step(), scores.scales(tree.output));
        let weight_scale = self.goal.weight_scale((1_u64 << 62) as f64);
        let (mut sums, mut searched) = (Vec::new(), Vec::new());
        if scales.high_precision || params.row_sample < 1.0 {
            let parts = self.prepared.shard.ask(&SumLeaves { tree, leaves: leaf_of_part.len(), weight_scale })?;
            sums = by_leaf(parts, leaf_of_part);
        }
        if step == Step::Search {
            searched = scores.objective.search(tree.output, &scores.totals(tree, leaf_of_part))?;
        }
        let (params, learning_rate) = (&params.tree, params.learning_rate);
        Ok(LeafEstimator { params, learning_rate, step, scales, sums: &sums, weight_scale, searched: &searched }
            .tree(structure))
    }
}
