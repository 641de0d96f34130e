//! Builds the examples from which trees learn the errors of exponential smoothing.
//!
//! An example is a forecast of one series, from one origin, a number of steps ahead. The *origin* is the number of
//! entries that the forecast may read. The features are lags, rolling means, the state of the smoother, the calendar
//! and the known features. The target is the error of the smoothed forecast. The target and most features are divided
//! by the typical error of that forecast, so that series of any size can be learned together.

use std::ops::Range;

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use rayon::prelude::*;

use super::budget::Budget;
use super::smoothing::{N_TRENDS, Smoother, window_length};
use crate::context::Context;
use crate::effects::AdjustedSeries;
use crate::request::Request;
use crate::statistics::mean;
use crate::table::Feature;
use crate::times::calendar::CalendarFields;

/// An origin needs this many entries before it. In a series of three seasons or more, it needs a season and a half too.
pub(crate) const MIN_HISTORY: usize = 6;
/// Smoothing from all the sampled origins reads each entry about this many times at most. So the time grows in step
/// with the rows, however long a season is.
const MAX_READS_PER_ENTRY: f64 = 300.0;
/// In all, it reads at most this many entries for each example that is wanted.
const MAX_READS_PER_EXAMPLE: f64 = 100.0;
const ORIGINS_PER_CHUNK: usize = 64;

const N_LAGS: usize = 4;
const N_ROLLING_MEANS: usize = 4;
/// The kinds of trend whose weights are features: no trend, the full slope, and the quickly adapting slope.
const TRENDS_WITH_WEIGHT_FEATURES: [usize; 3] = [0, 2, 4];
/// The number of values that [`origin_features`] returns.
const N_ORIGIN_FEATURES: usize = 5 + TRENDS_WITH_WEIGHT_FEATURES.len() + N_LAGS + N_ROLLING_MEANS;
/// The number of features that depend on the step, apart from the calendar and the known features.
const N_STEP_FEATURES: usize = 8 + N_TRENDS;
/// The fraction of zeros is measured over this many of the latest entries.
const ZEROS_WINDOW: usize = 60;
/// A season is strong if its largest factor is more than this many times its smallest.
const STRONG_SEASON_RATIO: f64 = 3.0;

/// A smoothed forecast of one entry of one series. Its values are on the scale of the [`AdjustedSeries`].
#[derive(Clone, Copy)]
pub(crate) struct Example {
    /// The index of the entry that is forecast.
    pub index: usize,
    /// The number of steps ahead, from 1.
    pub step: usize,
    pub smoothed_forecast: f64,
    /// The typical size of the forecast's error.
    pub error_scale: f64,
    /// The unit of the prediction interval's width. It is `error_scale`, but without the seasonal factor unless the
    /// season is strong or the series has effects.
    pub interval_scale: f64,
    /// The actual value minus the forecast, over `error_scale`. It is NaN in the future.
    pub scaled_error: f64,
}

#[derive(Default)]
pub(crate) struct Examples {
    pub examples: Vec<Example>,
    /// The features in row-major order: for each example, a value for each feature of [`schema`].
    pub cells: Vec<f64>,
}

/// Lists the features of an example, in order.
pub(crate) fn schema(context: &Context) -> Vec<Feature> {
    let history = (0..N_ORIGIN_FEATURES + N_STEP_FEATURES).map(|index| Feature::numeric(format!("history {index}")));
    let known = context.panel.is_categorical.iter().enumerate();
    let known = known.map(|(index, &is_categorical)| Feature { name: format!("known {index}"), is_categorical });
    history.chain(CalendarFields::NAMES.map(Feature::numeric)).chain(known).collect()
}

/// Returns whether a series resembles those that the trees learned from. A very short or constant series does not.
pub(crate) fn can_be_corrected(series: &AdjustedSeries) -> bool {
    let last = series.values[series.values.len() - 1];
    let observed = || series.values.iter().filter(|value| !value.is_nan());
    observed().count() >= MIN_HISTORY && observed().any(|&value| value != last)
}

/// An origin that may be sampled.
struct Origin {
    series_index: usize,
    origin: usize,
    /// Examples may only forecast the entries before this index.
    end: usize,
}

