//! Sums some of a leaf's rows into the bins of one matrix.
//!
//! Rows are taken in chunks. Each chunk is passed over once for each tile, a few bundles whose bins fit in the
//! first-level cache together. Before the packed sums can overflow they spill into wide ones.

use std::ops::Range;
use std::sync::Arc;

use gbm_base::numeric::simd::{dispatch, prefetch_far};

use super::passes::{ChunkRows, FAR_AHEAD, Pass, SLOTS, TILE_BUNDLES};
use super::sums::add_words;
use crate::binning::{BinnedColumn, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};
use crate::tree::partition::Partition;

pub(super) const CHUNK_ROWS: usize = 2048;
const TILE_BINS: usize = 3600;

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
}

impl Chunk {
    pub fn new(table_rows: usize) -> Self {
        let size = table_rows.min(CHUNK_ROWS);
        Self { rows: vec![0; 2 * size + FAR_AHEAD], words: vec![0; size] }
    }
}

/// Where a partial histogram's rows come from.
#[derive(Clone, Copy)]
pub struct LeafRows<'a> {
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
        let slots = if matrix.stride == 0 { column_bins[matrix.bundles[0].columns[0].0].max(SLOTS) } else { SLOTS };
        Self { slots, tiles, packed: vec![0; width * slots], load: GradientSum::default(), spilled: Vec::new() }
    }

    /// Starts again, with some [parts](Partition::part) of the leaf's rows, which must ascend.
    pub fn build<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        parts: impl Iterator<Item = (usize, &'a [u16])>,
        chunk: &mut Chunk,
    ) {
        for (slots, bundle) in self.packed.chunks_mut(self.slots).zip(&matrix.bundles) {
            slots[..bundle.codes()].fill(0);
        }
        self.spilled.clear();
        self.load = GradientSum::default();
        match leaf_rows.count() == leaf_rows.words.len() {
            true => self.add_ranges(matrix, leaf_rows, parts),
            false => self.add_lists(matrix, leaf_rows, parts, chunk),
        }
    }

    /// For a leaf that has all the rows.
    fn add_ranges<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        parts: impl Iterator<Item = (usize, &'a [u16])>,
    ) {
        let range = |(first, offsets): (usize, &[u16])| {
            offsets.first().map(|&offset| first + usize::from(offset)).map(|start| start..start + offsets.len())
        };
        let mut ranges = parts.filter_map(range).peekable();
        while let Some(mut rows) = ranges.next() {
            while let Some(next) = ranges.next_if(|next| next.start == rows.end && rows.len() < CHUNK_ROWS) {
                rows.end = next.end;
            }
            for (first, words) in rows.clone().step_by(CHUNK_ROWS).zip(leaf_rows.words[rows].chunks(CHUNK_ROWS)) {
                self.add(matrix, leaf_rows, ChunkRows::From(first), words);
            }
        }
    }

    fn add_lists<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        mut parts: impl Iterator<Item = (usize, &'a [u16])>,
        chunk: &mut Chunk,
    ) {
        let (size, mut filled, mut part) = (chunk.words.len(), 0, parts.next());
        let mut is_first = true;
        while filled > 0 || part.is_some() {
            while let Some((first, offsets)) = part.filter(|_| filled < 2 * size) {
                let (taken, rest) = offsets.split_at(offsets.len().min(2 * size - filled));
                let rows = chunk.rows[filled..].iter_mut().zip(taken);
                rows.for_each(|(row, &offset)| *row = first as u32 + u32::from(offset));
                filled += taken.len();
                part = if rest.is_empty() { parts.next() } else { Some((first, rest)) };
            }
            let count = filled.min(size);
            if std::mem::take(&mut is_first) && leaf_rows.words.len() > CHUNK_ROWS {
                let rows = &chunk.rows[..count.min(FAR_AHEAD)];
                rows.iter().for_each(|&row| prefetch_far(matrix.rows(), row as usize * matrix.stride));
            }
            let words = &mut chunk.words[..count];
            gather(&chunk.rows[..count], leaf_rows.words, words);
            self.add(matrix, leaf_rows, ChunkRows::Listed(&chunk.rows), words);
            chunk.rows.copy_within(count..filled, 0);
            filled -= count;
        }
    }

    /// Adds a chunk to a copy by row, or to a wide column.
    pub fn add(&mut self, matrix: &RowMajorBins, leaf_rows: LeafRows, rows: ChunkRows, words: &[PackedGradient]) {
        let load = load_of(words);
        if !load.fits() {
            let half = words.len() / 2;
            self.add(matrix, leaf_rows, rows, &words[..half]);
            return self.add(matrix, leaf_rows, rows.skip(half), &words[half..]);
        }
        self.with_room(load);
        if let BinnedColumn::Wide(bins) = &*leaf_rows.table[matrix.bundles[0].columns[0].0] {
            let mut add = |bin: u16, word: PackedGradient| {
                let slot = &mut self.packed[usize::from(bin)];
                *slot = slot.wrapping_add(word);
            };
            return match rows {
                ChunkRows::From(first) => bins[first..].iter().zip(words).for_each(|(&bin, &word)| add(bin, word)),
                ChunkRows::Listed(rows) => {
                    rows.iter().zip(words).for_each(|(&row, &word)| add(bins[row as usize], word))
                }
            };
        }
        let pass = Pass::new(matrix, rows, words, leaf_rows.words);
        for tile in &self.tiles {
            pass.add(&mut self.packed.as_chunks_mut().0[tile.clone()], tile.start);
        }
    }

    /// The slots of narrow bundles, ready for words whose sums are within `load`.
    pub fn with_room(&mut self, load: GradientSum<i64>) -> &mut [[PackedGradient; SLOTS]] {
        if !(self.load + load).fits() {
            self.spill();
        }
        self.load = self.load + load;
        self.packed.as_chunks_mut().0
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

#[inline]
pub(super) fn load_of(words: &[PackedGradient]) -> GradientSum<i64> {
    dispatch(
        #[inline(always)]
        |_| GradientSum::load(words),
    )
}

/// Kept out of `dispatch`: gather instructions are slower here than plain loads.
#[inline(never)]
pub(super) fn gather(rows: &[u32], all: &[PackedGradient], words: &mut [PackedGradient]) {
    words.iter_mut().zip(rows).for_each(|(word, &row)| *word = all[row as usize]);
}
