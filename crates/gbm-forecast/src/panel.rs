//! Lays rows out as series, with a place for each step from a series' first row to its last.

use gbm_base::{Result, ensure, error};
use rayon::prelude::*;

use crate::calendar::{Anchor, Calendar, Clock, MonthDay, Unit};
use crate::every;

/// The rows that have a time, in any order.
pub struct Observations {
    /// Each row's series. They are numbered from 0 in the order of their keys.
    pub series: Vec<u32>,
    pub times: Vec<i64>,
    /// NaN for NULL.
    pub values: Vec<f64>,
    /// Each feature that is known in advance, with whether its numbers are categories.
    pub features: Vec<(Vec<f64>, bool)>,
    pub clock: Option<Clock>,
}

/// Gives the words for a series in a message, such as ` of series 'Austin'`.
pub(crate) type Naming<'a> = &'a (dyn Fn(u32) -> String + Sync);

pub struct Panel {
    pub(crate) calendar: Calendar,
    pub series: Vec<Series>,
    /// For each feature.
    pub is_category: Vec<bool>,
}

pub struct Series {
    pub id: u32,
    /// The position of its first place.
    start: i128,
    anchor: Anchor,
    /// NaN in a gap, and in the future.
    pub values: Vec<f64>,
    /// For each feature, its value in each place.
    pub features: Vec<Vec<f64>>,
    /// Whether each place has a row. It is empty without features.
    pub has_row: Vec<bool>,
}

impl Panel {
    pub fn new(rows: Observations, every: Option<&str>, naming: Naming) -> Result<Self> {
        let mut order: Vec<u32> = (0..rows.times.len() as u32).collect();
        order.par_sort_unstable_by_key(|&row| (rows.series[row as usize], rows.times[row as usize]));
        let members: Vec<&[u32]> =
            order.chunk_by(|&a, &b| rows.series[a as usize] == rows.series[b as usize]).collect();
        let all_times: Vec<i64> = order.iter().map(|&row| rows.times[row as usize]).collect();
        let mut rest = &all_times[..];
        let times: Vec<&[i64]> = members.iter().map(|own| rest.split_off(..own.len()).unwrap_or_default()).collect();
        let id = |index: usize| rows.series[members[index][0] as usize];

        let plain = Calendar { clock: rows.clock, unit: Unit::Ticks, count: 1 };
        for (index, times) in times.iter().enumerate() {
            if let Some(pair) = times.windows(2).find(|pair| pair[0] == pair[1]) {
                let same = members[index].iter().filter(|&&row| rows.times[row as usize] == pair[0]);
                let mut values: Vec<f64> = same.map(|&row| rows.values[row as usize]).collect();
                values.sort_by(f64::total_cmp);
                let [first, second] =
                    [0, 1].map(|at| if values[at].is_nan() { "NULL".into() } else { values[at].to_string() });
                return Err(error!(
                    Data,
                    "two rows{} have the time {}, with the values {first} and {second}. \
                     Add them up first, or tell them apart with the option 'series'.",
                    naming(id(index)),
                    plain.text(pair[0])
                ));
            }
        }
        let calendar = match every {
            Some(text) => on_the_wall(every::given(text, rows.clock)?, &times),
            None => every::found(&times, rows.clock),
        };
        if every.is_none() {
            every::check(&times, &calendar)?;
        }
        let span = |times: &&[i64]| {
            Some(
                (calendar.position(times[times.len() - 1])? - calendar.position(times[0])?)
                    / i128::from(calendar.count),
            )
        };
        let (places, count) = (times.iter().filter_map(span).sum::<i128>(), order.len() as i128);
        ensure!(
            places <= (100 * count + 100_000).min(4 * count + 100_000_000),
            Data,
            "the {count} rows lie among {places} steps, nearly all of which are gaps. \
             Truncate the times to a regular step, or give a longer one as the option 'every'."
        );
        let lay_out = |index| Series::new(&rows, members[index], times[index], &calendar, || naming(id(index)));
        let series: Vec<Result<Series>> = (0..members.len()).into_par_iter().map(lay_out).collect();
        let is_category = rows.features.iter().map(|feature| feature.1).collect();
        Ok(Self { calendar, series: series.into_iter().collect::<Result<_>>()?, is_category })
    }
}

