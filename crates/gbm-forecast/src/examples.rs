//! What the trees see of a series from one origin, and what they are to learn: the smoothed forecast's error.
//!
//! Nearly all of it is in units of that forecast's usual error, so series of any size can be learned together.

use std::ops::Range;

use gbm_base::Result;
use rayon::prelude::*;

use crate::calendar::FIELDS;
use crate::effects::Effects;
use crate::numbers::{mean, scrambled};
use crate::smoothing::{KINDS, Smoothed};
use crate::table::Names;
use crate::{History, Job};

/// An origin needs this many places before it, or a season and a half if the series has three.
const MIN_PLACES: usize = 6;
/// From one origin, neighbouring steps tell much the same, so only this many are learned from.
const MAX_STEPS: usize = 6;
const LAGS: usize = 4;
const SPANS: usize = 4;
const OF_SERIES: usize = 8 + LAGS + SPANS;
const OF_STEP: usize = 8 + KINDS;

/// A series with its effects taken out.
pub(crate) struct Cleaned<'a> {
    pub history: History<'a>,
    pub effects: Effects,
    pub values: Vec<f64>,
}

impl Cleaned<'_> {
    /// Whether it is like those that the trees learned from. One that is very short or has never moved is not.
    pub fn suits_trees(&self) -> bool {
        let (last, seen) = (self.values[self.values.len() - 1], || self.values.iter().filter(|own| !own.is_nan()));
        seen().count() >= MIN_PLACES && seen().any(|&own| own != last)
    }
}

/// A forecast of one place from one origin.
#[derive(Clone, Copy)]
pub struct Case {
    pub series: usize,
    pub place: usize,
    pub step: usize,
    /// The smoothed forecast of the cleaned value, and the size that its error is likely to have.
    pub smoothed: f64,
    pub scale: f64,
    /// That size as a band has it, which follows a season only where that is strong.
    pub band: f64,
    /// The error in units of the scale. NaN in the future.
    pub error: f64,
}

#[derive(Default)]
pub(crate) struct Examples {
    pub cases: Vec<Case>,
    /// For each, a value for each of [`names`].
    pub cells: Vec<f64>,
}

pub fn names(job: &Job) -> Names {
    let own = (0..OF_SERIES + OF_STEP)
        .map(|at| format!("history {at}"))
        .chain(FIELDS.map(String::from))
        .map(|name| (name, false));
    own.chain(job.panel.is_category.iter().enumerate().map(|(at, &is_category)| (format!("known {at}"), is_category)))
        .collect()
}

impl Examples {
    /// About `rows` of those whose origin is among each series' `origins`, and whose value lies before that range's end.
    pub fn drawn(job: &Job, all: &[Cleaned], origins: &[Range<usize>], rows: usize) -> Result<Self> {
        let season = job.seasons.first().copied().unwrap_or(0);
        let usable = |own: &Range<usize>| {
            own.start.max(MIN_PLACES.max(if own.end >= 3 * season { season * 3 / 2 + 1 } else { 0 }))..own.end
        };
        let (total, steps) = (origins.iter().map(|own| usable(own).len()).sum::<usize>(), job.horizon.min(MAX_STEPS));
        let share = rows as f64 / (total * steps) as f64;
        // Where origins are few, more of their steps are used.
        let steps = job.horizon.min((steps as f64 * (share / 3.0).clamp(1.0, 4.0)) as usize);
        let pairs =
            origins.iter().enumerate().flat_map(|(index, own)| usable(own).map(move |origin| (index, origin, own.end)));
        let key = |index: usize, origin: usize| scrambled(scrambled(job.seed ^ index as u64) ^ origin as u64);
        let is_drawn = |&(index, origin, _): &(usize, usize, usize)| {
            key(index, origin) as f64 <= share * u64::MAX as f64 && !all[index].values[origin - 1].is_nan()
        };
        let of_chunk = |pairs: &[(usize, usize, usize)]| {
            let mut examples = Self::default();
            for &(index, origin, end) in pairs {
                let phase = scrambled(key(index, origin)) as usize % job.horizon;
                let steps = (0..steps).map(|turn| 1 + (turn * job.horizon + phase) / steps);
                let is_known = |step: &usize| origin + step <= end && !all[index].values[origin + step - 1].is_nan();
                job.check_cancelled()?;
                examples.add(job, (index, &all[index]), origin, steps.filter(is_known));
            }
            Ok(examples)
        };
        let pairs: Vec<_> = pairs.filter(is_drawn).collect();
        let (mut all, parts) = (Self::default(), pairs.par_chunks(64).map(of_chunk).collect::<Result<Vec<_>>>()?);
        for part in parts {
            all.cases.extend(part.cases);
            all.cells.extend(part.cells);
        }
        Ok(all)
    }

