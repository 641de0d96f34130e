//! Encodes a survival time and its event indicator as one target. A censored row has a negative target.

use super::{Column, ColumnReader, Rows};
use crate::{Result, ensure};

/// Returns the target for a time, which must not be negative. NaN stays NaN.
///
/// A censored time is stored just below its negation, so that a censored time of zero is negative too.
#[inline]
pub fn encode_target(time: f64, is_event: bool) -> f64 {
    if is_event { time } else { (-time).next_down() }
}

/// Returns the time that a target encodes, and whether the event occurred at that time.
#[inline]
pub fn decode_target(target: f64) -> (f64, bool) {
    if target < 0.0 { (0.0 - target.next_up(), false) } else { (target, true) }
}

/// Reads the column of the option `event`: 1 for an event, 0 for a censored row, and NaN for NULL.
pub fn read_events(column: &Column, rows: &Rows) -> Result<Vec<f64>> {
    let events = ColumnReader::numeric(column, "event")?.numbers(rows);
    let is_valid = |&event: &f64| event == 0.0 || event == 1.0 || event.is_nan();
    ensure!(
        events.iter().all(is_valid),
        Data,
        "event '{}' must hold booleans, or only 0 and 1. Compare it with the value that means an event.",
        column.name()
    );
    Ok(events)
}
