//! Finds the past values that lie outside the band which the other values give them.
//!
//! The entries are dealt into folds. Each fold is hidden in turn, and predicted from the values on both sides, so no
//! value helps to predict itself. `neighbours` makes those predictions, and `band` sizes the bands from their errors.

mod band;
mod neighbours;

use gbm_base::Result;
use rayon::prelude::*;

use crate::context::Context;
use crate::effects::{AdjustedSeries, remove_effects};
use crate::forecast::Prediction;
use crate::lumpy::band::Sizes;
use crate::lumpy::{self, factors};
use crate::request::Request;
use crate::series::history::History;
use crate::series::panel::Panel;
use crate::statistics::mean;

/// A series needs this many values to show what is ordinary.
const MIN_VALUES: usize = 8;
/// A band's side counts as at least this fraction of the value, so that a score is finite and rounding is no anomaly.
const MIN_RELATIVE_MARGIN: f64 = 1e-6;
/// In a lumpy series, a sale is judged as if its time had at least this factor. One sale at night is no anomaly.
const MIN_FACTOR: f64 = 0.25;

/// A past value outside its band.
pub struct Anomaly {
    /// The series' number in [`Observations::series`](crate::Observations::series), or that of a subtotal.
    pub series: u32,
    pub time: i64,
    pub value: f64,
    pub expected: Prediction,
    /// The value's distance from the expected one, over that of the band's edge on its side. It is above 1.
    pub score: f64,
}

/// Returns the anomalies of all the series, strongest first.
pub fn anomalies(panel: &Panel, request: &Request) -> Result<Vec<Anomaly>> {
    let mut histories = panel.full_histories(0);
    histories.retain(|history| history.values.iter().filter(|value| !value.is_nan()).count() >= MIN_VALUES);
    let context = Context::resolve(panel, request, &histories);
    let all_predictions = lumpy::by_kind(&context, &histories, predict_regular, predict_lumpy)?;
    let mut anomalies = Vec::new();
    for (history, predictions) in histories.iter().zip(all_predictions) {
        for (index, (&value, expected)) in history.values.iter().zip(predictions).enumerate() {
            let edge = if value > expected.forecast { expected.upper } else { expected.lower };
            let min_margin = MIN_RELATIVE_MARGIN * value.abs().max(expected.forecast.abs());
            let score = (value - expected.forecast).abs() / (edge - expected.forecast).abs().max(min_margin);
            if score > 1.0 {
                anomalies.push(Anomaly {
                    series: history.series.id,
                    time: history.time(index),
                    value,
                    expected,
                    score,
                });
            }
        }
    }
    anomalies.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(anomalies)
}

/// Hides each fold in turn, and calls `predict` with what is left. Returns what it gave for each entry while that entry
/// was hidden.
fn out_of_fold<T: Copy + Default>(
    context: &Context,
    histories: &[History],
    predict: impl Fn(&[History]) -> Result<Vec<Vec<T>>>,
) -> Result<Vec<Vec<T>>> {
    // If the number of folds divided a season's length, a whole phase would be hidden at once.
    let lengths = || histories.iter().flat_map(|history| context.seasons_of(history));
    let n_folds = [11, 13, 17].into_iter().find(|n_folds| lengths().all(|length| length % n_folds != 0)).unwrap_or(19);
    let mut results: Vec<Vec<T>> = histories.iter().map(|history| vec![T::default(); history.values.len()]).collect();
    for fold in 0..n_folds {
        // The same times are hidden in all the series, or a subtotal would give its parts away.
        let is_hidden = |history: &History, index: usize| history.phase(index, n_folds) == fold;
        let hide = |history: &History| -> Vec<f64> {
            let values = history.values.iter().enumerate();
            values.map(|(index, &value)| if is_hidden(history, index) { f64::NAN } else { value }).collect()
        };
        let all_values: Vec<Vec<f64>> = histories.par_iter().map(hide).collect();
        let visible: Vec<History> =
            histories.iter().zip(&all_values).map(|(one, values)| one.with_values(values)).collect();
        for ((history, results), predicted) in histories.iter().zip(&mut results).zip(predict(&visible)?) {
            (0..results.len())
                .filter(|&index| is_hidden(history, index))
                .for_each(|index| results[index] = predicted[index]);
        }
    }
    Ok(results)
}

fn predict_regular(context: &Context, histories: &[History]) -> Result<Vec<Vec<Prediction>>> {
    let lengths: Vec<usize> = histories.iter().map(|history| history.values.len()).collect();
    let all_expected = out_of_fold(context, histories, |visible| {
        let expect = |series: &AdjustedSeries| {
            context.check_cancelled()?;
            let expected = neighbours::expected_values(&series.values, context.seasons_of(&series.history));
            Ok(expected.into_iter().enumerate().map(|(index, value)| series.effects.restore(value, index)).collect())
        };
        remove_effects(context, visible, &lengths)?.par_iter().map(expect).collect()
    })?;
    Ok(band::around(context, histories, &all_expected))
}

fn predict_lumpy(context: &Context, histories: &[History]) -> Result<Vec<Vec<Prediction>>> {
    out_of_fold(context, histories, |visible| {
        let predict = |(history, factors): (&History, Vec<f64>)| {
            let expected = neighbours::expected_counts(history.values, &factors);
            let sizes = Sizes::measure_all(history.values, |index| expected[index]);
            // A sale in a quiet spell is judged as one at the series' usual rate would be.
            let usual_rate = mean(history.values.iter().copied()) / mean(factors.iter().copied());
            let predict = |(&mean, factor): (&f64, &f64)| {
                let usual = sizes.predict(usual_rate * factor.max(MIN_FACTOR), context.request.coverage);
                let local = sizes.predict(mean, context.request.coverage);
                Prediction { upper: local.upper.max(usual.upper), ..local }
            };
            expected.iter().zip(&factors).map(predict).collect()
        };
        Ok(visible.par_iter().zip(factors::learn(context, visible)?).map(predict).collect())
    })
}
