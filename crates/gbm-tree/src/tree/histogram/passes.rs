//! Adds rows' packed gradients into the bins of one tile: the loops where training spends most of its time.
//!
//! A row's bins are read into two registers one turn early, because a load that follows a store may have to wait
//! until that store's address is known.

use gbm_base::numeric::simd::{dispatch, opaque, prefetch, prefetch_far};

use crate::binning::RowMajorBins;
use crate::loss::gradients::PackedGradient;

/// The slots of a narrow bundle. The extra cache line keeps the bundles' first bins out of the same cache sets.
pub(super) const SLOTS: usize = 256 + 8;
/// The most bundles in a tile.
pub(super) const TILE_BUNDLES: usize = 16;
/// How many rows ahead of its turn a row is fetched from memory, and from the second-level cache.
pub(super) const FAR_AHEAD: usize = 96;
const NEAR_AHEAD: usize = 8;

type Slots = [[PackedGradient; SLOTS]];

/// The rows of a chunk.
#[derive(Clone, Copy)]
pub(super) enum ChunkRows<'a> {
    /// All from this one on.
    From(usize),
    /// The list goes on past the chunk, for as many again and [`FAR_AHEAD`] more. Those are only prefetched.
    Listed(&'a [u32]),
}

impl ChunkRows<'_> {
    pub fn skip(self, count: usize) -> Self {
        match self {
            Self::From(first) => Self::From(first + count),
            Self::Listed(rows) => Self::Listed(&rows[count..]),
        }
    }
}

/// A chunk, which each of a matrix's tiles passes over. The first pass brings its rows from memory, and the last one
/// the next chunk's words.
pub(super) struct Pass<'a> {
    matrix: &'a RowMajorBins,
    rows: ChunkRows<'a>,
    /// The highest of the listed rows that are read.
    highest: usize,
    words: &'a [PackedGradient],
    all_words: &'a [PackedGradient],
}

impl<'a> Pass<'a> {
    pub fn new(
        matrix: &'a RowMajorBins,
        rows: ChunkRows<'a>,
        words: &'a [PackedGradient],
        all_words: &'a [PackedGradient],
    ) -> Self {
        let highest = match rows {
            ChunkRows::From(_) => 0,
            ChunkRows::Listed(rows) => dispatch(
                #[inline(always)]
                |_| rows[..=words.len()].iter().fold(0, |highest, &row| row.max(highest)),
            ),
        };
        Self { matrix, rows, highest: highest as usize, words, all_words }
    }

    /// Adds the chunk to a tile that begins at the bundle `first`.
    pub fn add(&self, slots: &mut Slots, first: usize) {
        let (bins, is_last) = (&self.matrix.rows()[first..], first + slots.len() == self.matrix.bundles.len());
        macro_rules! of_width {
            ($($width:literal)+) => {
                match (slots.len(), self.rows) {
                    $(($width, ChunkRows::From(row)) => self.consecutive::<$width>(slots, bins, row),
                    ($width, ChunkRows::Listed(rows)) => match (first, is_last) {
                        (0, true) => self.scattered::<$width, true, true>(slots, bins, rows),
                        (0, false) => self.scattered::<$width, true, false>(slots, bins, rows),
                        (_, true) => self.scattered::<$width, false, true>(slots, bins, rows),
                        _ => self.scattered::<$width, false, false>(slots, bins, rows),
                    },)+
                    _ => unreachable!("a tile has at most {TILE_BUNDLES} bundles"),
                }
            };
        }
        of_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    }

    #[inline(never)]
    fn consecutive<const WIDTH: usize>(&self, slots: &mut Slots, bins: &[u8], first: usize) {
        let (slots, stride, words) = (&mut slots[..WIDTH], self.matrix.stride, self.words);
        let bins = &bins[first * stride..][..words.len() * stride + WIDTH];
        // SAFETY: no start is past that of the row after the last.
        let fetch = |start: usize| unsafe { registers::<WIDTH>(bins, start) };
        let (mut next, mut start) = (fetch(0), 0);
        for &word in words {
            start += stride;
            let row = std::mem::replace(&mut next, fetch(start));
            prefetch(bins, start + 2_048);
            add_row::<WIDTH>(slots, row, word);
        }
    }

    #[inline(never)]
    fn scattered<const WIDTH: usize, const FETCHES_ROWS: bool, const FETCHES_WORDS: bool>(
        &self,
        slots: &mut Slots,
        bins: &[u8],
        rows: &[u32],
    ) {
        let (slots, stride, words, all_words) = (&mut slots[..WIDTH], self.matrix.stride, self.words, self.all_words);
        let (count, rows) = (words.len(), &rows[..2 * words.len() + FAR_AHEAD]);
        assert!(self.highest * stride + WIDTH <= bins.len());
        // SAFETY: no place below is past the length of `rows`.
        let row_at = |index: usize| unsafe { *rows.get_unchecked(index) as usize };
        // SAFETY: the chunk's rows, and the one after them, are at most `highest`.
        let fetch = |index: usize| unsafe { registers::<WIDTH>(bins, row_at(index) * stride) };
        let mut next = fetch(0);
        for (index, &word) in words.iter().enumerate() {
            let row = std::mem::replace(&mut next, fetch(index + 1));
            prefetch(bins, row_at(index + NEAR_AHEAD) * stride);
            if FETCHES_ROWS {
                prefetch_far(bins, row_at(index + FAR_AHEAD) * stride);
            }
            if FETCHES_WORDS {
                prefetch_far(all_words, row_at(index + count));
            }
            add_row::<WIDTH>(slots, row, word);
        }
    }
}

/// A row's bins. No byte after them is read, since it may lie in a cache line that nothing has fetched.
///
/// # Safety
/// There must be `WIDTH` bytes from `start` on.
#[inline(always)]
unsafe fn registers<const WIDTH: usize>(bins: &[u8], start: usize) -> [u64; 2] {
    // SAFETY: the caller vouches for the bytes, and an array of bytes needs no alignment.
    let bins = unsafe { &*bins.as_ptr().add(start).cast::<[u8; WIDTH]>() };
    if let Some((first, last)) = bins.first_chunk().zip(bins.last_chunk()) {
        return [u64::from_le_bytes(*first), u64::from_le_bytes(*last).unbounded_shr(8 * (16 - WIDTH as u32))];
    }
    let mut padded = [0; 8];
    padded[..WIDTH].copy_from_slice(bins);
    [u64::from_le_bytes(padded), 0]
}

/// For each bundle: a load, an add and a store. One shift serves two bundles.
#[inline(always)]
fn add_row<const WIDTH: usize>(slots: &mut Slots, mut row: [u64; 2], word: PackedGradient) {
    let mut add = |bundle: usize, bin: u64| {
        if bundle < WIDTH {
            let slot = &mut slots[bundle][usize::from(bin as u8)];
            *slot = slot.wrapping_add(word);
        }
    };
    // The compiler would not unroll a loop with `opaque` in it.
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
