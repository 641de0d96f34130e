//! Keeps track of the sample's rows in each node of a growing tree.
//!
//! A node's rows are a block of planes, and masks that say which positions of the block are its rows. A split only
//! divides the masks. Once a node has only a small part of its block, its rows are packed into a new one. So the
//! kernels always read whole vectors in order, and a small node's values share a few cache lines.

use bytemuck::{cast_slice, cast_slice_mut};

use super::kernels::{ByteTest, Kernels, Packer, Planes};
use super::sample::{CHUNK_ROWS, FIRST_COLUMN_PLANE, Sample, grow_to, mark_first_rows};

/// Where a node's rows are in a [`RowStore`].
#[derive(Clone, Copy, Default)]
pub(super) struct NodeRows {
    first_chunk: usize,
    first_mask: usize,
    /// The number of chunks in each plane of the block.
    width: usize,
}

/// The blocks and the masks of one tree's nodes. They are appended to those of the sample.
pub(super) struct RowStore<'a> {
    pub kernels: Kernels,
    sample: &'a mut Sample,
    used_chunks: usize,
    used_masks: usize,
    packer: Packer,
}

impl<'a> RowStore<'a> {
    pub fn new(sample: &'a mut Sample) -> Self {
        let (used_chunks, used_masks) = (sample.planes * sample.width, sample.width);
        Self { kernels: Kernels::fastest(), sample, used_chunks, used_masks, packer: Packer::default() }
    }

    /// Returns roughly the most bytes that a sample and the nodes of its tree take.
    pub fn max_bytes(sample_rows: usize, columns: usize, leaves: usize) -> usize {
        const COPIES_OF_A_ROW: usize = 5;
        let chunks = sample_rows.div_ceil(CHUNK_ROWS);
        (FIRST_COLUMN_PLANE + columns) * CHUNK_ROWS * (COPIES_OF_A_ROW * chunks + leaves.min(2 * chunks))
    }

    pub fn root(&self) -> NodeRows {
        NodeRows { first_chunk: 0, first_mask: 0, width: self.sample.width }
    }

    #[inline(always)]
    pub fn planes(&self, NodeRows { first_chunk, first_mask, width }: NodeRows) -> Planes<'_> {
        Planes { chunks: &self.sample.chunks[first_chunk..], masks: &self.sample.masks[first_mask..][..width] }
    }

    /// Returns the rows on the left of a split, and those on its right.
    #[inline]
    pub fn divide(&mut self, rows: NodeRows, column: usize, test: ByteTest) -> [NodeRows; 2] {
        let (first_mask, width) = (self.used_masks, rows.width);
        self.used_masks += 2 * width;
        grow_to(&mut self.sample.masks, self.used_masks);
        let (old_masks, new_masks) = self.sample.masks.split_at_mut(first_mask);
        let parent =
            Planes { chunks: &self.sample.chunks[rows.first_chunk..], masks: &old_masks[rows.first_mask..][..width] };
        self.kernels.divide(parent.column(column as u32), parent.masks, test, new_masks.split_at_mut(width).into());
        [first_mask, first_mask + width].map(|first_mask| NodeRows { first_mask, ..rows })
    }

    /// Packs a node's rows, of which there are `count`, into a new block if they fill little of their present one.
    #[inline]
    pub fn pack_if_sparse(&mut self, rows: NodeRows, count: usize) -> NodeRows {
        let width = count.div_ceil(CHUNK_ROWS);
        if !self.kernels.is_worth_packing_node(width, rows.width) {
            return rows;
        }
        let Sample { planes, chunks, masks, .. } = self.sample;
        let first_chunk = self.used_chunks;
        self.used_chunks += *planes * width;
        grow_to(chunks, self.used_chunks + 1);
        let (old_chunks, new_chunks) = chunks.split_at_mut(first_chunk);
        let old_planes = old_chunks[rows.first_chunk..].chunks_exact(rows.width).take(*planes).map(cast_slice);
        let masks = &mut masks[rows.first_mask..][..rows.width];
        self.packer.pack(self.kernels, masks, old_planes, cast_slice_mut(new_chunks), width * CHUNK_ROWS);
        mark_first_rows(&mut masks[..width], count);
        NodeRows { first_chunk, width, ..rows }
    }
}
