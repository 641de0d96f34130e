//! The best threshold on a number.

use std::ops::Range;

use super::{Bounds, Candidate, Rule, Search};
use crate::gradients::Sums;
use crate::simd::dispatch;

const LANES: usize = 4;

pub(super) fn best(search: &Search) -> Option<Candidate> {
    let Search { totals, layout, .. } = *search;
    let (whole, missing) = (totals.all(), totals.bin(layout.missing));
    let mut found = scan(search, Sums::default()).map(|best| (best, Sums::default()));
    if missing.rows > 0.0 {
        let with_missing = scan(search, missing).filter(|other| found.is_none_or(|(best, _)| other.0 > best.0));
        found = with_missing.map(|best| (best, missing)).or(found);
    }
    let ((worth, bin), extra) = found?;
    let gain = search.rules.gain(worth, whole, search.bounds)?;
    let left = totals.below(bin + 1) + extra;
    let missing_left = if missing.rows > 0.0 { extra.rows > 0.0 } else { 2.0 * left.rows >= whole.rows };

    // Any threshold across the empty bins that follow divides this leaf alike. The middle one is the fairest to new rows.
    let rows = &totals.fields().rows[bin..layout.missing];
    let last = bin + rows.iter().take_while(|&&count| count == rows[0]).count() - 1;
    let bin = if last + 1 == layout.missing { last } else { bin.midpoint(last) };
    Some(Candidate {
        gain,
        merit: gain,
        column: search.column,
        sides: [left, whole - left],
        rule: Rule::UpTo(bin),
        missing_left,
    })
}

/// The greatest worth and the first bin that has it, when `extra` joins the left side.
fn scan(search: &Search, extra: Sums) -> Option<(f64, usize)> {
    let (rules, Sums { hessian, rows, .. }) = (search.rules, search.totals.fields());
    let rest = search.totals.all() - extra;
    // Totals only rise, so the bins that leave enough on both sides are one range.
    let allowed = |totals: &[f64], extra: f64, rest: f64, least: f64| {
        let totals = &totals[..search.layout.missing];
        totals.partition_point(|&x| x + extra < least)..totals.partition_point(|&x| rest - x >= least)
    };
    let Range { mut start, mut end } = allowed(rows, extra.rows, rest.rows, rules.min_rows);
    if start < end
        && (hessian[start] + extra.hessian < rules.min_hessian || rest.hessian - hessian[end - 1] < rules.min_hessian)
    {
        let by_hessian = allowed(hessian, extra.hessian, rest.hessian, rules.min_hessian);
        (start, end) = (start.max(by_hessian.start), end.min(by_hessian.end));
    }
    if end < start + LANES || search.bounds != Bounds::NONE || search.direction != 0 {
        return plain_scan(search, extra, start..end);
    }
    dispatch(
        #[inline(always)]
        |_| match rules.l1 > 0.0 {
            true => vector_scan::<true>(search, extra, start..end),
            false => vector_scan::<false>(search, extra, start..end),
        },
    )
}

fn plain_scan(search: &Search, extra: Sums, bins: Range<usize>) -> Option<(f64, usize)> {
    let whole = search.totals.all();
    let worth = |bin| {
        let left = search.totals.below(bin + 1) + extra;
        Some((search.rules.worth([left, whole - left], search.bounds, search.direction)?, bin))
    };
    bins.filter_map(worth).reduce(|best, next| if next.0 > best.0 { next } else { best })
}

/// As [`plain_scan`], for at least [`LANES`] bins that are all allowed, and no bounds. Most columns lose to an
/// earlier one, so the bin is looked for only once the worth is known to be enough.
#[inline(always)]
fn vector_scan<const L1: bool>(search: &Search, extra: Sums, bins: Range<usize>) -> Option<(f64, usize)> {
    let (rules, fields, whole) = (*search.rules, search.totals.fields(), search.totals.all());
    let (gradients, hessians, rest) = (&fields.gradient[bins.clone()], &fields.hessian[bins.clone()], whole - extra);
    let worths = |gradients: &[f64; LANES], hessians: &[f64; LANES]| {
        let mut worths = [0.0; LANES];
        for (lane, (g, h)) in gradients.iter().zip(hessians).enumerate() {
            let sides = ([g + extra.gradient, rest.gradient - g], [h + extra.hessian, rest.hessian - h]);
            worths[lane] = rules.free_worth::<L1>(sides.0, sides.1);
        }
        worths
    };
    let chunks = || gradients.as_chunks().0.iter().zip(hessians.as_chunks().0);
    let last = worths(gradients.last_chunk()?, hessians.last_chunk()?);
    let mut tops = last;
    for (gradients, hessians) in chunks() {
        let worths = worths(gradients, hessians);
        for lane in 0..LANES {
            tops[lane] = if worths[lane] > tops[lane] { worths[lane] } else { tops[lane] };
        }
    }
    // Through memory, so that the compiler keeps the loop above in whole vectors.
    let top = std::hint::black_box(tops).into_iter().fold(0.0, f64::max);
    rules.gain(top, whole, Bounds::NONE).filter(|&gain| gain > search.to_beat)?;
    for (index, (gradients, hessians)) in chunks().enumerate() {
        let worths = worths(gradients, hessians);
        if worths.iter().fold(false, |any, &worth| any | (worth == top)) {
            return Some((
                top,
                bins.start + LANES * index + std::hint::black_box(worths).iter().position(|&w| w == top)?,
            ));
        }
    }
    Some((top, bins.end - LANES + last.iter().position(|&worth| worth == top)?))
}
