//! Adds packed gradients to the histogram of one tile, reading the bins from a row-major copy. The exact learner spends
//! most of its time in these loops.
//!
//! A tile is a few neighbouring bundles whose histograms fit in the first-level cache together. Each row's bins are
//! read into two registers one iteration early, because a load that follows a store may have to wait until the store's
//! address is known.

use gbm_base::numeric::simd::{dispatch, opaque, prefetch, prefetch_far};

use crate::binning::RowMajorBins;
use crate::loss::gradients::PackedGradient;

/// The number of histogram slots for a narrow bundle: one for each code, plus a cache line of padding. The padding
/// keeps different bundles' first slots out of the same cache sets.
pub(super) const BUNDLE_SLOTS: usize = 256 + 8;
pub(super) const MAX_TILE_BUNDLES: usize = 16;
/// A row is prefetched from memory this many rows before it is added.
pub(super) const FAR_AHEAD: usize = 96;
/// A row is prefetched from the second-level cache this many rows before it is added.
const NEAR_AHEAD: usize = 8;

/// The histogram of each bundle in a tile.
type Slots = [[PackedGradient; BUNDLE_SLOTS]];

/// The rows of a chunk. The chunk has as many rows as there are gradients passed beside this.
#[derive(Clone, Copy)]
pub(super) enum ChunkRows<'a> {
    /// Consecutive rows, starting at this one.
    Consecutive(usize),
    /// Listed rows. For prefetching, the list continues past the chunk by the chunk's length plus [`FAR_AHEAD`].
    Listed(&'a [u32]),
}

impl ChunkRows<'_> {
    pub fn skip(self, count: usize) -> Self {
        match self {
            Self::Consecutive(first) => Self::Consecutive(first + count),
            Self::Listed(rows) => Self::Listed(&rows[count..]),
        }
    }
}

/// Returns the highest of some row numbers. One check against it replaces a bounds check for each row.
#[inline(always)]
pub(super) fn highest_row(rows: &[u32]) -> usize {
    dispatch(
        #[inline(always)]
        |_| rows.iter().fold(0, |highest, &row| row.max(highest)),
    ) as usize
}

/// A chunk of rows that is added to each of a matrix's tiles in turn. The first tile's pass prefetches the chunk's rows
/// from memory, and the last tile's pass prefetches the next chunk's gradients.
pub(super) struct RowMajorChunk<'a> {
    matrix: &'a RowMajorBins,
    rows: ChunkRows<'a>,
    /// The highest listed row whose bins are read, which includes the row after the chunk.
    highest_row: usize,
    /// The gradients of the chunk's rows.
    gradients: &'a [PackedGradient],
    /// The gradients of all the table's rows, which are only prefetched.
    all_gradients: &'a [PackedGradient],
}

impl<'a> RowMajorChunk<'a> {
    /// Scans the chunk for its highest row, which every tile's pass then relies on.
    pub fn prepare(
        matrix: &'a RowMajorBins,
        rows: ChunkRows<'a>,
        gradients: &'a [PackedGradient],
        all_gradients: &'a [PackedGradient],
    ) -> Self {
        let highest_row = match rows {
            ChunkRows::Consecutive(_) => 0,
            ChunkRows::Listed(rows) => highest_row(&rows[..=gradients.len()]),
        };
        Self { matrix, rows, highest_row, gradients, all_gradients }
    }

    /// Adds the chunk to the tile that starts at the bundle `first`.
    pub fn add_to_tile(&self, slots: &mut Slots, first: usize) {
        let (bins, is_last) = (&self.matrix.rows()[first..], first + slots.len() == self.matrix.bundles.len());
        macro_rules! match_width {
            ($($width:literal)+) => {
                match (slots.len(), self.rows) {
                    $(($width, ChunkRows::Consecutive(row)) => self.add_consecutive::<$width>(slots, bins, row),
                    ($width, ChunkRows::Listed(rows)) => match (first, is_last) {
                        (0, true) => self.add_listed::<$width, true, true>(slots, bins, rows),
                        (0, false) => self.add_listed::<$width, true, false>(slots, bins, rows),
                        (_, true) => self.add_listed::<$width, false, true>(slots, bins, rows),
                        _ => self.add_listed::<$width, false, false>(slots, bins, rows),
                    },)+
                    _ => unreachable!("a tile has at most {MAX_TILE_BUNDLES} bundles"),
                }
            };
        }
        match_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    }

