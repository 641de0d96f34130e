//! Partitions rows without vector instructions, by any test. The AVX2 kernel also uses this for its last few rows.

use std::ops::Range;

use super::scratch::{SCRATCH, Scratch};

/// Moves the rows that go left to the front, and keeps both sides in order. Returns the number of left rows.
#[inline(always)]
pub(super) fn partition(rows: &mut [u16], goes_left: impl Fn(u16) -> bool) -> usize {
    SCRATCH.with_borrow_mut(|Scratch { right_rows, .. }| {
        let (count, mut left_count) = (rows.len(), 0);
        for start in (0..count).step_by(64) {
            let indices = start..count.min(start + 64);
            let sides = rows[indices.clone()].iter().rev().fold(0, |bits, &row| 2 * bits + u64::from(goes_left(row)));
            left_count = move_each(rows, right_rows, indices, left_count, sides);
        }
        rows[left_count..].copy_from_slice(&right_rows[..count - left_count]);
        left_count
    })
}

/// Moves the rows at `indices`, given a bit in `sides` for each one. Returns the new number of left rows.
///
/// Each row is written to both sides, so that there is no branch to mispredict.
#[inline(always)]
pub(super) fn move_each(
    rows: &mut [u16],
    right_rows: &mut [u16],
    indices: Range<usize>,
    mut left_count: usize,
    mut sides: u64,
) -> usize {
    for index in indices {
        let row = rows[index];
        (rows[left_count], right_rows[index - left_count]) = (row, row);
        left_count += (sides & 1) as usize;
        sides >>= 1;
    }
    left_count
}
