//! Finds the holidays on which a series is closed.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::{Series, Source};
use crate::times::holidays::Holidays;

/// It takes this many holidays without a row, in a series that has rows on this fraction of its other days.
const MIN_DAYS_OFF: usize = 3;
const MIN_FRACTION_WITH_ROWS: f64 = 0.9;

/// Returns every day, past or future, of each kind of holiday on which the series has never had a row.
pub(super) fn find(series: &Series, holidays: &Holidays) -> BTreeSet<i64> {
    let calendar = &series.grid.calendar;
    let Some(clock) = calendar.clock.filter(|_| !holidays.is_empty() && calendar.steps_per_day().is_some()) else {
        return BTreeSet::new();
    };
    let length = series.last_observed(series.values.len()).map_or(0, |last| last + 1);
    let mut has_row: BTreeMap<i64, bool> = BTreeMap::new();
    for (&time, &source) in
        series.times[..length].iter().zip(&series.sources).filter(|entry| *entry.1 != Source::Padding)
    {
        *has_row.entry(clock.to_local(time).day).or_default() |= source == Source::Row;
    }
    let all_holidays = holidays.within(i64::MIN..=i64::MAX);
    let mut is_open_by_kind: BTreeMap<usize, bool> = BTreeMap::new();
    for (day, kind) in all_holidays {
        has_row.get(day).inspect(|&&has_row| *is_open_by_kind.entry(*kind).or_default() |= has_row);
    }
    let closed = all_holidays.iter().filter(|(_, kind)| is_open_by_kind.get(kind) == Some(&false));
    let days_off: BTreeSet<i64> = closed.map(|&(day, _)| day).collect();
    let n_past = days_off.iter().filter(|day| has_row.contains_key(day)).count();
    let n_with_rows = has_row.values().filter(|&&has_row| has_row).count();
    let is_plain =
        n_past >= MIN_DAYS_OFF && n_with_rows as f64 >= MIN_FRACTION_WITH_ROWS * (has_row.len() - n_past) as f64;
    if is_plain { days_off } else { BTreeSet::new() }
}
