//! The best threshold on a number.

use std::ops::Range;

use super::{Bounds, Candidate, Rule, Search};
use crate::gradients::Sums;
use crate::grow::histogram::Running;
use crate::math::mix;
use crate::simd::dispatch;

const LANES: usize = 4;

pub(super) fn best(search: &Search, totals: impl Running) -> Option<Candidate> {
    let values = search.layout.missing;
    let (whole, missing) = (totals.at(values), totals.bin(values));
    let mut found = Scan { search, totals, whole, extra: Sums::default() }.best().map(|best| (best, Sums::default()));
    if missing.rows > 0.0 {
        let other = Scan { search, totals, whole, extra: missing }.best();
        found =
            other.filter(|other| found.is_none_or(|(best, _)| other.0 > best.0)).map(|best| (best, missing)).or(found);
    }
    let ((worth, bin), extra) = found?;
    let gain = search.rules.gain(worth, whole, search.bounds)?;
    let (own, left) = (totals.at(bin), totals.at(bin) + extra);
    let missing_left = if missing.rows > 0.0 { extra.rows > 0.0 } else { 2.0 * left.rows >= whole.rows };

    let last = (bin + 1..values).take_while(|&next| totals.at(next).rows == own.rows).last().unwrap_or(bin);
    let rule = Rule::UpTo(bin, last);
    Some(Candidate { gain, merit: gain, column: search.column, sides: [left, whole - left], rule, missing_left })
}

/// One pass over the thresholds, with `extra` rows on the left side of each.
struct Scan<'a, R> {
    search: &'a Search<'a>,
    totals: R,
    whole: Sums,
    extra: Sums,
}

