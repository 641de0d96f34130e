//! Builds a run's rounds, one after another. A round has one tree for each output.

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_model::model::{Encoding, Tree};
use gbm_tree::binning::FeatureBins;
use gbm_tree::tree::sampled::{Sample, SampledLearner};
use gbm_tree::tree::{ExactLearner, Scheduling};

use super::category_ranks::RankedColumns;
use super::feature_weights::FeatureWeights;
use super::gam::GamRound;
use super::scores::Scores;
use super::tree_builder::{SampledGrower, TreeBuilder};
use crate::input::{BinnedDataset, LossStats};
use crate::plan::BoostParams;

/// An exact tree is worth several threads if it has this many rows, or this many bins over all its columns.
const MIN_ROWS_FOR_THREADS: usize = 4_096;
const MIN_BINS_FOR_THREADS: usize = 20_000;
/// On a scanned table with this many cells, each request may cost a pass over the table, however few leaves it covers.
const MIN_CELLS_TO_SAVE_REQUESTS: usize = 1 << 28;

pub(super) struct RoundBuilder<'a> {
    tree_builder: TreeBuilder<'a>,
    /// A learner for each tree that can grow at once, with the number of its tree slot in the shard.
    learners: Vec<(usize, Learner<'a>)>,
    ranked_columns: RankedColumns<'a>,
    /// The rounds of the GAM initialisation that have not been added yet. They come before any tree is grown.
    gam_rounds: std::vec::IntoIter<GamRound>,
}

enum Learner<'a> {
    Exact(ExactLearner<'a>),
    Sampled { grower: SampledGrower<'a>, _memory: Reservation<'a> },
}

impl<'a> Learner<'a> {
    /// Reserves the memory of a learner for a run with this many training rows.
    fn reserve(
        dataset: &BinnedDataset<'a>,
        params: &'a BoostParams,
        column_bins: &'a [FeatureBins],
        rows: usize,
    ) -> Result<Self> {
        let (shard, monitor) = (dataset.shard, dataset.job.monitor);
        if let Some(sampling) = params.sampling {
            let learner = SampledLearner::new(&params.tree, column_bins);
            let bytes = learner.working_bytes(sampling.sample_rows(rows, column_bins.len()));
            let _memory = Reservation::reserve(monitor, bytes, Purpose::Rows)?;
            return Ok(Self::Sampled {
                grower: SampledGrower { learner, sampling, sample: Sample::default() },
                _memory,
            });
        }
        let total_bins: usize = column_bins.iter().map(FeatureBins::bin_count).sum();
        let scheduling = Scheduling {
            uses_threads: rows >= MIN_ROWS_FOR_THREADS || total_bins >= MIN_BINS_FOR_THREADS,
            saves_requests: shard.is_remote()
                || (shard.scans_input() && rows * column_bins.len() >= MIN_CELLS_TO_SAVE_REQUESTS),
        };
        Ok(Self::Exact(ExactLearner::new(&params.tree, column_bins, scheduling, monitor)?))
    }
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
        let new_learner = || Learner::reserve(dataset, params, column_bins, scores.rows);
        // One learner is needed. If memory is too short for the others, fewer trees grow at once.
        let first_learner = new_learner()?;
        let max_learners = scores.tree_slots.min(params.trees_to_grow(dataset.task.outputs));
        let other_learners = (1..max_learners).map_while(|_| new_learner().ok());
        let feature_weights =
            FeatureWeights::new(params.feature_weight_power, dataset.mapper.features.len(), &params.prior_gains);
        Ok(Self {
            tree_builder: TreeBuilder { dataset, loss_stats, params, feature_weights, round: 0 },
            learners: [first_learner].into_iter().chain(other_learners).enumerate().collect(),
            ranked_columns: RankedColumns::new(dataset, params, column_bins),
            gam_rounds: gam_rounds.into_iter(),
        })
    }

    /// Fits a tree to each output's gradients, adds it to that output's scores, and returns the trees.
    /// Any new encodings that the trees may refer to are appended to `encodings`.
    pub fn add_round(&mut self, scores: &Scores, encodings: &mut Vec<Encoding>) -> Result<Vec<Tree>> {
        if let Some(gam_round) = self.gam_rounds.next() {
            let add = |(output, step_tree)| self.tree_builder.add_gam_tree(scores.tree_id(0, output), step_tree);
            return gam_round.into_iter().enumerate().map(add).collect();
        }
        self.tree_builder.round += 1;
        let builder = &self.tree_builder;
        let projected_scales =
            builder.params.has_vector_leaves.then(|| builder.project_gradients(scores)).transpose()?;
        self.ranked_columns.update(builder.round, scores, encodings)?;
        let ranks = &self.ranked_columns.ranks;
        let (trees, splits) = match (projected_scales, &mut self.learners[0].1) {
            (Some(scales), Learner::Sampled { grower, .. }) => {
                let (trees, splits) = builder.add_vector_tree(scales, scores, grower, &ranks[0])?;
                (trees, vec![splits])
            }
            _ => {
                let outputs = builder.dataset.task.outputs;
                let trees = tasks::run_concurrently(&mut self.learners, outputs, |(tree_slot, learner), output| {
                    let id = scores.tree_id(*tree_slot, output);
                    match learner {
                        Learner::Exact(learner) => Ok((builder.add_exact_tree(id, scores, learner)?, Vec::new())),
                        Learner::Sampled { grower, .. } => builder.add_sampled_tree(id, scores, grower, &ranks[output]),
                    }
                });
                trees.into_iter().collect::<Result<_>>()?
            }
        };
        self.ranked_columns.latest_splits = splits;
        self.tree_builder.feature_weights.update(&trees);
        Ok(trees)
    }
}
