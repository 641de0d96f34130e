//! Sums the rows of several leaves in one pass over a table in which some narrow columns have no row-major copy.
//!
//! Even a small leaf has a row in most of a column's cache lines, so a pass costs about the same however few leaves it
//! serves. Each thread takes a block of the partition at a time. It adds every leaf's rows to a few columns, while it
//! prefetches the next few columns.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gbm_base::numeric::tasks;

use super::by_column::{self, Prefetcher};
use super::by_row::{ChunkRows, FAR_AHEAD};
use super::partial::{CHUNK_ROWS, LeafRows, PartialHistogram, gather};
use crate::binning::{BinnedColumn, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient, halve_until_fits};

/// One sweep covers at most this many leaves and bundles, since each thread holds a histogram for every pair of them.
/// No matrix has more bundles than this.
pub(super) const MAX_LEAVES: usize = 16;
pub(super) const MAX_BUNDLES: usize = 64;
/// A block's columns, row-major copies or gradients are prefetched whole if the leaves hold at least one row in this
/// many.
const MAX_SPARSITY_FOR_COLUMNS: usize = 128;
const MAX_SPARSITY_FOR_COPIES: usize = 24;
const MAX_SPARSITY_FOR_GRADIENTS: usize = 16;

/// Returns every thread's partial histogram for each leaf and matrix, ordered by leaf and then by matrix.
pub(super) fn sum_leaves(
    matrices: &[RowMajorBins],
    bin_counts: &[usize],
    leaves: &[LeafRows],
    threads: usize,
) -> Vec<Vec<PartialHistogram>> {
    let (blocks, next_block) = (leaves[0].partition.block_count(), AtomicUsize::new(0));
    let threads = threads.clamp(1, blocks.max(1));
    let by_thread = tasks::map(0..threads, usize::MAX, |_| {
        let partials = leaves.iter().flat_map(|_| matrices).map(|matrix| PartialHistogram::new(matrix, bin_counts));
        let mut sweep = Sweep::new(matrices, leaves, partials.collect());
        let mut claims =
            std::iter::repeat_with(|| next_block.fetch_add(1, Relaxed)).take_while(|&block| block < blocks);
        // A thread claims its next block early in order to prefetch it. With few blocks, that would idle another
        // thread.
        let claims_early = blocks > 4 * threads;
        let mut current = claims.next();
        while let Some(block) = current {
            let next = claims_early.then(|| claims.next());
            sweep.add_block(block, next.flatten());
            current = next.unwrap_or_else(|| claims.next());
        }
        sweep.partials.into_iter()
    });
    let mut grouped: Vec<Vec<_>> = (0..leaves.len() * matrices.len()).map(|_| Vec::new()).collect();
    for thread_partials in by_thread {
        grouped.iter_mut().zip(thread_partials).for_each(|(group, partial)| group.push(partial));
    }
    grouped
}

/// Some of one leaf's rows in a block. They are few enough that their sums fit in a packed gradient.
struct Chunk {
    /// An index into [`Sweep::leaves`].
    leaf: usize,
    /// Indices into the sweep's `rows` and `gradients`. If the leaf has the whole block, they are rows of the table.
    range: Range<usize>,
    bound: GradientSum<i64>,
}

/// One thread's state during a sweep.
struct Sweep<'a> {
    matrices: &'a [RowMajorBins],
    leaves: &'a [LeafRows<'a>],
    /// For each matrix, its narrow columns if they are read in place, and otherwise nothing.
    in_place_columns: Vec<Vec<&'a [u8]>>,
    /// Ordered by leaf and then by matrix.
    partials: Vec<PartialHistogram>,
    /// The current block's rows, listed leaf by leaf.
    rows: Vec<u32>,
    /// The gradient of each of `rows`.
    gradients: Vec<PackedGradient>,
    chunks: Vec<Chunk>,
    prefetcher: Prefetcher<'a>,
}

