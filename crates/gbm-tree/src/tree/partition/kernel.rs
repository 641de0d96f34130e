//! Partitions one leaf's rows by a narrow column, with the best instruction set that the processor has.
//!
//! Every kernel finds the sides of many rows before it moves any of them. Otherwise each load would follow a store
//! whose address depends on the previous load, and no processor overlaps those well.

use gbm_base::numeric::simd::{Level, level, prefetch};

use super::leaf_bins::LeafBins;
use super::portable;
#[cfg(target_arch = "x86_64")]
use super::scratch::SCRATCH;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};

/// Moves the rows whose bins go left to the front, and keeps both sides in order. Returns the number of left rows.
pub(super) fn partition_narrow(leaf: LeafBins, goes_left: &[bool]) -> usize {
    let goes_left: &[bool; 256] = goes_left.first_chunk().expect("a split has a side for every byte");
    match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => SCRATCH.with_borrow_mut(|scratch| {
            // SAFETY: `level` has detected these AVX-512 features on this processor.
            unsafe { avx512::partition_narrow(leaf, scratch, goes_left) }
        }),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => SCRATCH.with_borrow_mut(|scratch| {
            // SAFETY: `level` has detected these AVX2 features on this processor.
            unsafe { avx2::partition_narrow(leaf, scratch, goes_left) }
        }),
        Level::Portable => {
            let (rows, bins) = leaf.into_parts();
            // Each row of a small leaf is in a different cache line, so prefetch them to overlap the misses.
            if rows.len() * 32 < bins.len() {
                rows.iter().take(128).for_each(|&row| prefetch(bins, row.into()));
            }
            portable::partition(rows, |row| goes_left[usize::from(bins[usize::from(row)])])
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tree::partition::{MAX_BLOCK_ROWS, RowOrder};

    #[test]
    fn every_instruction_set_matches_a_stable_partition() {
        let mut random = fastrand::Rng::with_seed(4);
        for case in 0..400 {
            let length = [1, 64, 1000, MAX_BLOCK_ROWS - 5, MAX_BLOCK_ROWS][case % 5];
            let bins: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let goes_left: Vec<bool> = (0..256).map(|_| random.bool()).collect();
            let (density, gap) = (random.f64().powi(4) * 1.2, random.u16(..length as u16));
            let is_present = |row: &u16| random.f64() < density && !(gap..gap + gap / 8).contains(row);
            let rows: Vec<u16> = (0..length as u16).filter(is_present).collect();
            let mut present = vec![false; length];
            rows.iter().for_each(|&row| present[row as usize] = true);
            let (left_rows, right_rows): (Vec<u16>, Vec<u16>) =
                rows.iter().partition(|&&row| goes_left[bins[row as usize] as usize]);
            gbm_base::numeric::simd::forced::on_each_level(|| {
                let mut order = RowOrder::new(length);
                order.reset_to_sample(&mut RowOrder::new(length), |row| present[row]);
                order.split_by_bins(0, &bins, &goes_left);
                assert_eq!([order.rows(0), order.rows(1)], [&left_rows, &right_rows]);
            });
        }
    }
}
