//! A random order of the rows that depends only on a seed and their contents, so every shard agrees on it.

use gbm_base::numeric::math::mix;
use serde::{Deserialize, Serialize};

use crate::state::table::Table;

/// The number of periods in [`Together::Periods`].
pub const PERIODS: usize = 16;

/// Which rows stay together when rows are divided, for validation or for cross fitting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Together {
    /// The copies of a row, in batches of this many. With 1, each copy is alone.
    Copies(u32),
    /// The rows that have the same features, whatever their targets.
    SameFeatures,
    /// The rows of one group: a value of the option `group`, or an entity that training has found.
    Groups,
    /// The rows of one period. These are the times at which each period but the first begins, in ascending order.
    Periods([f64; PERIODS - 1]),
}

/// An order of the rows in which some stay together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RowShuffle {
    pub seed: u64,
    pub together: Together,
}

impl RowShuffle {
    /// Returns the number by which a row sorts in this order. Rows that stay together get the same number.
    #[inline]
    pub(crate) fn key(&self, table: &Table, row: usize) -> u64 {
        let unit = match &self.together {
            &Together::Copies(batch_size) => {
                // Copies have consecutive keys, so this is the key of the first copy in the row's batch.
                let place_in_batch = table.copy_numbers.get(row).map_or(0, |number| number % batch_size);
                table.key(row).wrapping_sub(place_in_batch.into())
            }
            Together::SameFeatures => table.hash_features(row),
            Together::Groups => table.groups()[row].into(),
            // Periods are too few to leave to chance, so they go to the folds in turn.
            Together::Periods(starts) => return table.period(starts, row) as u64,
        };
        mix(mix(self.seed).wrapping_add(unit))
    }
}
