//! A time and whether it ended in an event, as one target: a row that is still waiting has a negative one.

use super::{Column, Rows, Source};
use crate::{Result, error};

/// The time must not be negative. NaN stays NaN.
pub fn target(time: f64, is_event: bool) -> f64 {
    if is_event { time } else { (-time).next_down() }
}

/// The time, and whether it is that of an event.
#[inline]
pub fn parts(target: f64) -> (f64, bool) {
    if target < 0.0 { (0.0 - target.next_up(), false) } else { (target, true) }
}

/// The option `event` on some rows: 1, 0, or NaN for NULL.
pub fn events(column: &Column, rows: &Rows) -> Result<Vec<f64>> {
    let events = Source::numeric(column, "event")?.numbers(rows);
    match events.iter().any(|&event| event != 0.0 && event != 1.0 && !event.is_nan()) {
        true => Err(error!(
            Data,
            "event '{}' must hold booleans, or only 0 and 1. Compare it with the value that means an event.",
            column.name()
        )),
        false => Ok(events),
    }
}
