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
        let Self { search, totals, whole, extra } = *self;
        let (rules, values, rest) = (search.rules, search.layout.missing, whole - extra);
        // Totals only rise, so the bins that leave enough on both sides are one range.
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
        if bins.len() < LANES || search.bounds != Bounds::NONE || search.direction != 0 {
            return self.plain(bins);
        }
        dispatch(
            #[inline(always)]
            |_| if rules.l1 > 0.0 { self.vector::<true>(bins) } else { self.vector::<false>(bins) },
        )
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
        rules.gain(top, self.whole, Bounds::NONE).filter(|&gain| gain > self.search.to_beat)?;
        Some((
            top,
            (0..LANES).filter(|&lane| tops[lane] == top).map(|lane| places[lane].to_bits() as usize + lane).min()?,
        ))
    }
}
