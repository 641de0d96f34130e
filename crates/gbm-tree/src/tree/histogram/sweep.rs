//! Sums several leaves' rows in one pass over a table that has columns with no copy by row.
//!
//! Even a small leaf has a row in most of a column's cache lines, so a pass costs about the same however few leaves it
//! serves. The threads take blocks of rows, and add every leaf's rows to a few columns while the next few are fetched.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gbm_base::numeric::tasks;

use super::by_column::{self, Ahead};
use super::partial::{CHUNK_ROWS, LeafRows, PartialHistogram, gather, load_of};
use super::passes::{ChunkRows, FAR_AHEAD};
use crate::binning::{BinnedColumn, RowMajorBins};
use crate::loss::gradients::{GradientSum, PackedGradient};

/// Each thread of a pass holds the bins of at most so many leaves and bundles. No matrix has more.
pub(super) const MAX_LEAVES: usize = 16;
pub(super) const MAX_BUNDLES: usize = 64;
/// The whole of a block's columns, copy by row or words is fetched if at least one row in so many is wanted.
const SPARSEST_FOR_COLUMNS: usize = 128;
const SPARSEST_FOR_COPIES: usize = 24;
const SPARSEST_FOR_WORDS: usize = 16;

/// For each leaf and then each matrix, the sums of each thread.
pub(super) fn sum(
    matrices: &[RowMajorBins],
    column_bins: &[usize],
    leaves: &[LeafRows],
    threads: usize,
) -> Vec<Vec<PartialHistogram>> {
    let (blocks, taken) = (leaves[0].partition.blocks(), AtomicUsize::new(0));
    let threads = threads.clamp(1, blocks.max(1));
    let shares = tasks::map(0..threads, usize::MAX, |_| {
        let partials = leaves.iter().flat_map(|_| matrices).map(|own| PartialHistogram::new(own, column_bins));
        let mut sweep = Sweep::new(matrices, leaves, partials.collect());
        let mut own = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed)).take_while(|&block| block < blocks);
        // Where blocks are few, taking the next one early would leave another thread idle.
        let looks_ahead = blocks > 4 * threads;
        let mut current = own.next();
        while let Some(block) = current {
            let next = looks_ahead.then(|| own.next());
            sweep.add_block(block, next.flatten());
            current = next.unwrap_or_else(|| own.next());
        }
        sweep.partials.into_iter()
    });
    let mut sums: Vec<Vec<_>> = (0..leaves.len() * matrices.len()).map(|_| Vec::new()).collect();
    shares.into_iter().for_each(|share| sums.iter_mut().zip(share).for_each(|(all, own)| all.push(own)));
    sums
}

/// Some of a leaf's rows in a block, whose sums fit in a word.
struct Piece {
    leaf: usize,
    /// Where they are in the sweep's lists or, for a leaf that has the whole block, in the table.
    places: Range<usize>,
    load: GradientSum<i64>,
}

/// One thread's part.
struct Sweep<'a> {
    matrices: &'a [RowMajorBins],
    leaves: &'a [LeafRows<'a>],
    /// For each matrix, its narrow columns if they are read in place.
    columns: Vec<Vec<&'a [u8]>>,
    partials: Vec<PartialHistogram>,
    rows: Vec<u32>,
    words: Vec<PackedGradient>,
    pieces: Vec<Piece>,
    ahead: Ahead<'a>,
}

