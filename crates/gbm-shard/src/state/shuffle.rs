//! A random order of the rows that depends only on a seed and their contents, so every shard agrees on it.

use gbm_base::numeric::math::mix;
use serde::{Deserialize, Serialize};

use crate::state::table::Table;

/// A random order in which each group stays together or, without groups, the copies of a row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RowShuffle {
    pub seed: u64,
    /// The copies of a row stay together in batches of this many. With 1, each copy is shuffled alone.
    pub copies_together: u32,
}

impl RowShuffle {
    /// Returns the number by which a row sorts in this order. Rows that stay together get the same number.
    #[inline]
    pub(crate) fn key(self, table: &Table, row: usize) -> u64 {
        let unit = match (&table.metadata.group, &table.metadata.keys, table.copy_numbers.get(row)) {
            (Some(group), ..) => group[row].into(),
            // Copies have consecutive keys, so this is the key of the first copy in the row's batch.
            (_, Some(keys), Some(&copy_number)) => keys[row].wrapping_sub((copy_number % self.copies_together).into()),
            (_, keys, _) => keys.as_ref().map_or(0, |keys| keys[row]),
        };
        mix(mix(self.seed).wrapping_add(unit))
    }
}
