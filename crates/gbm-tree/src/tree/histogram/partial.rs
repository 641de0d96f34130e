//! Sums some of a leaf's rows into the histograms of one matrix's bundles.
//!
//! Rows are taken in chunks. Each chunk is passed over once for each tile: a few bundles whose histograms fit in the
//! first-level cache together. The sums are kept packed. Before they could overflow, they are spilled into floats.

use std::ops::Range;
use std::sync::Arc;

use gbm_base::numeric::simd::prefetch_far;

use super::by_row::{BUNDLE_SLOTS, ChunkRows, FAR_AHEAD, MAX_TILE_BUNDLES, RowMajorChunk};
use super::sums::add_packed;
use crate::binning::{BinnedColumn, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient, halve_until_fits};
use crate::tree::partition::Partition;

pub(super) const CHUNK_ROWS: usize = 2048;
/// A tile has about this many bins at most, which fit in the first-level cache.
const TILE_BINS: usize = 3600;

/// Some of a leaf's rows in one block of the partition: the block's first row, and ascending offsets from that row.
pub(super) type RowSlice<'a> = (usize, &'a [u16]);

/// The sums of the rows of one leaf that one thread has added, for each code of each bundle of one matrix.
pub(super) struct PartialHistogram {
    /// The number of slots that each bundle has in `packed`.
    bundle_slots: usize,
    /// The range of bundles in each tile.
    tiles: Vec<Range<usize>>,
    packed: Vec<PackedGradient>,
    /// An upper bound on every slot of `packed`, and on every sum of one bundle's slots.
    bound: GradientSum<i64>,
    /// Each bundle's spilled sums, in the float form. Empty until the first spill.
    spilled: Vec<f64>,
}

/// Buffers for the rows of the current chunk and the next one, and for the gradients of the current chunk.
pub(super) struct ChunkBuffers {
    rows: Vec<u32>,
    gradients: Vec<PackedGradient>,
}

impl ChunkBuffers {
    pub fn new(table_rows: usize) -> Self {
        let size = table_rows.min(CHUNK_ROWS);
        Self { rows: vec![0; 2 * size + FAR_AHEAD], gradients: vec![0; size] }
    }
}

/// The input of a histogram: one leaf of a partition, with the bins and the gradients of the whole table.
#[derive(Clone, Copy)]
pub struct LeafRows<'a> {
    pub table: &'a [Arc<BinnedColumn>],
    pub gradients: &'a [PackedGradient],
    pub partition: &'a Partition,
    pub leaf: usize,
}

impl<'a> LeafRows<'a> {
    pub(super) fn count(self) -> usize {
        self.partition.row_count(self.leaf)
    }

    /// Returns the leaf's rows in each block of the partition.
    pub(super) fn slices(self) -> impl Iterator<Item = RowSlice<'a>> {
        (0..self.partition.block_count()).map(move |block| self.partition.rows_in_block(block, self.leaf))
    }
}

impl PartialHistogram {
    /// `bin_counts` has the number of bins in each column of the table.
    pub fn new(matrix: &RowMajorBins, bin_counts: &[usize]) -> Self {
        let width = matrix.bundles.len();
        let total_codes: usize = matrix.bundles.iter().map(|bundle| bundle.code_count()).sum();
        let tile_count = total_codes.div_ceil(TILE_BINS).max(width.div_ceil(MAX_TILE_BUNDLES)).min(width);
        let tiles = (0..tile_count).map(|tile| tile * width / tile_count..(tile + 1) * width / tile_count).collect();
        // Only a wide column, which is alone in its matrix and read in place, needs more than the usual slots.
        let bundle_slots = match matrix.is_in_place() {
            true => bin_counts[matrix.bundles[0].first_column()].max(BUNDLE_SLOTS),
            false => BUNDLE_SLOTS,
        };
        let packed = vec![0; width * bundle_slots];
        Self { bundle_slots, tiles, packed, bound: GradientSum::default(), spilled: Vec::new() }
    }

