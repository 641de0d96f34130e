//! The best division of a column's categories into two sets.
//!
//! Sorted by their steps, the best sets are a prefix and the rest. Categories with too few rows for their step to
//! mean anything move together, and those that the leaf lacks follow the missing values.

use super::{Candidate, Rule, Search};
use crate::gradients::Sums;
use crate::grow::histogram::Running;

/// Stands for all the rare categories.
const RARE: usize = usize::MAX;

pub(super) fn best(search: &Search, totals: impl Running) -> Option<Candidate> {
    let Search { rules, layout, .. } = *search;
    let whole = totals.at(layout.missing);
    let least = rules.min_rows / 2.0;
    let is_rare = |bin: usize| bin != layout.missing && totals.bin(bin).rows < least;
    let present = || (0..=layout.missing).filter(|&bin| totals.bin(bin).rows > 0.0);

    // A small category's step is drawn towards the leaf's.
    let mean = whole.gradient / whole.hessian.max(1.0);
    let prior = (rules.min_rows - 1.0) / 2.0 * whole.hessian / whole.rows;
    let key = |sums: Sums| (sums.gradient - mean * sums.hessian) / (sums.hessian + prior).max(1.0);
    let (mut items, mut rare) = (Vec::with_capacity(layout.missing + 1), Sums::default());
    for bin in present() {
        match is_rare(bin) {
            true => rare = rare + totals.bin(bin),
            false => items.push((key(totals.bin(bin)), bin)),
        }
    }
    items.extend((rare.rows > 0.0).then(|| (key(rare), RARE)));
    items.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let (mut left, mut best) = (Sums::default(), None);
    for (index, &(_, bin)) in items.iter().enumerate() {
        left = left + if bin == RARE { rare } else { totals.bin(bin) };
        let worth = rules.worth([left, whole - left], search.bounds, 0);
        if let Some(worth) = worth.filter(|&worth| best.is_none_or(|(best, _, _)| worth > best)) {
            best = Some((worth, index + 1, left));
        }
    }
    let (worth, count, left) = best?;
    let gain = rules.gain(worth, whole, search.bounds)?;
    let merit = (gain - rules.category_luck * items.len().saturating_sub(4) as f64).max(gain * 1e-3);
    if merit <= search.to_beat {
        return None;
    }
    let missing_left = match items.iter().position(|item| item.1 == layout.missing) {
        Some(index) => index < count,
        None => 2.0 * left.rows >= whole.rows,
    };
    let mut apart = Vec::new();
    for &(_, bin) in if missing_left { &items[count..] } else { &items[..count] } {
        match bin {
            RARE => apart.extend(present().filter(|&bin| is_rare(bin)).map(|bin| bin as u32)),
            _ => apart.push(bin as u32),
        }
    }
    Some(Candidate {
        gain,
        merit,
        column: search.column,
        sides: [left, whole - left],
        rule: Rule::Apart(apart),
        missing_left,
    })
}
