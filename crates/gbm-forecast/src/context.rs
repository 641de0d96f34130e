//! What every stage of a forecast reads: the panel, the options and the season lengths.

use gbm_base::{Result, ensure};

use crate::regular::season::detect_season_length;
use crate::request::Request;
use crate::series::history::History;
use crate::series::panel::Panel;

/// A [`Request`] for one panel, with its season lengths resolved.
pub(crate) struct Context<'a> {
    pub panel: &'a Panel,
    pub request: &'a Request<'a>,
    /// The season lengths of a series without closures, in ascending order. Each is at least 2.
    pub season_lengths: Vec<usize>,
    /// Whether the calendar's fields may fail to show the phase of a season: the times are integers, or some season
    /// length is not one of the calendar's.
    pub has_custom_seasons: bool,
}

impl<'a> Context<'a> {
    /// Takes the season lengths from the request, or else from the calendar, or else detects one in the histories.
    pub fn resolve(panel: &'a Panel, request: &'a Request<'a>, histories: &[History]) -> Self {
        let calendar_lengths = panel.calendar.season_lengths();
        let detect = || Vec::from_iter(detect_season_length(histories.iter().map(|history| history.values)));
        let mut season_lengths = request.season_lengths.clone().or(calendar_lengths.clone()).unwrap_or_else(detect);
        season_lengths.retain(|&length| length > 1);
        let has_custom_seasons =
            calendar_lengths.is_none_or(|usual| season_lengths.iter().any(|length| !usual.contains(length)));
        Self { panel, request, season_lengths, has_custom_seasons }
    }

    /// Returns the season lengths of one series, in entries and in ascending order.
    pub fn seasons_of<'b>(&'b self, history: &History<'b>) -> &'b [usize] {
        let own = history.series.season_lengths.as_ref().filter(|_| self.request.season_lengths.is_none());
        own.unwrap_or(&self.season_lengths)
    }

    pub fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.request.monitor.cancelled(), Cancelled, "the call was cancelled");
        Ok(())
    }
}
