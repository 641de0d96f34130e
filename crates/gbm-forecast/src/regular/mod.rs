//! Forecasts the series that are not lumpy, by exponential smoothing with a correction from boosted trees.
//!
//! 1. The `effects` of the calendar and of the known features are removed.
//! 2. `smoothing` forecasts each adjusted series, after `outliers` has clipped it and `season` has decomposed it.
//! 3. Trees learn the errors of those forecasts across all the series, from the lag features in `examples`.
//! 4. `validation` runs steps 1 to 3 without the latest values. Its errors decide the number of rounds, the weight of
//!    the trees' correction, and the width of the prediction `interval`.

mod budget;
mod examples;
mod interval;
mod outliers;
pub(crate) mod season;
pub(crate) mod smoothing;
mod validation;

use gbm_base::Result;
use rayon::prelude::*;

use self::examples::{Example, Examples};
use self::validation::{Validation, validate};
use crate::context::Context;
use crate::effects::{AdjustedSeries, remove_effects};
use crate::forecast::Prediction;
use crate::series::history::History;
use crate::table::Table;

/// One thread holds the features of about this many forecasts at a time.
const EXAMPLES_PER_CHUNK: usize = 1 << 14;
/// A small panel is still divided into about this many chunks, so that threads can share it.
const MIN_CHUNKS: usize = 8;

/// Returns, for each history, a prediction for each entry of its future.
pub(crate) fn forecast(context: &Context, histories: &[History]) -> Result<Vec<Vec<Prediction>>> {
    let validation = validate(context, histories)?;
    let lengths: Vec<usize> = histories.iter().map(|history| history.values.len()).collect();
    let all_series = remove_effects(context, histories, &lengths)?;
    let schema = examples::schema(context);
    let model = validation.refit(context, &all_series)?;

    let series_per_chunk =
        EXAMPLES_PER_CHUNK.div_ceil(context.request.horizon).min(all_series.len().div_ceil(MIN_CHUNKS));
    let forecast_chunk = |chunk: &[AdjustedSeries]| {
        let mut future = Examples::default();
        for series in chunk {
            context.check_cancelled()?;
            let origin = series.values.len();
            future.add(context, series, origin, series.history.future().map(|index| index + 1 - origin));
        }
        let Examples { examples, cells } = future;
        let [corrections] = match &model {
            Some(model) => Table { schema: &schema, cells }.predict(model, [None])?,
            None => [vec![0.0; examples.len()]],
        };
        let mut corrected = examples.iter().zip(corrections);
        let predict = |series: &AdjustedSeries| {
            apply_corrections(series, corrected.by_ref().take(series.history.future().count()), &validation)
        };
        Ok(chunk.iter().map(predict).collect())
    };
    let chunks: Vec<Vec<_>> = all_series.par_chunks(series_per_chunk).map(forecast_chunk).collect::<Result<_>>()?;
    Ok(chunks.into_iter().flatten().collect())
}

/// Adds the trees' corrections to the smoothed forecasts of one series, puts intervals around them, and restores the
/// calendar and feature effects.
fn apply_corrections<'a>(
    series: &AdjustedSeries,
    corrected: impl Iterator<Item = (&'a Example, f64)>,
    validation: &Validation,
) -> Vec<Prediction> {
    let weight = if examples::can_be_corrected(series) { validation.correction_weight } else { 0.0 };
    let floor = series.history.floor();
    let is_count = series.history.values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
    let predict = |(example, correction): (&Example, f64)| {
        if series.stoppages.is_closed(example.index) {
            return Prediction::default();
        }
        let centre = example.smoothed_forecast + example.error_scale * weight * correction;
        let [below, above] = validation.interval.margins(example.step);
        let [centre, lower, upper] =
            [centre, centre - example.interval_scale * below, centre + example.interval_scale * above]
                .map(|value| series.effects.restore(value, example.index));
        // If the floor raises the forecast, the upper bound rises by as much. Adding 0 turns -0 into 0.
        let [forecast, lower, upper] =
            [centre.max(floor), lower.max(floor), upper + (floor - centre).max(0.0)].map(|value| value + 0.0);
        // The band of a count holds the whole number that is nearest to its forecast.
        let nearest = if is_count { forecast.round() } else { forecast };
        Prediction { forecast, lower: lower.min(nearest), upper: upper.max(nearest) }
    };
    corrected.map(predict).collect()
}
