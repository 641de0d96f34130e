//! Learns the effects of holidays and of other recurring days, which are too rare for trees or a season to learn.
//!
//! Each day has a *residual*: how far its values lie from the ordinary days around it. The occasion whose residuals
//! stand out most gets their mean as its effect, and the search repeats on what is left. It runs first on the average
//! of all the series, and then on each series.

use std::collections::BTreeMap;
use std::ops::Range;

use gbm_base::Result;
use rayon::prelude::*;

use super::occasions::Occasion;
use crate::context::Context;
use crate::series::history::History;
use crate::statistics::{mean, median, running_median};

/// Only the days this close to the last value are searched, which is about 30 years.
const MAX_DAYS: i64 = 11_000;
/// A series with fewer days or weeks than this has no effects of its own, and adds nothing to the shared ones.
const MIN_RESIDUALS: usize = 20;
const MAX_OCCASIONS_WITH_EFFECTS: usize = 150;
/// The variance among series of the factor by which they follow the shared effects.
const LOADING_VARIANCE: f64 = 0.25;

/// What the residuals measure.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    /// A difference from a slow level. The weekday's pattern and the level of the nearest weeks are still in it.
    Difference,
    /// A count over its expected value, minus 1. Its weight is the expected value.
    Ratio,
}

/// A residual with its weight, which is inverse to its variance. The weight is 0 where there is no value.
#[derive(Clone, Copy, Default)]
pub(crate) struct Residual {
    pub size: f64,
    pub weight: f64,
}

impl Residual {
    /// Makes this the weighted mean of itself and another.
    fn absorb(&mut self, size: f64, weight: f64) {
        if size.is_finite() && weight > 0.0 {
            self.weight += weight;
            self.size += (size - self.size) * weight / self.weight;
        }
    }
}

/// The residuals of one series, on each of a range of the panel's days.
struct DailyResiduals {
    days: Range<usize>,
    residuals: Vec<Residual>,
    /// The variance of a residual of weight 1, or NaN if the series is too short.
    variance: f64,
    /// How far each weekday usually lies from the level, by the panel's day modulo 7.
    weekday_levels: [f64; 7],
}

/// The occasions of each of the panel's days. Here a *day* is counted from `first_day`.
struct Occasions {
    first_day: i64,
    all: Vec<Occasion>,
    /// For each day, the indices of its occasions.
    by_day: Vec<Vec<u32>>,
    /// For each occasion, its days in order.
    days: Vec<Vec<u32>>,
    is_weekly: bool,
    scale: Scale,
}

/// Returns the effect of events on each entry of each history, on the scale of the residuals. It is empty for a series
/// that has none. `residuals` returns those of the first entries of the history at an index.
pub(crate) fn learn_events(
    context: &Context,
    histories: &[History],
    scale: Scale,
    residuals: impl Fn(usize) -> Vec<Residual> + Sync,
) -> Result<Vec<Vec<f64>>> {
    let Some(occasions) = Occasions::list(context, histories, scale) else {
        return Ok(vec![Vec::new(); histories.len()]);
    };
    let by_day = |(index, history): (usize, &History)| occasions.residuals_by_day(history, &residuals(index));
    let all_daily: Vec<DailyResiduals> = histories.par_iter().enumerate().map(by_day).collect();
    let shared = if histories.len() > 1 { occasions.shared_effects(&all_daily) } else { Vec::new() };
    let learn = |(history, daily): (&History, DailyResiduals)| {
        context.check_cancelled()?;
        let first = daily.days.start;
        let effects = occasions.own_effects(daily, &shared);
        let effect = |index| occasions.day(history, index).and_then(|day| effects.get(day - first)).map_or(0.0, |&e| e);
        Ok(if effects.iter().all(|&effect| effect == 0.0) {
            Vec::new()
        } else {
            (0..history.end).map(effect).collect()
        })
    };
    histories.par_iter().zip(all_daily).map(learn).collect()
}

impl Occasions {
    /// Returns `None` unless the step is a week or less.
    fn list(context: &Context, histories: &[History], scale: Scale) -> Option<Self> {
        let calendar = &context.panel.calendar;
        let is_weekly = calendar.days_per_step().filter(|_| calendar.has_events())? == 7.0;
        let days_at = |index: fn(&History) -> usize| histories.iter().filter_map(move |one| one.day(index(one)));
        let latest = days_at(|history| history.values.len() - 1).max()?;
        let first_day = days_at(|_| 0).min()?.max(latest - MAX_DAYS);
        let last_day = days_at(|history| history.end - 1).max()?.min(latest + MAX_DAYS);
        let list = if is_weekly { Occasion::of_week } else { Occasion::of_day };
        let mut days_by_occasion: BTreeMap<Occasion, Vec<u32>> = BTreeMap::new();
        for (day, date) in (0..).zip(first_day..=last_day) {
            for occasion in list(date, &context.request.holidays) {
                let days = days_by_occasion.entry(occasion).or_default();
                days.extend((days.last() != Some(&day)).then_some(day));
            }
        }
        let (all, days): (Vec<Occasion>, Vec<Vec<u32>>) = days_by_occasion.into_iter().unzip();
        let mut by_day = vec![Vec::new(); (last_day - first_day + 1) as usize];
        for (occasion, days) in (0..).zip(&days) {
            days.iter().for_each(|&day| by_day[day as usize].push(occasion));
        }
        Some(Self { first_day, all, by_day, days, is_weekly, scale })
    }

