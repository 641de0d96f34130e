//! The best threshold on a number.

use std::ops::Range;

use gbm_base::numeric::math::mix;
use gbm_base::numeric::simd::dispatch;

use super::{Bounds, Search, SplitCondition, SplitInfo};
use crate::loss::gradients::GradientSum;
use crate::tree::histogram::Cumulative;

const LANES: usize = 4;

pub(super) fn best(search: &Search, totals: impl Cumulative) -> Option<SplitInfo> {
    let values = search.feature_bins.missing;
    let (whole, missing) = (totals.at(values), totals.bin(values));
    let mut found =
        Scan { search, totals, whole, extra: GradientSum::default() }.best().map(|best| (best, GradientSum::default()));
    if missing.rows > 0.0 {
        let other = Scan { search, totals, whole, extra: missing }.best();
        found =
            other.filter(|other| found.is_none_or(|(best, _)| other.0 > best.0)).map(|best| (best, missing)).or(found);
    }
    let ((score, bin), extra) = found?;
    let gain = search.split_params.gain(score, whole, search.bounds)?;
    let (own, left) = (totals.at(bin), totals.at(bin) + extra);
    let missing_left = if missing.rows > 0.0 { extra.rows > 0.0 } else { 2.0 * left.rows >= whole.rows };

    let last = (bin + 1..values).take_while(|&next| totals.at(next).rows == own.rows).last().unwrap_or(bin);
    let condition = SplitCondition::UpTo(bin, last);
    Some(SplitInfo {
        gain,
        penalized_gain: gain,
        column: search.column,
        sides: [left, whole - left],
        condition,
        missing_left,
    })
}

/// One pass over the thresholds, with `extra` rows on the left side of each.
struct Scan<'a, R> {
    search: &'a Search<'a>,
    totals: R,
    whole: GradientSum,
    extra: GradientSum,
}

