//! Tries thresholds on one node's rows, a group of columns at a time.

use std::array::from_fn;
use std::hint::black_box;

use bytemuck::cast;
use gbm_base::numeric::math::mix;

use super::columns::ColumnGroup;
use super::kernels::{ByteTest, ByteTests, Kernels, LANES, Lanes, Planes};
use super::sample::GRADIENT_BIAS;
use crate::loss::gradients::GradientSum;
use crate::tree::split::{SplitCondition, SplitInfo, SplitParams, StepBounds};

/// A split in each lane, with the gain of 0 if it is not allowed.
#[derive(Clone, Copy, Default)]
pub(super) struct Candidates {
    pub columns: Lanes<u32>,
    pub penalized_gains: Lanes<f64>,
    pub gains: Lanes<f64>,
    tests: ByteTests,
    right_sums: GradientSum<Lanes<i32>>,
}

impl Candidates {
    #[inline(always)]
    fn right_sums(&self, lane: usize) -> GradientSum {
        let GradientSum { gradient, hessian, rows } = &self.right_sums;
        let gradient = gradient[lane] - GRADIENT_BIAS * rows[lane];
        GradientSum { gradient: gradient.into(), hessian: hessian[lane].into(), rows: rows[lane].into() }
    }

    pub fn right_rows(&self, lane: usize) -> i32 {
        self.right_sums.rows[lane]
    }

    /// Returns one lane's split of a node whose rows have the sums `whole`. Its bin is a byte of the sample.
    #[inline(always)]
    pub fn split(&self, lane: usize, whole: GradientSum) -> SplitInfo {
        let (right, test) = (self.right_sums(lane), self.tests.get(lane));
        let bin = test.last_left_byte().into();
        SplitInfo {
            gain: self.gains[lane],
            penalized_gain: self.penalized_gains[lane],
            column: self.columns[lane] as usize,
            sides: [whole - right, right],
            condition: SplitCondition::Numerical { bin, gap_end: bin },
            missing_left: test.sends_missing_left(),
        }
    }

    /// In each lane, keeps the split with the higher gain.
    #[inline(always)]
    fn keep_better(&mut self, other: &Self) {
        #[inline(always)]
        fn select<T: Copy>(takes_other: Lanes<bool>, values: &mut Lanes<T>, others: Lanes<T>) {
            *values = from_fn(|lane| if takes_other[lane] { others[lane] } else { values[lane] });
        }
        let is_better = from_fn(|lane| other.gains[lane] > self.gains[lane]);
        select(is_better, &mut self.gains, other.gains);
        select(is_better, &mut self.tests.shifts, other.tests.shifts);
        select(is_better, &mut self.tests.limits, other.tests.limits);
        select(is_better, &mut self.right_sums.gradient, other.right_sums.gradient);
        select(is_better, &mut self.right_sums.hessian, other.right_sums.hessian);
        select(is_better, &mut self.right_sums.rows, other.right_sums.rows);
    }
}

/// Returns the index of the highest of some gains, or `None` if they are all 0.
///
/// Each gain's lowest bits are replaced by its index, so that finding it takes no branches.
#[inline(always)]
pub(super) fn best_lane<'a>(groups: impl Iterator<Item = &'a Lanes<f64>>) -> Option<usize> {
    const INDEX_BITS: u64 = (1 << 26) - 1;
    let mut best = [0; LANES];
    for (first, gains) in (0..).step_by(LANES).zip(groups) {
        best = from_fn(|lane| best[lane].max(gains[lane].to_bits() & !INDEX_BITS | (first + lane as u64)));
    }
    let best = best.into_iter().fold(0, u64::max);
    (best > INDEX_BITS).then_some((best & INDEX_BITS) as usize)
}

/// Returns the sums of all the rows, which must have a column.
pub(super) fn total(kernels: Kernels, planes: Planes) -> GradientSum {
    // These two tests send each byte right exactly once.
    let tests = ByteTests { shifts: [0, 128, 0, 0, 0, 0, 0, 0], limits: [127; LANES] };
    let halves = Candidates { right_sums: kernels.sum_right(planes, &[0, 0], &tests), ..Candidates::default() };
    halves.right_sums(0) + halves.right_sums(1)
}

/// A node whose thresholds are being tried.
#[derive(Clone, Copy)]
pub(super) struct SearchedNode<'a> {
    pub kernels: Kernels,
    pub planes: Planes<'a>,
    pub sums: GradientSum,
    pub bounds: StepBounds,
    /// The node's score if it is not split.
    pub leaf_score: f64,
    /// Whether any monotone constraint may apply.
    pub is_constrained: bool,
}

