//! Turns raw scores into the predictions that a caller asked for. The options choose the rounds, the label or quantile,
//! the offset, and whether the inverse link is applied.

use gbm_base::data::{ColumnReader, Rows};
use gbm_base::error::{quote_list, shorten};
use gbm_base::numeric::math::sigmoid;
use gbm_base::numeric::scalar_calls;
use gbm_base::numeric::simd::dispatch;
use gbm_base::{Column, Result, ensure, error};

use super::ScoringInputs;
use crate::model::{ModelData, ObjectiveKind, TreePrefix, inverse_log_link};
use crate::options::CheckedOptions;
use crate::options::declared::{FIRST_ROUNDS, LABEL, QUANTILE, RAW, SCORE_EXPOSURE, SCORE_OFFSET};

/// The number of predictions that one task of [`scores_to_predictions`] makes.
const PREDICTIONS_PER_TASK: usize = 1 << 14;
/// A requested quantile level matches a level of the model that is closer than this. Levels that are `Float32`, or are
/// computed as in `1 - 0.95`, are slightly off.
const LEVEL_TOLERANCE: f64 = 1e-7;

/// Returns one prediction for each of `rows`. It is NaN where the row's offset is NULL.
pub fn predict_values(inputs: &ScoringInputs, options: &CheckedOptions, rows: &Rows) -> Result<Vec<f64>> {
    let data = &inputs.model.data;
    let chosen = chosen_output(data, options)?;
    let raw = options.flag(RAW) == Some(true);
    let mut scores = raw_scores(inputs, options, rows)?;
    let is_binary = data.predictions_per_row() > data.n_outputs();
    // A binary classifier's raw score belongs to its second label.
    let sign = if is_binary && chosen == 0 { -1.0 } else { 1.0 };
    match &data.objective {
        _ if raw && data.n_outputs() == 1 => apply_in_parallel(&mut scores, move |score| sign * score),
        ObjectiveKind::LogLoss if raw => scores = scores.chunks(data.n_outputs()).map(|row| row[chosen]).collect(),
        ObjectiveKind::LogLoss if is_binary => apply_in_parallel(
            &mut scores,
            #[inline(always)]
            move |score| sigmoid(sign * score),
        ),
        objective if objective.is_exponential() => apply_in_parallel(&mut scores, inverse_log_link),
        objective if objective.has_logit_link() => apply_in_parallel(&mut scores, sigmoid),
        objective if objective.is_classifier() || data.n_outputs() > 1 => {
            scores = scores_to_predictions(data, &scores)
                .chunks(data.predictions_per_row())
                .map(|row| row[chosen])
                .collect();
        }
        _ => {}
    }
    Ok(scores)
}

/// Applies `link` to each score, with vector instructions, and on several threads if there are many scores.
fn apply_in_parallel(scores: &mut [f64], link: impl Fn(f64) -> f64 + Copy + Sync) {
    const SCORES_PER_TASK: usize = 1 << 15;
    let apply = |scores: &mut [f64]| {
        dispatch(
            #[inline(always)]
            |_| {
                // Passing the closure by value tells the compiler that writing a score cannot change what it captured.
                apply_each(scores, link);
            },
        );
    };
    scalar_calls::run_tasks(scores.len(), scores.chunks_mut(SCORES_PER_TASK), apply);
}

#[inline(always)]
fn apply_each(scores: &mut [f64], link: impl Fn(f64) -> f64) {
    for score in scores {
        *score = link(*score);
    }
}

/// Returns the trees of the rounds that the options ask for. A model that has fewer rounds uses all of them.
pub fn chosen_prefix(data: &ModelData, options: &CheckedOptions) -> TreePrefix {
    data.prefix(options.count(FIRST_ROUNDS).unwrap_or(usize::MAX))
}

/// Returns each row's offset plus the logarithm of its exposure, which is NaN where either is NULL. Returns `None` if
/// the options have neither.
pub fn read_offsets(data: &ModelData, options: &CheckedOptions, rows: &Rows) -> Result<Option<Vec<f64>>> {
    let (offset, exposure) = (options.column(SCORE_OFFSET), options.column(SCORE_EXPOSURE));
    ensure!(
        exposure.is_none() || data.objective.has_log_link(),
        Option,
        "option 'exposure' is for models with a log link, such as poisson, and this model's objective is {}.",
        data.objective.name()
    );
    ensure!(
        exposure.is_some() || !data.needs_exposure,
        Option,
        "the model was trained with an exposure, so it needs the option 'exposure'. An exposure of 1 gives the rate."
    );
    ensure!(
        offset.is_some() || !data.needs_offset || (exposure.is_some() && !data.needs_exposure),
        Option,
        "the model was trained with an offset, so it needs the option 'offset'. An offset of 0 gives the plain rate."
    );
    let read = |column: &Column, role: &str, requirement: &str, min: f64| {
        let values = ColumnReader::numeric(column, role)?.numbers(rows);
        match values.iter().find(|value| **value < min || value.is_infinite()) {
            Some(value) => Err(error!(Data, "{role} '{}' must be {requirement}, but it holds {value}.", column.name())),
            None => Ok(values),
        }
    };
    let mut offsets = offset.map(|column| read(column, "offset", "finite", f64::MIN)).transpose()?;
    if let Some(column) = exposure {
        let exposures = read(column, "exposure", "finite and 0 or more", 0.0)?;
        let offsets = offsets.get_or_insert_with(|| vec![0.0; rows.len()]);
        offsets.iter_mut().zip(exposures).for_each(|(offset, exposure)| *offset += libm::log(exposure));
    }
    Ok(offsets)
}