impl<R: Cumulative> Scan<'_, R> {
    /// The greatest score, and the first bin that has it.
    #[inline(always)]
    fn best(&self) -> Option<(f64, usize)> {
        let Search { split_params, bounds, direction, .. } = *self.search;
        let is_free = bounds == Bounds::NONE && direction == 0;
        let bins = is_free.then(|| self.shortlist()).flatten().unwrap_or_else(|| self.allowed());
        if bins.len() < LANES || !is_free {
            return self.plain(bins);
        }
        dispatch(
            #[inline(always)]
            |_| if split_params.l1 > 0.0 { self.vector::<true>(bins) } else { self.vector::<false>(bins) },
        )
    }

    /// The only bins that could win an unbounded search, where there is a quick way to tell.
    #[inline(always)]
    fn shortlist(&self) -> Option<Range<usize>> {
        #[cfg(target_arch = "x86_64")]
        {
            use gbm_base::numeric::simd::{Level, level};

            use super::shortlist::{shortlist, suits};

            let Search { split_params, feature_bins, .. } = *self.search;
            let words = &self.totals.words()?[..feature_bins.missing];
            if !split_params.extra_trees && suits(split_params, words.len()) && level() == Level::Avx512 {
                let sums = [self.extra, self.whole - self.extra];
                // SAFETY: the machine has the level's features.
                return Some(
                    unsafe { shortlist(words, sums, split_params, |score| self.is_enough(score)) }.unwrap_or(0..0),
                );
            }
        }
        None
    }

    /// Whether a split of this score would be the best so far.
    #[inline(always)]
    fn is_enough(&self, score: f64) -> bool {
        self.search.split_params.gain(score, self.whole, Bounds::NONE).is_some_and(|gain| gain > self.search.to_beat)
    }

    /// The bins that leave enough on both sides, or one of them with `extra_trees`.
    #[inline(always)]
    fn allowed(&self) -> Range<usize> {
        let Self { search, totals, whole, extra } = *self;
        let (split_params, values, rest) = (search.split_params, search.feature_bins.missing, whole - extra);
        // Totals only rise, so those bins are one range.
        let end = totals.count_below(rest.rows - split_params.min_rows + 1.0).min(values);
        let mut bins = totals.count_below(split_params.min_rows - extra.rows)..end;
        while !bins.is_empty() && !split_params.allows(totals.at(bins.start) + extra) {
            bins.start += 1;
        }
        while !bins.is_empty() && !split_params.allows(rest - totals.at(bins.end - 1)) {
            bins.end -= 1;
        }
        if bins.len() > 1 && split_params.extra_trees {
            let at = bins.start + (mix(search.seed) % bins.len() as u64) as usize;
            bins = at..at + 1;
        }
        bins
    }

    fn plain(&self, bins: Range<usize>) -> Option<(f64, usize)> {
        let Search { split_params, bounds, direction, .. } = *self.search;
        let score = |bin| {
            let left = self.totals.at(bin) + self.extra;
            Some((split_params.score([left, self.whole - left], bounds, direction)?, bin))
        };
        bins.filter_map(score).reduce(|best, next| if next.0 > best.0 { next } else { best })
    }

    /// As [`Self::plain`], for at least [`LANES`] bins that are all allowed, and no bounds.
    #[inline(always)]
    fn vector<const L1: bool>(&self, bins: Range<usize>) -> Option<(f64, usize)> {
        let (split_params, totals, extra, rest) =
            (*self.search.split_params, self.totals, self.extra, self.whole - self.extra);
        // Each lane keeps its best score and the first bin of the stretch that had it. The last stretch may overlap.
        let (mut tops, mut places, mut first) = ([-1.0; LANES], [0.0; LANES], bins.start);
        while first < bins.end {
            first = first.min(bins.end - LANES);
            let ([gradients, hessians], place) = (totals.lanes::<LANES>(first), f64::from_bits(first as u64));
            for lane in 0..LANES {
                let (g, h) = (gradients[lane], hessians[lane]);
                let score = split_params
                    .free_score::<L1>([g + extra.gradient, rest.gradient - g], [h + extra.hessian, rest.hessian - h]);
                places[lane] = if score > tops[lane] { place } else { places[lane] };
                tops[lane] = if score > tops[lane] { score } else { tops[lane] };
            }
            first += LANES;
        }
        // Through memory, so that the compiler keeps the loop above in whole vectors.
        let [tops, places] = std::hint::black_box([tops, places]);
        let top = tops.into_iter().fold(0.0, |top, score| if score > top { score } else { top });
        self.is_enough(top).then_some(())?;
        Some((
            top,
            (0..LANES).filter(|&lane| tops[lane] == top).map(|lane| places[lane].to_bits() as usize + lane).min()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binning::FeatureBins;
    use crate::loss::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT, PackedGradient};
    use crate::tree::split::SplitParams;

    #[test]
    fn each_instruction_set_finds_what_trying_every_threshold_finds() {
        let mut random = fastrand::Rng::with_seed(6);
        for case in 0..3000 {
            // Small gradients make ties, and a large drift leaves the gain a sliver of the score.
            let (values, spread, drift) = (random.usize(1..300), 1 << random.u8(..12), [0, 0, 3000][case % 3]);
            let mut running: PackedGradient = 0;
            let bin = |_| {
                for _ in 0..random.usize(..6).saturating_sub(case % 4) {
                    let gradient = (drift + random.i64(-spread..=spread)) as u64;
                    let hessian = if case % 2 == 0 { 500 } else { random.u64(..4000) };
                    running = running.wrapping_add(gradient << GRADIENT_SHIFT | hessian << HESSIAN_SHIFT | 1);
                }
                running
            };
            let words: Vec<PackedGradient> = (0..=values).map(bin).collect();
            let split_params = &SplitParams {
                min_rows: random.u32(1..30).into(),
                min_hessian: 1.0 + random.f64().powi(4) * 50_000.0,
                min_gain: 0.0,
                l1: if case % 7 == 0 { 50.0 } else { 0.0 },
                extra_trees: false,
                l2: [0.0, 700.5, 1e8, 1e40, 0.0][case % 5],
                category_penalty: 0.0,
            };
            let feature_bins =
                &FeatureBins { feature: 0, missing: values, edges: None, encoding: None, codes: Vec::new() };
            let mut search = Search {
                split_params,
                bounds: Bounds::NONE,
                column: 0,
                feature_bins,
                direction: 0,
                to_beat: 0.0,
                seed: 0,
            };
            let (totals, whole) = (words.as_slice(), words.as_slice().at(values));
            let extra = if random.bool() { totals.bin(values) } else { GradientSum::default() };
            let gain = |&(score, _): &(f64, usize)| split_params.gain(score, whole, Bounds::NONE);
            let expected =
                Scan { search: &search, totals, whole, extra }.plain(0..values).filter(|x| gain(x).is_some());
            search.to_beat = expected.as_ref().and_then(gain).map_or(0.0, f64::next_down);
            for found in
                gbm_base::numeric::simd::forced::on_each(|| Scan { search: &search, totals, whole, extra }.best())
            {
                assert_eq!(found.filter(|found| gain(found).is_some()), expected, "case {case}");
            }
        }
    }
}