impl Examples {
    /// Samples about `n_examples` examples whose actual values are known. Each series has a range in `origin_ranges`:
    /// its examples have their origin in that range, and forecast an entry before the range's end.
    pub fn sample(
        context: &Context,
        all_series: &[AdjustedSeries],
        origin_ranges: &[Range<usize>],
        n_examples: usize,
    ) -> Result<Self> {
        let Request { horizon, seed, .. } = *context.request;
        let usable_origins = |(series, range): (&AdjustedSeries, &Range<usize>)| {
            let season_length = context.seasons_of(&series.history).first().copied().unwrap_or(0);
            let min_for_season = if range.end >= 3 * season_length { season_length * 3 / 2 + 1 } else { 0 };
            range.start.max(MIN_HISTORY.max(min_for_season))..range.end
        };
        let origin_ranges: Vec<Range<usize>> = all_series.iter().zip(origin_ranges).map(usable_origins).collect();
        let n_origins: usize = origin_ranges.iter().map(Range::len).sum();
        let count_reads = |(series, range): (&AdjustedSeries, &Range<usize>)| {
            range.len() * window_length(range.start.midpoint(range.end), context.seasons_of(&series.history))
        };
        let n_reads: usize = all_series.iter().zip(&origin_ranges).map(count_reads).sum();
        let usual_steps = horizon.min(Budget::of(context).steps_per_origin);
        let wanted_fraction = n_examples as f64 / (n_origins * usual_steps) as f64;
        let max_reads = (MAX_READS_PER_ENTRY * n_origins as f64).min(MAX_READS_PER_EXAMPLE * n_examples as f64);
        let origin_fraction = wanted_fraction.min(max_reads / n_reads as f64);
        // If the origins are too few to supply the examples, each origin supplies up to four times as many steps.
        let n_steps = horizon.min((usual_steps as f64 * (wanted_fraction / 3.0).clamp(1.0, 4.0)) as usize);

        let hash = |series_index: usize, origin: usize| mix(mix(seed ^ series_index as u64) ^ origin as u64);
        let is_sampled = |&Origin { series_index, origin, .. }: &Origin| {
            hash(series_index, origin) as f64 <= origin_fraction * u64::MAX as f64
                && !all_series[series_index].values[origin - 1].is_nan()
        };
        let origins = origin_ranges.iter().enumerate().flat_map(|(series_index, range)| {
            range.clone().map(move |origin| Origin { series_index, origin, end: range.end })
        });
        let origins: Vec<Origin> = origins.filter(is_sampled).collect();

        let build_chunk = |origins: &[Origin]| {
            let mut chunk = Self::default();
            for &Origin { series_index, origin, end } in origins {
                let series = &all_series[series_index];
                // The steps are spread evenly over the horizon, from a random offset.
                let offset = mix(hash(series_index, origin)) as usize % horizon;
                let steps = (0..n_steps).map(|nth| 1 + (nth * horizon + offset) / n_steps);
                let has_actual = |step: &usize| origin + step <= end && !series.values[origin + step - 1].is_nan();
                context.check_cancelled()?;
                chunk.add(context, series, origin, steps.filter(has_actual));
            }
            Ok(chunk)
        };
        let mut sample = Self::default();
        for chunk in origins.par_chunks(ORIGINS_PER_CHUNK).map(build_chunk).collect::<Result<Vec<_>>>()? {
            sample.examples.extend(chunk.examples);
            sample.cells.extend(chunk.cells);
        }
        Ok(sample)
    }

