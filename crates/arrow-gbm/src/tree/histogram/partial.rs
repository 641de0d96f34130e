//! Adds rows' packed gradients into the bins of one matrix: the loop where training spends most of its time.
//!
//! Rows are taken in chunks. Each chunk is passed over once for each tile, a few bundles whose bins fit in the
//! first-level cache together. Before the packed sums can overflow they spill into wide ones.

use std::ops::Range;
use std::sync::Arc;

use super::sums::add_words;
use crate::binning::{BinnedColumn, ROW_BYTES, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};
use crate::numeric::simd::{dispatch, opaque, prefetch, prefetch_far};
use crate::tree::partition::Partition;

/// The slots of a narrow bundle. The extra cache line keeps the bundles' first bins out of the same cache sets.
pub(super) const SLOTS: usize = 256 + 8;
const CHUNK_ROWS: usize = 2048;
const TILE_BUNDLES: usize = 16;
const TILE_BINS: usize = 3600;
/// How many rows ahead of its turn a row is fetched.
const AHEAD: usize = 32;

/// The sums of one thread's share of a leaf's rows, over one matrix.
pub(super) struct PartialHistogram {
    /// The slots from one bundle to the next.
    slots: usize,
    tiles: Vec<Range<usize>>,
    packed: Vec<PackedGradient>,
    /// A bound on what any slot of `packed`, or any sum of one bundle's slots, holds.
    load: GradientSum<i64>,
    /// The wide sums of each bundle in turn. Empty until the first spill.
    spilled: Vec<f64>,
}

/// Room for the rows of a chunk and of the next one, and for the first one's words.
pub(super) struct Chunk {
    rows: Vec<u32>,
    words: Vec<PackedGradient>,
    /// The first pass leaves each row here for the later ones.
    copies: Vec<[u8; ROW_BYTES]>,
}

impl Chunk {
    pub fn new(table_rows: usize) -> Self {
        let size = table_rows.min(CHUNK_ROWS);
        Self { rows: vec![0; 2 * size + AHEAD], words: vec![0; size], copies: vec![[0; ROW_BYTES]; size + 2] }
    }
}

/// Where a partial histogram's rows come from.
#[derive(Clone, Copy)]
pub(crate) struct LeafRows<'a> {
    pub table: &'a [Arc<BinnedColumn>],
    pub words: &'a [PackedGradient],
    pub partition: &'a Partition,
    pub leaf: usize,
}

impl<'a> LeafRows<'a> {
    pub(super) fn count(self) -> usize {
        self.partition.count(self.leaf)
    }

    pub(super) fn parts(self) -> impl Iterator<Item = (usize, &'a [u16])> {
        (0..self.partition.blocks()).map(move |block| self.partition.part(block, self.leaf))
    }
}

impl PartialHistogram {
    /// `column_bins` has the bins of each column of the table.
    pub fn new(matrix: &RowMajorBins, column_bins: &[usize]) -> Self {
        let (bins, width) = (matrix.bundles.iter().map(|bundle| bundle.codes()).sum::<usize>(), matrix.bundles.len());
        let count = bins.div_ceil(TILE_BINS).max(width.div_ceil(TILE_BUNDLES)).min(width);
        let tiles = (0..count).map(|tile| tile * width / count..(tile + 1) * width / count).collect();
        let slots = if matrix.stride == 0 { column_bins[matrix.bundles[0].columns[0].0] } else { SLOTS };
        Self { slots, tiles, packed: vec![0; width * slots], load: GradientSum::default(), spilled: Vec::new() }
    }

    /// Starts again, with some [parts](Partition::part) of the leaf's rows, which must ascend.
    pub fn build<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        mut parts: impl Iterator<Item = (usize, &'a [u16])>,
        chunk: &mut Chunk,
    ) {
        for (slots, bundle) in self.packed.chunks_mut(self.slots).zip(&matrix.bundles) {
            slots[..bundle.codes()].fill(0);
        }
        self.spilled.clear();
        self.load = GradientSum::default();

        let (size, mut filled, mut part) = (chunk.words.len(), 0, parts.next());
        while filled > 0 || part.is_some() {
            while let Some((first, offsets)) = part.filter(|_| filled < 2 * size) {
                let (taken, rest) = offsets.split_at(offsets.len().min(2 * size - filled));
                let rows = chunk.rows[filled..].iter_mut().zip(taken);
                rows.for_each(|(row, &offset)| *row = first as u32 + u32::from(offset));
                filled += taken.len();
                part = if rest.is_empty() { parts.next() } else { Some((first, rest)) };
            }
            let count = filled.min(size);
            let words = gather(&chunk.rows[..count], leaf_rows.words, &mut chunk.words);
            self.add(matrix, leaf_rows, &chunk.rows, words, &mut chunk.copies);
            chunk.rows.copy_within(count..filled, 0);
            filled -= count;
        }
    }

