//! Runs the stages of a forecast. It takes a panel, and returns a row for each step ahead of each series.

use gbm_base::{Result, ensure, error};
use rayon::prelude::*;

use crate::context::Context;
use crate::effects::{AdjustedSeries, remove_effects};
use crate::examples::{self, Example, Examples};
use crate::panel::{DescribeSeries, History, Panel};
use crate::request::Request;
use crate::table::Table;
use crate::validation::{Validation, validate};

/// One thread holds the features of about this many forecasts at a time.
const EXAMPLES_PER_CHUNK: usize = 1 << 14;
/// A small panel is still divided into about this many chunks, so that threads can share it.
const MIN_CHUNKS: usize = 8;

/// A point forecast with its prediction interval.
#[derive(Clone, Copy, Default)]
pub struct Prediction {
    pub forecast: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The forecast of one step of one series.
#[derive(Clone, Copy)]
pub struct ForecastRow {
    /// The series' number in [`Observations::series`](crate::Observations::series).
    pub series: u32,
    pub time: i64,
    /// The number of steps after the series' last value, from 1.
    pub step: usize,
    pub prediction: Prediction,
}

/// Forecasts `horizon` steps after the last value of each series. A series with no value gets no rows.
pub fn forecast(panel: &Panel, request: &Request, describe: DescribeSeries) -> Result<Vec<ForecastRow>> {
    let calendar = &panel.calendar;
    let histories = panel.histories(|series| series.values.len());
    // The future times are checked first, so that an error in them does not wait for training.
    let mut rows = Vec::with_capacity(histories.len() * request.horizon);
    for &History { series, values } in &histories {
        for (step, index) in (1..=request.horizon).zip(values.len()..) {
            let time = series
                .time(index, calendar)
                .filter(|&time| calendar.clock.is_none_or(|clock| clock.is_in_range(time)))
                .ok_or_else(|| error!(Data, "step {step}{} lies past the range of times.", describe(series.id)))?;
            ensure!(
                series.features.is_empty() || series.has_row.get(index) == Some(&true),
                Data,
                "no row{} has the time {}, which is step {step} of the forecast. \
                 With the option 'features', each step needs a row that has their values and a NULL value.",
                describe(series.id),
                calendar.format(time)
            );
            rows.push(ForecastRow { series: series.id, time, step, prediction: Prediction::default() });
        }
    }
    let predictions = forecast_histories(&Context::resolve(panel, request, &histories), &histories)?;
    rows.iter_mut().zip(predictions).for_each(|(row, prediction)| row.prediction = prediction);
    Ok(rows)
}

/// Returns `horizon` predictions for each history, one history after another.
pub(crate) fn forecast_histories(context: &Context, histories: &[History]) -> Result<Vec<Prediction>> {
    let horizon = context.horizon;
    let validation = validate(context, histories)?;
    let lengths: Vec<usize> = histories.iter().map(|history| history.values.len()).collect();
    let all_series = remove_effects(context, histories, &lengths)?;
    let schema = examples::schema(context);
    let model = validation.refit(context, &all_series)?;

    let series_per_chunk = EXAMPLES_PER_CHUNK.div_ceil(horizon).min(all_series.len().div_ceil(MIN_CHUNKS)).max(1);
    let forecast_chunk = |(chunk_index, chunk): (usize, &[AdjustedSeries])| {
        let mut future = Examples::default();
        for (series_index, series) in (chunk_index * series_per_chunk..).zip(chunk) {
            context.check_cancelled()?;
            future.add(context, series_index, series, series.values.len(), 1..=horizon);
        }
        let Examples { examples, cells } = future;
        let [corrections] = match &model {
            Some(model) => Table { schema: &schema, cells }.predict(model, [None])?,
            None => [vec![0.0; examples.len()]],
        };
        let mut predictions = Vec::with_capacity(examples.len());
        for (examples, corrections) in examples.chunks(horizon).zip(corrections.chunks(horizon)) {
            let series = &all_series[examples[0].series_index];
            predictions.extend(apply_corrections(series, examples, corrections, &validation));
        }
        Ok(predictions)
    };
    Ok(all_series.par_chunks(series_per_chunk).enumerate().map(forecast_chunk).collect::<Result<Vec<_>>>()?.concat())
}

/// Adds the trees' corrections to the smoothed forecasts of one series, puts intervals around them, and restores the
/// calendar and feature effects. A series with no negative value gets no negative forecast.
fn apply_corrections(
    series: &AdjustedSeries,
    examples: &[Example],
    corrections: &[f64],
    validation: &Validation,
) -> impl Iterator<Item = Prediction> {
    let weight = if examples::can_be_corrected(series) { validation.correction_weight } else { 0.0 };
    let floor = if series.history.values.iter().any(|&value| value < 0.0) { f64::MIN } else { 0.0 };
    examples.iter().zip(corrections).map(move |(example, correction)| {
        let centre = example.smoothed_forecast + example.error_scale * weight * correction;
        let [below, above] = validation.interval.margins(example.step);
        let [centre, lower, upper] =
            [centre, centre - example.interval_scale * below, centre + example.interval_scale * above]
                .map(|value| series.effects.restore(value, example.index));
        // If the floor raises the forecast, the upper bound rises by as much. Adding 0 turns -0 into 0.
        let [forecast, lower, upper] =
            [centre.max(floor), lower.max(floor), upper + (floor - centre).max(0.0)].map(|value| value + 0.0);
        Prediction { forecast, lower, upper }
    })
}
