//! A rolling-origin backtest: forecasts from earlier cutoffs, and compares them with the seasonal naive forecast.
//!
//! The forecast from a cutoff reads no value after that cutoff.

use std::collections::BTreeMap;

use gbm_base::Result;

use crate::context::Context;
use crate::forecast::{ForecastRow, Prediction, forecast_histories, forecast_rows};
use crate::request::Request;
use crate::series::entries::Source;
use crate::series::history::History;
use crate::series::panel::Panel;
use crate::statistics::{mean, quantile};
use crate::unfinished::find_unfinished;

/// One metric of one forecasting method, at one cutoff.
pub struct BacktestMetric {
    /// The last time whose values the method could read.
    pub cutoff: i64,
    pub method: &'static str,
    pub metric: &'static str,
    /// The metric's value, or NaN if it is undefined.
    pub value: f64,
}

/// One forecast from an earlier cutoff, with the value that came.
pub struct BacktestRow {
    pub cutoff: i64,
    pub forecast: ForecastRow,
    pub value: f64,
}

/// Measures the forecasts from `n_cutoffs` cutoffs, and those of the seasonal naive method.
pub fn backtest(panel: &Panel, request: &Request, n_cutoffs: usize) -> Result<Vec<BacktestMetric>> {
    let mut rows = Vec::new();
    for_each_cutoff(panel, request, n_cutoffs, |cutoff, context, histories, predictions| {
        let season_length = |history: &History| {
            context.seasons_of(history).first().copied().filter(|&length| length < history.values.len()).unwrap_or(1)
        };
        let mase_scales: Vec<f64> =
            histories.iter().map(|history| mean(naive_errors(history.values, season_length(history)))).collect();
        let naive = histories.iter().map(|history| seasonal_naive(history, season_length(history), request.coverage));
        for (method, predictions) in [("gbm", predictions), ("seasonal_naive", naive.collect())] {
            let metrics = compute_metrics(histories, &predictions, &mase_scales);
            rows.extend(metrics.map(|(metric, value)| BacktestMetric { cutoff, method, metric, value }));
        }
    })?;
    Ok(rows)
}

/// Returns the forecasts that [`backtest`] measures: those that have a value to compare with.
pub fn backtest_rows(panel: &Panel, request: &Request, n_cutoffs: usize) -> Result<Vec<BacktestRow>> {
    let mut rows = Vec::new();
    for_each_cutoff(panel, request, n_cutoffs, |cutoff, _, histories, predictions| {
        for (history, predictions) in histories.iter().zip(predictions) {
            let known = forecast_rows(history, predictions).zip(actuals(history)).filter(|(_, value)| !value.is_nan());
            rows.extend(known.map(|(forecast, value)| BacktestRow { cutoff, forecast, value }));
        }
    })?;
    rows.sort_by_key(|row| row.forecast.series);
    Ok(rows)
}

/// Forecasts from each cutoff, from the earliest. A cutoff is left out if it has no value before it, or none to
/// forecast.
fn for_each_cutoff(
    panel: &Panel,
    request: &Request,
    n_cutoffs: usize,
    mut visit: impl FnMut(i64, &Context, &[History], Vec<Vec<Prediction>>),
) -> Result<()> {
    for cutoff in cutoffs(panel, request, n_cutoffs) {
        let histories = panel.histories(request.horizon, |series| series.length_through(cutoff));
        if histories.iter().flat_map(actuals).any(|actual| !actual.is_nan()) {
            let context = Context::resolve(panel, request, &histories);
            visit(cutoff, &context, &histories, forecast_histories(&context, &histories)?);
        }
    }
    Ok(())
}

