//! Moves the rows that go left to the front of their range, keeping both sides in order.
//!
//! Sides are found for many rows before any of them moves. Otherwise each load would follow a store whose address
//! depends on the load before, and no processor overlaps those well.

use gbm_base::numeric::simd::{Level, level, prefetch};

use super::order::LeafBins;
use super::scratch::{SCRATCH, Scratch};
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};

/// [`partition`] by a narrow column.
pub(super) fn narrow(leaf: LeafBins, left: &[bool]) -> usize {
    let left: &[bool; 256] = left.first_chunk().expect("a cut has a side for each byte");
    match level() {
        // SAFETY: the machine has the level's features.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => SCRATCH.with_borrow_mut(|scratch| unsafe { avx512::narrow(leaf, scratch, left) }),
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => SCRATCH.with_borrow_mut(|scratch| unsafe { avx2::narrow(leaf, scratch, left) }),
        Level::Portable => {
            let (rows, bins) = leaf.into_parts();
            // A small leaf's rows are each in a cache line of their own, so a miss apiece would go unhidden.
            if rows.len() * 32 < bins.len() {
                rows.iter().take(128).for_each(|&row| prefetch(bins, row.into()));
            }
            partition(rows, |row| left[usize::from(bins[usize::from(row)])])
        }
    }
}

/// Partitions the rows, and counts those that go left.
#[inline(always)]
pub(super) fn partition(rows: &mut [u16], goes_left: impl Fn(u16) -> bool) -> usize {
    SCRATCH.with_borrow_mut(|Scratch { spare, .. }| {
        let (count, mut kept) = (rows.len(), 0);
        for start in (0..count).step_by(64) {
            let stretch = start..count.min(start + 64);
            let sides = rows[stretch.clone()].iter().rev().fold(0, |bits, &row| 2 * bits + u64::from(goes_left(row)));
            kept = move_each(rows, spare, stretch, kept, sides);
        }
        rows[kept..].copy_from_slice(&spare[..count - kept]);
        kept
    })
}

/// Writes each row to both sides, so that there is no branch to mispredict. Returns the new count of left rows.
#[inline(always)]
pub(super) fn move_each(
    rows: &mut [u16],
    spare: &mut [u16],
    at: std::ops::Range<usize>,
    mut kept: usize,
    mut sides: u64,
) -> usize {
    for index in at {
        let row = rows[index];
        (rows[kept], spare[index - kept]) = (row, row);
        kept += (sides & 1) as usize;
        sides >>= 1;
    }
    kept
}

#[cfg(test)]
mod tests {
    use crate::tree::partition::{MAX_ROWS, RowOrder};

    #[test]
    fn each_instruction_set_partitions_as_a_filter_would() {
        let mut random = fastrand::Rng::with_seed(4);
        for case in 0..400 {
            let length = [1, 64, 1000, MAX_ROWS - 5, MAX_ROWS][case % 5];
            let bins: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let left: Vec<bool> = (0..256).map(|_| random.bool()).collect();
            let (share, gap) = (random.f64().powi(4) * 1.2, random.u16(..length as u16));
            let is_present = |row: &u16| random.f64() < share && !(gap..gap + gap / 8).contains(row);
            let rows: Vec<u16> = (0..length as u16).filter(is_present).collect();
            let mut present = vec![false; length];
            rows.iter().for_each(|&row| present[row as usize] = true);
            let (first, second): (Vec<u16>, Vec<u16>) =
                rows.iter().partition(|&&row| left[bins[row as usize] as usize]);
            gbm_base::numeric::simd::forced::on_each(|| {
                let mut order = RowOrder::new(length);
                order.reset_to(&mut RowOrder::new(length), |row| present[row]);
                order.split_by_bins(0, &bins, &left);
                assert_eq!([order.rows(0), order.rows(1)], [&first, &second]);
            });
        }
    }
}