impl<'a> Sweep<'a> {
    fn new(matrices: &'a [RowMajorBins], leaves: &'a [LeafRows<'a>], partials: Vec<PartialHistogram>) -> Self {
        let in_place = |matrix: &RowMajorBins| {
            let columns =
                matrix.bundles.iter().filter(|_| matrix.stride == 0).map(|own| &*leaves[0].table[own.columns[0].0]);
            columns
                .filter_map(|own| if let BinnedColumn::Narrow(bins) = own { Some(&bins[..]) } else { None })
                .collect()
        };
        let (rows, words, pieces, ahead) = Default::default();
        Self {
            matrices,
            leaves,
            columns: matrices.iter().map(in_place).collect(),
            partials,
            rows,
            words,
            pieces,
            ahead,
        }
    }

    /// Lists the rows of every leaf, and says whether one of them has the whole block.
    fn list(&mut self, block: usize) -> bool {
        let LeafRows { words: all_words, partition, .. } = self.leaves[0];
        self.rows.clear();
        self.pieces.clear();
        for (leaf, own) in self.leaves.iter().enumerate() {
            let ((first, offsets), start) = (partition.part(block, own.leaf), self.rows.len());
            if offsets.len() == partition.block_rows(block).len() {
                cut(leaf, partition.block_rows(block), all_words, &mut self.pieces);
                return true;
            }
            self.rows.extend(offsets.iter().map(|&offset| first as u32 + u32::from(offset)));
            self.words.resize(self.words.len().max(self.rows.len()), 0);
            gather(&self.rows[start..], all_words, &mut self.words[start..]);
            cut(leaf, start..self.rows.len(), &self.words, &mut self.pieces);
        }
        // A pass over a copy by row looks this far past its rows.
        self.rows.resize(self.rows.len() + CHUNK_ROWS + FAR_AHEAD, 0);
        false
    }

    fn add_block(&mut self, block: usize, next: Option<usize>) {
        let (is_whole, LeafRows { words: all_words, partition, .. }) = (self.list(block), self.leaves[0]);
        let (span, next) = (partition.block_rows(block), next.map_or(0..0, |next| partition.block_rows(next)));
        let count: usize = self.pieces.iter().map(|piece| piece.places.len()).sum();
        let is_dense = |sparsest: usize| count * sparsest >= span.len();
        // The rows of a copy have no padding, so some lie across two lines, of which a pass would fetch only the first.
        let copies = self.matrices.iter().map(|own| &own.rows()[span.start * own.stride..span.end * own.stride]);
        let next_words = is_dense(SPARSEST_FOR_WORDS).then(|| bytemuck::cast_slice(&all_words[next.clone()]));
        let others = next_words.into_iter().chain(copies.filter(|_| is_dense(SPARSEST_FOR_COPIES)));
        let others: Vec<&[u8]> = others.flat_map(|bytes| bytes.chunks(span.len())).collect();
        let in_place = self.columns.iter().filter(|columns| !columns.is_empty()).count();
        let mut others = others.chunks(others.len().div_ceil(in_place.max(1)).max(1));
        for (index, matrix) in self.matrices.iter().enumerate() {
            if !self.columns[index].is_empty() {
                let this_block = self.columns[index + 1..].iter().map(|columns| (columns, &span));
                let mut later = this_block.chain(self.columns.iter().map(|columns| (columns, &next)));
                let later = later.find(|(columns, _)| !columns.is_empty()).filter(|_| is_dense(SPARSEST_FOR_COLUMNS));
                let bins =
                    later.into_iter().flat_map(|(columns, rows)| columns.iter().map(|&bins| &bins[rows.clone()]));
                self.ahead.restart(bins.chain(others.next().unwrap_or_default().iter().copied()), count);
            }
            for Piece { leaf, places, load } in &self.pieces {
                let (rows, words) = match is_whole {
                    true => (ChunkRows::From(places.start), &all_words[places.clone()]),
                    false => (ChunkRows::Listed(&self.rows[places.start..]), &self.words[places.clone()]),
                };
                let partial = &mut self.partials[leaf * self.matrices.len() + index];
                match &self.columns[index][..] {
                    [] => partial.add(matrix, self.leaves[*leaf], rows, words),
                    columns => by_column::add(partial.with_room(*load), columns, (rows, words), &mut self.ahead),
                }
            }
        }
    }
}

fn cut(leaf: usize, places: Range<usize>, words: &[PackedGradient], pieces: &mut Vec<Piece>) {
    for places in tasks::ranges(places.len(), CHUNK_ROWS).map(|own| places.start + own.start..places.start + own.end) {
        let load = load_of(&words[places.clone()]);
        if load.fits() {
            pieces.push(Piece { leaf, places, load });
        } else {
            let middle = places.start.midpoint(places.end);
            cut(leaf, places.start..middle, words, pieces);
            cut(leaf, middle..places.end, words, pieces);
        }
    }
}
