//! Scores 512 rows at a time, with one bit for each row.
//!
//! Number a tree's leaves from left to right, and let `Q[k]` be the rows that reach leaf `k` or a later one.
//! A split of the leaves `low..high` at `middle` gives `Q[middle] = Q[high] | Q[low] & !left`: a few vector
//! operations for the whole block. One bit of the Gray code changes at each `k`, so XOR-ing each `Q[k]` into that
//! bit's plane spells out every row's leaf, and a transposition turns the planes into a byte for each row.

use bytemuck::{Pod, Zeroable};

use super::Inputs;
use super::leaves::{self, BATCH};
use super::plan::{FeatureMasks, Ladder, Plan, TreePlan};
use crate::column::Rows;
use crate::simd::{Isa, dispatch};

pub(super) const ROWS: usize = 512;
/// Up to this many thresholds, comparing every row with each is faster than finding the rows' bins.
const MOST_RUNGS_COMPARED: usize = 16;

/// A set of rows. Row `r` is bit `r / 8` of word `r % 8`, so eight rows in turn lie in the eight lanes of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Mask([u64; 8]);

impl Mask {
    const NONE: Self = Self([0; 8]);
    const ALL: Self = Self([u64::MAX; 8]);

    #[inline(always)]
    fn with(mut self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        for word in 0..8 {
            self.0[word] = combine(self.0[word], other.0[word]);
        }
        self
    }
}

/// Adds each row to the mask with its number.
#[inline(always)]
fn scatter(numbers: &[u32], masks: &mut [Mask]) {
    let (eights, rest) = numbers.as_chunks::<8>();
    for (bit, numbers) in eights.iter().enumerate() {
        (0..8).for_each(|word| masks[numbers[word] as usize].0[word] |= 1 << bit);
    }
    rest.iter().enumerate().for_each(|(word, &number)| masks[number as usize].0[word] |= 1 << eights.len());
}

/// The rows whose value passes a test.
#[inline(always)]
fn select(eights: &[[f64; 8]], test: impl Fn(f64) -> bool) -> Mask {
    let (mut mask, mut bit) = (Mask::NONE, 1_u64);
    for eight in eights {
        for (word, &value) in mask.0.iter_mut().zip(eight) {
            *word |= if test(value) { bit } else { 0 };
        }
        bit <<= 1;
    }
    // Through memory, so that the compiler keeps the words in one vector.
    std::hint::black_box(mask)
}

/// Turns eight planes of bits into a byte for each row, where [`leaves::Codes`] has it.
#[inline(always)]
fn transpose(planes: &mut [Mask; 8]) {
    #[inline(always)]
    fn swap(planes: &mut [Mask; 8], firsts: [usize; 4], distance: usize, keep: u64) {
        for first in firsts {
            let (a, b) = (planes[first], planes[first + distance]);
            let moved = a.with(b, |a, b| (a >> distance ^ b) & keep);
            planes[first] = a.with(moved, |a, moved| a ^ moved << distance);
            planes[first + distance] = b.with(moved, |b, moved| b ^ moved);
        }
    }
    swap(planes, [0, 2, 4, 6], 1, 0x5555_5555_5555_5555);
    swap(planes, [0, 1, 4, 5], 2, 0x3333_3333_3333_3333);
    swap(planes, [0, 1, 2, 3], 4, 0x0f0f_0f0f_0f0f_0f0f);
}

/// A number for each row of a block.
#[repr(align(64))]
struct Numbers([f64; ROWS]);

struct Block {
    /// Those of the feature being read.
    values: Numbers,
    masks: Vec<Mask>,
    /// The rows in each bin of one ladder. It is empty between uses.
    bins: Vec<Mask>,
    /// `Q` of the module's header.
    from_leaf: Vec<Mask>,
}

