//! How a set of rows is spread over time.

use std::borrow::Cow;

use gbm_base::Result;
use gbm_shard::requests::counts::SketchTimes;
use gbm_shard::{PERIODS, Selection, Together};
use gbm_tree::binning::DEFAULT_MAX_BINS;

use crate::input::BinnedDataset;

/// Up to this fraction of the rows may have times that are mistakes.
const STRAY_FRACTION: f64 = 0.01;

pub(crate) struct Timeline {
    /// The distinct times or, if there are thousands, the first of each run of them. They are in ascending order.
    starts: Vec<Start>,
    /// The latest time of any row, not counting a few that lie far beyond the others.
    pub last_time: f64,
    /// The number of rows that have a time.
    pub rows: usize,
}

#[derive(Clone, Copy)]
struct Start {
    time: f64,
    earlier_rows: usize,
}

impl Timeline {
    pub fn measure(dataset: &BinnedDataset, rows: &Selection) -> Result<Self> {
        let mut timeline = Self { starts: Vec::new(), last_time: f64::NEG_INFINITY, rows: 0 };
        let runs =
            dataset.shard.ask(&SketchTimes { selection: Cow::Borrowed(rows), max_bins: DEFAULT_MAX_BINS })?.runs();
        for run in &runs {
            timeline.starts.push(Start { time: run.values.min, earlier_rows: timeline.rows });
            timeline.rows += run.count;
        }
        // A typing error or a placeholder such as 9999-12-31 must not put every future row within the period.
        let limit = timeline.time_at(1.0 - STRAY_FRACTION) + timeline.span();
        let last_run = runs.iter().rfind(|run| run.values.min <= limit).or(runs.last());
        timeline.last_time = last_run.map_or(f64::NEG_INFINITY, |run| run.values.max);
        Ok(timeline)
    }

    /// Returns the length of time that the rows cover, without a few at each end.
    pub fn span(&self) -> f64 {
        self.time_at(1.0 - STRAY_FRACTION) - self.time_at(STRAY_FRACTION)
    }

    /// Returns the time that `fraction` of the rows come before.
    fn time_at(&self, fraction: f64) -> f64 {
        let passed = self.starts.partition_point(|start| start.earlier_rows as f64 <= fraction * self.rows as f64);
        self.starts[..passed].last().map_or(f64::NAN, |start| start.time)
    }

    /// Returns the number of rows before `time`. It is approximate if there are thousands of distinct times.
    pub fn rows_before(&self, time: f64) -> usize {
        let index = self.starts.partition_point(|start| start.time < time);
        self.starts.get(index).map_or(self.rows, |start| start.earlier_rows)
    }

    /// Returns the times at which up to `count` consecutive periods begin, starting with the latest. Each period has
    /// about `fraction` of the rows and at least one time. At least one time comes before them all.
    pub fn latest_periods(&self, count: usize, fraction: f64) -> Vec<f64> {
        let (mut times, mut end) = (Vec::new(), self.starts.len());
        for period in 1..=count {
            let wanted_rows = (1.0 - fraction * period as f64) * self.rows as f64;
            let error = |&index: &usize| (self.starts[index].earlier_rows as f64 - wanted_rows).abs();
            let Some(index) = (1..end).min_by(|a, b| error(a).total_cmp(&error(b))) else { break };
            times.push(self.starts[index].time);
            end = index;
        }
        times
    }

    /// Divides the rows into up to `count` periods of about the same size, and returns the time at which each but the
    /// first begins.
    pub fn period_starts(&self, count: usize) -> Vec<f64> {
        let mut times = self.latest_periods(count - 1, 1.0 / count as f64);
        times.reverse();
        times
    }

    /// Returns the rule that keeps the rows of each period together.
    pub fn keep_periods_together(&self) -> Together {
        let starts = self.period_starts(PERIODS);
        Together::Periods(std::array::from_fn(|index| starts.get(index).copied().unwrap_or(f64::INFINITY)))
    }
}
