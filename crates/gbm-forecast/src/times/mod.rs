//! The times at which series occur.
//!
//! `time_step` finds the step that all the series share, and a `calendar` numbers those steps. A `schedule` says at
//! which of them one series occurs.

pub(crate) mod calendar;
pub(crate) mod clock;
mod closures;
mod cycle;
pub(crate) mod days;
pub(crate) mod holidays;
pub(crate) mod schedule;
pub(crate) mod time_step;