    /// `rows` goes on past the last of `words`, for as many again and [`AHEAD`] more. Those are only prefetched.
    fn add(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        rows: &[u32],
        words: &[PackedGradient],
        copies: &mut [[u8; ROW_BYTES]],
    ) {
        let load = dispatch(
            #[inline(always)]
            |_| GradientSum::load(words),
        );
        if !load.fits() {
            let half = words.len() / 2;
            self.add(matrix, leaf_rows, rows, &words[..half], copies);
            return self.add(matrix, leaf_rows, &rows[half..], &words[half..], copies);
        }
        if !(self.load + load).fits() {
            self.spill();
        }
        self.load = self.load + load;
        if let BinnedColumn::Wide(bins) = &*leaf_rows.table[matrix.bundles[0].columns[0].0] {
            for (&row, word) in rows.iter().zip(words) {
                let slot = &mut self.packed[usize::from(bins[row as usize])];
                *slot = slot.wrapping_add(*word);
            }
            return;
        }
        let pass = Pass { matrix, rows, words, all_words: leaf_rows.words };
        for (index, tile) in self.tiles.iter().enumerate() {
            let slots = &mut self.packed.as_chunks_mut().0[tile.clone()];
            macro_rules! of_width {
                ($($width:literal)+) => {
                    match (tile.len(), index) {
                        $(($width, 0) if self.tiles.len() == 1 => pass.first::<$width, true>(slots, copies),
                        ($width, 0) => pass.first::<$width, false>(slots, copies),
                        ($width, _) => pass.later::<$width>(slots, &copies.as_flattened()[tile.start..]),)+
                        _ => unreachable!("a tile has at most {TILE_BUNDLES} lanes"),
                    }
                };
            }
            of_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
    }

    fn spill(&mut self) {
        self.spilled.resize(3 * self.packed.len(), 0.0);
        for (wide, packed) in self.spilled.chunks_mut(3 * self.slots).zip(self.packed.chunks_mut(self.slots)) {
            add_words(wide, 1.0, packed);
            packed.fill(0);
        }
        self.load = GradientSum::default();
    }

    /// The load, unless some sums have spilled.
    pub fn packed_load(&self) -> Option<GradientSum<i64>> {
        self.spilled.is_empty().then_some(self.load)
    }

    /// The packed and the spilled sums of the matrix's `place`th bundle. The second may be empty.
    pub fn bundle(&self, place: usize) -> (&[PackedGradient], &[f64]) {
        let slots = place * self.slots..(place + 1) * self.slots;
        (&self.packed[slots.clone()], self.spilled.get(3 * slots.start..3 * slots.end).unwrap_or_default())
    }
}

/// The words of some ascending rows, copied only if they do not already lie together.
#[inline(never)]
fn gather<'a>(rows: &[u32], all: &'a [PackedGradient], scratch: &'a mut [PackedGradient]) -> &'a [PackedGradient] {
    if let [first, .., last] = *rows
        && (last - first) as usize == rows.len() - 1
    {
        return &all[first as usize..=last as usize];
    }
    scratch.iter_mut().zip(rows).for_each(|(word, &row)| *word = all[row as usize]);
    &scratch[..rows.len()]
}

/// The passes of a matrix's tiles over a chunk.
///
/// A row's bins are read into two registers one turn early, because a load that follows a store may have to wait
/// until that store's address is known.
struct Pass<'a> {
    matrix: &'a RowMajorBins,
    rows: &'a [u32],
    words: &'a [PackedGradient],
    all_words: &'a [PackedGradient],
}

impl Pass<'_> {
    /// Fetches the rows. Unless it is the `ONLY` pass, it copies them, and leaves the next chunk's words to a later one.
    #[inline(never)]
    fn first<const WIDTH: usize, const ONLY: bool>(
        &self,
        slots: &mut [[PackedGradient; SLOTS]],
        copies: &mut [[u8; ROW_BYTES]],
    ) {
        let (slots, bins, stride) = (&mut slots[..WIDTH], self.matrix.rows(), self.matrix.stride);
        let (count, last) = (self.words.len(), bins.len().checked_sub(ROW_BYTES).expect("a matrix has spare bytes"));
        let fetch = |row: u32| -> &[u8; ROW_BYTES] {
            let start = (row as usize * stride).min(last);
            // SAFETY: `start + ROW_BYTES` is at most the length, and the array needs no alignment.
            unsafe { &*bins.as_ptr().add(start).cast() }
        };
        let (following, ahead, later) =
            (&self.rows[1..][..count], &self.rows[AHEAD..][..count], &self.rows[count..][..count]);
        let (words, all_words) = (self.words, self.all_words);
        let (first, copies) = copies[..=count].split_at_mut(1);
        first[0] = *fetch(self.rows[0]);
        let mut next = registers(&first[0]);
        for index in 0..count {
            let fetched = fetch(following[index]);
            let row = std::mem::replace(&mut next, registers(fetched));
            prefetch(bins, ahead[index] as usize * stride);
            if ONLY {
                prefetch_far(all_words, later[index] as usize);
            } else {
                copies[index] = *fetched;
            }
            add_row::<WIDTH>(slots, row, words[index]);
        }
    }

    /// `copies` begins at the tile's first bundle.
    #[inline(never)]
    fn later<const WIDTH: usize>(&self, slots: &mut [[PackedGradient; SLOTS]], copies: &[u8]) {
        let (slots, copies, all_words) = (&mut slots[..WIDTH], copies.as_chunks::<ROW_BYTES>().0, self.all_words);
        let mut next = registers(&copies[0]);
        for ((&word, following), &later) in self.words.iter().zip(&copies[1..]).zip(&self.rows[self.words.len()..]) {
            let row = std::mem::replace(&mut next, registers(following));
            prefetch_far(all_words, later as usize);
            add_row::<WIDTH>(slots, row, word);
        }
    }
}

#[inline(always)]
fn registers(row: &[u8; ROW_BYTES]) -> [u64; 2] {
    let eights = row.as_chunks().0;
    [u64::from_le_bytes(eights[0]), u64::from_le_bytes(eights[1])]
}

/// For each bundle: a load, an add and a store. One shift serves two bundles.
#[inline(always)]
fn add_row<const WIDTH: usize>(slots: &mut [[PackedGradient; SLOTS]], mut row: [u64; 2], word: PackedGradient) {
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
