//! Learns how the calendar and the known features move a series away from its local level, and removes those effects.
//!
//! Otherwise smoothing would mistake last week's promotion for a new level, and a holiday for a weekday's pattern.

use gbm_base::numeric::math::mix;
use gbm_base::{Error, Result};
use gbm_model::Options;
use rayon::prelude::*;

use crate::calendar::CalendarFields;
use crate::context::Context;
use crate::panel::History;
use crate::statistics::{interpolate_gaps, mean, moving_average};
use crate::table::{Feature, Table, float_column};

/// Trees learn nothing from fewer values than this.
const MIN_VALUES_WITH_FEATURES: usize = 20;
/// Without known features, smoothing does as well as trees until there are this many values.
const MIN_VALUES_WITHOUT_FEATURES: usize = 200;
/// A series' identity is a feature if the series have at least this many values on average.
const MIN_VALUES_PER_SERIES_ID: usize = 50;
/// This fraction of a series' mean is added before taking logarithms, so that a zero has a logarithm.
const SHIFT_FRACTION: f64 = 0.1;
/// The longest history is divided into about this many blocks of time, which are the groups of the validation split.
const N_TIME_BLOCKS: usize = 40;
const SERIES_PER_CHUNK: usize = 64;

/// The calendar and feature effects on one series.
#[derive(Default)]
pub(crate) struct Effects {
    /// The effect at each index, up to the end of the horizon: the logarithm of a factor, or a term in multiples of
    /// `unit`. It is empty if no effects were learned.
    pub sizes: Vec<f64>,
    /// For multiplicative effects, the shift that is added before taking logarithms. Otherwise the unit of `sizes`.
    unit: f64,
    is_multiplicative: bool,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    fn remove(&self, value: f64, index: usize) -> f64 {
        match self.sizes.get(index) {
            None => value,
            Some(&size) if self.is_multiplicative => (value + self.unit) / libm::exp(size),
            Some(size) => value - size * self.unit,
        }
    }

    pub fn restore(&self, value: f64, index: usize) -> f64 {
        match self.sizes.get(index) {
            None => value,
            Some(&size) if self.is_multiplicative => value * libm::exp(size) - self.unit,
            Some(size) => value + size * self.unit,
        }
    }
}

/// A history with its effects removed.
pub(crate) struct AdjustedSeries<'a> {
    pub history: History<'a>,
    pub effects: Effects,
    /// The history's values, without the effects.
    pub values: Vec<f64>,
}

/// Learns effects from the first `train_lengths[i]` entries of history `i`, and removes them from the whole history.
pub(crate) fn remove_effects<'a>(
    context: &Context,
    histories: &[History<'a>],
    train_lengths: &[usize],
) -> Result<Vec<AdjustedSeries<'a>>> {
    let adjust = |(&history, effects): (&History<'a>, Effects)| {
        let values = history.values.iter().enumerate().map(|(index, &value)| effects.remove(value, index)).collect();
        AdjustedSeries { history, effects, values }
    };
    Ok(histories.par_iter().zip(learn_effects(context, histories, train_lengths)?).map(adjust).collect())
}

/// The examples that one series gives to the model of effects.
struct SeriesExamples {
    cells: Vec<f64>,
    targets: Vec<f64>,
    /// Each example's block of time.
    blocks: Vec<f64>,
}

