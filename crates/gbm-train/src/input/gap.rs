//! The option `gap`: how long a row's target takes to be known.

use chrono::{DateTime, Datelike, Months, NaiveDate};
use gbm_base::data::{DurationUnit, parse_duration};
use gbm_base::error::shorten;
use gbm_base::numeric::MinMax;
use gbm_base::{Result, ensure, error};

pub(super) const DAY_SECONDS: f64 = 86_400.0;

/// How times are written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimeScale {
    /// Numbers whose differences are lengths of time.
    Numbers,
    /// Dates or timestamps, as seconds since 1970.
    Seconds,
    /// Whole numbers such as 202401. They are in order, but their differences are not lengths of time.
    CodedMonths,
    /// Whole numbers such as 20240131.
    CodedDays,
}

impl TimeScale {
    /// Returns the scale of numbers that have this range.
    pub(super) fn of_numbers(range: MinMax) -> Self {
        let fits = |scale: &Self| [range.min, range.max].iter().all(|&time| scale.decode(time).is_some());
        [Self::CodedMonths, Self::CodedDays].into_iter().find(fits).unwrap_or(Self::Numbers)
    }

    pub fn is_coded(self) -> bool {
        matches!(self, Self::CodedMonths | Self::CodedDays)
    }

    /// Returns the seconds since 1970 of a coded month or day, or `None` if `time` is not one.
    pub(super) fn decode(self, time: f64) -> Option<f64> {
        let code = if self == Self::CodedMonths { 100.0 * time + 1.0 } else { time };
        let code = (time.fract() == 0.0 && (19e6..22e6).contains(&code)).then_some(code as u32)?;
        let date = NaiveDate::from_ymd_opt((code / 10_000) as i32, code / 100 % 100, code % 100)?;
        Some(date.and_hms_opt(0, 0, 0)?.and_utc().timestamp() as f64)
    }

    fn encode(self, seconds: f64) -> Option<f64> {
        let date = DateTime::from_timestamp(seconds as i64, 0)?;
        let month = f64::from(date.year()) * 100.0 + f64::from(date.month());
        Some(if self == Self::CodedMonths { month } else { 100.0 * month + f64::from(date.day()) })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Gap {
    scale: TimeScale,
    length: Length,
}

#[derive(Clone, Copy)]
enum Length {
    /// A difference between two plain numbers, or else a number of seconds.
    Fixed(f64),
    Months(u32),
}

impl Gap {
    /// Parses the option, for times that have this scale and range.
    pub(super) fn parse(text: &str, scale: TimeScale, range: MinMax) -> Result<Self> {
        let shown = shorten(text);
        let length = match (scale, parse_duration(text)) {
            (TimeScale::Numbers, _) => {
                let number = text.parse().ok().filter(|number: &f64| (0.0..f64::INFINITY).contains(number));
                Length::Fixed(number.ok_or_else(|| {
                    error!(
                        Option,
                        "the times are numbers, so option 'gap' must be one of 0 or more, but it is '{shown}'."
                    )
                })?)
            }
            (_, Some((0, _))) => Length::Fixed(0.0),
            (_, Some((months, DurationUnit::Months)))
            | (TimeScale::CodedMonths, Some((months, DurationUnit::Steps))) => {
                Length::Months(months.try_into().unwrap_or(u32::MAX))
            }
            (_, Some((days, DurationUnit::Days))) | (TimeScale::CodedDays, Some((days, DurationUnit::Steps))) => {
                Length::Fixed(days as f64 * DAY_SECONDS)
            }
            (_, Some((nanoseconds, DurationUnit::Nanoseconds))) => {
                let are_days = scale.is_coded() || (range.min % DAY_SECONDS == 0.0 && range.max % DAY_SECONDS == 0.0);
                let seconds = nanoseconds as f64 / 1e9;
                ensure!(
                    !(are_days && text.ends_with('m') && seconds < DAY_SECONDS),
                    Option,
                    "option 'gap' is '{shown}', which is in minutes, but the times are whole days. For months, write '{shown}o'."
                );
                Length::Fixed(seconds)
            }
            _ => {
                return Err(error!(
                    Option,
                    "the times are dates or timestamps, so option 'gap' must be a count and a unit, such as '12h', '30d', \
                     '2w', '6mo' or '1y', but it is '{shown}'."
                ));
            }
        };
        Ok(Self { scale, length })
    }

    /// Returns the latest time whose targets are known at `time`.
    pub fn latest_known_at(self, time: f64) -> f64 {
        let earlier = match self.scale.is_coded() {
            true => self.scale.decode(time).and_then(|seconds| self.scale.encode(self.subtract_from(seconds)?)),
            false => self.subtract_from(time),
        };
        earlier.unwrap_or(f64::NEG_INFINITY)
    }

    fn subtract_from(self, time: f64) -> Option<f64> {
        match self.length {
            Length::Fixed(gap) => Some(time - gap),
            Length::Months(months) => {
                let date = DateTime::from_timestamp(time.floor() as i64, 0)?.checked_sub_months(Months::new(months))?;
                Some(date.timestamp() as f64 + (time - time.floor()))
            }
        }
    }
}