    fn day(&self, history: &History, index: usize) -> Option<usize> {
        usize::try_from(history.day(index)? - self.first_day).ok().filter(|&day| day < self.by_day.len())
    }

    fn residuals_by_day(&self, history: &History, by_entry: &[Residual]) -> DailyResiduals {
        let first = self.day(history, 0).unwrap_or(0);
        let days = first..self.day(history, history.end - 1).map_or(self.by_day.len(), |last| last + 1);
        let mut residuals = vec![Residual::default(); days.len()];
        for (index, residual) in by_entry.iter().enumerate() {
            self.day(history, index).inspect(|day| residuals[day - first].absorb(residual.size, residual.weight));
        }
        let mut weekday_levels = [0.0; 7];
        if self.scale == Scale::Difference {
            weekday_levels = self.subtract_ordinary_days(&mut residuals);
            weekday_levels.rotate_right(first % 7);
        }
        DailyResiduals { days, variance: self.variance(&residuals), residuals, weekday_levels }
    }

    /// Subtracts each weekday's median, and then the median of the nearest weeks. Returns the weekdays' medians.
    fn subtract_ordinary_days(&self, residuals: &mut [Residual]) -> [f64; 7] {
        let weekday_levels = std::array::from_fn(|weekday| {
            let same_days = residuals.iter_mut().skip(weekday).step_by(7).filter(|residual| residual.weight > 0.0);
            let same_days: Vec<&mut Residual> = same_days.collect();
            let usual = median(same_days.iter().map(|residual| residual.size).collect());
            same_days.into_iter().for_each(|residual| residual.size -= usual);
            usual
        });
        let known: Vec<&mut Residual> = residuals.iter_mut().filter(|residual| residual.weight > 0.0).collect();
        let (half_window, stride) = if self.is_weekly { (4, 1) } else { (14, 5) };
        let levels = running_median(&Vec::from_iter(known.iter().map(|residual| residual.size)), half_window, stride);
        known.into_iter().zip(levels).for_each(|(residual, level)| residual.size -= level);
        weekday_levels
    }

    /// Returns the variance of a residual of weight 1 on an ordinary day, or NaN if the residuals are too few.
    fn variance(&self, residuals: &[Residual]) -> f64 {
        let known = residuals.iter().filter(|residual| residual.weight > 0.0);
        let mut squares: Vec<f64> = known.map(|residual| residual.weight * residual.size * residual.size).collect();
        if squares.len() < MIN_RESIDUALS {
            return f64::NAN;
        }
        if self.scale == Scale::Ratio {
            return mean(squares);
        }
        // The largest twentieth of normal residuals hold 24% of their variance.
        let n_ordinary = squares.len() - squares.len() / 20;
        mean(squares.select_nth_unstable_by(n_ordinary, f64::total_cmp).0.iter().copied()) / 0.76
    }

    /// Returns the effect on each day that the series share. Series have the same weather and the same news, so the
    /// noise is measured on their average.
    fn shared_effects(&self, all_daily: &[DailyResiduals]) -> Vec<f64> {
        let usable = || all_daily.iter().filter(|daily| daily.variance > 0.0);
        let usual_variance = median(usable().map(|daily| daily.variance).collect());
        let mut average = vec![Residual::default(); self.by_day.len()];
        for daily in usable() {
            for (sum, own) in average[daily.days.clone()].iter_mut().zip(&daily.residuals) {
                sum.absorb(own.size, own.weight / (daily.variance + usual_variance));
            }
        }
        let weekday_levels = std::array::from_fn(|weekday| mean(usable().map(|daily| daily.weekday_levels[weekday])));
        let (days, variance) = (0..average.len(), self.variance(&average));
        self.search(DailyResiduals { days, variance, residuals: average, weekday_levels })
    }

    /// Returns the effect on each day of one series: a multiple of the shared effect, and then its own.
    fn own_effects(&self, mut daily: DailyResiduals, shared: &[f64]) -> Vec<f64> {
        let mut effects = shared.get(daily.days.clone()).map_or_else(|| vec![0.0; daily.days.len()], <[f64]>::to_vec);
        if daily.variance.is_nan() {
            return effects;
        }
        let prior_weight = daily.variance / LOADING_VARIANCE + f64::MIN_POSITIVE;
        let weighted = || daily.residuals.iter().zip(&effects).map(|(own, &effect)| (own.size, effect, own.weight));
        let agreement: f64 = weighted().map(|(size, effect, weight)| weight * size * effect).sum();
        let exposure: f64 = weighted().map(|(_, effect, weight)| weight * effect * effect).sum();
        let loading = ((agreement + prior_weight) / (exposure + prior_weight)).clamp(0.0, 3.0);
        for (residual, effect) in daily.residuals.iter_mut().zip(&mut effects) {
            *effect *= loading;
            residual.size -= *effect;
        }
        effects.iter_mut().zip(self.search(daily)).for_each(|(effect, own)| *effect += own);
        effects
    }

