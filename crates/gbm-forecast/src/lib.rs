//! Forecasts of many series at once. It trains and predicts through the crate's public interface alone.
//!
//! Rows become a [`panel`] of series on a [`calendar`]. Trees learn the [`effects`] of the calendar and of known features,
//! which are taken out. What is left gets a statistical forecast by [`smoothing`], and more trees learn that forecast's
//! errors across all series from [`examples`]. A [`trial`] on the latest values says how far to trust them, and sizes the
//! [`band`]. A [`backtest`] does all of this again from earlier cutoffs.

mod backtest;
mod band;
mod calendar;
mod effects;
mod every;
mod examples;
mod numbers;
mod outliers;
mod panel;
mod season;
mod smoothing;
mod table;
mod trial;

pub use backtest::backtest;
pub use calendar::Clock;
use examples::{Case, Cleaned, Examples};
use gbm_base::{Monitor, Result, ensure, error};
pub(crate) use panel::Naming;
use panel::Series;
pub use panel::{Observations, Panel};
use rayon::prelude::*;
use table::Table;
use trial::Trial;

/// The most forecasts whose features are held at once by one thread.
const CASES_AT_ONCE: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Fast,
    Normal,
    Best,
}

impl Effort {
    /// The most rows that one model learns from.
    fn rows(self) -> usize {
        [50_000, 200_000, 800_000][self as usize]
    }

    /// The effort of the model that learns effects from so many rows. A search gains most where they are few.
    fn of_effects(self, rows: usize) -> &'static str {
        if self == Self::Best || (self == Self::Normal && rows <= 20_000) { "normal" } else { "fast" }
    }
}

pub struct Request<'a> {
    pub horizon: usize,
    /// In ascending order. `None` leaves them to the times or, for integers, to the values.
    pub seasons: Option<Vec<usize>>,
    pub coverage: f64,
    pub effort: Effort,
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

/// One step of one series.
#[derive(Clone, Copy)]
pub struct Point {
    pub series: u32,
    pub time: i64,
    pub step: usize,
    /// The forecast, and its lower and upper bound.
    pub values: [f64; 3],
}

/// A series up to a value. No later value may be read.
#[derive(Clone, Copy)]
struct History<'a> {
    series: &'a Series,
    values: &'a [f64],
}

/// A request, once its seasons are settled.
struct Job<'a> {
    panel: &'a Panel,
    horizon: usize,
    seasons: Vec<usize>,
    /// Whether they are other than the calendar's.
    has_own_seasons: bool,
    coverage: f64,
    effort: Effort,
    seed: u64,
    monitor: &'a dyn Monitor,
}

/// Roughly the memory of a forecast with the normal effort: some copies of the series, and the trees' examples.
pub fn working_bytes(rows: usize) -> usize {
    rows.saturating_mul(64).saturating_add(rows.saturating_mul(8).min(Effort::Normal.rows()) * 1_000)
}

/// The steps after each series' last value. A series with no value has none.
pub fn forecast(panel: &Panel, request: &Request, naming: Naming) -> Result<Vec<Point>> {
    let (calendar, histories) = (&panel.calendar, histories(panel, |series| series.values.len()));
    let mut points = Vec::with_capacity(histories.len() * request.horizon);
    for &History { series, values } in &histories {
        for (step, place) in (1..=request.horizon).zip(values.len()..) {
            let time =
                series.time(place, calendar).filter(|&time| calendar.clock.is_none_or(|clock| clock.knows(time)));
            let time =
                time.ok_or_else(|| error!(Data, "step {step}{} lies past the range of times.", naming(series.id)))?;
            ensure!(
                series.features.is_empty() || series.has_row.get(place) == Some(&true),
                Data,
                "no row{} has the time {}, which is step {step} of the forecast. \
                 With the option 'features', each step needs a row that has their values and a NULL value.",
                naming(series.id),
                calendar.text(time)
            );
            points.push(Point { series: series.id, time, step, values: [0.0; 3] });
        }
    }
    let found = Job::new(panel, request, &histories).run(&histories)?;
    points.iter_mut().zip(found).for_each(|(point, values)| point.values = values);
    Ok(points)
}

