//! Orders rows at random.

use gbm_base::numeric::math::mix;
use serde::{Deserialize, Serialize};

use crate::state::table::Table;

/// A way to deal rows out at random. Copies of a row stay together in runs of `copies`, and so does each group.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RowShuffle {
    pub seed: u64,
    pub copies_together: u32,
}

impl RowShuffle {
    /// A number that looks random, and is the same for rows that stay together.
    #[inline]
    pub fn key(self, table: &Table, row: usize) -> u64 {
        let unit = match (&table.dataset.group, &table.dataset.keys, table.copies.get(row)) {
            (Some(group), ..) => group[row].into(),
            (_, Some(keys), Some(&copy)) => keys[row].wrapping_sub((copy % self.copies_together).into()),
            (_, keys, _) => keys.as_ref().map_or(0, |keys| keys[row]),
        };
        mix(mix(self.seed).wrapping_add(unit))
    }
}