    /// Gives effects to the occasions that stand out, one at a time, and returns the sum of the effects on each day.
    fn search(&self, DailyResiduals { days, mut residuals, variance, weekday_levels }: DailyResiduals) -> Vec<f64> {
        let mut effects = vec![0.0; days.len()];
        let mut all_sums = vec![Sums::default(); self.all.len()];
        let count = |all_sums: &mut [Sums], day: usize, residual: Residual, sign: f64| {
            if residual.weight > 0.0 {
                self.by_day[day].iter().for_each(|&occasion| all_sums[occasion as usize].add(residual, sign));
            }
        };
        days.clone().zip(&residuals).for_each(|(day, &residual)| count(&mut all_sums, day, residual, 1.0));
        let mut candidates: Vec<usize> = (0..self.all.len()).collect();
        candidates.retain(|&occasion| !variance.is_nan() && all_sums[occasion].count >= self.all[occasion].min_count());
        for _ in 0..MAX_OCCASIONS_WITH_EFFECTS {
            let score = |occasion: usize| all_sums[occasion].score(variance, self.scale);
            let significant = candidates.iter().filter(|&&occasion| score(occasion) > self.all[occasion].min_score());
            // Among those that stand out, the one that explains most goes first. Ties go to the likelier occasion.
            let gain = |&occasion: &usize| all_sums[occasion].gain() * (1.0 - self.all[occasion].min_score() / 200.0);
            let Some(&best) = significant.max_by(|a, b| gain(a).total_cmp(&gain(b))) else { break };
            let shrinkage = 1.0 - self.all[best].min_score().sqrt() / score(best);
            let usual_effect = shrinkage * all_sums[best].mean();
            let own_days = self.days[best].iter().map(|&day| day as usize).filter(|day| days.contains(day));
            let seen_days = own_days.clone().filter(|day| residuals[day - days.start].weight > 0.0);
            let usual_level = mean(seen_days.map(|day| weekday_levels[day % 7]));
            for day in own_days {
                // A day off takes less away from a weekday that is quiet anyway, as when Christmas is on a Sunday.
                let already_lost = (usual_level - weekday_levels[day % 7]).max(0.0);
                let effect = if usual_effect < 0.0 { (usual_effect + already_lost).min(0.0) } else { usual_effect };
                let residual = &mut residuals[day - days.start];
                count(&mut all_sums, day, *residual, -1.0);
                residual.size -= effect;
                count(&mut all_sums, day, *residual, 1.0);
                effects[day - days.start] += effect;
            }
        }
        // Ratios average 0 over all the days, so what the events gain the other days lose.
        if self.scale == Scale::Ratio && effects.iter().any(|&effect| effect != 0.0) {
            let mut rest = Residual::default();
            let ordinary = residuals.iter().zip(&effects).filter(|&(_, &effect)| effect == 0.0);
            ordinary.for_each(|(residual, _)| rest.absorb(residual.size, residual.weight));
            effects.iter_mut().filter(|effect| **effect == 0.0).for_each(|effect| *effect = rest.size);
        }
        effects
    }
}

/// Sums over the residuals of one occasion.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    weight: f64,
    size: f64,
    square: f64,
}

impl Sums {
    /// Adds a residual if `sign` is 1, and removes it if `sign` is -1.
    fn add(&mut self, Residual { size, weight }: Residual, sign: f64) {
        self.count += sign;
        self.weight += sign * weight;
        self.size += sign * weight * size;
        self.square += sign * weight * size * size;
    }

    fn mean(&self) -> f64 {
        self.size / self.weight
    }

    /// Returns the sum of squares that the mean explains.
    fn gain(&self) -> f64 {
        self.size * self.mean()
    }

    /// Returns the squared t statistic of the mean. The occasion's own scatter counts as noise, so that one outlier
    /// among its days does not make an effect.
    fn score(&self, ordinary_variance: f64, scale: Scale) -> f64 {
        const MIN_VARIANCE: f64 = 1e-12;
        let variance = (2.0 * ordinary_variance + (self.square - self.gain()).max(0.0)) / (self.count + 1.0);
        // The variance of a count grows with its mean, and counts that are all 0 only seem to have none.
        let variance = match scale {
            Scale::Ratio => variance.max(ordinary_variance) + self.mean().max(0.0) * ordinary_variance / self.count,
            Scale::Difference => variance,
        };
        self.gain() / variance.max(MIN_VARIANCE)
    }
}
