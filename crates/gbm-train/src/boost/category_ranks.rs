//! Decides when the sampled learner's categorical columns are ranked again, and has the shard apply the new ranks.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::data::Categories;
use gbm_base::numeric::math::mix;
use gbm_model::model::Encoding;
use gbm_shard::PROJECTION;
use gbm_shard::requests::sampled_tree::{RankCategories, SumBins};
use gbm_tree::binning::FeatureBins;
use gbm_tree::tree::sampled::{ByteSplit, CategoryRanks};

use super::scores::Scores;
use crate::input::BinnedDataset;
use crate::plan::BoostParams;

/// One column is ranked each time that the rounds' learning rates add up to this.
const LEARNING_RATE_PER_RANKING: f64 = 0.4;
/// The model stores each ranking of a column with many categories. So its rankings lie at least this fraction of the
/// rounds so far apart, and their number grows only with the logarithm of the rounds.
const MIN_GROWTH_BETWEEN_ENCODINGS: f64 = 0.15;
/// A ranking compares the two sides of one of the latest tree's first splits, of which it considers this many.
const COMPARED_SPLITS: usize = 8;

pub(super) struct RankedColumns<'a> {
    dataset: &'a BinnedDataset<'a>,
    column_bins: &'a [FeatureBins],
    /// The output that each of a round's trees is grown on.
    outputs: Vec<usize>,
    /// For each of those trees and each column, the present ranks. The exact learner uses none.
    pub ranks: Vec<Vec<Option<CategoryRanks>>>,
    /// The splits of each tree of the latest round.
    pub latest_splits: Vec<Vec<ByteSplit>>,
    /// Each column that needs ranks, and the round from which it is due for new ones.
    schedule: Vec<(usize, f64)>,
    /// The number of rounds between two rankings of one column.
    interval: f64,
}

/// Returns the indices of the columns that a run must rank.
pub(super) fn columns_to_rank(params: &BoostParams, column_bins: &[FeatureBins]) -> Vec<usize> {
    let needs_ranks = |&column: &usize| params.sampling.is_some() && CategoryRanks::are_needed(&column_bins[column]);
    (0..column_bins.len()).filter(needs_ranks).collect()
}

impl<'a> RankedColumns<'a> {
    pub fn new(dataset: &'a BinnedDataset<'a>, params: &BoostParams, column_bins: &'a [FeatureBins]) -> Self {
        let schedule: Vec<(usize, f64)> =
            columns_to_rank(params, column_bins).into_iter().map(|column| (column, 0.0)).collect();
        let outputs = if params.has_vector_leaves { vec![PROJECTION] } else { (0..dataset.task.outputs).collect() };
        let ranks = outputs.iter().map(|_| column_bins.iter().map(|_| None).collect()).collect();
        let interval = schedule.len() as f64 * LEARNING_RATE_PER_RANKING / params.learning_rate;
        let latest_splits = vec![Vec::new(); outputs.len()];
        Self { dataset, column_bins, outputs, ranks, latest_splits, schedule, interval }
    }

    /// Ranks the columns that are due in a round, counted from 1. Any ranks that need an encoding get one.
    pub fn update(&mut self, round: usize, scores: &Scores, encodings: &mut Vec<Encoding>) -> Result<()> {
        let (mut columns, column_count) = (Vec::new(), self.schedule.len() as f64);
        for (position, (column, due_round)) in
            self.schedule.iter_mut().enumerate().filter(|(_, (_, due))| *due <= round as f64)
        {
            let feature_bins = &self.column_bins[*column];
            columns.push((*column, feature_bins.bin_count()));
            // All the columns are ranked in the first round. From then on they take turns.
            let wait =
                if round == 1 { 1.0 + self.interval * (position + 1) as f64 / column_count } else { self.interval };
            let growth = if CategoryRanks::need_encoding(feature_bins) { MIN_GROWTH_BETWEEN_ENCODINGS } else { 0.0 };
            *due_round += wait.max(growth * round as f64);
        }
        if !columns.is_empty() {
            (0..self.ranks.len()).try_for_each(|tree| self.rank(round, tree, &columns, scores, encodings))?;
        }
        Ok(())
    }

    fn rank(
        &mut self,
        round: usize,
        tree: usize,
        columns: &[(usize, usize)],
        scores: &Scores,
        encodings: &mut Vec<Encoding>,
    ) -> Result<()> {
        let (shard, run, output) = (self.dataset.shard, scores.run, self.outputs[tree]);
        let is_on_other_column =
            |split: &&ByteSplit| columns.iter().all(|(column, _)| *column != split.column as usize);
        let splits = self.latest_splits[tree].iter().filter(is_on_other_column).take(COMPARED_SPLITS);
        let split = (0..).zip(splits).max_by_key(|(index, _)| mix(mix(round as u64) ^ index)).map(|(_, split)| *split);
        let sums = shard.ask(&SumBins { run, output, columns: Cow::Borrowed(columns), split })?;
        for (&(column, _), bin_sums) in columns.iter().zip(sums) {
            let feature_bins = &self.column_bins[column];
            let mut ranks = CategoryRanks::from_sums(feature_bins, bin_sums.as_chunks().0);
            shard.ask(&RankCategories { run, output, column, rank_by_bin: Cow::Borrowed(&ranks.by_bin) })?;
            if CategoryRanks::need_encoding(feature_bins) {
                let categories = self.dataset.mapper.features[feature_bins.feature].categories.as_ref();
                ranks.encoding = Some(encodings.len());
                encodings.push(ranks.to_encoding(feature_bins, categories.map_or(0, Categories::len)));
            }
            self.ranks[tree][column] = Some(ranks);
        }
        Ok(())
    }
}
