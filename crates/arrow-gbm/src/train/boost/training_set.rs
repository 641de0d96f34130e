//! The rows that trees are fitted to.

use super::scores::Scores;
use crate::binning::{BinMapper, BinnedColumn, RowMajorBins};
use crate::model::Tree;
use crate::numeric::math::mix;
use crate::train::params::Params;
use crate::tree::{BinSplit, LeafEstimator, Partition, TreeGrower};
use crate::{Monitor, Result};

pub(super) struct TrainingSet<'a> {
    params: &'a Params,
    scores: Scores<'a>,
    table: &'a [BinnedColumn],
    grower: TreeGrower<'a>,
    /// With `row_sample`, the rows that the last tree's round left out.
    out_of_bag: Option<Partition>,
}

impl<'a> TrainingSet<'a> {
    pub fn new(
        params: &'a Params,
        scores: Scores<'a>,
        mapper: &'a BinMapper,
        table: &'a [BinnedColumn],
        matrices: &'a [RowMajorBins],
    ) -> Self {
        let rows = scores.dataset.len();
        let grower = TreeGrower::new(&params.tree, &mapper.columns, table, matrices, rows);
        Self { params, scores, table, grower, out_of_bag: (params.row_sample < 1.0).then(|| Partition::new(rows)) }
    }

    /// Fits a tree to one output's gradients. It also gives the tree's splits in terms of bins.
    pub fn fit_tree(&mut self, round: usize, output: usize, monitor: &dyn Monitor) -> Result<(Tree, Vec<BinSplit>)> {
        let Self { params, scores, table, grower, out_of_bag } = self;
        let (dataset, gradients) = (scores.dataset, &scores.gradients[output]);
        let seed = mix(mix(params.seed).wrapping_add(round as u64));
        match out_of_bag {
            Some(out_of_bag) => {
                let cutoff = (params.row_sample * u64::MAX as f64) as u64;
                grower.partition.reset_to(out_of_bag, |row| dataset.row_hash(row, seed) < cutoff);
            }
            None => grower.partition.reset(),
        }
        let mut structure =
            grower.grow(gradients, mix(seed ^ output as u64), params.uses_extra_trees(round), monitor)?;
        let splits = std::mem::take(&mut structure.bin_splits);
        out_of_bag.iter_mut().for_each(|rows| rows.apply(&splits, table, dataset.len()));
        let estimator = LeafEstimator {
            params: &params.tree,
            learning_rate: params.learning_rate,
            objective: &*scores.evaluator.objective,
            output,
            dataset,
            scores: &scores.values[output],
            gradients,
            in_bag: &grower.partition,
            out_of_bag: out_of_bag.as_ref(),
        };
        Ok((estimator.tree(structure), splits))
    }

    /// Adds the tree that was fitted last to the scores. Its rows are still in their leaves.
    pub fn add_tree(&mut self, tree: &Tree, output: usize) {
        let partitions = self.out_of_bag.iter().chain([&self.grower.partition]);
        partitions.for_each(|rows| rows.add(&tree.leaves, &mut self.scores.values[output]));
    }

    /// Gives the mean loss too.
    pub fn update_gradients(&mut self) -> Result<f64> {
        self.scores.evaluate()
    }
}
