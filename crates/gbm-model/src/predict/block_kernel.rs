//! The kernel for many rows. It scores a block of 512 rows at a time, and holds each set of rows as a mask of 512 bits.
//!
//! 1. For each threshold and each category that a split tests, it builds the mask of the rows that pass the test.
//! 2. It routes the whole block through a tree. Number the tree's leaves from left to right, and let `Q[k]` be the rows
//!    that reach leaf `k` or a later one. A split of the leaves `low..high` at `middle` gives
//!    `Q[middle] = Q[high] | Q[low] & !left`, which takes a few vector operations.
//! 3. It finds the Gray code of each row's leaf. Exactly one bit of the Gray code changes at each `k`, so XOR-ing each
//!    `Q[k]` into the plane of that bit builds the codes. A transposition turns the planes into a byte for each row.
//! 4. It adds the leaf value that each row's code selects.

use std::cell::Cell;

use gbm_base::data::Rows;
use gbm_base::numeric::simd::{Isa, dispatch, prevent_vectorization};

use super::ScoringInputs;
use super::block_plan::{BlockPlan, FeatureMasks, ThresholdMasks, TreePlan};
use super::leaf_values::{self, BATCH_TREES};
use super::mask::{BLOCK_ROWS, ByteIndex, Mask, scatter, select, transpose};

/// Up to this many thresholds, comparing every row with each is faster than finding the rows' bins.
const MAX_THRESHOLDS_COMPARED: usize = 10;

/// A thread keeps its block for the next call if the block has at most this many masks, which take a megabyte.
const MAX_MASKS_KEPT: usize = 1 << 14;

/// A number for each row of a block.
#[repr(align(64))]
struct Numbers([f64; BLOCK_ROWS]);

/// The working memory for one block of rows.
struct Block {
    /// Holds the values of each feature while its masks are built, and then the scores of each output.
    values: Numbers,
    sets: RowSets,
}

/// Every mask is written before it is read, except the first of each list, which never changes: `masks[0]` is empty,
/// and `from_leaf[0]` holds every row.
struct RowSets {
    /// The masks that the plan numbers.
    masks: Vec<Mask>,
    /// The sets `Q[k]` of the module's header.
    from_leaf: Vec<Mask>,
}

thread_local! {
    /// A block to reuse. If every few rows have a different model, allocating a block takes as long as scoring it.
    static SPARE_BLOCK: Cell<Option<Box<Block>>> = const { Cell::new(None) };
}

/// Writes the raw scores after the first `layers` layers, row by row, with one for each output.
pub(super) fn score(plan: &BlockPlan, inputs: &ScoringInputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let base_scores = &inputs.model.data.base_scores;
    let mut block = SPARE_BLOCK.take().unwrap_or_else(Block::new);
    block.sets.masks.resize(plan.n_masks.max(block.sets.masks.len()), Mask::NONE);
    block.sets.from_leaf.resize((plan.max_leaves + 8).max(block.sets.from_leaf.len()), Mask::ALL);

    for (index, scores) in scores.chunks_mut(BLOCK_ROWS * base_scores.len()).enumerate() {
        let rows = rows.block(index, BLOCK_ROWS);
        plan.features.iter().for_each(|feature| block.fill_feature_masks(feature, inputs, &rows));
        for (output, trees) in plan.trees.iter().map(|trees| &trees[..layers]).enumerate() {
            block.values.0[..rows.len().next_multiple_of(64)].fill(base_scores[output]);
            dispatch(
                #[inline(always)]
                |isa| block.sets.add_trees(isa, plan.max_leaves, trees, &mut block.values, rows.len()),
            );
            let output_scores = scores[output..].iter_mut().step_by(base_scores.len());
            output_scores.zip(&block.values.0).for_each(|(score, sum)| *score = *sum);
        }
    }
    SPARE_BLOCK.set((block.sets.masks.len() <= MAX_MASKS_KEPT).then_some(block));
}

impl Block {
    fn new() -> Box<Self> {
        Box::new(Self {
            values: Numbers([0.0; BLOCK_ROWS]),
            sets: RowSets { masks: Vec::new(), from_leaf: Vec::new() },
        })
    }

