//! Holds out the latest values of each series, and forecasts them from the values before.
//!
//! The errors decide the number of rounds, the weight of the trees' correction, and the width of the intervals.

use gbm_base::Result;
use gbm_model::{Model, Options};

use super::budget::Budget;
use super::examples::{self, Example, Examples, MIN_HISTORY};
use super::interval::{Interval, PastError};
use crate::context::Context;
use crate::effects::{AdjustedSeries, remove_effects};
use crate::series::history::History;
use crate::statistics::mean;
use crate::table::Table;

/// With fewer examples no trees are trained, and the forecast is the smoothed one.
const MIN_EXAMPLES: usize = 200;
const CANDIDATE_WEIGHTS: [f64; 4] = [0.25, 0.5, 0.75, 1.0];
/// The chosen weight is shrunk towards 0, which counts as much as this many independent validation errors.
const ZERO_WEIGHT_COUNT: f64 = 3.0;
/// Targets are clipped to this size, because a series that has hardly moved yet has scaled errors of any size.
const MAX_TARGET: f64 = 4.0;
const MIN_SERIES_TO_LEARN_BREAKS: usize = 10;

/// The settings that validation chose.
pub(crate) struct Validation {
    /// The fraction of the trees' correction that is applied.
    pub correction_weight: f64,
    n_rounds: usize,
    pub interval: Interval,
}

/// Trains without the latest values of each history, and chooses the settings that forecast those values best.
pub(crate) fn validate(context: &Context, histories: &[History]) -> Result<Validation> {
    let n_series = histories.len() as f64;
    // With few series, a longer stretch of each is needed to measure anything.
    let holdout_fraction = 0.25 / libm::pow(n_series, 0.2);
    let holdout_length =
        |length: usize| context.request.horizon.max((holdout_fraction * length as f64) as usize).min(length / 3);
    let train_lengths: Vec<usize> =
        histories.iter().map(|history| history.values.len() - holdout_length(history.values.len())).collect();
    let all_series = remove_effects(context, histories, &train_lengths)?;

    let Budget { max_examples, max_rounds, .. } = Budget::of(context);
    let train_ranges: Vec<_> = train_lengths.iter().map(|&length| 0..length).collect();
    let train_set = Examples::sample(context, &all_series, &train_ranges, max_examples)?;
    let holdout_ranges: Vec<_> =
        all_series.iter().zip(&train_lengths).map(|(series, &length)| length..series.values.len()).collect();
    let Examples { examples: holdout, cells: holdout_cells } =
        Examples::sample(context, &all_series, &holdout_ranges, max_examples / 3)?;
    // Errors are correlated within a horizon and across series, so they are worth fewer independent ones.
    let effective_count =
        |n_entries: usize| n_entries as f64 / (context.request.horizon as f64).sqrt() / libm::pow(n_series, 0.3);
    let holdout_count = effective_count(holdout_ranges.iter().map(|range| range.len()).sum());

    let train_examples = train_set.examples.clone();
    let (mut correction_weight, mut n_rounds) = (0.0, 0);
    let mut best_corrections = vec![0.0; holdout.len()];
    if let Some(model) = train(context, train_set, max_rounds)?.filter(|_| !holdout.is_empty()) {
        let mut best_loss = loss(&holdout, &best_corrections, 0.0);
        let table = Table { schema: &examples::schema(context), cells: holdout_cells };
        let candidate_rounds = [8, 4, 2, 1].map(|divisor| max_rounds / divisor);
        let corrections_by_rounds = table.predict(&model, candidate_rounds.map(Some))?;
        for (rounds, corrections) in candidate_rounds.into_iter().zip(corrections_by_rounds) {
            for weight in CANDIDATE_WEIGHTS {
                let candidate_loss = loss(&holdout, &corrections, weight);
                if candidate_loss < best_loss {
                    (best_loss, correction_weight, n_rounds) = (candidate_loss, weight, rounds);
                    best_corrections.clone_from(&corrections);
                }
            }
        }
        correction_weight *= holdout_count / (holdout_count + ZERO_WEIGHT_COUNT);
    }

    let corrected_error = |example: &Example, correction: f64| PastError {
        step: example.step,
        error: (example.scaled_error - correction_weight * correction) * example.error_scale / example.interval_scale,
    };
    let mut errors: Vec<_> = holdout
        .iter()
        .zip(best_corrections)
        .map(|(example, correction)| corrected_error(example, correction))
        .collect();
    let mut error_count = holdout_count;
    // The uncorrected errors of the training examples are out of sample too, unless effects were fitted to their
    // values.
    if all_series.iter().all(|series| series.effects.is_empty()) {
        errors.extend(train_examples.iter().map(|example| corrected_error(example, 0.0)));
        error_count += effective_count(train_lengths.iter().map(|&length| length.saturating_sub(MIN_HISTORY)).sum());
    }
    errors.retain(|past| past.error.is_finite());
    // Past errors came from shorter histories, so they are too large. That matters less in a long series of short
    // steps.
    let shrinkage = if context.panel.calendar.has_events() { 0.95 } else { 0.9 };
    Ok(Validation {
        correction_weight,
        n_rounds,
        interval: Interval::calibrate(&errors, error_count, shrinkage, context.request.coverage),
    })
}

impl Validation {
    /// Trains the trees again on all the values. Returns `None` if their correction did not help.
    pub fn refit(&self, context: &Context, all_series: &[AdjustedSeries]) -> Result<Option<Model>> {
        if self.correction_weight == 0.0 {
            return Ok(None);
        }
        let ranges: Vec<_> = all_series.iter().map(|series| 0..series.values.len()).collect();
        train(context, Examples::sample(context, all_series, &ranges, Budget::of(context).max_examples)?, self.n_rounds)
    }
}

fn target(example: &Example) -> f64 {
    example.scaled_error.clamp(-MAX_TARGET, MAX_TARGET)
}

/// Returns the mean of `|error| ^ 1.5`, because forecasts are judged by both the absolute and the squared error.
fn loss(examples: &[Example], corrections: &[f64], weight: f64) -> f64 {
    let pairs = examples.iter().zip(corrections);
    let errors = pairs.map(|(example, correction)| (target(example) - weight * correction).abs());
    mean(errors.map(|error| error * error.sqrt()))
}

/// Trains trees on the errors of smoothing. Those errors are mostly noise, so the trees are small and their leaves
/// large.
fn train(context: &Context, Examples { examples, cells }: Examples, n_rounds: usize) -> Result<Option<Model>> {
    if examples.len() < MIN_EXAMPLES {
        return Ok(None);
    }
    let sqrt_examples = examples.len().isqrt();
    let options = Options::new()
        .with("objective", "huber")
        .with("huber_delta", 1.5)
        .with("n_trees", n_rounds)
        .with("learning_rate", Budget::of(context).learning_rate)
        .with("max_leaves", (sqrt_examples / 10).clamp(4, 63))
        .with("min_leaf_rows", sqrt_examples / 2)
        .with("max_bins", 63)
        .with("feature_sample", 0.4)
        .with("seed", context.request.seed);
    let table = Table { schema: &examples::schema(context), cells };
    // A break in one of a few series is a single event, which the trees would expect again after the latest values.
    let has_few_series = context.panel.series.len() < MIN_SERIES_TO_LEARN_BREAKS;
    let is_lone_break = |example: &Example| has_few_series && example.scaled_error.abs() > MAX_TARGET;
    let targets = examples.iter().map(|example| if is_lone_break(example) { 0.0 } else { target(example) });
    table.train(targets.collect(), options, context.request.monitor)
}