impl SearchedNode<'_> {
    /// Returns the lowest and the highest byte in each column, other than that of the missing values.
    /// Both are that byte if every value is missing.
    #[inline(always)]
    pub fn extremes(&self, columns: &[u32], missing_bytes: Lanes<u8>) -> [Lanes<u8>; 2] {
        let highest_bytes = missing_bytes.map(|missing| missing.wrapping_sub(1));
        let [lows, from_highest] = self.kernels.distances(self.planes, columns, [0; LANES], highest_bytes);
        [lows, from_fn(|lane| highest_bytes[lane].wrapping_sub(from_highest[lane]))]
    }
}

/// The state of the search that lasts for a whole tree.
pub(super) struct NodeSearch {
    pub split_params: SplitParams,
    /// The counter from which random thresholds are drawn.
    counter: u64,
}

impl NodeSearch {
    pub fn new(split_params: SplitParams, seed: u64) -> Self {
        Self { split_params, counter: seed }
    }

    /// Tries random thresholds on the first `count` columns of a group, and returns the best on each.
    ///
    /// The range of a column's values in the node is cut into `thresholds` equal parts, and each part gets one.
    #[inline(always)]
    pub fn try_random(
        &mut self,
        node: &SearchedNode,
        group: &ColumnGroup,
        count: usize,
        thresholds: usize,
    ) -> Candidates {
        let [lows, highs] = node.extremes(&group.columns[..count], group.missing_bytes);
        let mut best = Candidates::default();
        for part in 0..thresholds as u32 {
            let tests = self.random_tests([lows, highs], group.missing_bytes, part, thresholds);
            let candidates = self.try_tests(node, group.columns, count, group.monotone_directions, tests);
            if part == 0 {
                best = candidates;
            } else {
                best.keep_better(&candidates);
            }
        }
        best.penalized_gains = from_fn(|lane| best.gains[lane] * group.weights[lane]);
        best
    }

    /// Returns a random test in each lane, whose threshold lies in one of several equal `parts` of a range of bytes.
    #[inline(always)]
    fn random_tests(
        &mut self,
        [lows, highs]: [Lanes<u8>; 2],
        missing_bytes: Lanes<u8>,
        part: u32,
        parts: usize,
    ) -> ByteTests {
        self.counter = self.counter.wrapping_add(2);
        let random: Lanes<u16> = cast([mix(self.counter), mix(self.counter.wrapping_add(1))]);
        // Passing the bytes through memory makes the compiler keep them in vectors.
        let (random, lows, highs, missing_bytes) = black_box((random, lows, highs, missing_bytes));
        let mut tests = ByteTests::default();
        for lane in 0..LANES {
            let span = highs[lane].wrapping_sub(lows[lane]);
            let offset = ((part << 16 | u32::from(random[lane])) * u32::from(span)) >> (16 + parts.trailing_zeros());
            // If a column has one value in the node, only its missing values can be split off, to the right.
            let missing_left = (random[lane] as u8 & 1).min(span) == 1;
            tests.set(lane, ByteTest::new(lows[lane].wrapping_add(offset as u8), missing_left, missing_bytes[lane]));
        }
        black_box(tests)
    }

    /// Returns the splits that the first `count` of some tests make. Their penalized gains are left at 0.
    #[inline(always)]
    pub fn try_tests(
        &self,
        node: &SearchedNode,
        columns: Lanes<u32>,
        count: usize,
        monotone_directions: Lanes<i8>,
        tests: ByteTests,
    ) -> Candidates {
        // The lanes past `count` get no rows on the right, so their splits are not allowed.
        let right_sums = node.kernels.sum_right(node.planes, &columns[..count], &tests);
        let mut candidates = Candidates { columns, tests, right_sums, ..Candidates::default() };
        let split_params = self.split_params;
        let gain = |score: f64| split_params.gain_over(score, node.leaf_score).unwrap_or(0.0);
        let mut gains = [0.0; LANES];
        if node.is_constrained {
            for lane in 0..count {
                let right = candidates.right_sums(lane);
                let score =
                    split_params.split_score([node.sums - right, right], node.bounds, monotone_directions[lane]);
                gains[lane] = score.map_or(0.0, gain);
            }
        } else {
            for (lane, lane_gain) in gains.iter_mut().enumerate() {
                let right = candidates.right_sums(lane);
                let left = node.sums - right;
                let score = split_params
                    .unconstrained_score::<true>([left.gradient, right.gradient], [left.hessian, right.hessian]);
                let is_allowed = split_params.allows_leaf(left) & split_params.allows_leaf(right);
                *lane_gain = gain(if is_allowed { score } else { node.leaf_score });
            }
        }
        candidates.gains = gains;
        candidates
    }
}
