//! Scores 512 rows at a time, with one bit for each row.
//!
//! Number a tree's leaves from left to right, and let `Q[k]` be the rows that reach leaf `k` or a later one.
//! A split of the leaves `low..high` at `middle` gives `Q[middle] = Q[high] | Q[low] & !left`: a few vector
//! operations for the whole block. One bit of the Gray code changes at each `k`, so XOR-ing each `Q[k]` into that
//! bit's plane spells out every row's leaf, and a transposition turns the planes into a byte for each row.

use std::cell::Cell;

use gbm_base::data::Rows;
use gbm_base::numeric::simd::{Isa, dispatch, keep_loop};

use super::Inputs;
use super::leaves::{self, BATCH};
use super::mask::{Bytes, Mask, ROWS, scatter, select, transpose};
use super::plan::{FeatureMasks, Ladder, Plan, TreePlan};

/// Up to this many thresholds, comparing every row with each is faster than finding the rows' bins.
const MAX_RUNGS_COMPARED: usize = 10;

/// A thread keeps a block of up to a megabyte for its next call.
const MAX_MASKS_KEPT: usize = 1 << 14;

/// A number for each row of a block.
#[repr(align(64))]
struct Numbers([f64; ROWS]);

struct Block {
    /// Those of the feature being read, and then the scores of each output.
    values: Numbers,
    sets: RowSets,
}

/// Each is written before it is read, except the first of either list, which nothing writes.
struct RowSets {
    masks: Vec<Mask>,
    /// `Q` of the module's header.
    from_leaf: Vec<Mask>,
}

thread_local! {
    /// With a model for every few rows, making a block would take as long as scoring it.
    static SPARE: Cell<Option<Box<Block>>> = const { Cell::new(None) };
}

/// Writes, for each of `rows`, the score of each output after `layers` layers.
pub(super) fn score(plan: &Plan, inputs: &Inputs, rows: &Rows, layers: usize, scores: &mut [f64]) {
    let base = &inputs.model.data.base;
    let mut block = SPARE.take().unwrap_or_else(Block::new);
    block.sets.masks.resize(plan.masks.max(block.sets.masks.len()), Mask::NONE);
    block.sets.from_leaf.resize((plan.most_leaves + 8).max(block.sets.from_leaf.len()), Mask::ALL);

    for (index, scores) in scores.chunks_mut(ROWS * base.len()).enumerate() {
        let rows = rows.block(index, ROWS);
        plan.features.iter().for_each(|feature| block.read(feature, inputs, &rows));
        for (output, trees) in plan.trees.iter().map(|trees| &trees[..layers]).enumerate() {
            block.values.0[..rows.len().next_multiple_of(64)].fill(base[output]);
            dispatch(
                #[inline(always)]
                |isa| block.sets.add(isa, plan.most_leaves, trees, &mut block.values, rows.len()),
            );
            scores[output..].iter_mut().step_by(base.len()).zip(&block.values.0).for_each(|(score, sum)| *score = *sum);
        }
    }
    SPARE.set((block.sets.masks.len() <= MAX_MASKS_KEPT).then_some(block));
}

impl Block {
    fn new() -> Box<Self> {
        Box::new(Self { values: Numbers([0.0; ROWS]), sets: RowSets { masks: Vec::new(), from_leaf: Vec::new() } })
    }

