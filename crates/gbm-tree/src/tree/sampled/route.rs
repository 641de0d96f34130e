//! Sends all the rows down a tree's splits, and adds up or updates them by their leaves.

use std::ops::Range;

use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::{TASK_ROWS, tasks};
use serde::{Deserialize, Serialize};

use super::kernels::ByteTest;
use crate::binning::add_byte_values;
use crate::loss::gradients::{GradientSum, PackedGradient, halve_until_fits};

/// Threads share a pass over the rows only if it has this many, since it takes about a nanosecond for each.
const MIN_ROWS_FOR_THREADS: usize = 2 * TASK_ROWS;
/// The packed gradients of this many rows can usually be added up without overflow.
const BLOCK_ROWS: usize = 1 << 13;
/// Consecutive rows add to different copies of a bin's sum, so that they do not wait for each other.
const COPIES: usize = 4;

/// A split in terms of bytes. The left rows keep the leaf's number, and the right rows get the next unused number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ByteSplit {
    pub(super) leaf: u8,
    pub column: u32,
    pub(super) test: ByteTest,
}

impl ByteSplit {
    /// Returns the same test, as the only split of a tree.
    pub fn at_root(self) -> Self {
        Self { leaf: 0, ..self }
    }
}

fn operations(rows: usize) -> usize {
    if rows < MIN_ROWS_FOR_THREADS { 0 } else { rows }
}

/// Writes each row's leaf. `split_bytes` has the bytes of each split's column.
///
/// Every split is applied to every row, which takes no branches and few instructions for a whole vector of rows.
pub fn route_rows(splits: &[ByteSplit], split_bytes: &[&[u8]], leaves: &mut [u8]) {
    let operations = operations(leaves.len());
    tasks::for_each(leaves.chunks_mut(TASK_ROWS).enumerate(), operations, |(task, leaves)| {
        let router = Router { splits, split_bytes, first_row: task * TASK_ROWS };
        dispatch(
            #[inline(always)]
            |_| {
                let done = leaves.len() / 512 * 512;
                router.route_blocks::<512>(0, &mut leaves[..done]);
                match leaves.len() {
                    256.. if leaves.len() - done > 64 => router.route_blocks::<256>(done, leaves),
                    64.. => router.route_blocks::<64>(done, leaves),
                    8.. => router.route_blocks::<8>(done, leaves),
                    _ => router.route_blocks::<1>(done, leaves),
                }
            },
        );
    });
}

struct Router<'a> {
    splits: &'a [ByteSplit],
    split_bytes: &'a [&'a [u8]],
    first_row: usize,
}

impl Router<'_> {
    /// Routes the rows from `start` on, in blocks of `N`. The last block may overlap the one before it.
    #[inline(always)]
    fn route_blocks<const N: usize>(&self, start: usize, leaves: &mut [u8]) {
        for first in (start..leaves.len()).step_by(N) {
            let (first, mut block) = (first.min(leaves.len() - N), [0; N]);
            for (index, (split, bytes)) in self.splits.iter().zip(self.split_bytes).enumerate() {
                let bytes: &[u8; N] = bytes[self.first_row + first..].first_chunk().expect("each row has a byte");
                let step = index as u8 + 1 - split.leaf;
                for row in 0..N {
                    let moves = (block[row] == split.leaf) & split.test.goes_right(bytes[row]);
                    block[row] = u8::wrapping_add(block[row], if moves { step } else { 0 });
                }
            }
            leaves[first..first + N].copy_from_slice(&block);
        }
    }
}

/// Returns the sums of the rows in each of `count` leaves. `leaves` may have more rows than `gradients`.
pub fn sum_by_leaf(leaves: &[u8], count: usize, gradients: &[PackedGradient]) -> Vec<GradientSum<i64>> {
    sum_blocks(gradients, count, |rows, packed_sums, sums| {
        add_block(&leaves[rows.clone()], &gradients[rows], packed_sums, sums);
    })
}

/// Returns the sums of the rows in each of a column's `count` bins, on the left and then on the right of a split.
/// `sides` has a 0 for each row on the left, and a 1 for each row on the right.
pub fn sum_by_bin_and_side<B: Copy + Into<u16> + Sync>(
    bins: &[B],
    count: usize,
    sides: &[u8],
    gradients: &[PackedGradient],
) -> Vec<GradientSum<i64>> {
    assert!(2 * count <= 1 << u16::BITS);
    sum_blocks(gradients, 2 * count, |rows, packed_sums, sums| {
        let cell = |(&bin, &side): (&B, &u8)| 2 * bin.into() + u16::from(side);
        let cells: Vec<u16> = bins[rows.clone()].iter().zip(&sides[rows.clone()]).map(cell).collect();
        add_block(&cells, &gradients[rows], packed_sums, sums);
    })
}

/// Calls `add` with each block of the rows, its working memory, and the `count` sums that it is to add to. The sums of
/// a block fit in a packed gradient.
fn sum_blocks(
    gradients: &[PackedGradient],
    count: usize,
    add: impl Fn(Range<usize>, &mut [[PackedGradient; COPIES]], &mut [GradientSum<i64>]) + Sync,
) -> Vec<GradientSum<i64>> {
    let sum_task = |rows: Range<usize>| {
        let (mut packed_sums, mut sums) = (vec![[0; COPIES]; count], vec![GradientSum::default(); count]);
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let block = first..rows.end.min(first + BLOCK_ROWS);
            halve_until_fits(gradients, block, &mut |block, _| add(block, &mut packed_sums, &mut sums));
        }
        sums
    };
    let rows = gradients.len();
    if operations(rows) == 0 { sum_task(0..rows) } else { tasks::map_merge(rows, sum_task) }
}

/// Adds a block of rows to `sums`. `packed_sums` is working memory, which is all zeros before and after.
fn add_block<B: Copy + Into<usize>>(
    bins: &[B],
    gradients: &[PackedGradient],
    packed_sums: &mut [[PackedGradient; COPIES]],
    sums: &mut [GradientSum<i64>],
) {
    let mut add = |bins: &[B], gradients: &[PackedGradient]| {
        for (copy, (&bin, &packed)) in bins.iter().zip(gradients).enumerate() {
            let sum = &mut packed_sums[bin.into()][copy % COPIES];
            *sum = sum.wrapping_add(packed);
        }
    };
    let ((bin_groups, last_bins), (gradient_groups, last_gradients)) =
        (bins.as_chunks::<8>(), gradients.as_chunks::<8>());
    bin_groups.iter().zip(gradient_groups).for_each(|(bins, gradients)| add(bins, gradients));
    add(last_bins, last_gradients);
    for (sums, copies) in sums.iter_mut().zip(packed_sums) {
        *sums = *sums + GradientSum::from_packed(std::mem::take(copies).into_iter().fold(0, u64::wrapping_add));
    }
}

/// Adds the value of each row's leaf to the row's score.
pub fn add_leaf_values(leaves: &[u8], values: &[f64], scores: &mut [f64]) {
    let operations = operations(scores.len());
    let work = scores.chunks_mut(TASK_ROWS).zip(leaves.chunks(TASK_ROWS));
    tasks::for_each(work, operations, |(scores, leaves)| add_byte_values(leaves, values, scores));
}
