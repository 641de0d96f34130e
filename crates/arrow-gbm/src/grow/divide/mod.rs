//! Moves the rows that go left to the front of their range, keeping both sides in order.
//!
//! Sides are found for 64 rows before any of them moves. Otherwise each load would follow a store whose address
//! depends on the load before, and no processor overlaps those well.

#[cfg(target_arch = "x86_64")]
mod compress;

use std::cell::RefCell;

use crate::simd::{Isa, Level, dispatch, prefetch};

/// Row numbers are below this.
pub(super) const MOST_ROWS: usize = 1 << 15;

/// What a thread needs while it divides rows. Each part is longer than its contents by what a vector may overrun.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
struct Room {
    /// The rows that go right.
    spare: Vec<u16>,
    /// The side of each row of the column, and of each row of the leaf.
    bits: Vec<u64>,
    sides: Vec<u16>,
}

thread_local! {
    static ROOM: RefCell<Room> = RefCell::new(Room {
        spare: vec![0; MOST_ROWS + 16],
        bits: vec![0; MOST_ROWS / 64 + 16],
        sides: vec![0; MOST_ROWS / 16],
    });
}

/// [`divide`] by a narrow column. `rows` are ascending indexes into `bins`.
pub(super) fn narrow(rows: &mut [u16], bins: &[u8], left: &[bool]) -> usize {
    let left: &[bool; 256] = left.first_chunk().expect("a cut has a side for each byte");
    #[cfg(target_arch = "x86_64")]
    if crate::simd::level() == Level::Avx512 {
        // SAFETY: the machine has the level's features.
        return ROOM.with_borrow_mut(|room| unsafe { compress::narrow(rows, room, bins, left) });
    }
    // A small leaf's rows are each in a cache line of their own, so a miss apiece would go unhidden.
    if rows.len() * 32 < bins.len() {
        rows.iter().take(128).for_each(|&row| prefetch(bins, row.into()));
    }
    assert!(rows.last().is_none_or(|&last| usize::from(last) < bins.len()));
    divide(rows, |row| {
        // SAFETY: a shard's rows are all below its length, which is that of `bins`.
        left[usize::from(unsafe { *bins.get_unchecked(usize::from(row)) })]
    })
}

/// Divides the rows, and counts those that go left.
#[inline(always)]
pub(super) fn divide(rows: &mut [u16], goes_left: impl Fn(u16) -> bool) -> usize {
    ROOM.with_borrow_mut(|room| divide_with(rows, &mut room.spare, goes_left))
}

#[inline(always)]
fn divide_with(rows: &mut [u16], spare: &mut [u16], goes_left: impl Fn(u16) -> bool) -> usize {
    let mut kept = 0;
    dispatch(
        #[inline(always)]
        |isa| {
            for start in (0..rows.len()).step_by(64) {
                let (block, mut sides) = (&rows[start..rows.len().min(start + 64)], 0);
                let (eights, rest) = block.as_chunks::<8>();
                for (index, eight) in eights.iter().enumerate() {
                    sides |=
                        eight.iter().rev().fold(0, |bits, &row| 2 * bits + u64::from(goes_left(row))) << (8 * index);
                }
                for (index, &row) in rest.iter().enumerate() {
                    sides |= u64::from(goes_left(row)) << (8 * eights.len() + index);
                }
                let (whole, end) = (start + 8 * eights.len(), start + block.len());
                for at in (start..whole).step_by(8) {
                    move_eight(isa, rows, spare, at, kept, sides as u8);
                    kept += (sides as u8).count_ones() as usize;
                    sides >>= 8;
                }
                kept = move_each(rows, spare, whole..end, kept, sides);
            }
        },
    );
    let moved = rows.len() - kept;
    rows[kept..].copy_from_slice(&spare[..moved]);
    kept
}

/// Writes each row to both sides, so that there is no branch to mispredict. Returns the new count of left rows.
#[inline(always)]
fn move_each(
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

/// As [`move_each`] for the eight rows from `at`, with one shuffle for each side.
#[inline(always)]
fn move_eight(isa: Isa, rows: &mut [u16], spare: &mut [u16], at: usize, kept: usize, sides: u8) {
    if isa.level() == Level::Portable {
        move_each(rows, spare, at..at + 8, kept, sides.into());
        return;
    }
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::{cast, pod_read_unaligned};

        /// For each set of eight rows, the bytes that bring its members to the front.
        static SHUFFLES: [[u8; 16]; 256] = {
            let (mut shuffles, mut index) = ([[0; 16]; 256], 0_usize);
            while index < 256 * 8 {
                let (set, row) = (index / 8, index % 8);
                let place = (set & ((1 << row) - 1)).count_ones() as usize;
                (shuffles[set][2 * place], shuffles[set][2 * place + 1]) = (2 * row as u8, 2 * row as u8 + 1);
                index += 1;
            }
            shuffles
        };
        let eight = pod_read_unaligned(bytemuck::cast_slice(&rows[at..at + 8]));
        // SAFETY: every level but the portable one has SSSE3.
        let pick = |set: u8| unsafe { std::arch::x86_64::_mm_shuffle_epi8(eight, cast(SHUFFLES[usize::from(set)])) };
        let (left, right): ([u16; 8], [u16; 8]) = (cast(pick(sides)), cast(pick(!sides)));
        rows[kept..kept + 8].copy_from_slice(&left);
        spare[at - kept..][..8].copy_from_slice(&right);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_instruction_set_divides_as_a_filter_would() {
        let mut random = fastrand::Rng::with_seed(4);
        for case in 0..400 {
            let length = [1, 64, 1000, MOST_ROWS - 5, MOST_ROWS][case % 5];
            let bins: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let left: Vec<bool> = (0..256).map(|_| random.bool()).collect();
            let (share, gap) = (random.f64().powi(4) * 1.2, random.u16(..length as u16));
            let is_present = |row: &u16| random.f64() < share && !(gap..gap + gap / 8).contains(row);
            let rows: Vec<u16> = (0..length as u16).filter(is_present).collect();
            let (first, second): (Vec<u16>, Vec<u16>) =
                rows.iter().partition(|&&row| left[bins[row as usize] as usize]);
            crate::simd::forced::on_each(|| {
                let mut divided = rows.clone();
                assert_eq!(narrow(&mut divided, &bins, &left), first.len());
                assert_eq!(divided, [&first[..], &second[..]].concat());
            });
        }
    }
}
