//! The part of a series that one forecast may read: from its launch to a cutoff.

use super::entries::{Series, Source};
use super::panel::Panel;
use crate::times::clock::LocalTime;

/// Leading zeros precede a launch if the chance that they are ordinary zeros is below this.
const LAUNCH_SIGNIFICANCE: f64 = 0.02;

/// A series up to a cutoff. A forecast may read the series' later features, but never its later values.
///
/// The indices that its methods take and return count from its own first value.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub series: &'a Series,
    /// The index in the series of the first value.
    start: usize,
    /// The values up to the cutoff. There is at least one, and the last is not missing.
    pub values: &'a [f64],
    /// The index of the first entry to forecast.
    origin: usize,
    /// The index after the last entry to forecast.
    pub end: usize,
}

impl Panel {
    /// Cuts each series off after its first `max_length` entries, and leaves out a series that has no value there.
    pub(crate) fn histories(&self, horizon: usize, max_length: impl Fn(&Series) -> usize) -> Vec<History<'_>> {
        let histories = self.series.iter().filter_map(|series| {
            let max_length = max_length(series);
            let length = series.last_observed(max_length)? + 1;
            let start = launch(&series.values[..length]);
            let origin = if self.end.is_some() { max_length } else { length };
            let future = (origin..series.times.len()).filter(|&index| series.sources[index] != Source::Padding);
            let end = future.take(horizon).last().map_or(origin, |last| last + 1);
            let values = &series.values[start..length];
            Some(History { series, start, values, origin: origin - start, end: end - start })
        });
        histories.collect()
    }

    /// Returns the whole past of each series that has a value.
    pub(crate) fn full_histories(&self, horizon: usize) -> Vec<History<'_>> {
        self.histories(horizon, |series| self.end.map_or(series.times.len(), |end| series.length_through(end)))
    }
}

impl<'a> History<'a> {
    /// Returns this history with other values, of which any may be missing.
    pub fn with_values(self, values: &'a [f64]) -> Self {
        Self { values, ..self }
    }

    /// Returns the indices to forecast. They are fewer than the horizon only at the end of the range of times.
    pub fn future(&self) -> impl Iterator<Item = usize> + Clone {
        (self.origin..self.end).filter(|&index| self.source(index) != Source::Padding)
    }

    pub fn time(&self, index: usize) -> i64 {
        self.series.times[self.start + index]
    }

    /// Returns the time of the last value.
    pub fn last_time(&self) -> i64 {
        self.time(self.values.len() - 1)
    }

    /// Returns the local time of an entry, or `None` if the times are integers.
    pub fn local_time(&self, index: usize) -> Option<LocalTime> {
        Some(self.series.grid.calendar.clock?.to_local(self.time(index)))
    }

    pub fn day(&self, index: usize) -> Option<i64> {
        Some(self.local_time(index)?.day)
    }

    /// Returns the lowest that a forecast may be. A series with no negative value gets no negative forecast.
    pub fn floor(&self) -> f64 {
        if self.values.iter().any(|&value| value < 0.0) { f64::MIN } else { 0.0 }
    }

    /// Forgets the last value, unless it is the only one. The entries to forecast stay the same.
    pub fn drop_last_value(&mut self) {
        if let Some(last) = self.values[..self.values.len() - 1].iter().rposition(|value| !value.is_nan()) {
            self.values = &self.values[..=last];
        }
    }

    pub fn source(&self, index: usize) -> Source {
        self.series.sources[self.start + index]
    }

    pub fn feature(&self, feature: usize, index: usize) -> f64 {
        self.series.features[feature][self.start + index]
    }

    /// Returns the value of any entry, even after the cutoff. Only the judge of a forecast may call this.
    pub fn actual(&self, index: usize) -> f64 {
        self.series.values[self.start + index]
    }

    /// Returns an entry's phase in a season. Series without closures have the same phase at the same time.
    pub fn phase(&self, index: usize, season_length: usize) -> usize {
        (self.series.first_step.rem_euclid(season_length as i64) as usize + self.start + index) % season_length
    }

    /// Returns the number of entries in a year, if `n_entries` hold two years and the step is less than a year.
    pub fn year_within(&self, n_entries: usize) -> Option<usize> {
        let Series { grid, times, .. } = self.series;
        let n_steps = grid.calendar.step(times[times.len() - 1])? - grid.calendar.step(times[0])? + 1;
        let per_year = (365.0 / grid.calendar.days_per_step()? * times.len() as f64 / n_steps as f64).round() as usize;
        (per_year > 1 && 2 * per_year <= n_entries).then_some(per_year)
    }
}

/// Returns the index at which a series was launched. Leading zeros are dropped if they are too many for chance, given
/// how often the later values are not zero. One ordinary run of zeros stays, or the series would look busier than it
/// is.
fn launch(values: &[f64]) -> usize {
    let first_observed = values.iter().position(|value| !value.is_nan()).unwrap_or(0);
    let is_nonzero = |value: &f64| value.abs() > 0.0;
    let Some(first) = values.iter().position(is_nonzero).filter(|&first| first > first_observed) else {
        return first_observed;
    };
    let n_nonzero = values.iter().filter(|value| is_nonzero(value)).count();
    let (n_all, n_later) = (values.len() - first_observed, values.len() - first);
    let chance: f64 = (1..n_nonzero).map(|nth| (n_later - nth) as f64 / (n_all - nth) as f64).product();
    if chance < LAUNCH_SIGNIFICANCE { first.saturating_sub(n_later / n_nonzero - 1) } else { first_observed }
}