/// The series that have a value among their first places.
fn histories(panel: &Panel, places: impl Fn(&Series) -> usize) -> Vec<History<'_>> {
    let all =
        panel.series.iter().map(|series| History { series, values: &series.values[..series.observed(places(series))] });
    all.filter(|history| !history.values.is_empty()).collect()
}

impl<'a> Job<'a> {
    fn new(panel: &'a Panel, request: &Request<'a>, histories: &[History]) -> Self {
        let (&Request { horizon, coverage, effort, seed, monitor, .. }, natural) = (request, panel.calendar.seasons());
        let found = || Vec::from_iter(season::found(histories.iter().map(|history| history.values)));
        let mut seasons = request.seasons.clone().or(natural.clone()).unwrap_or_else(found);
        seasons.retain(|&season| season > 1);
        let has_own_seasons = natural.is_none_or(|natural| seasons.iter().any(|season| !natural.contains(season)));
        Self { panel, horizon, seasons, has_own_seasons, coverage, effort, seed, monitor }
    }

    fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.monitor.cancelled(), Cancelled, "the call was cancelled");
        Ok(())
    }

    /// Takes out effects that are learned from the first `seen[i]` places of each history.
    fn cleaned<'b>(&self, histories: &[History<'b>], seen: &[usize]) -> Result<Vec<Cleaned<'b>>> {
        let clean = |(&history, effects): (&History<'b>, effects::Effects)| {
            let values =
                history.values.iter().enumerate().map(|(place, &value)| effects.removed(value, place)).collect();
            Cleaned { history, effects, values }
        };
        Ok(histories.par_iter().zip(effects::learn(self, histories, seen)?).map(clean).collect())
    }

    /// For each history and each step: the forecast and its bounds.
    fn run(&self, histories: &[History]) -> Result<Vec<[f64; 3]>> {
        let trial = Trial::new(self, histories)?;
        let lengths: Vec<usize> = histories.iter().map(|history| history.values.len()).collect();
        let (all, names) = (self.cleaned(histories, &lengths)?, examples::names(self));
        let model = trial.refit(self, &all)?;
        let size = CASES_AT_ONCE.div_ceil(self.horizon).min(all.len().div_ceil(8)).max(1);
        let of_chunk = |(chunk, some): (usize, &[Cleaned])| {
            let mut examples = Examples::default();
            for own in (chunk * size..).zip(some) {
                self.check_cancelled()?;
                examples.add(self, own, own.1.values.len(), 1..=self.horizon);
            }
            let (cases, table) = (examples.cases, Table { names: &names, cells: examples.cells });
            let [corrections] =
                model.as_ref().map_or(Ok([vec![0.0; cases.len()]]), |model| table.predict(model, [None]))?;
            let mut found = Vec::with_capacity(cases.len());
            for (cases, corrections) in cases.chunks(self.horizon).zip(corrections.chunks(self.horizon)) {
                let own = &all[cases[0].series];
                let trust = if own.suits_trees() { trial.trust } else { 0.0 };
                let least = if own.history.values.iter().any(|&value| value < 0.0) { f64::MIN } else { 0.0 };
                found.extend(cases.iter().zip(corrections).map(
                    |(&Case { place, step, smoothed, scale, band, .. }, correction)| {
                        let (centre, [below, above]) = (smoothed + scale * trust * correction, trial.band.sides(step));
                        let [centre, lower, upper] = [centre, centre - band * below, centre + band * above]
                            .map(|value| own.effects.restored(value, place));
                        // A forecast that is held at zero keeps the band above it.
                        [centre.max(least), lower.max(least), upper + (least - centre).max(0.0)]
                            .map(|value| value + 0.0)
                    },
                ));
            }
            Ok(found)
        };
        Ok(all.par_chunks(size).enumerate().map(of_chunk).collect::<Result<Vec<_>>>()?.concat())
    }
}
