//! Trains one model of trees on the calendar and the known features of all the series.

use gbm_base::Result;
use gbm_base::numeric::math::mix;
use gbm_model::Options;
use rayon::prelude::*;

use super::events::{Residual, Scale};
use super::occasions::DAYS_AROUND_HOLIDAY;
use crate::context::Context;
use crate::series::history::History;
use crate::statistics::mean;
use crate::table::{Feature, Table, float_column};
use crate::times::calendar::CalendarFields;

/// Trees learn nothing from fewer values than this.
const MIN_VALUES_WITH_FEATURES: usize = 20;
/// Without known features, smoothing does as well as trees until there are this many values.
const MIN_VALUES_WITHOUT_FEATURES: usize = 200;
/// A series' identity is a feature if the series have at least this many values on average.
const MIN_VALUES_PER_SERIES_ID: usize = 50;
/// The longest history is divided into about this many blocks of time, which are the groups of the validation split.
const N_TIME_BLOCKS: usize = 40;
const SERIES_PER_CHUNK: usize = 64;

/// What the trees may read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Nothing by which they could learn an event: no date and no holiday.
    NoDates,
    All,
}

/// Returns whether trees could learn anything from this many values.
pub(crate) fn is_worth_learning(context: &Context, n_values: usize) -> bool {
    let is_finer_than_weeks = context.panel.calendar.days_per_step().is_some_and(|days| days < 7.0);
    match context.panel.has_features() {
        true => n_values >= MIN_VALUES_WITH_FEATURES,
        false => n_values >= MIN_VALUES_WITHOUT_FEATURES && is_finer_than_weeks,
    }
}

/// Learns the residuals of the first entries of each history, and predicts them for all its entries. Returns `None` if
/// no residual is known.
pub(crate) fn predict_residuals(
    context: &Context,
    histories: &[History],
    scope: Scope,
    scale: Scale,
    residuals: &[Vec<Residual>],
) -> Result<Option<Vec<Vec<f64>>>> {
    let (request, n_values) = (context.request, residuals.iter().map(Vec::len).sum::<usize>());
    let features = EffectFeatures {
        context,
        scope,
        has_two_years: histories.iter().zip(residuals).any(|(history, own)| history.year_within(own.len()).is_some()),
        uses_series_id: (2..=n_values / MIN_VALUES_PER_SERIES_ID).contains(&histories.len()),
    };
    let schema = features.schema();
    let sample_fraction = (request.effort.max_examples() / 2) as f64 / n_values as f64;
    // Neighbours in time are alike for reasons that no feature holds, so they are held out together.
    let block_length = (residuals.iter().map(Vec::len).max().unwrap_or(0) / N_TIME_BLOCKS).max(1) as i64;
    // Poisson's loss takes the ratio itself.
    let (objective, offset) = if scale == Scale::Ratio { ("poisson", 1.0) } else { ("squared_error", 0.0) };

    // Each series gives its cells, targets, weights and blocks of time.
    let build_examples = |(series_index, (history, own)): (usize, (&History, &Vec<Residual>))| {
        let is_sampled = |&index: &usize| {
            let hash = mix(request.seed ^ (series_index as u64) << 32 ^ index as u64);
            own[index].size.is_finite() && own[index].weight > 0.0 && hash as f64 <= sample_fraction * u64::MAX as f64
        };
        let indices: Vec<usize> = (0..own.len()).filter(is_sampled).collect();
        let step = |index: usize| context.panel.calendar.step(history.time(index)).unwrap_or(0);
        [
            features.cells(series_index, history, own.len(), indices.iter().copied()),
            indices.iter().map(|&index| own[index].size + offset).collect(),
            indices.iter().map(|&index| own[index].weight).collect(),
            indices.iter().map(|&index| step(index).div_euclid(block_length) as f64).collect(),
        ]
    };
    let examples: Vec<[Vec<f64>; 4]> = histories.par_iter().zip(residuals).enumerate().map(build_examples).collect();
    let [cells, targets, weights, blocks] =
        std::array::from_fn(|field| Vec::from_iter(examples.iter().map(|series| &series[field][..])).concat());
    drop(examples);
    if targets.iter().all(|&target| target == targets[0]) {
        return Ok(None);
    }
    // Such a model is only a first estimate, which the search for events needs.
    let is_first_estimate = scope == Scope::NoDates && scale == Scale::Difference;
    let effort = if is_first_estimate { "fast" } else { request.effort.for_effects_model(n_values) };
    let mut options = Options::new()
        .with("objective", objective)
        .with("effort", effort)
        .with("seed", request.seed)
        .with_column("group", float_column("block", blocks));
    if scale == Scale::Ratio {
        options = options.with_column("weight", float_column("weight", weights));
    }
    let Some(model) = Table { schema: &schema, cells }.train(targets, options, request.monitor)? else {
        return Ok(None);
    };

    let predict_chunk = |(chunk_index, chunk): (usize, &[History])| {
        context.check_cancelled()?;
        let cells = (chunk_index * SERIES_PER_CHUNK..).zip(chunk).flat_map(|(series_index, history)| {
            features.cells(series_index, history, residuals[series_index].len(), 0..history.end)
        });
        let [predictions] = Table { schema: &schema, cells: cells.collect() }.predict(&model, [None])?;
        let mut predictions = predictions.into_iter().map(|prediction| prediction - offset);
        Ok(chunk.iter().map(|history| predictions.by_ref().take(history.end).collect()).collect())
    };
    let chunks: Vec<Vec<_>> =
        histories.par_chunks(SERIES_PER_CHUNK).enumerate().map(predict_chunk).collect::<Result<_>>()?;
    Ok(Some(chunks.into_iter().flatten().collect()))
}

