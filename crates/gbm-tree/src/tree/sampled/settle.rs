//! Improves the split that a node has chosen, by trying other tests on the same column.

use gbm_base::numeric::simd::dispatch;

use super::kernels::{ByteTest, ByteTests, LANES};
use super::search::{Candidates, NodeSearch, SearchedNode, best_lane};
use crate::tree::split::{SplitCondition, SplitInfo};

/// The search cut a column's range into parts, and tried a threshold in each. Refining covers the width of this many.
const REFINED_PARTS: usize = 3;

pub(super) struct ChosenSplit<'a> {
    pub search: &'a NodeSearch,
    pub node: SearchedNode<'a>,
    pub missing_byte: u8,
    pub monotone_direction: i8,
    pub split: &'a mut SplitInfo,
}

impl ChosenSplit<'_> {
    #[inline]
    pub fn last_left_byte(&self) -> u8 {
        match self.split.condition {
            SplitCondition::Numerical { bin, .. } => bin as u8,
            SplitCondition::Categorical(_) => unreachable!("categories are split by a threshold on their ranks"),
        }
    }

    /// The search sent the missing values to a random side. This tries the other side, and a side of their own.
    /// If the node has no missing values, any that appear later go to the larger side.
    #[inline]
    pub fn place_missing_values(&mut self, column_has_missing: bool) {
        if column_has_missing {
            let (byte, missing) = (self.last_left_byte(), self.missing_byte);
            // A side of their own comes last, so that it wins a tie.
            let tests = [(byte, false), (byte, true), (missing - 1, false)];
            let candidates = self.try_tests(tests.len(), |lane| tests[lane.min(tests.len() - 1)]);
            if candidates.right_rows(tests.len() - 1) > 0 {
                return self.take_best(&candidates, 0.0);
            }
        }
        self.split.missing_left = self.split.sides[0].rows >= self.split.sides[1].rows;
    }

    /// Moves the threshold to the best place nearby, by trying ever closer thresholds around the best one so far.
    /// The search had tried this many `thresholds` on the column.
    pub fn refine(&mut self, thresholds: usize) {
        let [low, high] = self
            .node
            .extremes(&[self.split.column as u32], [self.missing_byte; LANES])
            .map(|lanes| usize::from(lanes[0]));
        let mut radius = (REFINED_PARTS * (high - low)).div_ceil(2 * thresholds);
        while radius > 0 && usize::from(self.last_left_byte()) < high {
            let (byte, missing_left) = (usize::from(self.last_left_byte()), self.split.missing_left);
            let first = byte.saturating_sub(radius).max(low);
            let choices = (byte + radius + 1).min(high) - first;
            if choices == 1 {
                return;
            }
            let count = choices.min(LANES);
            let offset = |lane: usize| if choices <= LANES { lane } else { (2 * lane + 1) * choices / (2 * LANES) };
            let candidates = self.try_tests(count, |lane| ((first + offset(lane)) as u8, missing_left));
            self.take_best(&candidates, self.split.gain);
            radius = (choices - 1) / LANES;
        }
    }

    /// Returns the first and the last byte after which a threshold would divide the node's rows in the same way.
    #[inline]
    pub fn gap(&self) -> (u8, u8) {
        let byte = self.last_left_byte();
        let SearchedNode { kernels, planes, .. } = self.node;
        let [up, down] = kernels.distances(planes, &[self.split.column as u32], [byte + 1; LANES], [byte; LANES]);
        (byte - down[0], byte.saturating_add(up[0]).min(self.missing_byte - 1))
    }

    /// Tries `count` tests. `test` gives the last byte that a lane sends left, and whether it sends missing values
    /// left.
    fn try_tests(&self, count: usize, test: impl Fn(usize) -> (u8, bool)) -> Candidates {
        let (columns, directions) = ([self.split.column as u32; LANES], [self.monotone_direction; LANES]);
        dispatch(
            #[inline(always)]
            |_| {
                let tests = ByteTests::from_fn(|lane| ByteTest::new(test(lane).0, test(lane).1, self.missing_byte));
                self.search.try_tests(&self.node, columns, count, directions, tests)
            },
        )
    }

    /// Takes the best of the candidates, if it gains more than `min_gain`.
    fn take_best(&mut self, candidates: &Candidates, min_gain: f64) {
        if let Some(lane) = best_lane([&candidates.gains].into_iter()).filter(|&lane| candidates.gains[lane] > min_gain)
        {
            *self.split =
                SplitInfo { penalized_gain: self.split.penalized_gain, ..candidates.split(lane, self.node.sums) };
        }
    }
}
