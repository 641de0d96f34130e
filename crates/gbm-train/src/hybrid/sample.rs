//! Draws the rows that the members which are not trees learn from. Their number is bounded, and so is the time to fit.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_base::memory::{Purpose, Reservation};
use gbm_base::numeric::tasks;
use gbm_members::{FeatureValues, Fold, Subset, WORKING_BYTES};
use gbm_shard::requests::hybrid::{SampleRows, SampledRow};

use crate::boost::{RunRows, Scores};
use crate::search::{Folds, Search};

/// The sample has about this many rows at most, and at most this many scores.
const MAX_ROWS: usize = 48_000;
const MAX_SCORES: usize = 1_500_000;
/// It has the features that gained most in the trees, up to this many.
const MAX_FEATURES: usize = 128;
/// About the most bytes that a row's inputs take while members are fitted, for each feature and in all.
const ROW_BYTES_PER_FEATURE: usize = 200;
const MAX_ROW_BYTES: usize = 10_000;

pub(super) struct Sample<'a> {
    /// The rows, in a random order that does not depend on the shards. Their weights include the class weights.
    /// The first weight is that among all the rows. Each fold's weights for training and for validation follow.
    pub rows: Vec<SampledRow>,
    pub features: Vec<FeatureValues>,
    /// The constants that the rows' scores include.
    pub base_scores: Vec<f64>,
    _memory: Reservation<'a>,
}

impl<'a> Sample<'a> {
    /// `gains` has each feature's gain in the search's trees.
    pub fn draw(folds: &Folds<'a, '_>, search: &Search, gains: &[f64]) -> Result<Self> {
        let context = &folds.context;
        let (dataset, class_weights) = (context.dataset, &context.loss_stats.class_weights);
        let features = choose_features(folds, search, gains);
        let n_rows = MAX_ROWS.min(MAX_SCORES / dataset.task.outputs).min(context.counts.len());
        let row_bytes = MAX_ROW_BYTES.min(ROW_BYTES_PER_FEATURE * (features.len() + dataset.task.outputs));
        // The largest matrix has a number for each pair of rows.
        let thread_bytes = WORKING_BYTES.min(32 * n_rows * n_rows);
        let bytes = n_rows * row_bytes + tasks::available_threads() * thread_bytes;
        let _memory = Reservation::reserve(dataset.job.monitor, bytes, Purpose::Rows)?;

        // Members add to the base scores of the final trees. Without a refit, those are a trial's.
        let mut scores =
            Scores::start_run(dataset, context.loss_stats, RunRows::train_only(context.rows, context.counts), true)?;
        match context.plan.refit {
            true => drop(scores.initialise()?),
            false => scores.add_base_scores(search.best().trials[0].scores.base_scores.clone())?,
        }
        let fold_selections = folds.trial_rows().flat_map(|rows| [rows.train].into_iter().chain(rows.validation));
        let request = SampleRows {
            run: scores.run,
            features: Cow::Borrowed(&features),
            selections: [context.rows].into_iter().chain(fold_selections).map(Cow::Borrowed).collect(),
            fraction: n_rows as f64 / context.counts.len() as f64,
            seed: !dataset.job.config.seed,
        };
        let mut rows = dataset.shard.ask(&request)?.0;
        // Rows with the same features and target may share a hash, and still differ in their weights or offsets.
        rows.sort_by(|a, b| {
            let by_rest = || (&a.weights, &a.scores).partial_cmp(&(&b.weights, &b.scores));
            a.hash.cmp(&b.hash).then_with(|| by_rest().unwrap_or(std::cmp::Ordering::Equal))
        });
        for row in rows.iter_mut().filter(|_| !class_weights.is_empty()) {
            row.weights.iter_mut().for_each(|weight| *weight *= class_weights[row.target as usize]);
        }
        let values_of = |(index, &feature): (usize, &usize)| FeatureValues {
            feature: feature as u32,
            is_categorical: dataset.mapper.features[feature].categories.is_some(),
            values: rows.iter().map(|row| row.values[index]).collect(),
        };
        let features = features.iter().enumerate().map(values_of).collect();
        Ok(Self { rows, features, base_scores: scores.base_scores.clone(), _memory })
    }

    /// Removes the features that tell the time, since a member would carry on their latest slope. Those are the
    /// `dating_features`, and any other number that the first fold's later rows have only at or beyond its earlier
    /// range. Returns the features that were removed.
    pub fn remove_clocks(&mut self, dating_features: &[usize]) -> Vec<usize> {
        let is_clock = |feature: &mut FeatureValues| {
            let range_in = |selection: usize| {
                let values = feature.values.iter().zip(&self.rows).filter(|(_, row)| row.weights[selection] > 0.0);
                values.fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), (&value, _)| {
                    (min.min(value), max.max(value))
                })
            };
            let ((earlier_min, earlier_max), (later_min, later_max)) = (range_in(1), range_in(2));
            let has_moved_on = later_min >= earlier_max || later_max <= earlier_min;
            dating_features.contains(&(feature.feature as usize)) || (has_moved_on && !feature.is_categorical)
        };
        self.features.extract_if(.., is_clock).map(|feature| feature.feature as usize).collect()
    }

    /// Returns all the rows, and the folds. Returns `None` if any of those subsets has no row in the sample.
    pub fn subsets(&self) -> Option<(Subset, Vec<Fold>)> {
        let mean_weight = self.rows.iter().map(|row| row.weights[0]).sum::<f64>() / self.rows.len() as f64;
        let subset = |selection: usize| {
            let weights =
                (0..).zip(&self.rows).map(|(index, row)| (index, (row.weights[selection] / mean_weight) as f32));
            let (rows, weights): (Vec<u32>, _) = weights.filter(|&(_, weight)| weight > 0.0).unzip();
            (!rows.is_empty()).then_some(Subset { rows, weights })
        };
        let fold = |train: usize| Some(Fold { train: subset(train)?, validation: subset(train + 1)? });
        let folds = (1..self.rows.first()?.weights.len()).step_by(2).map(fold).collect::<Option<_>>()?;
        Some((subset(0)?, folds))
    }
}

/// Returns the features for the members, with the highest gain first. It leaves out free text, tags, and any time or id
/// that the best trees do without.
fn choose_features(folds: &Folds, search: &Search, gains: &[f64]) -> Vec<usize> {
    let all = &folds.context.dataset.mapper.features;
    let ignored = &search.best().params.tree.constraints.ignored_features;
    let mut features: Vec<usize> =
        (0..all.len()).filter(|index| !all[*index].has_tokens() && !ignored.contains(index)).collect();
    features.sort_by(|&a, &b| gains[b].total_cmp(&gains[a]));
    features.truncate(MAX_FEATURES);
    features
}