    /// Reads one feature, and builds its masks.
    fn fill_feature_masks(&mut self, masks: &FeatureMasks, inputs: &ScoringInputs, rows: &Rows) {
        let data = &inputs.model.data;
        let feature = &data.features[masks.feature];
        if feature.categories.is_none() || feature.has_tokens() {
            let mut read = inputs.reader(rows);
            for thresholds in &masks.threshold_masks {
                let input = thresholds.encoding.map_or(masks.feature, |encoding| data.features.len() + encoding);
                read(input, &mut self.values.0[..rows.len()]);
                self.fill_threshold_masks(thresholds, rows.len());
            }
            return;
        }
        let encoded = masks.threshold_masks.iter().filter_map(|thresholds| Some((thresholds, thresholds.encoding?)));
        let codes = &mut [0; BLOCK_ROWS][..rows.len()];
        inputs.fill_codes(masks.feature, rows, codes);
        for (thresholds, encoding) in encoded {
            let number_of_code = data.encodings[encoding].numbers();
            for (value, &code) in self.values.0.iter_mut().zip(&*codes) {
                *value = number_of_code.get(code as usize).map_or(f64::NAN, |&number| number.into());
            }
            self.fill_threshold_masks(thresholds, rows.len());
        }
        if let Some(missing) = masks.category_masks.len().checked_sub(1) {
            masks.category_masks.iter().for_each(|&mask| self.sets.masks[mask as usize] = Mask::NONE);
            // Replace each row's code by the number of its category's mask.
            codes.iter_mut().for_each(|code| *code = masks.category_masks[missing.min(*code as usize)]);
            scatter(codes, &mut self.sets.masks);
        }
    }

    /// Builds the masks of some thresholds, and of missing values, from the first `n_rows` of `self.values`.
    fn fill_threshold_masks(&mut self, layout: &ThresholdMasks, n_rows: usize) {
        let (thresholds, groups) = (layout.binner.edges(), &self.values.0.as_chunks().0[..n_rows.div_ceil(8)]);
        let n_thresholds = thresholds.len();
        if n_thresholds > MAX_THRESHOLDS_COMPARED {
            return self.fill_threshold_masks_by_bins(layout, n_rows);
        }
        let masks = &mut self.sets.masks[layout.first_mask..][..=n_thresholds];
        dispatch(
            #[inline(always)]
            |_| {
                for (mask, &threshold) in masks.iter_mut().zip(thresholds) {
                    *mask = select(groups, |value| value <= threshold);
                }
                masks[n_thresholds] = select(groups, f64::is_nan);
            },
        );
    }

    /// Builds the same masks by binning the rows. A threshold's mask is the union of the bins up to that threshold.
    /// Missing values are in bin `n_thresholds + 1`.
    fn fill_threshold_masks_by_bins(&mut self, layout: &ThresholdMasks, n_rows: usize) {
        let (n_thresholds, bins) = (layout.binner.edges().len(), &mut [0; BLOCK_ROWS]);
        layout.binner.fill(&self.values.0[..n_rows], &mut bins[..n_rows]);
        let masks = &mut self.sets.masks[layout.first_mask..][..=n_thresholds];
        dispatch(
            #[inline(always)]
            |_| {
                if n_thresholds < 255 {
                    let bytes = ByteIndex::build(bins);
                    bytes.fill_at_most(&mut masks[..n_thresholds]);
                    masks[n_thresholds] = bytes.equal_to(n_thresholds + 1);
                    return;
                }
                let (mut in_bin, mut below) = (vec![Mask::NONE; n_thresholds + 2], Mask::NONE);
                scatter(&bins[..n_rows], &mut in_bin);
                for (mask, &bin) in masks.iter_mut().zip(&in_bin) {
                    prevent_vectorization();
                    below = below | bin;
                    *mask = below;
                }
                masks[n_thresholds] = in_bin[n_thresholds + 1];
            },
        );
    }
}

impl RowSets {
    /// Routes the block through one tree, which fills `from_leaf`.
    #[inline(always)]
    fn route(&mut self, tree: &TreePlan) {
        let (masks, from_leaf) = (self.masks.as_mut_slice(), self.from_leaf.as_mut_slice());
        for (index, members) in tree.unions.iter().enumerate() {
            let mut union = Mask::NONE;
            for &member in members {
                prevent_vectorization();
                union = union | masks[member as usize];
            }
            masks[1 + index] = union;
        }
        from_leaf[tree.steps.len() + 1..][..8].fill(Mask::NONE);
        for step in &tree.steps {
            // SAFETY: `score` sized both lists for the plan, whose mask numbers are below `n_masks` and whose leaf
            // positions are at most `max_leaves`.
            unsafe {
                let [first, second] = step.masks.map(|mask| *masks.get_unchecked(mask as usize));
                let [low, high] = [step.low, step.high].map(|leaf| *from_leaf.get_unchecked(usize::from(leaf)));
                let right = low.combine(first | second, |rows, left| rows & !left);
                *from_leaf.get_unchecked_mut(usize::from(step.middle)) = right | high;
            }
        }
    }