    /// Makes the masks of one feature.
    fn read(&mut self, masks: &FeatureMasks, inputs: &Inputs, rows: &Rows) {
        let data = &inputs.model.data;
        if data.features[masks.feature].categories.is_none() {
            inputs.fill(masks.feature, rows, &mut self.values.0[..rows.len()]);
            return self.climb(&masks.ladders[0], rows.len());
        }
        if data.features[masks.feature].is_bag() {
            let mut read = inputs.reader(rows);
            for (ladder, encoding) in masks.ladders.iter().filter_map(|ladder| Some((ladder, ladder.encoding?))) {
                read(data.features.len() + encoding, &mut self.values.0[..rows.len()]);
                self.climb(ladder, rows.len());
            }
            return;
        }
        let codes = &mut [0; ROWS][..rows.len()];
        inputs.fill_codes(masks.feature, rows, codes);
        for (ladder, encoding) in masks.ladders.iter().filter_map(|ladder| Some((ladder, ladder.encoding?))) {
            let encoded = &data.encodings[encoding].values;
            for (value, &code) in self.values.0.iter_mut().zip(&*codes) {
                *value = encoded.get(code as usize).map_or(f64::NAN, |&number| number.into());
            }
            self.climb(ladder, rows.len());
        }
        if let Some(missing) = masks.category_masks.len().checked_sub(1) {
            masks.category_masks.iter().for_each(|&mask| self.sets.masks[mask as usize] = Mask::NONE);
            codes.iter_mut().for_each(|code| *code = masks.category_masks[missing.min(*code as usize)]);
            scatter(codes, &mut self.sets.masks);
        }
    }

    /// Makes a ladder's masks from the first `rows` values.
    fn climb(&mut self, ladder: &Ladder, rows: usize) {
        let (thresholds, eights) = (ladder.binner.edges(), &self.values.0.as_chunks().0[..rows.div_ceil(8)]);
        let rungs = thresholds.len();
        if rungs > MAX_RUNGS_COMPARED {
            return self.climb_by_bins(ladder, rows);
        }
        let masks = &mut self.sets.masks[ladder.first_mask..][..=rungs];
        dispatch(
            #[inline(always)]
            |_| {
                for (mask, &threshold) in masks.iter_mut().zip(thresholds) {
                    *mask = select(eights, |value| value <= threshold);
                }
                masks[rungs] = select(eights, f64::is_nan);
            },
        );
    }

    /// Each mask is the union of the bins up to its threshold.
    fn climb_by_bins(&mut self, ladder: &Ladder, rows: usize) {
        let (rungs, bins) = (ladder.binner.edges().len(), &mut [0; ROWS]);
        ladder.binner.fill(&self.values.0[..rows], &mut bins[..rows]);
        let masks = &mut self.sets.masks[ladder.first_mask..][..=rungs];
        dispatch(
            #[inline(always)]
            |_| {
                if rungs < 255 {
                    let bytes = Bytes::new(bins);
                    bytes.fill_at_most(&mut masks[..rungs]);
                    masks[rungs] = bytes.equal_to(rungs + 1);
                    return;
                }
                let (mut in_bin, mut below) = (vec![Mask::NONE; rungs + 2], Mask::NONE);
                scatter(&bins[..rows], &mut in_bin);
                for (mask, &bin) in masks.iter_mut().zip(&in_bin) {
                    keep_loop();
                    below = below | bin;
                    *mask = below;
                }
                masks[rungs] = in_bin[rungs + 1];
            },
        );
    }
}

impl RowSets {
    /// Fills `from_leaf` for one tree.
    #[inline(always)]
    fn route(&mut self, tree: &TreePlan) {
        let (masks, from_leaf) = (self.masks.as_mut_slice(), self.from_leaf.as_mut_slice());
        for (index, members) in tree.unions.iter().enumerate() {
            let mut union = Mask::NONE;
            for &member in members {
                keep_loop();
                union = union | masks[member as usize];
            }
            masks[1 + index] = union;
        }
        from_leaf[tree.steps.len() + 1..][..8].fill(Mask::NONE);
        for step in &tree.steps {
            // SAFETY: the block was made for the plan, which numbers its masks and leaves below the counts it states.
            unsafe {
                let [first, second] = step.masks.map(|mask| *masks.get_unchecked(mask as usize));
                let [low, high] = [step.low, step.high].map(|leaf| *from_leaf.get_unchecked(usize::from(leaf)));
                let right = low.with(first | second, |rows, left| rows & !left);
                *from_leaf.get_unchecked_mut(usize::from(step.middle)) = right | high;
            }
        }
    }