/// Returns the raw scores with the offset added, row by row, with one for each output. They are NaN where the offset is
/// NULL.
pub fn raw_scores(inputs: &ScoringInputs, options: &CheckedOptions, rows: &Rows) -> Result<Vec<f64>> {
    let data = &inputs.model.data;
    let offsets = read_offsets(data, options, rows)?;
    let TreePrefix { layers, scale } = chosen_prefix(data, options);
    let mut scores = super::score_rows(inputs, rows, layers);
    if scale != 1.0 {
        for (score, base_score) in scores.iter_mut().zip(data.base_scores.iter().cycle()) {
            *score = base_score + scale * (*score - base_score);
        }
    }
    for (scores, offset) in scores.chunks_mut(data.n_outputs()).zip(offsets.unwrap_or_default()) {
        scores.iter_mut().for_each(|score| *score += offset);
    }
    Ok(scores)
}

/// Returns the [predictions of each row](ModelData::predictions_per_row) of raw scores. A NaN score gives NaN.
pub fn scores_to_predictions(data: &ModelData, scores: &[f64]) -> Vec<f64> {
    let mut predictions = vec![0.0; scores.len() / data.n_outputs() * data.predictions_per_row()];
    let task_rows = (PREDICTIONS_PER_TASK / data.predictions_per_row()).max(1);
    let tasks =
        scores.chunks(task_rows * data.n_outputs()).zip(predictions.chunks_mut(task_rows * data.predictions_per_row()));
    let task = |(scores, predictions)| {
        dispatch(
            #[inline(always)]
            |_| {
                data.objective.apply_inverse_link((scores, data.n_outputs()), (predictions, data.predictions_per_row()))
            },
        );
    };
    scalar_calls::run_tasks(scores.len() / data.n_outputs(), tasks, task);
    predictions
}

/// Returns the index, among a row's predictions, of the label or the quantile that the options select.
///
/// A binary classifier has one raw score, which belongs to index 1. The raw score for index 0 is its negative.
pub fn chosen_output(data: &ModelData, options: &CheckedOptions) -> Result<usize> {
    let (label, level, objective) = (options.text(LABEL), options.number(QUANTILE), data.objective.name());
    let labels = &data.labels;
    ensure!(
        label.is_none() || !labels.is_empty(),
        Option,
        "option 'label' is for classifiers, and this model's objective is {objective}."
    );
    if let ObjectiveKind::Quantile { levels } = &data.objective {
        let known_levels = || levels.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
        return match level {
            None if levels.len() == 1 => Ok(0),
            None => Err(error!(Option, "the model has the quantiles {}. Choose one with 'quantile'.", known_levels())),
            Some(level) => (0..levels.len())
                .min_by(|&a, &b| (levels[a] - level).abs().total_cmp(&(levels[b] - level).abs()))
                .filter(|&nearest| (levels[nearest] - level).abs() < LEVEL_TOLERANCE)
                .ok_or_else(|| error!(Option, "the model has no quantile {level}. It has {}.", known_levels())),
        };
    }
    ensure!(
        level.is_none(),
        Option,
        "option 'quantile' is for quantile models, and this model's objective is {objective}."
    );
    let index_of = |label: &str| labels.iter().position(|known| known == label);
    match label {
        _ if labels.is_empty() => Ok(0),
        Some(label) => index_of(label).ok_or_else(|| {
            error!(Option, "the model has no label '{}'. Its labels are {}.", shorten(label), quote_list(labels))
        }),
        None => default_label(labels).and_then(index_of).filter(|_| labels.len() == 2).ok_or_else(|| {
            error!(Option, "the model's labels are {}. Choose one with the option 'label'.", quote_list(labels))
        }),
    }
}

/// Returns the label that is meant when none is named: `true`, `1` or `yes`, if the only other label is `false`, `0` or
/// `no` respectively. Case is ignored, and either label of the pair may be absent.
pub fn default_label(labels: &[String]) -> Option<&str> {
    [["false", "true"], ["0", "1"], ["no", "yes"]].into_iter().find_map(|pair| {
        let [no, yes] = pair.map(|word| labels.iter().find(|label| label.eq_ignore_ascii_case(word)));
        let has_no_other = usize::from(no.is_some()) + usize::from(yes.is_some()) == labels.len();
        has_no_other.then(|| yes.map_or(pair[1], String::as_str))
    })
}
