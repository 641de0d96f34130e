//! Reserves training's memory with the [`Monitor`], which may enforce a memory limit.

use crate::{Monitor, Result, ensure};

/// What a reservation is for. It selects the remedy that the error suggests when the monitor refuses the memory.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Data that is stored for each row.
    Rows,
    /// The scores and gradients of this many outputs.
    Scores(usize),
    /// Data that is stored for each bin, such as histograms.
    Bins,
    /// The trees grown so far.
    Trees,
    /// The steps that a forecast looks ahead, for all its series.
    Forecasts,
    /// The entries of time series, which include the times that have no row.
    Series,
}

/// Memory that the monitor has granted. Dropping the reservation releases it.
pub struct Reservation<'a> {
    monitor: &'a dyn Monitor,
    bytes: usize,
}

impl<'a> Reservation<'a> {
    /// Creates an empty reservation.
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self { monitor, bytes: 0 }
    }

    /// Creates a reservation of `bytes`, or fails if the monitor refuses them.
    pub fn reserve(monitor: &'a dyn Monitor, bytes: usize, purpose: Purpose) -> Result<Self> {
        let mut reservation = Self::new(monitor);
        reservation.grow(bytes, purpose)?;
        Ok(reservation)
    }

    /// Reserves `bytes` more, or fails if the monitor refuses them.
    pub fn grow(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        let describe_need = || {
            let mebibytes = (self.bytes + bytes).div_ceil(1 << 20);
            match purpose {
                Purpose::Rows | Purpose::Scores(1) => {
                    format!("{mebibytes} MiB for its rows. Use fewer rows or features")
                }
                Purpose::Scores(outputs) => {
                    format!(
                        "{mebibytes} MiB to score its rows for {outputs} labels or quantiles. Use fewer, or fewer rows"
                    )
                }
                Purpose::Bins => format!("{mebibytes} MiB for its bins. Lower 'max_bins', or use fewer features"),
                Purpose::Forecasts => {
                    format!("{mebibytes} MiB for its forecasts. Lower 'horizon', or use fewer series")
                }
                Purpose::Series => format!("{mebibytes} MiB for its series. Use fewer series, or a longer step"),
                Purpose::Trees => format!("over {mebibytes} MiB for its trees. Lower 'n_trees' or 'max_leaves'"),
            }
        };
        ensure!(
            self.monitor.reserve(bytes),
            Memory,
            "the memory limit leaves too little: training needs {}.",
            describe_need()
        );
        self.bytes += bytes;
        Ok(())
    }

    /// Grows the reservation to a total of `bytes`, unless it is already that large.
    pub fn grow_to(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        self.grow(bytes.saturating_sub(self.bytes), purpose)
    }

    /// Tries to reserve `bytes` more for an optional speed-up, and returns whether the monitor granted them.
    ///
    /// The request succeeds only if as much memory stays free as the whole reservation then holds.
    pub fn try_grow_with_margin(&mut self, bytes: usize) -> bool {
        let margin = self.bytes + bytes;
        let is_granted = self.monitor.reserve(bytes + margin);
        if is_granted {
            self.monitor.release(margin);
            self.bytes += bytes;
        }
        is_granted
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.monitor.release(self.bytes);
    }
}