    /// Smooths the first `origin` entries of a series, and adds an example for each of `steps`.
    pub fn add(
        &mut self,
        context: &Context,
        series: &AdjustedSeries,
        origin: usize,
        steps: impl Iterator<Item = usize>,
    ) {
        let calendar = &context.panel.calendar;
        let (history, season_lengths) = (&series.history, context.seasons_of(&series.history));
        let smoother = Smoother::fit(&series.values[..origin], season_lengths);
        let origin_features = origin_features(season_lengths, &smoother, &history.values[..origin]);
        let interval_follows_season =
            smoother.seasonality.factor_ratio() > STRONG_SEASON_RATIO || !series.effects.is_empty();
        let (shortest_season, longest_season) = (season_lengths.first(), season_lengths.last());
        // With only one season, the second seasonal lag goes one cycle further back.
        let seasonal_lags = [(shortest_season, 0), (longest_season, usize::from(shortest_season == longest_season))];

        for step in steps {
            let index = origin + step - 1;
            let level = smoother.level(step);
            let smoothed_forecast = smoother.forecast(step);
            let level_scale = smoother.error_scale(step);
            let error_scale = level_scale * smoother.seasonal_factor(step);
            let actual = series.values.get(index).copied().unwrap_or(f64::NAN);
            self.examples.push(Example {
                index,
                step,
                smoothed_forecast,
                error_scale,
                interval_scale: if interval_follows_season { error_scale } else { level_scale },
                scaled_error: (actual - smoothed_forecast) / error_scale,
            });

            self.cells.extend(&origin_features);
            self.cells.extend([
                step as f64,
                (smoothed_forecast - level) / error_scale,
                level / level_scale,
                series.effects.sizes.get(index).copied().unwrap_or(f64::NAN),
            ]);
            // A seasonal lag is the latest value in the same phase as the forecast entry. It is compared with the
            // forecast level, and with the mean of the cycle around it, taken at 24 points or so.
            for (season_length, extra_cycles) in seasonal_lags {
                self.cells.extend(season_length.map_or([f64::NAN; 2], |&length| {
                    let lag = (step.div_ceil(length) + extra_cycles) * length + 1 - step;
                    let cycle = lag.saturating_sub(length / 2).max(1)..=lag + length / 2;
                    let cycle_mean = mean(cycle.step_by(length.div_ceil(24)).map(|lag| smoother.lagged(lag)));
                    let lagged = smoother.lagged(lag);
                    [(lagged - level) / level_scale, (lagged - cycle_mean) / smoother.one_step_error]
                }));
            }
            self.cells.extend((0..N_TRENDS).map(|trend| (smoother.trend_forecast(trend, step) - level) / level_scale));

            // The trees would use the date only to memorise rows. That goes for the month too, if the step is shorter.
            let mut fields = calendar.fields(history.time(index));
            (fields.day_of_year, fields.day) = (f64::NAN, f64::NAN);
            if calendar.is_finer_than_months() {
                fields.month = f64::NAN;
            }
            self.cells.extend(fields.to_array());
            self.cells.extend((0..history.series.features.len()).map(|feature| history.feature(feature, index)));
        }
    }
}

/// Returns the features that all steps from one origin share. `raw_values` ends at the origin, and has its effects.
fn origin_features(season_lengths: &[usize], smoother: &Smoother, raw_values: &[f64]) -> Vec<f64> {
    let past = &smoother.deseasonalised;
    let (level, one_step_error) = (smoother.level(1), smoother.one_step_error);
    let standardise = |value: f64| (value - level) / one_step_error;

    let latest_values = &raw_values[raw_values.len().saturating_sub(ZEROS_WINDOW)..];
    let zero_fraction =
        mean(latest_values.iter().map(|&value| if value.is_nan() { value } else { f64::from(value == 0.0) }));
    let relative_error = one_step_error / level.abs();
    let summary = [smoother.rate, smoother.seasonality.strength, relative_error, past.len() as f64, zero_fraction];
    let trend_weights = TRENDS_WITH_WEIGHT_FEATURES.map(|trend| smoother.trends[trend].weight);
    let lags = (1..=N_LAGS).map(|lag| standardise(smoother.lagged(lag)));
    let season_length = season_lengths.first().copied().unwrap_or(4).max(4);
    let windows: [usize; N_ROLLING_MEANS] = [season_length / 2, season_length, 3 * season_length, past.len()];
    let rolling_means =
        windows.map(|window| standardise(mean(past[past.len().saturating_sub(window)..].iter().copied())));
    summary.into_iter().chain(trend_weights).chain(lags).chain(rolling_means).collect()
}
