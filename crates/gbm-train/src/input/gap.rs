//! The option `gap`: how long a row's target takes to be known.

use chrono::{DateTime, Months};
use gbm_base::data::{DurationUnit, parse_duration};
use gbm_base::error::shorten;
use gbm_base::{Result, error};

#[derive(Clone, Copy)]
pub(crate) enum Gap {
    /// A difference between two times. For dates and timestamps it is in seconds.
    Fixed(f64),
    Months(u32),
}

impl Gap {
    /// Parses the option. `has_dates` says whether the times are dates or timestamps, rather than numbers.
    pub(super) fn parse(text: &str, has_dates: bool) -> Result<Self> {
        let shown = shorten(text);
        if !has_dates {
            let number = text.parse().ok().filter(|number: &f64| (0.0..f64::INFINITY).contains(number));
            return number.map(Self::Fixed).ok_or_else(|| {
                error!(Option, "the times are numbers, so option 'gap' must be one of 0 or more, but it is '{shown}'.")
            });
        }
        match parse_duration(text) {
            Some((0, _)) => Ok(Self::Fixed(0.0)),
            Some((months, DurationUnit::Months)) => Ok(Self::Months(months.try_into().unwrap_or(u32::MAX))),
            Some((days, DurationUnit::Days)) => Ok(Self::Fixed(days as f64 * 86_400.0)),
            Some((nanoseconds, DurationUnit::Nanoseconds)) => Ok(Self::Fixed(nanoseconds as f64 / 1e9)),
            _ => Err(error!(
                Option,
                "the times are dates or timestamps, so option 'gap' must be a count and a unit, such as '12h', '30d', \
                 '2w', '6mo' or '1y', but it is '{shown}'."
            )),
        }
    }

    /// Returns the latest time whose targets are known at `time`.
    pub fn latest_known_at(self, time: f64) -> f64 {
        match self {
            Self::Fixed(gap) => time - gap,
            Self::Months(months) => {
                let seconds = time.floor();
                let earlier = DateTime::from_timestamp(seconds as i64, 0)
                    .and_then(|date| date.checked_sub_months(Months::new(months)));
                earlier.map_or(f64::NEG_INFINITY, |date| date.timestamp() as f64 + (time - seconds))
            }
        }
    }
}