    /// For each row, the low byte of the Gray code of its leaf.
    #[inline(always)]
    fn low_bytes(&self, leaves: usize, planes: &mut [Mask; 8]) {
        let (eights, mut low) = (&self.from_leaf.as_chunks::<8>().0[..leaves.div_ceil(8)], [Mask::NONE; 3]);
        *planes = [Mask::NONE; 8];
        for (index, from) in eights.iter().enumerate() {
            keep_loop();
            low = [low[0] ^ from[1] ^ from[3] ^ from[5] ^ from[7], low[1] ^ from[2] ^ from[6], low[2] ^ from[4]];
            if let Some(plane) = planes.get_mut(3 + index.trailing_zeros() as usize) {
                *plane = *plane ^ from[0];
            }
        }
        planes[..3].copy_from_slice(&low);
        transpose(planes);
    }

    /// Likewise the high byte.
    #[inline(always)]
    fn high_bytes(&self, leaves: usize, planes: &mut [Mask; 8]) {
        *planes = [Mask::NONE; 8];
        for leaf in (256..leaves).step_by(256) {
            let plane = &mut planes[leaf.trailing_zeros() as usize - 8];
            *plane = *plane ^ self.from_leaf[leaf];
        }
        transpose(planes);
    }

    /// Adds trees of up to `most_leaves` leaves to the first `rows` sums, or to a few more.
    #[inline(always)]
    fn add(&mut self, isa: Isa, most_leaves: usize, trees: &[TreePlan], sums: &mut Numbers, rows: usize) {
        match (isa.level(), most_leaves) {
            #[cfg(target_arch = "x86_64")]
            (gbm_base::numeric::simd::Level::Avx512, ..=leaves::MAX_IN_REGISTERS) => {
                let sums = &mut sums.0.as_chunks_mut().0[..rows.div_ceil(64)];
                let mut planes = [Mask::NONE; 8];
                for tree in trees {
                    self.route(tree);
                    self.low_bytes(tree.steps.len() + 1, &mut planes);
                    // SAFETY: the machine has the level's features.
                    unsafe { leaves::add_by_permutes(bytemuck::cast_ref(&planes), &tree.values, sums) };
                }
            }
            (_, ..=256) => self.add_small(trees, &mut sums.0[..rows.next_multiple_of(8)]),
            _ => self.add_large(trees, &mut sums.0[..rows]),
        }
    }

    /// Adds trees of up to 256 leaves.
    #[inline(always)]
    fn add_small(&mut self, trees: &[TreePlan], sums: &mut [f64]) {
        let (batches, rest) = trees.as_chunks::<BATCH>();
        let (mut planes, mut values) = ([[Mask::NONE; 8]; BATCH], [[0.0; 256]; BATCH]);
        for batch in batches {
            for (index, tree) in batch.iter().enumerate() {
                self.route(tree);
                self.low_bytes(tree.steps.len() + 1, &mut planes[index]);
                values[index][..tree.values.len()].copy_from_slice(&tree.values);
            }
            leaves::add_by_loads(bytemuck::cast_ref(&planes), &values, sums);
        }
        self.add_large(rest, sums);
    }

    /// Adds trees of any size.
    #[inline(always)]
    fn add_large(&mut self, trees: &[TreePlan], sums: &mut [f64]) {
        let (mut low, mut high) = ([Mask::NONE; 8], [Mask::NONE; 8]);
        for tree in trees {
            self.route(tree);
            self.low_bytes(tree.steps.len() + 1, &mut low);
            self.high_bytes(tree.steps.len() + 1, &mut high);
            for (row, sum) in sums.iter_mut().enumerate() {
                let [low, high] =
                    [&low, &high].map(|planes| leaves::code(bytemuck::cast_ref(planes), row / 8, row % 8));
                *sum += tree.values[high << 8 | low];
            }
        }
    }
}