impl<R: Running> Scan<'_, R> {
    /// The greatest worth, and the first bin that has it.
    #[inline(always)]
    fn best(&self) -> Option<(f64, usize)> {
        let Search { rules, bounds, direction, .. } = *self.search;
        let is_free = bounds == Bounds::NONE && direction == 0;
        let bins = is_free.then(|| self.shortlist()).flatten().unwrap_or_else(|| self.allowed());
        if bins.len() < LANES || !is_free {
            return self.plain(bins);
        }
        dispatch(
            #[inline(always)]
            |_| if rules.l1 > 0.0 { self.vector::<true>(bins) } else { self.vector::<false>(bins) },
        )
    }

    /// The only bins that could win an unbounded search, where there is a quick way to tell.
    #[inline(always)]
    fn shortlist(&self) -> Option<Range<usize>> {
        #[cfg(target_arch = "x86_64")]
        {
            use super::shortlist::{shortlist, suits};
            use crate::simd::{Level, level};

            let Search { rules, layout, .. } = *self.search;
            let words = &self.totals.words()?[..layout.missing];
            if !rules.guesses && suits(rules, words.len()) && level() == Level::Avx512 {
                let sums = [self.extra, self.whole - self.extra];
                // SAFETY: the machine has the level's features.
                return Some(unsafe { shortlist(words, sums, rules, |worth| self.is_enough(worth)) }.unwrap_or(0..0));
            }
        }
        None
    }

    /// Whether a split of this worth would be the best so far.
    #[inline(always)]
    fn is_enough(&self, worth: f64) -> bool {
        self.search.rules.gain(worth, self.whole, Bounds::NONE).is_some_and(|gain| gain > self.search.to_beat)
    }

    /// The bins that leave enough on both sides, or one of them if the rules say to guess.
    #[inline(always)]
    fn allowed(&self) -> Range<usize> {
        let Self { search, totals, whole, extra } = *self;
        let (rules, values, rest) = (search.rules, search.layout.missing, whole - extra);
        // Totals only rise, so those bins are one range.
        let end = totals.count_below(rest.rows - rules.min_rows + 1.0).min(values);
        let mut bins = totals.count_below(rules.min_rows - extra.rows)..end;
        while !bins.is_empty() && !rules.allows(totals.at(bins.start) + extra) {
            bins.start += 1;
        }
        while !bins.is_empty() && !rules.allows(rest - totals.at(bins.end - 1)) {
            bins.end -= 1;
        }
        if bins.len() > 1 && rules.guesses {
            let at = bins.start + (mix(search.salt) % bins.len() as u64) as usize;
            bins = at..at + 1;
        }
        bins
    }

    fn plain(&self, bins: Range<usize>) -> Option<(f64, usize)> {
        let Search { rules, bounds, direction, .. } = *self.search;
        let worth = |bin| {
            let left = self.totals.at(bin) + self.extra;
            Some((rules.worth([left, self.whole - left], bounds, direction)?, bin))
        };
        bins.filter_map(worth).reduce(|best, next| if next.0 > best.0 { next } else { best })
    }

    /// As [`Self::plain`], for at least [`LANES`] bins that are all allowed, and no bounds.
    #[inline(always)]
    fn vector<const L1: bool>(&self, bins: Range<usize>) -> Option<(f64, usize)> {
        let (rules, totals, extra, rest) = (*self.search.rules, self.totals, self.extra, self.whole - self.extra);
        // Each lane keeps its best worth and the first bin of the stretch that had it. The last stretch may overlap.
        let (mut tops, mut places, mut first) = ([-1.0; LANES], [0.0; LANES], bins.start);
        while first < bins.end {
            first = first.min(bins.end - LANES);
            let ([gradients, hessians], place) = (totals.lanes::<LANES>(first), f64::from_bits(first as u64));
            for lane in 0..LANES {
                let (g, h) = (gradients[lane], hessians[lane]);
                let worth = rules
                    .free_worth::<L1>([g + extra.gradient, rest.gradient - g], [h + extra.hessian, rest.hessian - h]);
                places[lane] = if worth > tops[lane] { place } else { places[lane] };
                tops[lane] = if worth > tops[lane] { worth } else { tops[lane] };
            }
            first += LANES;
        }
        // Through memory, so that the compiler keeps the loop above in whole vectors.
        let [tops, places] = std::hint::black_box([tops, places]);
        let top = tops.into_iter().fold(0.0, |top, worth| if worth > top { worth } else { top });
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
    use crate::bins::Layout;
    use crate::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT, Word};
    use crate::grow::split::Rules;

    #[test]
    fn each_instruction_set_finds_what_trying_every_threshold_finds() {
        let mut random = fastrand::Rng::with_seed(6);
        for case in 0..3000 {
            // Small gradients make ties, and a large drift leaves the gain a sliver of the worth.
            let (values, spread, drift) = (random.usize(1..300), 1 << random.u8(..12), [0, 0, 3000][case % 3]);
            let mut running: Word = 0;
            let bin = |_| {
                for _ in 0..random.usize(..6).saturating_sub(case % 4) {
                    let gradient = (drift + random.i64(-spread..=spread)) as u64;
                    let hessian = if case % 2 == 0 { 500 } else { random.u64(..4000) };
                    running = running.wrapping_add(gradient << GRADIENT_SHIFT | hessian << HESSIAN_SHIFT | 1);
                }
                running
            };
            let words: Vec<Word> = (0..=values).map(bin).collect();
            let rules = &Rules {
                min_rows: random.u32(1..30).into(),
                min_hessian: 1.0 + random.f64().powi(4) * 50_000.0,
                min_gain: 0.0,
                l1: if case % 7 == 0 { 50.0 } else { 0.0 },
                guesses: false,
                l2: [0.0, 700.5, 1e8, 1e40, 0.0][case % 5],
                category_luck: 0.0,
            };
            let layout = &Layout { feature: 0, missing: values, edges: None, encoding: None, codes: Vec::new() };
            let mut search =
                Search { rules, bounds: Bounds::NONE, column: 0, layout, direction: 0, to_beat: 0.0, salt: 0 };
            let (totals, whole) = (words.as_slice(), words.as_slice().at(values));
            let extra = if random.bool() { totals.bin(values) } else { Sums::default() };
            let gain = |&(worth, _): &(f64, usize)| rules.gain(worth, whole, Bounds::NONE);
            let expected =
                Scan { search: &search, totals, whole, extra }.plain(0..values).filter(|x| gain(x).is_some());
            search.to_beat = expected.as_ref().and_then(gain).map_or(0.0, f64::next_down);
            for found in crate::simd::forced::on_each(|| Scan { search: &search, totals, whole, extra }.best()) {
                assert_eq!(found.filter(|found| gain(found).is_some()), expected, "case {case}");
            }
        }
    }
}
