//! Fits trees to the gradients of the training rows.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::math::mix;
use gbm_base::numeric::tasks;
use gbm_model::model::{Encoding, Tree};
use gbm_shard::requests::columns::{GatherColumns, SumCategoryGradients};
use gbm_shard::requests::tree::{AddTree, RowSample, SplitLeaves, StartTree, SumLeaves};
use gbm_shard::{RowShuffle, TextColumns, TreeId};
use gbm_tree::binning::FeatureBins;
use gbm_tree::loss::{Scales, Step};
use gbm_tree::tree::{LeafEstimator, LeafSums, TreeGrower, TreeSpec, TreeStructure};

use super::Booster;
use super::favour::Favour;
use super::scores::Scores;
use super::smooth::Layer;
use super::totals::by_leaf;
use crate::input::{BinnedDataset, LossStats};
use crate::params::Params;

/// A tree is worth several threads with this many rows, or this many bins.
const MIN_ROWS_FOR_THREADS: usize = 4_096;
const MIN_BINS_FOR_THREADS: usize = 20_000;
/// On a scanned table of this many cells, a request may cost a pass over it, however few leaves it is about.
const MIN_CELLS_TO_SAVE_REQUESTS: usize = 1 << 28;

/// The encodings of one feature that is free text or tags.
pub(crate) struct BagEncodings {
    pub columns: TextColumns,
    /// For each of those columns.
    pub meanings: Vec<(FeatureBins, Encoding)>,
}

/// Makes the run's encodings, and has the shards gather its columns. It gives what the bins of each column mean.
pub(super) fn gather_columns<'a>(
    prepared: &'a BinnedDataset,
    params: &Params,
    scores: &Scores,
    bags: &[BagEncodings],
) -> Result<(Cow<'a, [FeatureBins]>, Vec<Encoding>)> {
    let (mapper, run, shuffle) =
        (&prepared.mapper, scores.run, RowShuffle { seed: !params.seed, copies_together: prepared.copies });
    let (mut column_bins, mut encodings, mut encoded) = (Cow::from(&mapper.columns), Vec::new(), Vec::new());
    for &feature in &mapper.encoded {
        let categories = mapper.features[feature].categories.as_ref().map_or(0, Categories::len);
        let sums = prepared.shard.ask(&SumCategoryGradients { run, feature, categories, shuffle })?;
        let (bins, columns) = sums.encode(feature, encodings.len(), prepared.max_bins);
        encoded.push(bins);
        for (feature_bins, encoding) in columns {
            column_bins.to_mut().push(feature_bins);
            encodings.push(encoding);
        }
    }
    for (feature_bins, encoding) in bags.iter().flat_map(|own| &own.meanings).cloned() {
        column_bins.to_mut().push(FeatureBins { encoding: Some(encodings.len()), ..feature_bins });
        encodings.push(encoding);
    }
    let bags = bags.iter().map(|own| Cow::Borrowed(&own.columns)).collect();
    prepared.shard.ask(&GatherColumns { run, encoded, text_columns: bags, shuffle })?;
    Ok((column_bins, encodings))
}

pub(super) struct TrainingSet<'a> {
    builder: TreeBuilder<'a>,
    /// One for each tree that grows at once, with the number of its lane.
    growers: Vec<(usize, TreeGrower<'a>)>,
    /// The rounds of a smooth start that are yet to be added.
    smooth: std::vec::IntoIter<Layer>,
}

struct TreeBuilder<'a> {
    prepared: &'a BinnedDataset<'a>,
    goal: &'a LossStats,
    params: &'a Params,
    favour: Favour,
    /// The latest round that has grown trees, from 1.
    round: usize,
}

impl<'a> TrainingSet<'a> {
    pub fn new(
        &Booster { prepared, goal, .. }: &Booster<'a, 'a>,
        params: &'a Params,
        scores: &Scores,
        column_bins: &'a [FeatureBins],
        smooth: Vec<Layer>,
    ) -> Result<Self> {
        let bins: usize = column_bins.iter().map(FeatureBins::bins).sum();
        let is_large = scores.rows >= MIN_ROWS_FOR_THREADS || bins >= MIN_BINS_FOR_THREADS;
        let saves_requests = prepared.shard.is_remote()
            || (prepared.shard.scans_input() && scores.rows * column_bins.len() >= MIN_CELLS_TO_SAVE_REQUESTS);
        let grower = || TreeGrower::new(&params.tree, column_bins, (is_large, saves_requests), prepared.job.monitor);
        // Where memory is short, fewer trees grow at once.
        let first = grower()?;
        let others = (1..scores.lanes).map_while(|_| grower().ok());
        let favour = Favour::new(params.focus, prepared.mapper.features.len(), &params.known_gains);
        Ok(Self {
            builder: TreeBuilder { prepared, goal, params, favour, round: 0 },
            growers: [first].into_iter().chain(others).enumerate().collect(),
            smooth: smooth.into_iter(),
        })
    }

