//! Finds the best threshold on a numeric column, and the best side for its missing values.

use std::ops::Range;

use gbm_base::numeric::simd::dispatch;

use super::bounds::StepBounds;
use super::info::{SplitCondition, SplitInfo};
use super::search::ColumnSearch;
use crate::loss::gradients::GradientSum;
use crate::tree::histogram::RunningTotals;

/// The number of thresholds that the vectorised scan scores at once.
const LANES: usize = 4;

pub(super) fn best_split(search: &ColumnSearch, totals: impl RunningTotals) -> Option<SplitInfo> {
    let missing_bin = search.feature_bins.missing_bin;
    let (whole, missing) = (totals.up_to(missing_bin), totals.in_bin(missing_bin));
    // Scan with the missing values on the right, and then with them on the left if there are any.
    let mut extra_left = GradientSum::default();
    let mut best = Scan { search, totals, whole, extra_left }.best();
    if missing.rows > 0.0 {
        let other = Scan { search, totals, whole, extra_left: missing }.best();
        if other.is_some_and(|other| best.is_none_or(|best| other.score > best.score)) {
            (best, extra_left) = (other, missing);
        }
    }
    let Threshold { score, bin } = best?;
    let gain = search.split_params.gain(score, whole, search.bounds)?;
    let below = totals.up_to(bin);
    let left = below + extra_left;
    // If the leaf has no missing values, any that appear later go to the larger side.
    let missing_left = if missing.rows > 0.0 { extra_left.rows > 0.0 } else { 2.0 * left.rows >= whole.rows };

    let gap_end =
        (bin + 1..missing_bin).take_while(|&next| totals.up_to(next).rows == below.rows).last().unwrap_or(bin);
    Some(SplitInfo {
        gain,
        penalized_gain: gain,
        column: search.column,
        sides: [left, whole - left],
        condition: SplitCondition::Numerical { bin, gap_end },
        missing_left,
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Threshold {
    score: f64,
    /// The last bin that goes left.
    bin: usize,
}

/// One pass over a column's thresholds.
struct Scan<'a, R> {
    search: &'a ColumnSearch<'a>,
    totals: R,
    /// The sums of all the leaf's rows.
    whole: GradientSum,
    /// The sums of the rows that go left at every threshold: either the missing values, or no rows.
    extra_left: GradientSum,
}

impl<R: RunningTotals> Scan<'_, R> {
    /// Returns the threshold with the highest score. The lowest bin wins a tie.
    #[inline(always)]
    fn best(&self) -> Option<Threshold> {
        let ColumnSearch { split_params, bounds, direction, .. } = *self.search;
        let is_unconstrained = bounds == StepBounds::UNBOUNDED && direction == 0;
        let bins = is_unconstrained.then(|| self.prefiltered_bins()).flatten().unwrap_or_else(|| self.allowed_bins());
        if bins.len() < LANES || !is_unconstrained {
            return self.scan_scalar(bins);
        }
        dispatch(
            #[inline(always)]
            |_| if split_params.l1 > 0.0 { self.scan_vector::<true>(bins) } else { self.scan_vector::<false>(bins) },
        )
    }

    /// Returns the only bins that could win an unconstrained search, or `None` if the AVX-512 prefilter does not apply.
    #[inline(always)]
    fn prefiltered_bins(&self) -> Option<Range<usize>> {
        #[cfg(target_arch = "x86_64")]
        {
            use gbm_base::numeric::simd::{Level, level};

            use super::prefilter::{candidate_bins, supports};

            let ColumnSearch { split_params, feature_bins, .. } = *self.search;
            let totals = &self.totals.as_packed()?[..feature_bins.missing_bin];
            if supports(split_params, totals.len()) && level() == Level::Avx512 {
                let sums = [self.extra_left, self.whole - self.extra_left];
                // SAFETY: `level` has detected AVX-512 on this processor.
                let bins = unsafe { candidate_bins(totals, sums, split_params, |score| self.could_win(score)) };
                return Some(bins.unwrap_or(0..0));
            }
        }
        None
    }

    /// Returns whether an unconstrained split with this score would beat the splits on the earlier columns.
    #[inline(always)]
    fn could_win(&self, score: f64) -> bool {
        let gain = self.search.split_params.gain(score, self.whole, StepBounds::UNBOUNDED);
        gain.is_some_and(|gain| gain > self.search.gain_to_beat)
    }

    /// Returns the bins whose thresholds leave enough rows and hessian on both sides.
    #[inline(always)]
    fn allowed_bins(&self) -> Range<usize> {
        let Self { search, totals, whole, extra_left } = *self;
        let (split_params, missing_bin, rest) =
            (search.split_params, search.feature_bins.missing_bin, whole - extra_left);
        // The running totals of the rows and hessians never fall, so the allowed bins form one range.
        let end = totals.bins_below(rest.rows - split_params.min_rows + 1.0).min(missing_bin);
        let mut bins = totals.bins_below(split_params.min_rows - extra_left.rows)..end;
        while !bins.is_empty() && !split_params.allows_leaf(totals.up_to(bins.start) + extra_left) {
            bins.start += 1;
        }
        while !bins.is_empty() && !split_params.allows_leaf(rest - totals.up_to(bins.end - 1)) {
            bins.end -= 1;
        }
        bins
    }

    /// Scores the threshold after each of `bins`, one at a time, and returns the best.
    fn scan_scalar(&self, bins: Range<usize>) -> Option<Threshold> {
        let ColumnSearch { split_params, bounds, direction, .. } = *self.search;
        let threshold = |bin| {
            let left = self.totals.up_to(bin) + self.extra_left;
            Some(Threshold { score: split_params.split_score([left, self.whole - left], bounds, direction)?, bin })
        };
        bins.filter_map(threshold).reduce(|best, next| if next.score > best.score { next } else { best })
    }

    /// Works like [`Self::scan_scalar`], but returns `None` for a threshold that could not win. There must be at least
    /// [`LANES`] bins, all of them allowed, and no monotone constraint.
    #[inline(always)]
    fn scan_vector<const L1: bool>(&self, bins: Range<usize>) -> Option<Threshold> {
        let (split_params, totals, extra_left, rest) =
            (*self.search.split_params, self.totals, self.extra_left, self.whole - self.extra_left);
        // Bins are taken in groups of `LANES`, and the last group may overlap the one before it. Each lane keeps its
        // best score, and the first bin of the group that had it. That bin is kept in a float's bits, so that it
        // vectorises.
        let (mut best_scores, mut best_starts, mut first) = ([-1.0; LANES], [0.0; LANES], bins.start);
        while first < bins.end {
            first = first.min(bins.end - LANES);
            let ([gradients, hessians], start) = (totals.lanes::<LANES>(first), f64::from_bits(first as u64));
            for lane in 0..LANES {
                let (g, h) = (gradients[lane], hessians[lane]);
                let score = split_params.unconstrained_score::<L1>(
                    [g + extra_left.gradient, rest.gradient - g],
                    [h + extra_left.hessian, rest.hessian - h],
                );
                best_starts[lane] = if score > best_scores[lane] { start } else { best_starts[lane] };
                best_scores[lane] = if score > best_scores[lane] { score } else { best_scores[lane] };
            }
            first += LANES;
        }
        // Passing the lanes through memory makes the compiler keep the loop above in whole vectors.
        let [best_scores, best_starts] = std::hint::black_box([best_scores, best_starts]);
        let score = best_scores.into_iter().fold(0.0, |best, score| if score > best { score } else { best });
        if !self.could_win(score) {
            return None;
        }
        let best_lanes = (0..LANES).filter(|&lane| best_scores[lane] == score);
        Some(Threshold { score, bin: best_lanes.map(|lane| best_starts[lane].to_bits() as usize + lane).min()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binning::FeatureBins;
    use crate::loss::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT, PackedGradient};
    use crate::tree::split::SplitParams;

    #[test]
    fn every_instruction_set_matches_a_scan_of_every_threshold() {
        let mut random = fastrand::Rng::with_seed(6);
        for case in 0..3000 {
            // Small gradients cause ties. A large drift makes the gain a tiny fraction of the score.
            let (missing_bin, spread, drift) = (random.usize(1..300), 1 << random.u8(..12), [0, 0, 3000][case % 3]);
            let mut running: PackedGradient = 0;
            let add_bin = |_| {
                for _ in 0..random.usize(..6).saturating_sub(case % 4) {
                    let gradient = (drift + random.i64(-spread..=spread)) as u64;
                    let hessian = if case % 2 == 0 { 500 } else { random.u64(..4000) };
                    running = running.wrapping_add(gradient << GRADIENT_SHIFT | hessian << HESSIAN_SHIFT | 1);
                }
                running
            };
            let packed_totals: Vec<PackedGradient> = (0..=missing_bin).map(add_bin).collect();
            let split_params = &SplitParams {
                min_rows: random.u32(1..30).into(),
                min_hessian: 1.0 + random.f64().powi(4) * 50_000.0,
                min_gain: 0.0,
                l1: if case % 7 == 0 { 50.0 } else { 0.0 },
                l2: [0.0, 700.5, 1e8, 1e40, 0.0][case % 5],
                category_penalty: 0.0,
            };
            let feature_bins = &FeatureBins {
                feature: 0,
                missing_bin,
                has_missing: true,
                edges: None,
                encoding: None,
                codes: Vec::new(),
            };
            let mut search = ColumnSearch {
                split_params,
                bounds: StepBounds::UNBOUNDED,
                column: 0,
                feature_bins,
                direction: 0,
                gain_to_beat: 0.0,
                seed: 0,
            };
            let (totals, whole) = (packed_totals.as_slice(), packed_totals.as_slice().up_to(missing_bin));
            let extra_left = if random.bool() { totals.in_bin(missing_bin) } else { GradientSum::default() };
            let gain = |threshold: &Threshold| split_params.gain(threshold.score, whole, StepBounds::UNBOUNDED);
            let has_gain = |threshold: &Threshold| gain(threshold).is_some();
            let expected =
                Scan { search: &search, totals, whole, extra_left }.scan_scalar(0..missing_bin).filter(has_gain);
            search.gain_to_beat = expected.as_ref().and_then(gain).map_or(0.0, f64::next_down);
            let scan = || Scan { search: &search, totals, whole, extra_left }.best();
            for actual in gbm_base::numeric::simd::forced::on_each_level(scan) {
                assert_eq!(actual.filter(has_gain), expected, "case {case}");
            }
        }
    }
}