/// Builds the features of the model of effects. A feature that is not in use is NaN throughout.
struct EffectFeatures<'a> {
    context: &'a Context<'a>,
    scope: Scope,
    /// Whether some series covers two years. Otherwise the trees would use the date only to memorise rows.
    has_two_years: bool,
    uses_series_id: bool,
}

impl EffectFeatures<'_> {
    /// Lists the features in order: the calendar's fields, the days since the nearest holiday, the series, the phase in
    /// each season, and each known feature both as it is and relative to its mean in the series.
    fn schema(&self) -> Vec<Feature> {
        let mut schema = Vec::from(CalendarFields::NAMES.map(Feature::numeric));
        schema.push(Feature::numeric("holiday"));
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
        let Context { panel, request, season_lengths, has_custom_seasons, .. } = self.context;
        let calendar = &panel.calendar;
        let days_since_holiday = |day: i64| {
            let nearby = request.holidays.within(day - DAYS_AROUND_HOLIDAY..=day + DAYS_AROUND_HOLIDAY);
            nearby.iter().map(|(holiday, _)| day - holiday).min_by_key(|offset| offset.abs())
        };
        // A feature such as a price says most when it is compared with its usual value in the same series.
        let centre_and_magnitude = |(feature, &is_categorical): (usize, &bool)| {
            if is_categorical || panel.series.len() < 2 {
                return (f64::NAN, 1.0);
            }
            let values = (0..train_length).map(|index| history.feature(feature, index));
            (mean(values.clone()), mean(values.map(f64::abs)))
        };
        let baselines: Vec<_> = panel.is_categorical.iter().enumerate().map(centre_and_magnitude).collect();
        let mut cells = Vec::new();
        for index in indices {
            let mut fields = calendar.fields(history.time(index));
            if (!self.has_two_years || self.scope == Scope::NoDates) && calendar.is_finer_than_months() {
                (fields.month, fields.day_of_year, fields.day) = (f64::NAN, f64::NAN, f64::NAN);
            }
            cells.extend(fields.to_array());
            let day = history.day(index).filter(|_| self.scope == Scope::All);
            cells.push(day.and_then(days_since_holiday).map_or(f64::NAN, |days| days as f64));
            cells.push(if self.uses_series_id { series_index as f64 } else { f64::NAN });
            let phase = |length: usize| history.phase(index, length) as f64;
            cells.extend(
                season_lengths.iter().map(|&length| if *has_custom_seasons { phase(length) } else { f64::NAN }),
            );
            for (feature, &(centre, magnitude)) in baselines.iter().enumerate() {
                let value = history.feature(feature, index);
                cells.extend([value, (value - centre) / magnitude]);
            }
        }
        cells
    }
}