/// Returns the cutoffs in order. They lie a horizon apart, and the last lies a horizon before the latest value. Only
/// the steps at which some series occurs are counted, and not an unfinished last one.
fn cutoffs(panel: &Panel, request: &Request, n_cutoffs: usize) -> Vec<i64> {
    let (histories, horizon) = (panel.full_histories(0), request.horizon);
    let unfinished = find_unfinished(&Context::resolve(panel, request, &histories), &histories);
    let mut last_time_by_step: BTreeMap<Option<i64>, i64> = BTreeMap::new();
    for history in histories {
        let latest = (0..history.values.len()).rev().filter(|&index| history.source(index) != Source::Padding);
        let times = latest.map(|index| history.time(index)).filter(|&time| Some(time) != unfinished);
        for time in times.take(n_cutoffs * horizon + 1) {
            let last_time = last_time_by_step.entry(panel.calendar.step(time)).or_insert(time);
            *last_time = time.max(*last_time);
        }
    }
    let mut cutoffs: Vec<i64> =
        last_time_by_step.into_values().rev().step_by(horizon).skip(1).take(n_cutoffs).collect();
    cutoffs.reverse();
    cutoffs
}

/// Returns the value at each entry of a history's future, or NaN where there is none.
fn actuals(history: &History) -> impl Iterator<Item = f64> {
    history.future().map(|index| history.actual(index))
}

/// Returns the absolute errors of the seasonal naive forecast within the values, with NaN where a value is missing.
fn naive_errors(values: &[f64], season_length: usize) -> impl Iterator<Item = f64> {
    values.iter().zip(&values[season_length..]).map(|(earlier, later)| (earlier - later).abs())
}

/// Forecasts each step as the latest value in the same phase. The interval is a quantile of this method's past errors,
/// and widens with each cycle ahead.
fn seasonal_naive(history: &History, season_length: usize, coverage: f64) -> Vec<Prediction> {
    let values = history.values;
    let mut errors: Vec<f64> = naive_errors(values, season_length).filter(|error| !error.is_nan()).collect();
    errors.sort_unstable_by(f64::total_cmp);
    let first_margin = if errors.is_empty() { 0.0 } else { quantile(&errors, coverage) };
    let predict = |offset: usize| {
        let latest_in_phase = values.len() - season_length + offset % season_length;
        let same_phase = values[..=latest_in_phase].iter().rev().step_by(season_length);
        let forecast = same_phase.copied().find(|value| !value.is_nan()).unwrap_or(values[values.len() - 1]);
        let margin = first_margin * ((offset / season_length + 1) as f64).sqrt();
        Prediction { forecast, lower: forecast - margin, upper: forecast + margin }
    };
    history.future().map(|index| predict(index - values.len())).collect()
}

/// Returns the name and value of each metric. `predictions` and `mase_scales` have an entry for each history.
fn compute_metrics(
    histories: &[History],
    predictions: &[Vec<Prediction>],
    mase_scales: &[f64],
) -> [(&'static str, f64); 5] {
    let by_series = || histories.iter().zip(predictions).map(|(history, own)| actuals(history).zip(own));
    let pairs = || by_series().flatten();
    let error = |(actual, prediction): (f64, &Prediction)| (actual - prediction.forecast).abs();
    let errors: Vec<f64> = pairs().map(error).collect();
    let scaled_errors = by_series()
        .zip(mase_scales)
        .filter(|&(_, &scale)| scale > 0.0)
        .map(|(own, scale)| mean(own.map(error)) / scale);
    let is_covered = pairs()
        .filter(|(actual, _)| !actual.is_nan())
        .map(|(actual, prediction)| f64::from((prediction.lower..=prediction.upper).contains(&actual)));
    let mae = mean(errors.iter().copied());
    let magnitude = mean(pairs().map(|(actual, _)| actual.abs()));
    [
        ("mae", mae),
        ("rmse", mean(errors.iter().map(|error| error * error)).sqrt()),
        ("mase", mean(scaled_errors)),
        ("wape", if magnitude > 0.0 { mae / magnitude } else { f64::NAN }),
        ("coverage", mean(is_covered)),
    ]
}
