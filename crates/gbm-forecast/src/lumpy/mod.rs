//! Forecasts the mean of *lumpy* series: those with many zeros, or with spikes that recur.
//!
//! The other series are smoothed in ways that resist outliers, and here the outliers are the demand. So a lumpy
//! forecast is a `rate`, which is a weighted mean of all the values, times the `factors` of the calendar and the known
//! features. Its `band` comes from how often the series is not zero, and from the sizes that it then has.

pub(crate) mod band;
pub(crate) mod factors;
mod rate;

use gbm_base::Result;
use rayon::prelude::*;

use self::band::Sizes;
use crate::context::Context;
use crate::forecast::Prediction;
use crate::series::history::History;
use crate::statistics::{mean, median};

/// A series is judged by this many of its latest entries.
const WINDOW: usize = 400;
/// It is lumpy if this fraction of them are zeros, or if this fraction are zero in only one of two adjacent cycles.
const MIN_ZEROS: f64 = 0.5;
const MIN_UNPREDICTABLE_ZEROS: f64 = 0.1;
/// It is also lumpy if it has this many spikes, and this fraction of its total lies above what the neighbours suggest.
const MIN_SPIKES: usize = 4;
const MIN_EXCESS: f64 = 0.03;
/// A spike is this many times what its neighbours suggest.
const SPIKE_RATIO: f64 = 2.0;
/// Negative values, such as returns, may cancel this fraction of the positive ones.
const MAX_RETURNS: f64 = 0.2;

/// A way to compute something for each of some histories.
type Method<T> = fn(&Context, &[History]) -> Result<Vec<T>>;

/// Runs one method on the regular series and another on the lumpy ones. The results are in the order of the histories.
pub(crate) fn by_kind<T>(
    context: &Context,
    histories: &[History],
    regular: Method<T>,
    lumpy: Method<T>,
) -> Result<Vec<T>> {
    let kinds: Vec<bool> = histories.par_iter().map(|one| is_lumpy(one.values, context.seasons_of(one))).collect();
    let run = |method: Method<T>, wanted: bool| {
        let own: Vec<History> =
            histories.iter().zip(&kinds).filter(|(_, kind)| **kind == wanted).map(|(&one, _)| one).collect();
        Ok::<_, gbm_base::Error>(if own.is_empty() { Vec::new() } else { method(context, &own)? }.into_iter())
    };
    let mut results = [run(regular, false)?, run(lumpy, true)?];
    Ok(kinds.iter().filter_map(|&is_lumpy| results[usize::from(is_lumpy)].next()).collect())
}

fn is_lumpy(values: &[f64], season_lengths: &[usize]) -> bool {
    let longest_season = season_lengths.iter().copied().rfind(|&length| 2 * length <= values.len()).unwrap_or(1);
    let values = &values[values.len().saturating_sub(WINDOW.max(4 * longest_season))..];
    let total_of = |sign: f64| values.iter().map(|value| (sign * value).max(0.0)).sum::<f64>();
    if total_of(-1.0) > MAX_RETURNS * total_of(1.0) {
        return false;
    }
    let is_zero = |value: f64| if value.is_nan() { value } else { f64::from(value <= 0.0) };
    let changes = values.iter().zip(values.iter().skip(longest_season)).map(|(&a, &b)| (is_zero(a) - is_zero(b)).abs());
    mean(values.iter().map(|&value| is_zero(value))) >= MIN_ZEROS
        || mean(changes) >= MIN_UNPREDICTABLE_ZEROS
        || has_recurring_spikes(values, season_lengths, total_of(1.0))
}

/// Returns whether much of a series' total comes in spikes that no season explains.
fn has_recurring_spikes(values: &[f64], season_lengths: &[usize], total: f64) -> bool {
    let jumps = values.windows(2).filter(|pair| pair[1] > SPIKE_RATIO * pair[0]);
    if jumps.count() < MIN_SPIKES {
        return false;
    }
    let (mut n_spikes, mut excess) = (0, 0.0);
    for (index, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_nan()) {
        let nearest = &values[index.saturating_sub(2)..(index + 3).min(values.len())];
        let local = median(nearest.iter().copied().filter(|value| !value.is_nan()).collect());
        let at = |index: usize| values.get(index).copied().unwrap_or(f64::NAN);
        let seasonal = season_lengths.iter().map(|&length| at(index.wrapping_sub(length)).min(at(index + length)));
        let suggested = seasonal.fold(local, f64::max);
        n_spikes += usize::from(value > SPIKE_RATIO * suggested);
        excess += value - suggested;
    }
    n_spikes >= MIN_SPIKES && excess > MIN_EXCESS * total
}

/// Returns, for each history, a prediction for each entry of its future.
pub(crate) fn forecast(context: &Context, histories: &[History]) -> Result<Vec<Vec<Prediction>>> {
    let (horizon, coverage) = (context.request.horizon, context.request.coverage);
    let all_factors = factors::learn(context, histories)?;
    let weigh = |(history, factors): (&History, &Vec<f64>)| rate::evidence(history.values, factors, horizon);
    let all_evidence: Vec<_> = histories.par_iter().zip(&all_factors).map(weigh).collect();
    let shared_evidence = rate::shared_evidence(&all_evidence);
    let predict = |((history, factors), evidence): ((&History, &Vec<f64>), _)| {
        context.check_cancelled()?;
        let rates = rate::rates(history.values, factors, evidence, shared_evidence);
        // These are the forecasts of the past values, from every distance up to the horizon.
        let past_forecast = |index: usize| rates[index - index % horizon.min(index / 2 + 1)] * factors[index];
        let sizes = Sizes::measure(history.values, past_forecast);
        let rate = rates[history.values.len()];
        Ok(history.future().map(|index| sizes.predict(rate * factors[index], coverage)).collect())
    };
    histories.par_iter().zip(&all_factors).zip(all_evidence).map(predict).collect()
}