/// Writes, for each of `rows`, the score of each output after `rounds` rounds.
pub(super) fn score(plan: &Plan, inputs: &Inputs, rows: &Rows, rounds: usize, scores: &mut [f64]) {
    let base = &inputs.model.parts.base;
    let ladders = plan.features.iter().flat_map(|feature| &feature.ladders);
    let mut block = Block {
        values: Numbers([0.0; ROWS]),
        masks: vec![Mask::NONE; plan.masks],
        bins: vec![Mask::NONE; ladders.map(|ladder| ladder.thresholds.len() + 2).max().unwrap_or(0)],
        from_leaf: vec![Mask::ALL; plan.most_leaves + 1],
    };
    let by_output = |output| plan.trees[..rounds * base.len()].iter().skip(output).step_by(base.len()).collect();
    let trees: Vec<Vec<&TreePlan>> = (0..base.len()).map(by_output).collect();
    for (index, scores) in scores.chunks_mut(ROWS * base.len()).enumerate() {
        let rows = rows.block(index, ROWS);
        plan.features.iter().for_each(|feature| block.read(feature, inputs, &rows));
        for (output, trees) in trees.iter().enumerate() {
            let mut sums = Numbers([base[output]; ROWS]);
            dispatch(
                #[inline(always)]
                |isa| block.add(isa, plan.most_leaves, trees, &mut sums, rows.len()),
            );
            scores[output..].iter_mut().step_by(base.len()).zip(&sums.0).for_each(|(score, sum)| *score = *sum);
        }
    }
}

impl Block {
    /// Makes the masks of one feature.
    fn read(&mut self, masks: &FeatureMasks, inputs: &Inputs, rows: &Rows) {
        let parts = &inputs.model.parts;
        if parts.features[masks.feature].categories.is_none() {
            inputs.fill(masks.feature, rows, &mut self.values.0[..rows.len()]);
            return self.climb(&masks.ladders[0], rows.len());
        }
        let codes = &mut [0; ROWS][..rows.len()];
        inputs.fill_codes(masks.feature, rows, codes);
        for (ladder, encoding) in masks.ladders.iter().filter_map(|ladder| Some((ladder, ladder.encoding?))) {
            let encoded = &parts.encodings[encoding].values;
            for (value, &code) in self.values.0.iter_mut().zip(&*codes) {
                *value = encoded.get(code as usize).map_or(f64::NAN, |&number| number.into());
            }
            self.climb(ladder, rows.len());
        }
        if let Some(missing) = masks.category_masks.len().checked_sub(1) {
            masks.category_masks.iter().for_each(|&mask| self.masks[mask as usize] = Mask::NONE);
            codes.iter_mut().for_each(|code| *code = masks.category_masks[missing.min(*code as usize)]);
            scatter(codes, &mut self.masks);
        }
    }

    /// Makes a ladder's masks from the first `rows` values.
    fn climb(&mut self, ladder: &Ladder, rows: usize) {
        let (rungs, eights) = (ladder.thresholds.len(), &self.values.0.as_chunks().0[..rows.div_ceil(8)]);
        if rungs > MOST_RUNGS_COMPARED && eights.len() > 2 {
            return self.climb_by_bins(ladder, rows);
        }
        let masks = &mut self.masks[ladder.first_mask..][..=rungs];
        dispatch(
            #[inline(always)]
            |_| {
                for (mask, &threshold) in masks.iter_mut().zip(&ladder.thresholds) {
                    *mask = select(eights, |value| value <= threshold);
                }
                masks[rungs] = select(eights, f64::is_nan);
            },
        );
    }

    /// Each mask is the union of the bins up to its threshold.
    fn climb_by_bins(&mut self, ladder: &Ladder, rows: usize) {
        let (rungs, bins) = (ladder.thresholds.len(), &mut [0; ROWS][..rows]);
        ladder.binner.fill(&self.values.0[..rows], bins);
        dispatch(
            #[inline(always)]
            |_| {
                scatter(bins, &mut self.bins);
                let mut below = Mask::NONE;
                for (mask, bin) in self.masks[ladder.first_mask..][..rungs].iter_mut().zip(&mut self.bins) {
                    below = below.with(std::mem::replace(bin, Mask::NONE), |a, b| a | b);
                    *mask = below;
                }
                self.masks[ladder.first_mask + rungs] = self.bins[rungs + 1];
                self.bins[rungs..rungs + 2].fill(Mask::NONE);
            },
        );
    }

