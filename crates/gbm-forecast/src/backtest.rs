//! A rolling-origin backtest: forecasts from earlier cutoffs, and compares them with the seasonal naive forecast.
//!
//! The forecast from a cutoff reads no value after that cutoff.

use gbm_base::Result;

use crate::context::Context;
use crate::forecast::{Prediction, forecast_histories};
use crate::panel::{History, Panel};
use crate::request::Request;
use crate::statistics::{mean, quantile};

/// One metric of one forecasting method, at one cutoff.
pub struct BacktestRow {
    /// The last time whose values the method could read.
    pub cutoff: i64,
    pub method: &'static str,
    pub metric: &'static str,
    /// The metric's value, or NaN if it is undefined.
    pub value: f64,
}

/// Measures the forecasts from `n_cutoffs` cutoffs. The cutoffs lie a horizon apart, and the last lies a horizon before
/// the latest value of any series. A cutoff is left out if it has no value before it, or none to forecast.
pub fn backtest(panel: &Panel, request: &Request, n_cutoffs: usize) -> Result<Vec<BacktestRow>> {
    let (calendar, horizon) = (&panel.calendar, request.horizon);
    let mut rows = Vec::new();
    let full_histories = panel.histories(|series| series.values.len());
    let last_time = |history: &&History| history.series.time(history.values.len() - 1, calendar);
    let Some(latest) = full_histories.iter().max_by_key(last_time) else { return Ok(rows) };
    for n_horizons in (1..=n_cutoffs).rev() {
        let Some(cutoff) = latest.series.time_before(latest.values.len() - 1, n_horizons * horizon, calendar) else {
            continue;
        };
        let Some(position) = calendar.position(cutoff) else { continue };
        let histories = panel.histories(|series| series.length_through(position, calendar));
        let actuals: Vec<f64> = histories.iter().flat_map(|history| next_values(history, horizon)).collect();
        if actuals.iter().all(|actual| actual.is_nan()) {
            continue;
        }

        let context = Context::resolve(panel, request, &histories);
        let season_length = |history: &History| {
            context.season_lengths.first().copied().filter(|&length| length < history.values.len()).unwrap_or(1)
        };
        let mase_scales: Vec<f64> =
            histories.iter().map(|history| mean(naive_errors(history.values, season_length(history)))).collect();
        let naive = histories
            .iter()
            .flat_map(|history| seasonal_naive(history.values, season_length(history), horizon, request.coverage));
        let methods = [("gbm", forecast_histories(&context, &histories)?), ("seasonal_naive", naive.collect())];
        for (method, predictions) in methods {
            let metrics = compute_metrics(&actuals, &predictions, &mase_scales);
            rows.extend(metrics.map(|(metric, value)| BacktestRow { cutoff, method, metric, value }));
        }
    }
    Ok(rows)
}

/// Returns the `horizon` actual values that follow a history, with NaN where there is none.
fn next_values(history: &History, horizon: usize) -> impl Iterator<Item = f64> {
    let start = history.values.len();
    (start..start + horizon).map(|index| history.series.values.get(index).copied().unwrap_or(f64::NAN))
}

/// Returns the absolute errors of the seasonal naive forecast within the values, with NaN where a value is missing.
fn naive_errors(values: &[f64], season_length: usize) -> impl Iterator<Item = f64> {
    values.iter().zip(&values[season_length..]).map(|(earlier, later)| (earlier - later).abs())
}

/// Forecasts each step as the latest value in the same phase. The interval is a quantile of this method's past errors,
/// and widens with each cycle ahead.
fn seasonal_naive(values: &[f64], season_length: usize, horizon: usize, coverage: f64) -> Vec<Prediction> {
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
    (0..horizon).map(predict).collect()
}

/// Returns the name and value of each metric. `actuals` and `predictions` have `horizon` entries for each series, and
/// `mase_scales` has one.
fn compute_metrics(actuals: &[f64], predictions: &[Prediction], mase_scales: &[f64]) -> [(&'static str, f64); 5] {
    let pairs = || actuals.iter().zip(predictions);
    let errors: Vec<f64> = pairs().map(|(actual, prediction)| (actual - prediction.forecast).abs()).collect();
    let horizon = errors.len() / mase_scales.len();
    let scaled_errors = errors
        .chunks(horizon)
        .zip(mase_scales)
        .filter(|&(_, &scale)| scale > 0.0)
        .map(|(errors, scale)| mean(errors.iter().copied()) / scale);
    let is_covered = pairs()
        .filter(|(actual, _)| !actual.is_nan())
        .map(|(actual, prediction)| f64::from((prediction.lower..=prediction.upper).contains(actual)));
    let mae = mean(errors.iter().copied());
    let magnitude = mean(actuals.iter().map(|actual| actual.abs()));
    [
        ("mae", mae),
        ("rmse", mean(errors.iter().map(|error| error * error)).sqrt()),
        ("mase", mean(scaled_errors)),
        ("wape", if magnitude > 0.0 { mae / magnitude } else { f64::NAN }),
        ("coverage", mean(is_covered)),
    ]
}