/// Trains one model on all the series, and returns its predictions for each history and the `horizon` steps after it.
fn learn_effects(context: &Context, histories: &[History], train_lengths: &[usize]) -> Result<Vec<Effects>> {
    let (panel, calendar) = (context.panel, &context.panel.calendar);
    let n_values: usize = train_lengths.iter().sum();
    let is_finer_than_weeks = calendar.days_per_step().is_some_and(|days| days < 7.0);
    let is_worth_learning = match panel.has_features() {
        true => n_values >= MIN_VALUES_WITH_FEATURES,
        false => n_values >= MIN_VALUES_WITHOUT_FEATURES && is_finer_than_weeks,
    };
    let no_effects = || Ok(histories.iter().map(|_| Effects::default()).collect());
    if !is_worth_learning {
        return no_effects();
    }

    let train_values = |series_index: usize| &histories[series_index].values[..train_lengths[series_index]];
    let is_multiplicative = !(0..histories.len()).flat_map(train_values).any(|&value| value < 0.0);
    let max_length = train_lengths.iter().copied().max().unwrap_or(0);
    let longest_season = context.season_lengths.last().copied().unwrap_or(1);
    // The local level must change more slowly than the effects do. It spans a year, if there are two years to compare.
    let steps_per_year = calendar.days_per_step().map(|days| (365.0 / days).round() as usize);
    let year_window = steps_per_year.filter(|&steps| steps > 1 && 2 * steps <= max_length);
    let window = year_window.unwrap_or((max_length / 6).max(8).next_multiple_of(longest_season));
    let features = EffectFeatures {
        context,
        has_two_years: year_window.is_some(),
        uses_series_id: (2..=n_values / MIN_VALUES_PER_SERIES_ID).contains(&histories.len()),
    };
    let schema = features.schema();
    let sample_fraction = (context.effort.max_examples() as f64 / n_values as f64).min(1.0);
    // Neighbours in time are alike for reasons that no feature holds, so they are held out together.
    let block_length = (max_length / N_TIME_BLOCKS).max(1) as i128;

    let build_examples = |(series_index, (history, &length)): (usize, (&History, &usize))| {
        let (unit, deviations) = deviations_from_level(train_values(series_index), window, is_multiplicative);
        let is_sampled = |index: usize| {
            let hash = mix(context.seed ^ (series_index as u64) << 32 ^ index as u64);
            hash as f64 <= sample_fraction * u64::MAX as f64
        };
        let indices: Vec<usize> =
            (0..length).filter(|&index| deviations[index].is_finite() && is_sampled(index)).collect();
        let block = |&index: &usize| history.series.global_index(index, calendar).div_euclid(block_length) as f64;
        let examples = SeriesExamples {
            cells: features.cells(series_index, history, length, indices.iter().copied()),
            targets: indices.iter().map(|&index| deviations[index]).collect(),
            blocks: indices.iter().map(block).collect(),
        };
        (Effects { sizes: Vec::new(), unit, is_multiplicative }, examples)
    };
    let (mut all_effects, examples): (Vec<Effects>, Vec<SeriesExamples>) =
        histories.par_iter().zip(train_lengths).enumerate().map(build_examples).unzip();
    let concat = |field: fn(&SeriesExamples) -> &[f64]| Vec::from_iter(examples.iter().map(field)).concat();
    let options = Options::new()
        .with("objective", "squared_error")
        .with("effort", context.effort.for_effects_model(n_values))
        .with("seed", context.seed)
        .with_column("group", float_column("block", concat(|series| &series.blocks)));
    let table = Table { schema: &schema, cells: concat(|series| &series.cells) };
    let targets = concat(|series| &series.targets);
    drop(examples);
    let Some(model) = table.train(targets, options, context.monitor)? else { return no_effects() };

    all_effects.par_chunks_mut(SERIES_PER_CHUNK).enumerate().try_for_each(|(chunk_index, chunk)| {
        context.check_cancelled()?;
        let first = chunk_index * SERIES_PER_CHUNK;
        let series_indices = first..first + chunk.len();
        let n_entries = |series_index: usize| histories[series_index].values.len() + context.horizon;
        let cells = series_indices.clone().flat_map(|series_index| {
            let indices = 0..n_entries(series_index);
            features.cells(series_index, &histories[series_index], train_lengths[series_index], indices)
        });
        let [sizes] = Table { schema: &schema, cells: cells.collect() }.predict(&model, [None])?;
        let mut sizes = sizes.into_iter();
        for (effects, series_index) in chunk.iter_mut().zip(series_indices) {
            effects.sizes = sizes.by_ref().take(n_entries(series_index)).collect();
        }
        Ok::<_, Error>(())
    })?;
    Ok(all_effects)
}