    #[inline(never)]
    fn add_consecutive<const WIDTH: usize>(&self, slots: &mut Slots, bins: &[u8], first: usize) {
        let (slots, stride, gradients) = (&mut slots[..WIDTH], self.matrix.stride, self.gradients);
        let bins = &bins[first * stride..][..gradients.len() * stride + WIDTH];
        // SAFETY: `start` is at most the start of the row after the chunk, and `bins` has `WIDTH` bytes from there.
        let fetch = |start: usize| unsafe { load_row::<WIDTH>(bins, start) };
        let (mut next, mut start) = (fetch(0), 0);
        for &packed in gradients {
            start += stride;
            let row = std::mem::replace(&mut next, fetch(start));
            prefetch(bins, start + 2_048);
            add_row::<WIDTH>(slots, row, packed);
        }
    }

    #[inline(never)]
    fn add_listed<const WIDTH: usize, const PREFETCH_ROWS: bool, const PREFETCH_GRADIENTS: bool>(
        &self,
        slots: &mut Slots,
        bins: &[u8],
        rows: &[u32],
    ) {
        let (slots, stride, gradients, all_gradients) =
            (&mut slots[..WIDTH], self.matrix.stride, self.gradients, self.all_gradients);
        let (count, rows) = (gradients.len(), &rows[..2 * gradients.len() + FAR_AHEAD]);
        assert!(self.highest_row * stride + WIDTH <= bins.len());
        // SAFETY: every index below is less than `2 * count + FAR_AHEAD`, which is the length of `rows`.
        let row_at = |index: usize| unsafe { *rows.get_unchecked(index) as usize };
        // SAFETY: the chunk's rows, and the row after them, are at most `highest_row`, which the assertion checked.
        let fetch = |index: usize| unsafe { load_row::<WIDTH>(bins, row_at(index) * stride) };
        let mut next = fetch(0);
        for (index, &packed) in gradients.iter().enumerate() {
            let row = std::mem::replace(&mut next, fetch(index + 1));
            prefetch(bins, row_at(index + NEAR_AHEAD) * stride);
            if PREFETCH_ROWS {
                prefetch_far(bins, row_at(index + FAR_AHEAD) * stride);
            }
            if PREFETCH_GRADIENTS {
                prefetch_far(all_gradients, row_at(index + count));
            }
            add_row::<WIDTH>(slots, row, packed);
        }
    }
}

/// Loads a row's `WIDTH` bins into two words. It reads no later byte, which might be in a cache line not yet fetched.
///
/// # Safety
/// `bins` must have `WIDTH` bytes from `start` on.
#[inline(always)]
unsafe fn load_row<const WIDTH: usize>(bins: &[u8], start: usize) -> [u64; 2] {
    // SAFETY: the caller guarantees that the bytes exist, and an array of bytes needs no alignment.
    let bins = unsafe { &*bins.as_ptr().add(start).cast::<[u8; WIDTH]>() };
    if let Some((first, last)) = bins.first_chunk().zip(bins.last_chunk()) {
        return [u64::from_le_bytes(*first), u64::from_le_bytes(*last).unbounded_shr(8 * (16 - WIDTH as u32))];
    }
    let mut padded = [0; 8];
    padded[..WIDTH].copy_from_slice(bins);
    [u64::from_le_bytes(padded), 0]
}

/// Adds a row's gradient to one slot of each bundle. Each bundle costs a load, an add and a store, and two bundles
/// share one shift.
#[inline(always)]
fn add_row<const WIDTH: usize>(slots: &mut Slots, mut row: [u64; 2], packed: PackedGradient) {
    let mut add = |bundle: usize, bin: u64| {
        if bundle < WIDTH {
            let slot = &mut slots[bundle][usize::from(bin as u8)];
            *slot = slot.wrapping_add(packed);
        }
    };
    // This is unrolled by a macro, because the compiler does not unroll a loop that contains `opaque`.
    macro_rules! pairs {
        ($($bundle:literal)+) => {$(
            add($bundle, row[$bundle / 8]);
            add($bundle + 1, row[$bundle / 8] >> 8);
            if $bundle % 8 < 6 && $bundle + 2 < WIDTH {
                row[$bundle / 8] = opaque(row[$bundle / 8] >> 16);
            }
        )+};
    }
    pairs!(0 2 4 6 8 10 12 14);
}