    /// Fills `from_leaf` for one tree.
    #[inline(always)]
    fn route(&mut self, tree: &TreePlan) {
        let (masks, from_leaf) = (self.masks.as_mut_slice(), self.from_leaf.as_mut_slice());
        for (index, members) in tree.unions.iter().enumerate() {
            let mut union = Mask::NONE;
            for &member in members {
                union = union.with(masks[member as usize], |a, b| a | b);
            }
            masks[1 + index] = union;
        }
        from_leaf[tree.steps.len() + 1] = Mask::NONE;
        for step in &tree.steps {
            let left = masks[step.masks[0] as usize].with(masks[step.masks[1] as usize], |a, b| a | b);
            let right = from_leaf[usize::from(step.low)].with(left, |rows, left| rows & !left);
            from_leaf[usize::from(step.middle)] = right.with(from_leaf[usize::from(step.high)], |a, b| a | b);
        }
    }

    /// For each row, eight bits of the Gray code of its leaf, from `first_bit` on.
    #[inline(always)]
    fn leaf_bytes(&self, leaves: usize, first_bit: usize, planes: &mut [Mask; 8]) {
        let from_leaf = &self.from_leaf[..leaves];
        for (bit, plane) in planes.iter_mut().enumerate() {
            let (mut bits, mut leaf) = (Mask::NONE, 1 << (first_bit + bit));
            while leaf < leaves {
                bits = bits.with(from_leaf[leaf], |a, b| a ^ b);
                leaf += 2 << (first_bit + bit);
            }
            *plane = bits;
        }
        transpose(planes);
    }

    /// Adds trees of up to `most_leaves` leaves to the first `rows` sums, or to a few more.
    #[inline(always)]
    fn add(&mut self, isa: Isa, most_leaves: usize, trees: &[&TreePlan], sums: &mut Numbers, rows: usize) {
        match (isa.level(), most_leaves) {
            #[cfg(target_arch = "x86_64")]
            (crate::simd::Level::Avx512, ..=leaves::MOST_IN_REGISTERS) => {
                let sums = &mut sums.0.as_chunks_mut().0[..rows.div_ceil(64)];
                let mut planes = [Mask::NONE; 8];
                for tree in trees {
                    self.route(tree);
                    self.leaf_bytes(tree.steps.len() + 1, 0, &mut planes);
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
    fn add_small(&mut self, trees: &[&TreePlan], sums: &mut [f64]) {
        let (batches, rest) = trees.as_chunks::<BATCH>();
        let (mut planes, mut values) = ([[Mask::NONE; 8]; BATCH], [[0.0; 256]; BATCH]);
        for batch in batches {
            for (index, tree) in batch.iter().enumerate() {
                self.route(tree);
                self.leaf_bytes(tree.steps.len() + 1, 0, &mut planes[index]);
                values[index][..tree.values.len()].copy_from_slice(&tree.values);
            }
            leaves::add_by_loads(bytemuck::cast_ref(&planes), &values, sums);
        }
        self.add_large(rest, sums);
    }

    /// Adds trees of any size.
    #[inline(always)]
    fn add_large(&mut self, trees: &[&TreePlan], sums: &mut [f64]) {
        let (mut low, mut high) = ([Mask::NONE; 8], [Mask::NONE; 8]);
        for tree in trees {
            self.route(tree);
            self.leaf_bytes(tree.steps.len() + 1, 0, &mut low);
            self.leaf_bytes(tree.steps.len() + 1, 8, &mut high);
            for (row, sum) in sums.iter_mut().enumerate() {
                let [low, high] =
                    [&low, &high].map(|planes| leaves::code(bytemuck::cast_ref(planes), row / 8, row % 8));
                *sum += tree.values[high << 8 | low];
            }
        }
    }
}