/// Returns the series' [`Effects::unit`], and how far each value lies from the moving average around it, on the scale
/// of [`Effects::sizes`].
fn deviations_from_level(values: &[f64], window: usize, is_multiplicative: bool) -> (f64, Vec<f64>) {
    let subtract_level = |values: &[f64]| -> Vec<f64> {
        let levels = moving_average(&interpolate_gaps(values), window);
        values.iter().zip(levels).map(|(value, level)| value - level).collect()
    };
    if is_multiplicative {
        let shift = Some(SHIFT_FRACTION * mean(values.iter().copied())).filter(|&shift| shift > 0.0);
        let logs: Vec<f64> =
            values.iter().map(|value| shift.map_or(f64::NAN, |shift| libm::log(value + shift))).collect();
        (shift.unwrap_or(0.0), subtract_level(&logs))
    } else {
        let mut deviations = subtract_level(values);
        let unit = mean(deviations.iter().map(|deviation| deviation.abs())).max(0.0);
        deviations.iter_mut().for_each(|deviation| *deviation /= unit);
        (unit, deviations)
    }
}

/// Builds the features of the model of effects. A feature that is not in use is NaN throughout.
struct EffectFeatures<'a> {
    context: &'a Context<'a>,
    /// Whether some series covers two years. Otherwise the trees would use the date only to memorise rows.
    has_two_years: bool,
    uses_series_id: bool,
}

impl EffectFeatures<'_> {
    /// Lists the features in order: the calendar's fields, the series, the phase in each season, and each known feature
    /// both as it is and relative to its mean in the series.
    fn schema(&self) -> Vec<Feature> {
        let mut schema = Vec::from(CalendarFields::NAMES.map(Feature::numeric));
        schema.push(Feature { name: "series".into(), is_categorical: true });
        schema.extend(self.context.season_lengths.iter().map(|length| Feature::numeric(format!("phase {length}"))));
        for (index, &is_categorical) in self.context.panel.is_categorical.iter().enumerate() {
            schema.push(Feature { name: format!("known {index}"), is_categorical });
            schema.push(Feature::numeric(format!("relative {index}")));
        }
        schema
    }

    /// Returns the features at some indices of one series, in row-major order.
    fn cells(
        &self,
        series_index: usize,
        history: &History,
        train_length: usize,
        indices: impl Iterator<Item = usize>,
    ) -> Vec<f64> {
        let Context { panel, season_lengths, has_custom_seasons, .. } = self.context;
        let (calendar, series) = (&panel.calendar, history.series);
        // A feature such as a price says most when it is compared with its usual value in the same series.
        let centre_and_magnitude = |(values, &is_categorical): (&Vec<f64>, &bool)| {
            if is_categorical || panel.series.len() < 2 {
                return (f64::NAN, 1.0);
            }
            let values = &values[..train_length];
            (mean(values.iter().copied()), mean(values.iter().map(|value| value.abs())))
        };
        let baselines: Vec<_> = series.features.iter().zip(&panel.is_categorical).map(centre_and_magnitude).collect();
        let mut cells = Vec::new();
        for index in indices {
            let mut fields = calendar.fields(series.time(index, calendar));
            if !self.has_two_years && calendar.is_finer_than_months() {
                (fields.month, fields.day_of_year, fields.day) = (f64::NAN, f64::NAN, f64::NAN);
            }
            cells.extend(fields.to_array());
            cells.push(if self.uses_series_id { series_index as f64 } else { f64::NAN });
            let phase = |length: usize| series.global_index(index, calendar).rem_euclid(length as i128) as f64;
            cells.extend(
                season_lengths.iter().map(|&length| if *has_custom_seasons { phase(length) } else { f64::NAN }),
            );
            for (feature, &(centre, magnitude)) in baselines.iter().enumerate() {
                let value = series.feature(feature, index);
                cells.extend([value, (value - centre) / magnitude]);
            }
        }
        cells
    }
}