    /// Writes the low byte of the Gray code of each row's leaf, for the tree that was routed last.
    #[inline(always)]
    fn low_bytes(&self, n_leaves: usize, planes: &mut [Mask; 8]) {
        let (groups, mut low) = (&self.from_leaf.as_chunks::<8>().0[..n_leaves.div_ceil(8)], [Mask::NONE; 3]);
        *planes = [Mask::NONE; 8];
        for (index, from) in groups.iter().enumerate() {
            prevent_vectorization();
            // At leaf `k`, the bit of the Gray code that changes is the lowest set bit of `k`.
            low = [low[0] ^ from[1] ^ from[3] ^ from[5] ^ from[7], low[1] ^ from[2] ^ from[6], low[2] ^ from[4]];
            if let Some(plane) = planes.get_mut(3 + index.trailing_zeros() as usize) {
                *plane = *plane ^ from[0];
            }
        }
        planes[..3].copy_from_slice(&low);
        transpose(planes);
    }

    /// Writes the high byte of the Gray code of each row's leaf, for the tree that was routed last.
    #[inline(always)]
    fn high_bytes(&self, n_leaves: usize, planes: &mut [Mask; 8]) {
        *planes = [Mask::NONE; 8];
        for leaf in (256..n_leaves).step_by(256) {
            let plane = &mut planes[leaf.trailing_zeros() as usize - 8];
            *plane = *plane ^ self.from_leaf[leaf];
        }
        transpose(planes);
    }

    /// Adds trees of up to `max_leaves` leaves to the first `n_rows` sums. It may also change a few sums after those.
    #[inline(always)]
    fn add_trees(&mut self, isa: Isa, max_leaves: usize, trees: &[TreePlan], sums: &mut Numbers, n_rows: usize) {
        match (isa.level(), max_leaves) {
            #[cfg(target_arch = "x86_64")]
            (gbm_base::numeric::simd::Level::Avx512, ..=leaf_values::MAX_IN_REGISTERS) => {
                let sums = &mut sums.0.as_chunks_mut().0[..n_rows.div_ceil(64)];
                let mut planes = [Mask::NONE; 8];
                for tree in trees {
                    self.route(tree);
                    self.low_bytes(tree.steps.len() + 1, &mut planes);
                    // SAFETY: the level is AVX-512, so the processor has the instructions.
                    unsafe { leaf_values::add_by_permutes(bytemuck::cast_ref(&planes), &tree.values, sums) };
                }
            }
            (_, ..=256) => self.add_small_trees(trees, &mut sums.0[..n_rows.next_multiple_of(8)]),
            _ => self.add_large_trees(trees, &mut sums.0[..n_rows]),
        }
    }

    /// Adds trees of up to 256 leaves, whose codes fit in one byte.
    #[inline(always)]
    fn add_small_trees(&mut self, trees: &[TreePlan], sums: &mut [f64]) {
        let (batches, rest) = trees.as_chunks::<BATCH_TREES>();
        let (mut planes, mut values) = ([[Mask::NONE; 8]; BATCH_TREES], [[0.0; 256]; BATCH_TREES]);
        for batch in batches {
            for (index, tree) in batch.iter().enumerate() {
                self.route(tree);
                self.low_bytes(tree.steps.len() + 1, &mut planes[index]);
                values[index][..tree.values.len()].copy_from_slice(&tree.values);
            }
            leaf_values::add_by_loads(bytemuck::cast_ref(&planes), &values, sums);
        }
        self.add_large_trees(rest, sums);
    }

    /// Adds trees of any size.
    #[inline(always)]
    fn add_large_trees(&mut self, trees: &[TreePlan], sums: &mut [f64]) {
        let (mut low, mut high) = ([Mask::NONE; 8], [Mask::NONE; 8]);
        for tree in trees {
            self.route(tree);
            self.low_bytes(tree.steps.len() + 1, &mut low);
            self.high_bytes(tree.steps.len() + 1, &mut high);
            for (row, sum) in sums.iter_mut().enumerate() {
                let [low, high] =
                    [&low, &high].map(|planes| leaf_values::code(bytemuck::cast_ref(planes), row / 8, row % 8));
                *sum += tree.values[high << 8 | low];
            }
        }
    }
}
