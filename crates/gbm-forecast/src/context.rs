//! What every stage of a forecast reads: the panel, the options and the season lengths.

use gbm_base::{Monitor, Result, ensure};

use crate::panel::{History, Panel};
use crate::request::{Effort, Request};
use crate::season::detect_season_length;

/// A [`Request`] for one panel, with its season lengths resolved.
pub(crate) struct Context<'a> {
    pub panel: &'a Panel,
    pub horizon: usize,
    /// The season lengths in steps, in ascending order. Each is at least 2.
    pub season_lengths: Vec<usize>,
    /// Whether the calendar's fields may fail to show the phase of a season: the times are integers, or some season
    /// length is not one of the calendar's.
    pub has_custom_seasons: bool,
    pub coverage: f64,
    pub effort: Effort,
    pub seed: u64,
    pub monitor: &'a dyn Monitor,
}

impl<'a> Context<'a> {
    /// Takes the season lengths from the request, or else from the calendar, or else detects one in the histories.
    pub fn resolve(panel: &'a Panel, request: &Request<'a>, histories: &[History]) -> Self {
        let &Request { horizon, coverage, effort, seed, monitor, .. } = request;
        let calendar_lengths = panel.calendar.season_lengths();
        let detect = || Vec::from_iter(detect_season_length(histories.iter().map(|history| history.values)));
        let mut season_lengths = request.season_lengths.clone().or(calendar_lengths.clone()).unwrap_or_else(detect);
        season_lengths.retain(|&length| length > 1);
        let has_custom_seasons =
            calendar_lengths.is_none_or(|usual| season_lengths.iter().any(|length| !usual.contains(length)));
        Self { panel, horizon, season_lengths, has_custom_seasons, coverage, effort, seed, monitor }
    }

    pub fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.monitor.cancelled(), Cancelled, "the call was cancelled");
        Ok(())
    }
}