impl<'a> Sweep<'a> {
    fn new(matrices: &'a [RowMajorBins], leaves: &'a [LeafRows<'a>], partials: Vec<PartialHistogram>) -> Self {
        let narrow_bins = |column: usize| match &*leaves[0].table[column] {
            BinnedColumn::Narrow(bins) => Some(&bins[..]),
            BinnedColumn::Wide(_) => None,
        };
        let columns_of = |matrix: &RowMajorBins| {
            let bundles = matrix.bundles.iter().filter(|_| matrix.is_in_place());
            bundles.filter_map(|bundle| narrow_bins(bundle.first_column())).collect()
        };
        let in_place_columns = matrices.iter().map(columns_of).collect();
        let (rows, gradients, chunks, prefetcher) = Default::default();
        Self { matrices, leaves, in_place_columns, partials, rows, gradients, chunks, prefetcher }
    }

    /// Divides every leaf's rows in a block into chunks. Returns whether a single leaf has the whole block, in which
    /// case its rows are not listed.
    fn list_chunks(&mut self, block: usize) -> bool {
        let LeafRows { gradients: all_gradients, partition, .. } = self.leaves[0];
        self.rows.clear();
        self.chunks.clear();
        for (leaf, leaf_rows) in self.leaves.iter().enumerate() {
            let ((first, offsets), start) = (partition.rows_in_block(block, leaf_rows.leaf), self.rows.len());
            if offsets.len() == partition.block_rows(block).len() {
                push_chunks(leaf, partition.block_rows(block), all_gradients, &mut self.chunks);
                return true;
            }
            self.rows.extend(offsets.iter().map(|&offset| first as u32 + u32::from(offset)));
            self.gradients.resize(self.gradients.len().max(self.rows.len()), 0);
            gather(&self.rows[start..], all_gradients, &mut self.gradients[start..]);
            push_chunks(leaf, start..self.rows.len(), &self.gradients, &mut self.chunks);
        }
        // `ChunkRows::Listed` requires this many entries after the last chunk.
        self.rows.resize(self.rows.len() + CHUNK_ROWS + FAR_AHEAD, 0);
        false
    }

    /// Adds one block's rows to the partial histograms, and prefetches the start of `next_block`.
    fn add_block(&mut self, block: usize, next_block: Option<usize>) {
        let is_one_leaf = self.list_chunks(block);
        let LeafRows { gradients: all_gradients, partition, .. } = self.leaves[0];
        let block_rows = partition.block_rows(block);
        let next_rows = next_block.map_or(0..0, |next| partition.block_rows(next));
        let row_count: usize = self.chunks.iter().map(|chunk| chunk.range.len()).sum();
        let is_dense = |max_sparsity: usize| row_count * max_sparsity >= block_rows.len();

        // The next block's gradients and this block's copies are prefetched while the in-place matrices are summed,
        // with an equal part for each matrix. The copies need it because their rows are not padded: some rows span two
        // cache lines, and the row-major loop prefetches only the first.
        let copies = self
            .matrices
            .iter()
            .map(|matrix| &matrix.rows()[block_rows.start * matrix.stride..block_rows.end * matrix.stride]);
        let next_gradients =
            is_dense(MAX_SPARSITY_FOR_GRADIENTS).then(|| bytemuck::cast_slice(&all_gradients[next_rows.clone()]));
        let extra_regions = next_gradients.into_iter().chain(copies.filter(|_| is_dense(MAX_SPARSITY_FOR_COPIES)));
        let extra_regions: Vec<&[u8]> = extra_regions.flat_map(|bytes| bytes.chunks(block_rows.len())).collect();
        let in_place_count = self.in_place_columns.iter().filter(|columns| !columns.is_empty()).count();
        let mut extra_regions = extra_regions.chunks(extra_regions.len().div_ceil(in_place_count.max(1)).max(1));

        for (index, matrix) in self.matrices.iter().enumerate() {
            if !self.in_place_columns[index].is_empty() {
                // Also prefetch the next in-place matrix, which is in this block or else in the next block.
                let in_this_block = self.in_place_columns[index + 1..].iter().map(|columns| (columns, &block_rows));
                let mut later = in_this_block.chain(self.in_place_columns.iter().map(|columns| (columns, &next_rows)));
                let upcoming =
                    later.find(|(columns, _)| !columns.is_empty()).filter(|_| is_dense(MAX_SPARSITY_FOR_COLUMNS));
                let upcoming_bins =
                    upcoming.into_iter().flat_map(|(columns, rows)| columns.iter().map(|&bins| &bins[rows.clone()]));
                let regions = upcoming_bins.chain(extra_regions.next().unwrap_or_default().iter().copied());
                self.prefetcher.restart(regions, row_count);
            }
            for Chunk { leaf, range, bound } in &self.chunks {
                let (rows, gradients) = match is_one_leaf {
                    true => (ChunkRows::Consecutive(range.start), &all_gradients[range.clone()]),
                    false => (ChunkRows::Listed(&self.rows[range.start..]), &self.gradients[range.clone()]),
                };
                let partial = &mut self.partials[leaf * self.matrices.len() + index];
                match &self.in_place_columns[index][..] {
                    [] => partial.add_bounded(matrix, self.leaves[*leaf], rows, gradients, *bound),
                    columns => {
                        by_column::add(partial.make_room(*bound), columns, rows, gradients, &mut self.prefetcher)
                    }
                }
            }
        }
    }
}

/// Divides a range of `gradients` into chunks of at most [`CHUNK_ROWS`] rows, and halves any chunk whose sums might
/// overflow a packed gradient.
fn push_chunks(leaf: usize, range: Range<usize>, gradients: &[PackedGradient], chunks: &mut Vec<Chunk>) {
    let offset = range.start;
    for range in tasks::ranges(range.len(), CHUNK_ROWS).map(|part| offset + part.start..offset + part.end) {
        halve_until_fits(gradients, range, &mut |range, bound| chunks.push(Chunk { leaf, range, bound }));
    }
}