    /// Clears the sums, and then adds some slices of the leaf's rows. The slices must be in ascending order.
    pub fn build<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        slices: impl Iterator<Item = RowSlice<'a>>,
        buffers: &mut ChunkBuffers,
    ) {
        for (slots, bundle) in self.packed.chunks_mut(self.bundle_slots).zip(&matrix.bundles) {
            slots[..bundle.code_count()].fill(0);
        }
        self.spilled.clear();
        self.bound = GradientSum::default();
        match leaf_rows.count() == leaf_rows.gradients.len() {
            true => self.add_consecutive(matrix, leaf_rows, slices),
            false => self.add_listed(matrix, leaf_rows, slices, buffers),
        }
    }

    /// Adds rows of a leaf that has all the table's rows. Those are consecutive, so their gradients need no gathering.
    fn add_consecutive<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        slices: impl Iterator<Item = RowSlice<'a>>,
    ) {
        let range = |(first, offsets): RowSlice| {
            offsets.first().map(|&offset| first + usize::from(offset)).map(|start| start..start + offsets.len())
        };
        let mut ranges = slices.filter_map(range).peekable();
        while let Some(mut rows) = ranges.next() {
            while let Some(next) = ranges.next_if(|next| next.start == rows.end && rows.len() < CHUNK_ROWS) {
                rows.end = next.end;
            }
            for (first, gradients) in rows.clone().step_by(CHUNK_ROWS).zip(leaf_rows.gradients[rows].chunks(CHUNK_ROWS))
            {
                self.add_chunk(matrix, leaf_rows, ChunkRows::Consecutive(first), gradients);
            }
        }
    }

    /// Adds rows of any other leaf. It lists up to two chunks of rows at a time, so that the second can be prefetched.
    fn add_listed<'a>(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        mut slices: impl Iterator<Item = RowSlice<'a>>,
        buffers: &mut ChunkBuffers,
    ) {
        let (chunk_rows, mut filled, mut slice) = (buffers.gradients.len(), 0, slices.next());
        let mut is_first = true;
        while filled > 0 || slice.is_some() {
            while let Some((first, offsets)) = slice.filter(|_| filled < 2 * chunk_rows) {
                let (taken, rest) = offsets.split_at(offsets.len().min(2 * chunk_rows - filled));
                let rows = buffers.rows[filled..].iter_mut().zip(taken);
                rows.for_each(|(row, &offset)| *row = first as u32 + u32::from(offset));
                filled += taken.len();
                slice = if rest.is_empty() { slices.next() } else { Some((first, rest)) };
            }
            let count = filled.min(chunk_rows);
            // No earlier chunk has prefetched the first chunk's first rows.
            if std::mem::take(&mut is_first) && leaf_rows.gradients.len() > CHUNK_ROWS {
                let rows = &buffers.rows[..count.min(FAR_AHEAD)];
                rows.iter().for_each(|&row| prefetch_far(matrix.rows(), row as usize * matrix.stride));
            }
            let gradients = &mut buffers.gradients[..count];
            gather(&buffers.rows[..count], leaf_rows.gradients, gradients);
            self.add_chunk(matrix, leaf_rows, ChunkRows::Listed(&buffers.rows), gradients);
            buffers.rows.copy_within(count..filled, 0);
            filled -= count;
        }
    }

    /// Adds a chunk of rows, in smaller pieces if its own sums might overflow a packed gradient.
    fn add_chunk(&mut self, matrix: &RowMajorBins, leaf_rows: LeafRows, rows: ChunkRows, gradients: &[PackedGradient]) {
        halve_until_fits(gradients, 0..gradients.len(), &mut |range, bound| {
            self.add_bounded(matrix, leaf_rows, rows.skip(range.start), &gradients[range], bound);
        });
    }

    /// Adds a chunk whose sums are within `bound`, which must fit in a packed gradient. The matrix must have a
    /// row-major copy or a wide column.
    pub fn add_bounded(
        &mut self,
        matrix: &RowMajorBins,
        leaf_rows: LeafRows,
        rows: ChunkRows,
        gradients: &[PackedGradient],
        bound: GradientSum<i64>,
    ) {
        self.make_room(bound);
        if let BinnedColumn::Wide(bins) = &*leaf_rows.table[matrix.bundles[0].first_column()] {
            let mut add = |bin: u16, packed: PackedGradient| {
                let slot = &mut self.packed[usize::from(bin)];
                *slot = slot.wrapping_add(packed);
            };
            return match rows {
                ChunkRows::Consecutive(first) => {
                    bins[first..].iter().zip(gradients).for_each(|(&bin, &packed)| add(bin, packed))
                }
                ChunkRows::Listed(rows) => {
                    rows.iter().zip(gradients).for_each(|(&row, &packed)| add(bins[row as usize], packed))
                }
            };
        }
        let chunk = RowMajorChunk::prepare(matrix, rows, gradients, leaf_rows.gradients);
        for tile in &self.tiles {
            chunk.add_to_tile(&mut self.packed.as_chunks_mut().0[tile.clone()], tile.start);
        }
    }

    /// Makes room for rows whose sums are within `bound`, spilling if necessary. Returns the slots of each narrow
    /// bundle.
    pub fn make_room(&mut self, bound: GradientSum<i64>) -> &mut [[PackedGradient; BUNDLE_SLOTS]] {
        if !(self.bound + bound).fits_packed() {
            self.spill();
        }
        self.bound = self.bound + bound;
        self.packed.as_chunks_mut().0
    }

    /// Moves the packed sums into the float sums.
    fn spill(&mut self) {
        self.spilled.resize(3 * self.packed.len(), 0.0);
        for (floats, packed) in
            self.spilled.chunks_mut(3 * self.bundle_slots).zip(self.packed.chunks_mut(self.bundle_slots))
        {
            add_packed(floats, 1.0, packed);
            packed.fill(0);
        }
        self.bound = GradientSum::default();
    }

    /// Returns the bound on the sums if they are all still packed, or `None` if some have spilled.
    pub fn packed_bound(&self) -> Option<GradientSum<i64>> {
        self.spilled.is_empty().then_some(self.bound)
    }

    /// Returns the packed sums and the spilled sums of the bundle at `index`. The spilled sums may be empty.
    pub fn bundle(&self, index: usize) -> (&[PackedGradient], &[f64]) {
        let slots = index * self.bundle_slots..(index + 1) * self.bundle_slots;
        (&self.packed[slots.clone()], self.spilled.get(3 * slots.start..3 * slots.end).unwrap_or_default())
    }
}

/// Copies the gradient of each of `rows` to `out`. It is kept out of `dispatch`, because gather instructions are slower
/// here than plain loads.
#[inline(never)]
pub(super) fn gather(rows: &[u32], all_gradients: &[PackedGradient], out: &mut [PackedGradient]) {
    out.iter_mut().zip(rows).for_each(|(packed, &row)| *packed = all_gradients[row as usize]);
}
