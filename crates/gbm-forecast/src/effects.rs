//! Learns what the calendar and the known features do to a series, so that they can be taken out of it.
//!
//! Otherwise last week's promotion would pass for a level, and a holiday for a weekday's pattern.

use gbm_base::{Error, Result};
use gbm_model::Options;
use rayon::prelude::*;

use crate::calendar::FIELDS;
use crate::numbers::{filled, mean, moving_average, scrambled};
use crate::table::{Names, Table, numbers};
use crate::{History, Job};

/// Trees learn nothing from fewer values. With no features, smoothing does as well until there are many.
const MIN_WITH_FEATURES: usize = 20;
const MIN_WITHOUT: usize = 200;
/// This share of a series' mean is added before its logarithm is taken, so that a zero has one.
const SHIFT: f64 = 0.1;
const SERIES_AT_ONCE: usize = 64;

/// What stands between a series and the one that is smoothed.
#[derive(Default)]
pub(crate) struct Effects {
    /// For each place, as far as is forecast: the logarithm of a factor, or a term in units. Empty if there are none.
    pub sizes: Vec<f64>,
    /// The shift of a series that is multiplied, or else the unit of its terms.
    unit: f64,
    is_multiplicative: bool,
}

impl Effects {
    pub fn removed(&self, value: f64, place: usize) -> f64 {
        match self.sizes.get(place) {
            None => value,
            Some(_) if self.is_multiplicative => (value + self.unit) / self.stretch(place),
            Some(size) => value - size * self.unit,
        }
    }

    pub fn restored(&self, value: f64, place: usize) -> f64 {
        match self.sizes.get(place) {
            None => value,
            Some(_) if self.is_multiplicative => value * self.stretch(place) - self.unit,
            Some(size) => value + size * self.unit,
        }
    }

    /// The factor by which they stretch a change in the level.
    pub fn stretch(&self, place: usize) -> f64 {
        self.sizes.get(place).filter(|_| self.is_multiplicative).map_or(1.0, |&size| libm::exp(size))
    }
}

/// Learns from the first `seen[i]` places of each history. The effects reach `horizon` places past the whole of it.
pub(crate) fn learn(job: &Job, histories: &[History], seen: &[usize]) -> Result<Vec<Effects>> {
    let (panel, total) = (job.panel, seen.iter().sum::<usize>());
    let is_fine = panel.calendar.days().is_some_and(|days| days < 7.0);
    let fewest = if panel.is_category.is_empty() { MIN_WITHOUT } else { MIN_WITH_FEATURES };
    let none = || Ok(histories.iter().map(|_| Effects::default()).collect());
    if total < fewest || (panel.is_category.is_empty() && !is_fine) {
        return none();
    }
    let is_multiplicative =
        histories.iter().zip(seen).all(|(own, &seen)| !own.values[..seen].iter().any(|&value| value < 0.0));
    let (longest, season) = (seen.iter().copied().max().unwrap_or(0), job.seasons.last().copied().unwrap_or(1));
    // Effects are measured against a level that is slower than they are: one of a year, where there are years to compare.
    let year = panel
        .calendar
        .days()
        .map(|days| (365.0 / days).round() as usize)
        .filter(|&year| year > 1 && 2 * year <= longest);
    let window = year.unwrap_or((longest / 6).max(8).next_multiple_of(season));
    let layout = Layout { job, has_years: year.is_some(), has_ids: (2..=total / 50).contains(&histories.len()) };
    let (names, share) = (layout.names(), (job.effort.rows() as f64 / total as f64).min(1.0));

    let examples = |(index, (history, &seen)): (usize, (&History, &usize))| {
        let (mut effects, gaps) = gaps(&history.values[..seen], window, is_multiplicative);
        let is_drawn =
            |place: usize| scrambled(job.seed ^ (index as u64) << 32 ^ place as u64) as f64 <= share * u64::MAX as f64;
        let places: Vec<usize> = (0..seen).filter(|&place| gaps[place].is_finite() && is_drawn(place)).collect();
        // Neighbours are alike for reasons that no feature holds, so they are held out together.
        let block = (longest / 40).max(1) as i128;
        let blocks = places.iter().map(|&place| history.series.tick(place, &panel.calendar).div_euclid(block) as f64);
        effects.is_multiplicative = is_multiplicative;
        let targets: Vec<f64> = places.iter().map(|&place| gaps[place]).collect();
        (effects, (layout.cells(index, history, seen, places.iter().copied()), (targets, blocks.collect::<Vec<_>>())))
    };
    let (mut effects, (cells, (targets, blocks))): (Vec<Effects>, (Vec<_>, (Vec<_>, Vec<_>))) =
        histories.par_iter().zip(seen).enumerate().map(examples).unzip();
    let options = Options::new()
        .with("objective", "squared_error")
        .with("effort", job.effort.of_effects(total))
        .with("seed", job.seed);
    let options = options.with_column("group", numbers("block", blocks.concat()));
    let table = Table { names: &names, cells: cells.concat() };
    drop(cells);
    let Some(model) = table.train(targets.concat(), options, job.monitor)? else { return none() };

    effects.par_chunks_mut(SERIES_AT_ONCE).enumerate().try_for_each(|(chunk, effects)| {
        job.check_cancelled()?;
        let indexes = chunk * SERIES_AT_ONCE..chunk * SERIES_AT_ONCE + effects.len();
        let reach = |index: usize| histories[index].values.len() + job.horizon;
        let cells =
            indexes.clone().flat_map(|index| layout.cells(index, &histories[index], seen[index], 0..reach(index)));
        let [sizes] = Table { names: &names, cells: cells.collect() }.predict(&model, [None])?;
        let mut sizes = sizes.into_iter();
        effects
            .iter_mut()
            .zip(indexes)
            .for_each(|(own, index)| own.sizes = sizes.by_ref().take(reach(index)).collect());
        Ok::<_, Error>(())
    })?;
    Ok(effects)
}