    /// Fits a tree to each output's gradients, and adds it to the scores.
    pub fn add_trees(&mut self, scores: &Scores) -> Result<Vec<Tree>> {
        if let Some(layer) = self.smooth.next() {
            let trees = layer.into_iter().enumerate();
            return trees
                .map(|(output, (structure, values))| self.builder.add_known(scores.tree(0, output), structure, &values))
                .collect();
        }
        self.builder.round += 1;
        let builder = &self.builder;
        let trees = tasks::side_by_side(&mut self.growers, builder.prepared.task.outputs, |(lane, grower), output| {
            let id = scores.tree(*lane, output);
            let mut structure = builder.grow(grower, scores, id)?;
            let leaf_of_part = structure.leaf_of_part();
            let tree = builder.set_leaves(&mut structure, &leaf_of_part, scores, id)?;
            builder.add(id, structure, &leaf_of_part, tree)
        });
        let trees = trees.into_iter().collect::<Result<Vec<_>>>()?;
        self.builder.favour.learn(&trees);
        Ok(trees)
    }
}

impl TreeBuilder<'_> {
    fn grow(&self, grower: &mut TreeGrower, scores: &Scores, tree: TreeId) -> Result<TreeStructure> {
        let (shard, monitor, params) = (self.prepared.shard, self.prepared.job.monitor, self.params);
        let seed = mix(mix(params.seed).wrapping_add(self.round as u64));
        check_cancelled(monitor)?;
        shard.ask(&StartTree {
            tree,
            row_sample: (params.row_sample < 1.0).then_some(RowSample { seed, fraction: params.row_sample }),
        })?;
        let (scales, extra_trees) = (scores.scales(tree.output), params.uses_extra_trees(self.round));
        grower.grow(
            &TreeSpec { scales, seed: mix(seed ^ tree.output as u64), extra_trees, favour: &self.favour.factors },
            &|splits, leaves, spare| {
                check_cancelled(monitor)?;
                shard.ask(&SplitLeaves {
                    tree,
                    splits: splits.into(),
                    leaves: leaves.into(),
                    spare_histograms: spare.into(),
                })
            },
        )
    }

    fn set_leaves(
        &self,
        structure: &mut TreeStructure,
        leaf_of_part: &[u32],
        scores: &Scores,
        tree: TreeId,
    ) -> Result<Tree> {
        let (params, step, scales) = (self.params, scores.objective.step(), scores.scales(tree.output));
        let (mut sums, mut searched) = (Vec::new(), Vec::new());
        if scales.high_precision || params.row_sample < 1.0 {
            sums = self.sum_leaves(tree, leaf_of_part)?;
        }
        if step == Step::Search {
            searched = scores.objective.search(tree.output, &scores.totals(tree, leaf_of_part))?;
        }
        let (params, learning_rate, weight_scale) = (&params.tree, params.learning_rate, self.weight_scale());
        Ok(LeafEstimator { params, learning_rate, step, scales, sums: &sums, weight_scale, searched: &searched }
            .tree(structure))
    }

    /// Adds a tree whose leaves have their values already.
    fn add_known(&self, tree: TreeId, mut structure: TreeStructure, values: &[f64]) -> Result<Tree> {
        let (shard, leaf_of_part) = (self.prepared.shard, structure.leaf_of_part());
        check_cancelled(self.prepared.job.monitor)?;
        shard.ask(&StartTree { tree, row_sample: None })?;
        let splits = Cow::Borrowed(&structure.bin_splits[..]);
        shard.ask(&SplitLeaves { tree, splits, leaves: Cow::default(), spare_histograms: Default::default() })?;
        let estimator = LeafEstimator {
            params: &self.params.tree,
            learning_rate: 1.0,
            step: Step::Search,
            scales: Scales::ONE,
            sums: &self.sum_leaves(tree, &leaf_of_part)?,
            weight_scale: self.weight_scale(),
            searched: values,
        };
        let made = estimator.tree(&mut structure);
        self.add(tree, structure, &leaf_of_part, made)
    }

    fn add(&self, id: TreeId, structure: TreeStructure, leaf_of_part: &[u32], tree: Tree) -> Result<Tree> {
        let values = leaf_of_part.iter().map(|&leaf| tree.leaves[leaf as usize].value).collect();
        self.prepared.shard.ask(&AddTree { tree: id, splits: structure.bin_splits.into(), values }).and(Ok(tree))
    }

    fn sum_leaves(&self, tree: TreeId, leaf_of_part: &[u32]) -> Result<Vec<LeafSums>> {
        let request = SumLeaves { tree, leaves: leaf_of_part.len(), weight_scale: self.weight_scale() };
        Ok(by_leaf(self.prepared.shard.ask(&request)?, leaf_of_part))
    }

    fn weight_scale(&self) -> f64 {
        self.goal.weight_scale((1_u64 << 62) as f64)
    }
}