    /// Adds forecasts from the first `origin` places.
    pub fn add(
        &mut self,
        job: &Job,
        (index, own): (usize, &Cleaned),
        origin: usize,
        steps: impl Iterator<Item = usize>,
    ) {
        let (fit, series, calendar) =
            (Smoothed::new(&own.values[..origin], &job.seasons), own.history.series, &job.panel.calendar);
        let (past, noise, level) = (&fit.adjusted[..], fit.noise, fit.level(1));
        let back = |lag: usize| past.len().checked_sub(lag).map_or(f64::NAN, |place| past[place]);
        let latest = |count: usize| mean(past[past.len().saturating_sub(count)..].iter().copied());
        let season = job.seasons.first().copied().unwrap_or(4).max(4);
        let spans: [usize; SPANS] = [season / 2, season, 3 * season, past.len()];
        let zeros = mean(
            own.history.values[origin.saturating_sub(60)..origin]
                .iter()
                .map(|&value| if value.is_nan() { value } else { f64::from(value == 0.0) }),
        );
        let of_series = [fit.rate, fit.seasonal().strength, noise / level.abs(), past.len() as f64, zeros];
        let of_series = of_series.into_iter().chain([0, 2, 4].map(|kind| fit.states[kind][0]));
        let of_series = of_series.chain((1..=LAGS).map(|lag| (back(lag) - level) / noise));
        let of_series: Vec<f64> = of_series.chain(spans.map(|span| (latest(span) - level) / noise)).collect();
        let follows_season = fit.seasonal().range() > 3.0 || !own.effects.sizes.is_empty();

        for step in steps {
            let (place, level, stretch) = (origin + step - 1, fit.level(step), fit.stretch(step));
            let (smoothed, plain) = (fit.forecast(step), fit.scale(step));
            let (scale, actual) = (plain * stretch, own.values.get(place).copied().unwrap_or(f64::NAN));
            let band = if follows_season { scale } else { plain };
            self.cases.push(Case {
                series: index,
                place,
                step,
                smoothed,
                scale,
                band,
                error: (actual - smoothed) / scale,
            });

            // The same phase of the latest cycles: as it was, and beside the values around it.
            let cycle = |season: Option<&usize>, earlier: usize| {
                let Some(&season) = season else { return [f64::NAN; 2] };
                let lag = (step.div_ceil(season) + earlier) * season + 1 - step;
                let around = mean(
                    (lag.saturating_sub(season / 2).max(1)..=lag + season / 2).step_by(season.div_ceil(24)).map(back),
                );
                [(back(lag) - level) / plain, (back(lag) - around) / noise]
            };
            let (short, long) = (job.seasons.first(), job.seasons.last());
            self.cells.extend(&of_series);
            self.cells.extend([
                step as f64,
                (smoothed - level) / scale,
                level / plain,
                own.effects.sizes.get(place).copied().unwrap_or(f64::NAN),
            ]);
            self.cells.extend(cycle(short, 0).into_iter().chain(cycle(long, usize::from(short == long))));
            self.cells.extend((0..KINDS).map(|kind| (fit.of_kind(kind, step) - level) / plain));
            let mut fields = calendar.fields(series.time(place, calendar));
            // A date would only name a row.
            fields[1..3].fill(f64::NAN);
            if calendar.days().is_some_and(|days| days < 28.0) {
                fields[0] = f64::NAN;
            }
            self.cells.extend(fields);
            self.cells.extend((0..series.features.len()).map(|feature| series.feature(feature, place)));
        }
    }
}