/// How far each value lies from the level around it.
fn gaps(values: &[f64], window: usize, is_multiplicative: bool) -> (Effects, Vec<f64>) {
    let shift = Some(SHIFT * mean(values.iter().copied())).filter(|&shift| shift > 0.0);
    let of =
        |&value: &f64| if is_multiplicative { shift.map_or(f64::NAN, |shift| libm::log(value + shift)) } else { value };
    let values: Vec<f64> = values.iter().map(of).collect();
    let mut gaps: Vec<f64> =
        values.iter().zip(moving_average(&filled(&values), window)).map(|(own, level)| own - level).collect();
    let unit = if is_multiplicative { shift.unwrap_or(0.0) } else { mean(gaps.iter().map(|gap| gap.abs())).max(0.0) };
    gaps.iter_mut().filter(|_| !is_multiplicative).for_each(|gap| *gap /= unit);
    (Effects { unit, ..Effects::default() }, gaps)
}

/// The features that effects are learned from.
struct Layout<'a> {
    job: &'a Job<'a>,
    /// Without years to compare, a date would only name a row.
    has_years: bool,
    has_ids: bool,
}

impl Layout<'_> {
    fn names(&self) -> Names {
        let known = self.job.panel.is_category.iter().enumerate();
        let known = known
            .flat_map(|(at, &is_category)| [(format!("known {at}"), is_category), (format!("relative {at}"), false)]);
        let phases = self.job.seasons.iter().map(|season| (format!("phase {season}"), false));
        FIELDS
            .iter()
            .map(|&name| (name.into(), false))
            .chain([("series".into(), true)])
            .chain(phases)
            .chain(known)
            .collect()
    }

    fn cells(&self, index: usize, history: &History, seen: usize, places: impl Iterator<Item = usize>) -> Vec<f64> {
        let (panel, series, mut cells) = (self.job.panel, history.series, Vec::new());
        // A price says most beside the same series' usual one.
        let usual = |(values, &is_category): (&Vec<f64>, &bool)| {
            let (centre, size) =
                (mean(values[..seen].iter().copied()), mean(values[..seen].iter().map(|own| own.abs())));
            if is_category || panel.series.len() < 2 { (f64::NAN, 1.0) } else { (centre, size) }
        };
        let usual: Vec<(f64, f64)> = series.features.iter().zip(&panel.is_category).map(usual).collect();
        for place in places {
            let mut fields = panel.calendar.fields(series.time(place, &panel.calendar));
            if !self.has_years && panel.calendar.days().is_some_and(|days| days < 28.0) {
                fields[..3].fill(f64::NAN);
            }
            cells.extend(fields.into_iter().chain([if self.has_ids { index as f64 } else { f64::NAN }]));
            let phase = |&season: &usize| series.tick(place, &panel.calendar).rem_euclid(season as i128) as f64;
            cells.extend(
                self.job.seasons.iter().map(|season| if self.job.has_own_seasons { phase(season) } else { f64::NAN }),
            );
            for (feature, &(centre, size)) in usual.iter().enumerate() {
                let value = series.feature(feature, place);
                cells.extend([value, (value - centre) / size]);
            }
        }
        cells
    }
}