/// Steps of some hours follow the wall's clock if the times do.
fn on_the_wall(given: Calendar, series: &[&[i64]]) -> Calendar {
    let is_off = |times: &&[i64]| times.windows(2).any(|pair| pair[1].abs_diff(pair[0]) % given.count as u64 != 0);
    let is_wall =
        given.unit == Unit::Ticks && given.clock.is_some_and(|clock| clock.zone.is_some()) && series.iter().any(is_off);
    Calendar { unit: if is_wall { Unit::WallTicks } else { given.unit }, ..given }
}

impl Series {
    fn new(
        rows: &Observations,
        members: &[u32],
        times: &[i64],
        calendar: &Calendar,
        name: impl Fn() -> String,
    ) -> Result<Self> {
        let (mut places, start, count) =
            (Vec::with_capacity(times.len()), calendar.position(times[0]), i128::from(calendar.count));
        for &time in times {
            let offset = calendar.position(time).zip(start).map(|(own, start)| own - start);
            let place = offset.filter(|offset| offset % count == 0).map(|offset| offset / count);
            let place =
                place.filter(|&place| places.last().is_none_or(|&last| place > last as i128)).ok_or_else(|| {
                    error!(
                        Data,
                        "the time {}{} is not a whole number of steps after the one before it. \
                     Truncate the times to the option 'every' and add up each step's values, or leave that option out.",
                        calendar.text(time),
                        name()
                    )
                })?;
            places.push(place as usize);
        }
        let spread = |column: &[f64]| {
            let mut values = vec![f64::NAN; places[places.len() - 1] + 1];
            places.iter().zip(members).for_each(|(&place, &row)| values[place] = column[row as usize]);
            values
        };
        let (values, features) =
            (spread(&rows.values), rows.features.iter().map(|own| spread(&own.0)).collect::<Vec<_>>());
        let mut has_row = vec![false; if features.is_empty() { 0 } else { values.len() }];
        places.iter().filter(|_| !features.is_empty()).for_each(|&place| has_row[place] = true);
        let mut anchor = Anchor::default();
        if let Some(clock) = calendar.clock {
            let latest = times[times.len().saturating_sub(48)..].iter().map(|&time| clock.local(time));
            let (days, mut ticks): (Vec<i64>, Vec<i64>) = latest.unzip();
            ticks.sort_unstable();
            anchor = Anchor { time_of_day: ticks[(ticks.len() - 1) / 2], day: MonthDay::of(&days).0 };
        }
        Ok(Self { id: rows.series[members[0] as usize], start: start.unwrap_or(0), anchor, values, features, has_row })
    }

    /// Counts steps from a moment that all series share.
    pub fn tick(&self, place: usize, calendar: &Calendar) -> i128 {
        self.start.div_euclid(calendar.count.into()) + place as i128
    }

    /// `None` past the range of times.
    pub fn time(&self, place: usize, calendar: &Calendar) -> Option<i64> {
        self.time_before(place, 0, calendar)
    }

    /// That of so many steps before a place, which may be before the series began.
    pub fn time_before(&self, place: usize, steps: usize, calendar: &Calendar) -> Option<i64> {
        calendar.time(self.start + (place as i128 - steps as i128) * i128::from(calendar.count), self.anchor)
    }

    /// How many of its places lie at or before a position.
    pub fn places_through(&self, position: i128, calendar: &Calendar) -> usize {
        ((position - self.start).div_euclid(calendar.count.into()) + 1).clamp(0, self.values.len() as i128) as usize
    }

    /// The places up to the last value among the first `places`.
    pub fn observed(&self, places: usize) -> usize {
        self.values[..places].iter().rposition(|value| !value.is_nan()).map_or(0, |last| last + 1)
    }

    pub fn feature(&self, feature: usize, place: usize) -> f64 {
        self.features[feature].get(place).copied().unwrap_or(f64::NAN)
    }
}
