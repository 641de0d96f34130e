//! Accounts for training's memory with the [`Monitor`].

use crate::{Monitor, Result, ensure};

/// What memory is for, and how a user can make training need less of it.
#[derive(Clone, Copy)]
pub enum Purpose {
    Rows,
    /// The scores and gradients of this many outputs.
    Scores(usize),
    Bins,
    Trees,
}

/// Bytes that the monitor has granted. They go back when this is dropped.
pub struct Reservation<'a> {
    monitor: &'a dyn Monitor,
    bytes: usize,
}

impl<'a> Reservation<'a> {
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self { monitor, bytes: 0 }
    }

    /// A reservation of bytes that training cannot do without.
    pub fn of(monitor: &'a dyn Monitor, bytes: usize, purpose: Purpose) -> Result<Self> {
        let mut reservation = Self::new(monitor);
        reservation.grow(bytes, purpose)?;
        Ok(reservation)
    }

    /// Takes bytes that training cannot do without.
    pub fn grow(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        let needed = || {
            let size = (self.bytes + bytes).div_ceil(1 << 20);
            match purpose {
                Purpose::Rows | Purpose::Scores(1) => format!("{size} MiB for its rows. Use fewer rows or features"),
                Purpose::Scores(outputs) => {
                    format!("{size} MiB to score its rows for {outputs} labels or quantiles. Use fewer, or fewer rows")
                }
                Purpose::Bins => format!("{size} MiB for its bins. Lower 'max_bins', or use fewer features"),
                Purpose::Trees => format!("over {size} MiB for its trees. Lower 'n_trees' or 'max_leaves'"),
            }
        };
        ensure!(
            self.monitor.reserve(bytes),
            Memory,
            "the memory limit leaves too little: training needs {}.",
            needed()
        );
        self.bytes += bytes;
        Ok(())
    }

    /// Grows to so many bytes, unless it has them.
    pub fn grow_to(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        self.grow(bytes.saturating_sub(self.bytes), purpose)
    }

    /// Takes bytes that only save time. They must leave as many free as this reservation then has.
    pub fn grow_if_plenty(&mut self, bytes: usize) -> bool {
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
