//! Lists the *occasions* that a day belongs to, such as the first of the month or the day after a holiday.

use chrono::Datelike;

use crate::times::days::{date, day_of_year, days_left_in_month, weekday};
use crate::times::holidays::Holidays;

/// The days this close to a holiday may have effects of their own.
pub(super) const DAYS_AROUND_HOLIDAY: i64 = 7;

/// A set of days, or of weeks, that may share an effect. An `offset` counts the days since the holiday or date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Occasion {
    /// A day near one kind of holiday. `on_weekend` narrows it to weekends or to working days.
    Holiday {
        kind: usize,
        offset: i64,
        on_weekend: Option<bool>,
    },
    /// A day near any holiday. `weekday` narrows it, for example to a Friday between a holiday and the weekend.
    AnyHoliday {
        offset: i64,
        weekday: Option<u32>,
    },
    /// Seven days near one kind of holiday, of which the first has this offset.
    HolidayWeek {
        kind: usize,
        offset: i64,
    },
    /// A day of the month. The last day is 0, and the one before it is -1.
    DayOfMonth(i64),
    FirstBusinessDay,
    LastBusinessDay,
    /// One day in every two or four weeks, such as a pay day.
    EveryFewWeeks {
        days: i64,
        phase: i64,
    },
    /// The same date in every year.
    Date {
        day_of_year: u32,
        on_weekend: Option<bool>,
    },
    /// A day near a date such as the fourth Thursday of November. An `nth` of `None` is the last in the month.
    FloatingDate {
        month: u32,
        weekday: u32,
        nth: Option<u32>,
        offset: i64,
    },
    /// The week whose time is one of the seven dates from this one.
    WeekOfYear(u32),
    /// The week whose time is one of the seven days of the month from this one.
    WeekOfMonth(u32),
}

impl Occasion {
    /// Returns the score that the occasion needs to get an effect. A score is a squared t statistic. Occasions that the
    /// user did not name are many, so some of them would reach a low score by chance.
    pub fn min_score(self) -> f64 {
        match self {
            Self::Holiday { offset: 0, on_weekend: None, .. } | Self::AnyHoliday { offset: 0, weekday: None } => 1.5,
            Self::Holiday { offset: -1..=1, .. } | Self::AnyHoliday { offset: -1..=1, .. } => 4.0,
            Self::Holiday { .. } | Self::AnyHoliday { .. } | Self::HolidayWeek { .. } => 8.0,
            Self::DayOfMonth(_) | Self::FirstBusinessDay | Self::LastBusinessDay => 14.0,
            Self::EveryFewWeeks { .. } | Self::WeekOfMonth(_) => 16.0,
            Self::Date { on_weekend: None, .. } | Self::WeekOfYear(_) => 18.0,
            Self::Date { .. } | Self::FloatingDate { .. } => 20.0,
        }
    }

    /// Returns the number of times that the occasion must have been seen. Only a named holiday counts after once.
    pub fn min_count(self) -> f64 {
        match self {
            Self::Holiday { offset: -1..=1, .. } => 1.0,
            Self::DayOfMonth(_) | Self::FirstBusinessDay | Self::LastBusinessDay => 3.0,
            Self::EveryFewWeeks { .. } | Self::WeekOfMonth(_) => 4.0,
            _ => 2.0,
        }
    }

    /// Lists the occasions of a day.
    pub fn of_day(day: i64, holidays: &Holidays) -> Vec<Self> {
        let (today, weekday) = (date(day), weekday(day));
        let narrowings = [None, Some(weekday >= 5)];
        let mut occasions = vec![Self::DayOfMonth(today.day().into())];
        let days_left = days_left_in_month(today);
        occasions.extend((days_left < 3).then_some(Self::DayOfMonth(-i64::from(days_left))));
        let is_first = weekday < 5 && (today.day() == 1 || (weekday == 0 && today.day() <= 3));
        let is_last = weekday < 5 && (days_left == 0 || (weekday == 4 && days_left <= 2));
        occasions.extend(is_first.then_some(Self::FirstBusinessDay));
        occasions.extend(is_last.then_some(Self::LastBusinessDay));
        occasions.extend([14, 28].map(|days| Self::EveryFewWeeks { days, phase: day.rem_euclid(days) }));
        occasions.extend(narrowings.map(|on_weekend| Self::Date { day_of_year: day_of_year(today), on_weekend }));
        for offset in [0, 1] {
            let (anchor, weekday) = (date(day - offset), (weekday + 7 - offset as u32) % 7);
            let floating = |nth| Self::FloatingDate { month: anchor.month(), weekday, nth, offset };
            occasions.push(floating(Some(anchor.day0() / 7)));
            occasions.extend((days_left_in_month(anchor) < 7).then(|| floating(None)));
        }
        for &(holiday, kind) in holidays.within(day - DAYS_AROUND_HOLIDAY..=day + DAYS_AROUND_HOLIDAY) {
            let offset = day - holiday;
            occasions.extend(narrowings.map(|on_weekend| Self::Holiday { kind, offset, on_weekend }));
            occasions.extend([None, Some(weekday)].map(|weekday| Self::AnyHoliday { offset, weekday }));
            occasions
                .extend((offset != 0).then_some(Self::HolidayWeek { kind, offset: if offset < 0 { -7 } else { 1 } }));
        }
        occasions
    }

    /// Lists the occasions of a week. Its time may be any of its days, so every run of seven days is a candidate.
    pub fn of_week(day: i64, holidays: &Holidays) -> Vec<Self> {
        let mut occasions = Vec::new();
        for first in day - 6..=day {
            occasions.extend([Self::WeekOfYear(day_of_year(date(first))), Self::WeekOfMonth(date(first).day())]);
            let nearby = holidays.within(first - DAYS_AROUND_HOLIDAY..=first + 6 + DAYS_AROUND_HOLIDAY);
            occasions.extend(nearby.iter().map(|&(holiday, kind)| Self::HolidayWeek { kind, offset: first - holiday }));
        }
        occasions
    }
}
