//! Applies the prediction options: which rounds, which output, and the offset.

use gbm_base::data::{Rows, Source};
use gbm_base::error::{listed, shortened};
use gbm_base::numeric::crowd;
use gbm_base::numeric::math::sigmoid;
use gbm_base::numeric::simd::dispatch;
use gbm_base::{Column, Result, ensure, error};

use super::Inputs;
use crate::model::{ModelData, ObjectiveKind, Prefix, mean_of};
use crate::options::Settings;
use crate::options::declared::{FIRST_ROUNDS, LABEL, QUANTILE, RAW, SCORE_EXPOSURE, SCORE_OFFSET};

/// The predictions that one task of a link makes.
const LINK_TASK: usize = 1 << 14;

/// The prediction for each of `rows`: NaN where its offset is NULL.
pub fn predict_values(inputs: &Inputs, settings: &Settings, rows: &Rows) -> Result<Vec<f64>> {
    let data = &inputs.model.data;
    let (place, raw) = (chosen_output(data, settings)?, settings.flag(RAW) == Some(true));
    let mut scores = raw_scores(inputs, settings, rows)?;
    let is_binary = data.width() > data.outputs();
    let sign = if is_binary && place == 0 { -1.0 } else { 1.0 };
    match &data.objective {
        _ if raw && data.outputs() == 1 => map(&mut scores, move |score| sign * score),
        ObjectiveKind::LogLoss if raw => scores = scores.chunks(data.outputs()).map(|row| row[place]).collect(),
        ObjectiveKind::LogLoss if is_binary => map(
            &mut scores,
            #[inline(always)]
            move |score| sigmoid(sign * score),
        ),
        objective if objective.is_exponential() => map(&mut scores, mean_of),
        objective if objective.has_logit_link() => map(&mut scores, sigmoid),
        objective if objective.is_classifier() || data.outputs() > 1 => {
            scores = predictions(data, &scores).chunks(data.width()).map(|row| row[place]).collect();
        }
        _ => {}
    }
    Ok(scores)
}

/// Applies a link with vector instructions, and with threads where there are many scores.
fn map(scores: &mut [f64], link: impl Fn(f64) -> f64 + Copy + Sync) {
    const TASK: usize = 1 << 15;
    let apply = |scores: &mut [f64]| {
        dispatch(
            #[inline(always)]
            |_| {
                // With its own copy of the link, the compiler knows that no store changes what that holds.
                apply_each(scores, link);
            },
        );
    };
    crowd::share(scores.len(), scores.chunks_mut(TASK), apply);
}

#[inline(always)]
fn apply_each(scores: &mut [f64], link: impl Fn(f64) -> f64) {
    for score in scores {
        *score = link(*score);
    }
}

/// The rounds to use. A model with fewer than were asked for uses all that it has.
pub fn prefix(data: &ModelData, settings: &Settings) -> Prefix {
    data.prefix(settings.count(FIRST_ROUNDS).unwrap_or(usize::MAX))
}

/// The offset on each row plus the logarithm of its exposure, if either was given: NaN where one is NULL.
pub fn offsets(data: &ModelData, settings: &Settings, rows: &Rows) -> Result<Option<Vec<f64>>> {
    let (offset, exposure) = (settings.column(SCORE_OFFSET), settings.column(SCORE_EXPOSURE));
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
    let read = |column: &Column, role: &str, needs: &str, least: f64| {
        let values = Source::numeric(column, role)?.numbers(rows);
        match values.iter().find(|value| **value < least || value.is_infinite()) {
            Some(value) => Err(error!(Data, "{role} '{}' must be {needs}, but it holds {value}.", column.name())),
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

/// For each row, the score of each output, offset included: NaN where the offset is NULL.
pub fn raw_scores(inputs: &Inputs, settings: &Settings, rows: &Rows) -> Result<Vec<f64>> {
    let data = &inputs.model.data;
    let offsets = offsets(data, settings, rows)?;
    let Prefix { layers, scale } = prefix(data, settings);
    let mut scores = super::scores(inputs, rows, layers);
    if scale != 1.0 {
        scores
            .iter_mut()
            .zip(data.base.iter().cycle())
            .for_each(|(score, base)| *score = base + scale * (*score - base));
    }
    for (scores, offset) in scores.chunks_mut(data.outputs()).zip(offsets.unwrap_or_default()) {
        scores.iter_mut().for_each(|score| *score += offset);
    }
    Ok(scores)
}

/// For each row of scores, its [`ModelData::width`] predictions: NaN where the scores are.
pub fn predictions(data: &ModelData, scores: &[f64]) -> Vec<f64> {
    let mut predictions = vec![0.0; scores.len() / data.outputs() * data.width()];
    let rows = (LINK_TASK / data.width()).max(1);
    let tasks = scores.chunks(rows * data.outputs()).zip(predictions.chunks_mut(rows * data.width()));
    let task = |(scores, predictions)| {
        dispatch(
            #[inline(always)]
            |_| data.objective.link((scores, data.outputs()), (predictions, data.width())),
        );
    };
    crowd::share(scores.len() / data.outputs(), tasks, task);
    predictions
}

/// The place among a row's predictions of the label or quantile that the options mean.
///
/// A binary classifier has one score, which is for place 1; the score for place 0 is its negative.
pub fn chosen_output(data: &ModelData, settings: &Settings) -> Result<usize> {
    let (label, level, objective) = (settings.text(LABEL), settings.number(QUANTILE), data.objective.name());
    let labels = &data.labels;
    ensure!(
        label.is_none() || !labels.is_empty(),
        Option,
        "option 'label' is for classifiers, and this model's objective is {objective}."
    );
    if let ObjectiveKind::Quantile { levels } = &data.objective {
        let known = || levels.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
        return match level {
            None if levels.len() == 1 => Ok(0),
            None => Err(error!(Option, "the model has the quantiles {}. Choose one with 'quantile'.", known())),
            // Float32 and computed levels, such as 1 - 0.95, are a little off.
            Some(level) => (0..levels.len())
                .min_by(|&a, &b| (levels[a] - level).abs().total_cmp(&(levels[b] - level).abs()))
                .filter(|&nearest| (levels[nearest] - level).abs() < 1e-7)
                .ok_or_else(|| error!(Option, "the model has no quantile {level}. It has {}.", known())),
        };
    }
    ensure!(
        level.is_none(),
        Option,
        "option 'quantile' is for quantile models, and this model's objective is {objective}."
    );
    let place = |label: &str| labels.iter().position(|known| known == label);
    match label {
        _ if labels.is_empty() => Ok(0),
        Some(label) => place(label).ok_or_else(|| {
            error!(Option, "the model has no label '{}'. Its labels are {}.", shortened(label), listed(labels))
        }),
        None => default_label(labels).and_then(place).filter(|_| labels.len() == 2).ok_or_else(|| {
            error!(Option, "the model's labels are {}. Choose one with the option 'label'.", listed(labels))
        }),
    }
}

/// The label that is meant where none is named: true, 1 or yes, if the other is false, 0 or no, in any case.
/// Either may be absent.
pub fn default_label(labels: &[String]) -> Option<&str> {
    [["false", "true"], ["0", "1"], ["no", "yes"]].into_iter().find_map(|pair| {
        let [no, yes] = pair.map(|word| labels.iter().find(|label| label.eq_ignore_ascii_case(word)));
        let has_no_other = usize::from(no.is_some()) + usize::from(yes.is_some()) == labels.len();
        has_no_other.then(|| yes.map_or(pair[1], String::as_str))
    })
}
