//! The option `holidays`: a country's public holidays, or the user's own dates.
//!
//! The countries' dates are those of Python's `holidays` package, as `tools/generate_holidays.py` stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufReader;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};
use flate2::read::GzDecoder;
use gbm_base::error::shorten;
use gbm_base::{Result, ensure, error};
use serde::Deserialize;

use super::days::{date, day};

/// The holidays of every country.
#[derive(Deserialize)]
struct Catalogue {
    /// For each holiday, its first day, and then the days from each date to the next.
    holidays: Vec<Vec<i64>>,
    /// For each code, the first and the last year that are known, and the indices of its holidays.
    regions: BTreeMap<String, (i32, i32, Vec<usize>)>,
}

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let json = BufReader::new(GzDecoder::new(&include_bytes!("holidays.json.gz")[..]));
    serde_json::from_reader(json).expect("the embedded holidays are valid")
});

/// The days that are holidays.
#[derive(Default)]
pub struct Holidays {
    /// Each holiday's day and kind, in order of time. The same holiday has the same kind in every year.
    days: Vec<(i64, usize)>,
    /// The years that a country's list covers.
    years: Option<RangeInclusive<i32>>,
}

impl Holidays {
    /// Returns the holidays of a country, such as `US`, or of a part of one, such as `GB-ENG`.
    pub fn of_country(code: &str) -> Result<Self> {
        let unknown = || {
            error!(
                Option,
                "option 'holidays' must be a list of dates, or the ISO 3166 code of a country or region, such as 'US' \
                 or 'GB-ENG', but no holidays are known for '{}'.",
                shorten(code)
            )
        };
        let (first_year, last_year, indices) =
            CATALOGUE.regions.get(&code.trim().to_uppercase()).ok_or_else(unknown)?;
        let days_of = |&index: &usize| {
            let days = CATALOGUE.holidays[index].iter().scan(0, |day, gap| {
                *day += gap;
                Some(*day)
            });
            days.collect()
        };
        Ok(Self { years: Some(*first_year..=*last_year), ..Self::from_kinds(indices.iter().map(days_of)) })
    }

    /// Returns the holidays on some dates. Those that share a date in consecutive years are one kind of holiday. So are
    /// the others that share a month and a day of the week.
    pub fn on_dates(texts: &[&str]) -> Result<Self> {
        let parse = |text: &&str| {
            let date = NaiveDate::parse_and_remainder(text, "%F").ok();
            date.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['T', ' '])).map(|(date, _)| date).ok_or_else(
                || {
                    error!(
                        Option,
                        "option 'holidays' has '{}', which is not a date such as '2024-12-25'.",
                        shorten(text)
                    )
                },
            )
        };
        let dates = texts.iter().map(parse).collect::<Result<BTreeSet<_>>>()?;
        let mut days_by_kind: BTreeMap<(u32, bool, u32), Vec<i64>> = BTreeMap::new();
        for &date in &dates {
            let is_listed_in = |year: i32| date.with_year(year).is_some_and(|other| dates.contains(&other));
            let is_fixed = is_listed_in(date.year() - 1) || is_listed_in(date.year() + 1);
            let rule = if is_fixed { date.day() } else { date.weekday().number_from_monday() };
            days_by_kind.entry((date.month(), is_fixed, rule)).or_default().push(day(date));
        }
        Ok(Self::from_kinds(days_by_kind.into_values()))
    }

    fn from_kinds(days_by_kind: impl Iterator<Item = Vec<i64>>) -> Self {
        let days = days_by_kind.enumerate().flat_map(|(kind, days)| days.into_iter().map(move |day| (day, kind)));
        let mut days: Vec<_> = days.collect();
        days.sort_unstable();
        Self { days, years: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.days.is_empty()
    }

    /// Returns the day and the kind of each holiday among some days.
    pub(crate) fn within(&self, days: RangeInclusive<i64>) -> &[(i64, usize)] {
        let later = &self.days[self.days.partition_point(|(day, _)| day < days.start())..];
        &later[..later.partition_point(|(day, _)| day <= days.end())]
    }

    /// Fails if a country's list does not reach a day.
    pub(crate) fn check_covers(&self, day: i64) -> Result<()> {
        let (Some(years), year) = (&self.years, date(day).year()) else { return Ok(()) };
        ensure!(
            years.contains(&year),
            Option,
            "the holidays of that country are known from {} to {}, but the times reach {year}. \
             Give the option 'holidays' as a list of dates.",
            years.start(),
            years.end()
        );
        Ok(())
    }
}
