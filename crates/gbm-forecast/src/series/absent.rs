//! Refuses series whose absent rows leave it unclear what to forecast.

use gbm_base::{Monitor, Result, ensure};

use super::entries::{Series, Source};
use super::observations::{DescribeSeries, PlacedRows};

/// Rows are *often* absent if they are absent in this many separate runs, and at more than this fraction of the times.
const MIN_RUNS: usize = 5;
const MIN_ABSENT_FRACTION: f64 = 0.1;

/// The rows that are absent between the first and the last value of some series.
#[derive(Clone, Copy, Default)]
struct Absences {
    n_rows: usize,
    n_absent: usize,
    n_runs: usize,
    longest_run: usize,
    /// The number of rows that directly follow another.
    n_adjacent: usize,
}

impl Absences {
    fn count(series: &Series) -> Self {
        let length = series.last_observed(series.values.len()).map_or(0, |last| last + 1);
        let sources = series.sources[..length].iter().filter(|&&source| source != Source::Padding);
        let (mut counts, mut run) = (Self::default(), 0);
        for &source in sources.skip_while(|&&source| source == Source::Absent) {
            if source == Source::Absent {
                run += 1;
                continue;
            }
            let n_adjacent = usize::from(run == 0 && counts.n_rows > 0);
            let n_runs = usize::from(run > 0);
            counts = counts.add(Self { n_rows: 1, n_absent: run, n_runs, longest_run: run, n_adjacent });
            run = 0;
        }
        counts
    }

    fn add(self, other: Self) -> Self {
        Self {
            n_rows: self.n_rows + other.n_rows,
            n_absent: self.n_absent + other.n_absent,
            n_runs: self.n_runs + other.n_runs,
            longest_run: self.longest_run.max(other.longest_run),
            n_adjacent: self.n_adjacent + other.n_adjacent,
        }
    }

    /// One long outage does not count, because it says nothing about ordinary times.
    fn is_often(&self) -> bool {
        let n_absent = self.n_absent - self.longest_run;
        self.n_runs >= MIN_RUNS && n_absent as f64 > MIN_ABSENT_FRACTION * (n_absent + self.n_rows) as f64
    }
}

/// Fails if the series would have far more steps than rows, because every step takes memory. Returns their number.
/// `span` counts the steps of one series.
pub(super) fn check_density(
    all_rows: &[PlacedRows],
    span: impl Fn(&PlacedRows) -> i128,
    absent_are_zeros: bool,
) -> Result<usize> {
    let n_steps: i128 = all_rows.iter().map(span).sum();
    let n_rows = all_rows.iter().map(|placed| placed.steps.len()).sum::<usize>() as i128;
    let steps_per_row = if absent_are_zeros { 1_000 } else { 100 };
    ensure!(
        n_steps <= (steps_per_row * n_rows + 100_000).min(4 * n_rows + 100_000_000),
        Data,
        "the {n_rows} rows lie among {n_steps} steps, nearly all of which are gaps. \
         Truncate the times to a regular step, or give a longer one as the option 'every'."
    );
    Ok(n_steps as usize)
}

/// Fails if no row directly follows another, because then the inferred step is not one that the series take.
pub(super) fn check_step_is_plain(all_series: &[Series]) -> Result<()> {
    let total = all_series.iter().map(Absences::count).fold(Absences::default(), Absences::add);
    ensure!(
        total.n_adjacent > 0 || total.n_runs < 3,
        Data,
        "the times have no regular step. Truncate them to one, such as a week or a month, or give the option 'every'."
    );
    Ok(())
}

/// Checks a call without the option `missing`. If rows are often absent, it fails unless some value is 0.
pub(super) fn check_absent_are_gaps(
    all_series: &[Series],
    describe: DescribeSeries,
    monitor: &dyn Monitor,
) -> Result<()> {
    let by_series: Vec<Absences> = all_series.iter().map(Absences::count).collect();
    let total = by_series.iter().copied().fold(Absences::default(), Absences::add);
    let first_often = || all_series.iter().zip(&by_series).find(|(_, absences)| absences.is_often());
    let (Absences { n_rows, n_absent, .. }, subject) = if total.is_often() {
        (total, String::new())
    } else if let Some((series, &absences)) = first_often() {
        (absences, describe(series.id))
    } else {
        return Ok(());
    };
    let finding = format!("{n_absent} of the {} times{subject} have no row", n_absent + n_rows);
    ensure!(
        all_series.iter().any(|series| series.values.contains(&0.0)),
        Data,
        "{finding}, and no value is 0. Give the option 'missing' as 'zero' if such a step had nothing to count, \
         such as no sales, or as 'gap' if its value is unknown."
    );
    monitor.warning(&format!(
        "{finding}, and are taken to be unknown. If they had nothing to count, give the option 'missing' as 'zero'."
    ));
    Ok(())
}

/// Checks a call with `features` whose absent rows are zeros. Those rows have no features, so a model would learn that
/// having features means a sale.
pub(super) fn check_features_are_known(all_series: &[Series]) -> Result<()> {
    const MAX_ABSENT_FRACTION: f64 = 0.05;
    let Absences { n_rows, n_absent, .. } =
        all_series.iter().map(Absences::count).fold(Absences::default(), Absences::add);
    ensure!(
        n_absent as f64 <= MAX_ABSENT_FRACTION * (n_absent + n_rows) as f64,
        Data,
        "{n_absent} of the {} times have no row, so their features are unknown, and the features' effects cannot be \
         learned. Add those rows with their features and a value of 0, or leave out the option 'features'.",
        n_absent + n_rows
    );
    Ok(())
}

/// Checks a call with `totals`, but with neither `missing` nor `until`. It fails if the rows of some series stop long
/// before `end`, because the totals would otherwise count a closed shop for ever.
pub(super) fn check_none_has_ended(
    all_rows: &[PlacedRows],
    all_series: &[Series],
    end: i64,
    describe: DescribeSeries,
) -> Result<()> {
    for (placed, series) in all_rows.iter().zip(all_series) {
        let last_time = placed.rows.times[placed.rows.times.len() - 1];
        let n_absent = series.length_through(end).saturating_sub(series.length_through(last_time));
        ensure!(
            n_absent < MIN_RUNS,
            Data,
            "the rows{} stop at {}, but others go on. For the totals, give the option 'missing' as 'zero' if that \
             series has ended, or as 'gap' if its values are unknown.",
            describe(series.id),
            series.grid.calendar.format(last_time)
        );
    }
    Ok(())
}
