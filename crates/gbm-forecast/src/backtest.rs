//! Forecasts from earlier cutoffs, each as if no later value were known, and measures them beside the seasonal naive.

use gbm_base::Result;

use crate::numbers::{mean, quantile};
use crate::{History, Job, Panel, Request, histories};

const METRICS: [&str; 5] = ["mae", "rmse", "mase", "wape", "coverage"];

/// A cutoff's time, a method, a metric, and its value, which is NaN where it is undefined.
pub(crate) type Entry = (i64, &'static str, &'static str, f64);

/// The cutoffs lie a horizon apart, and the last a horizon before the latest value of any series.
/// One with no value on either side is left out.
pub fn backtest(panel: &Panel, request: &Request, folds: usize) -> Result<Vec<Entry>> {
    let (calendar, horizon, mut entries) = (&panel.calendar, request.horizon, Vec::new());
    let whole = histories(panel, |series| series.values.len());
    let Some(latest) = whole.iter().max_by_key(|own| own.series.time(own.values.len() - 1, calendar)) else {
        return Ok(entries);
    };
    for fold in (1..=folds).rev() {
        let Some(cutoff) = latest.series.time_before(latest.values.len() - 1, fold * horizon, calendar) else {
            continue;
        };
        let Some(position) = calendar.position(cutoff) else { continue };
        let histories = histories(panel, |series| series.places_through(position, calendar));
        let actual =
            |own: &History, step: usize| own.series.values.get(own.values.len() + step).copied().unwrap_or(f64::NAN);
        let actuals: Vec<f64> =
            histories.iter().flat_map(|own| (0..horizon).map(move |step| actual(own, step))).collect();
        if actuals.iter().all(|actual| actual.is_nan()) {
            continue;
        }
        let job = Job::new(panel, request, &histories);
        let season =
            |own: &History| job.seasons.first().copied().filter(|&season| season < own.values.len()).unwrap_or(1);
        let changes =
            |own: &History| mean(own.values.iter().zip(&own.values[season(own)..]).map(|(a, b)| (a - b).abs()));
        let scales: Vec<f64> = histories.iter().map(changes).collect();
        let naive = histories.iter().flat_map(|own| seasonal_naive(own.values, season(own), horizon, request.coverage));
        for (method, forecasts) in [("gbm", job.run(&histories)?), ("seasonal_naive", naive.collect())] {
            let values = measure(&actuals, &forecasts, &scales);
            entries.extend(METRICS.into_iter().zip(values).map(|(metric, value)| (cutoff, method, metric, value)));
        }
    }
    Ok(entries)
}

/// The latest value of each phase. Its band is that of its own errors in the past, and widens with each season.
fn seasonal_naive(values: &[f64], season: usize, horizon: usize, coverage: f64) -> Vec<[f64; 3]> {
    let mut changes: Vec<f64> =
        values.iter().zip(&values[season..]).map(|(a, b)| (a - b).abs()).filter(|own| !own.is_nan()).collect();
    changes.sort_unstable_by(f64::total_cmp);
    let margin = if changes.is_empty() { 0.0 } else { quantile(&changes, coverage) };
    let of_step = |step: usize| {
        let earlier = values[..=values.len() - season + step % season].iter().rev().step_by(season);
        let value = earlier.copied().find(|own| !own.is_nan()).unwrap_or(values[values.len() - 1]);
        let margin = margin * ((step / season + 1) as f64).sqrt();
        [value, value - margin, value + margin]
    };
    (0..horizon).map(of_step).collect()
}

/// The value of each of [`METRICS`]. There is a scale for each series, and as many actual values for each as forecasts.
fn measure(actuals: &[f64], forecasts: &[[f64; 3]], scales: &[f64]) -> [f64; 5] {
    let errors: Vec<f64> = actuals.iter().zip(forecasts).map(|(actual, own)| (actual - own[0]).abs()).collect();
    let scaled = errors.chunks(errors.len() / scales.len()).zip(scales).filter(|own| *own.1 > 0.0);
    let covered = actuals
        .iter()
        .zip(forecasts)
        .filter(|own| !own.0.is_nan())
        .map(|(actual, own)| f64::from((own[1]..=own[2]).contains(actual)));
    let (mae, size) = (mean(errors.iter().copied()), mean(actuals.iter().map(|actual| actual.abs())));
    [
        mae,
        mean(errors.iter().map(|error| error * error)).sqrt(),
        mean(scaled.map(|(errors, scale)| mean(errors.iter().copied()) / scale)),
        if size > 0.0 { mae / size } else { f64::NAN },
        mean(covered),
    ]
}
