//! Finds exact weighted quantiles of keys that lie in several shards, without moving the keys.
//!
//! Each shard describes its keys as a few spans. Together those bound the quantile, and the shards are asked for
//! finer spans within the bounds until these meet. A shard's first spans are finest around its own quantile, so
//! with one shard the first answer settles it.

use serde::{Deserialize, Serialize};

use super::Unordered;
use crate::Result;

/// How many times the keys within the bounds are halved, in each answer after the first.
const HALVINGS: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Item {
    pub key: u64,
    /// Above zero.
    pub weight: u64,
}

/// Some items: their least and greatest keys, and their weight.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    low: u64,
    high: u64,
    weight: u64,
}

/// The search for one quantile of one set of items.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub set: usize,
    level: f64,
    bounds: Option<[u64; 2]>,
}

/// The first key with `level` of the weight at or below it, and the key at which any more weight begins.
/// They differ only where the level falls exactly between two keys.
pub(crate) type Quantile = [u64; 2];

/// The quantile at each pair of a set and a level, or `None` for an empty set. `ask` gives the spans for some probes,
/// which are in the order given here.
pub(crate) fn find(
    wanted: impl IntoIterator<Item = (usize, f64)>,
    ask: impl Fn(&[Probe]) -> Result<Vec<Unordered<Span>>>,
) -> Result<Vec<Option<Quantile>>> {
    let mut probes: Vec<Probe> = wanted.into_iter().map(|(set, level)| Probe { set, level, bounds: None }).collect();
    let (mut found, mut places) = (vec![None; probes.len()], (0..probes.len()).collect::<Vec<_>>());
    while !probes.is_empty() {
        let answers = ask(&probes)?;
        let mut open = (Vec::new(), Vec::new());
        for ((mut probe, place), Unordered(mut spans)) in probes.into_iter().zip(places).zip(answers) {
            found[place] = probe.narrow(&mut spans);
            open.extend((found[place].is_none() && !spans.is_empty()).then_some((probe, place)));
        }
        (probes, places) = open;
    }
    Ok(found)
}

impl Span {
    fn of(items: &[Item]) -> Self {
        items.iter().fold(Self { low: u64::MAX, high: 0, weight: 0 }, |span, item| Self {
            low: span.low.min(item.key),
            high: span.high.max(item.key),
            weight: span.weight + item.weight,
        })
    }
}

impl Probe {
    fn rank(&self, weight: u64) -> u64 {
        ((weight as f64 * self.level) as u64).min(weight).max(1)
    }

    /// A shard's answer. It reorders the items.
    pub fn spans(&self, mut items: &mut [Item]) -> Unordered<Span> {
        let mut spans = Vec::new();
        if let Some([low, high]) = self.bounds {
            // No span lies across the middle, so each answer at least halves the bounds.
            let (below, rest) = divide(items, |key| key < low);
            let (within, above) = divide(rest, |key| key <= high);
            let (first, second) = divide(within, |key| key <= low.midpoint(high));
            for (part, halvings) in [(below, 0), (first, HALVINGS), (second, HALVINGS), (above, 0)] {
                halve(part, halvings, &mut spans);
            }
            return Unordered(spans);
        }
        let mut rank = self.rank(items.iter().map(|item| item.weight).sum());
        while items.len() > 1 {
            let (below, above) = halves(items);
            let span = Span::of(below);
            if rank <= span.weight {
                spans.push(Span::of(above));
                items = below;
            } else {
                spans.push(span);
                (rank, items) = (rank - span.weight, above);
            }
        }
        halve(items, 0, &mut spans);
        Unordered(spans)
    }

    /// Tightens the bounds, and gives the quantile if they meet.
    fn narrow(&mut self, spans: &mut [Span]) -> Option<Quantile> {
        let rank = self.rank(spans.iter().map(|span| span.weight).sum());
        let mut reach = |end: fn(&Span) -> u64| {
            spans.sort_unstable_by_key(end);
            let mut weight = 0;
            let last = spans.iter().position(|span| {
                weight += span.weight;
                weight >= rank
            })?;
            let next = spans.get(last + 1).filter(|_| weight == rank).unwrap_or(&spans[last]);
            Some([end(&spans[last]), end(next)])
        };
        let ([high, _], [low, next]) = (reach(|span| span.high)?, reach(|span| span.low)?);
        self.bounds = Some([low, high]);
        (low == high).then_some([low, next])
    }
}

fn halves(items: &mut [Item]) -> (&mut [Item], &mut [Item]) {
    let half = items.len() / 2;
    items.select_nth_unstable_by_key(half, |item| item.key);
    items.split_at_mut(half)
}

fn halve(items: &mut [Item], halvings: u32, spans: &mut Vec<Span>) {
    if halvings == 0 || items.len() < 2 {
        return spans.extend((!items.is_empty()).then(|| Span::of(items)));
    }
    let (below, above) = halves(items);
    halve(below, halvings - 1, spans);
    halve(above, halvings - 1, spans);
}

/// The items that pass a test, and the others.
fn divide(items: &mut [Item], test: impl Fn(u64) -> bool) -> (&mut [Item], &mut [Item]) {
    let mut passed = 0;
    for index in 0..items.len() {
        items.swap(passed, index);
        passed += usize::from(test(items[passed].key));
    }
    items.split_at_mut(passed)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::numeric::Merge;

    #[test]
    fn a_quantile_in_any_shards_is_that_of_the_repeated_keys() {
        let mut random = fastrand::Rng::with_seed(9);
        for case in 0..2000 {
            let (count, keys, heaviest) = (random.usize(..400), 1 << random.u8(..63), [1, 3, 50][case % 3]);
            let mut items: Vec<Item> =
                (0..count).map(|_| Item { key: random.u64(..=keys), weight: random.u64(1..=heaviest) }).collect();
            if random.bool() {
                items.sort_by_key(|item| item.key);
            }
            let level = [0.5, 0.25, random.f64(), 1.0][case % 4];
            let mut repeated: Vec<u64> = items.iter().flat_map(|item| vec![item.key; item.weight as usize]).collect();
            repeated.sort_unstable();
            let rank = ((repeated.len() as f64 * level) as usize).max(1);
            let expected = repeated.get(rank - 1).map(|&key| [key, *repeated.get(rank).unwrap_or(&key)]);

            let (size, asked) = (count.div_ceil(random.usize(1..9)).max(1), Cell::new(0));
            let ask = |probes: &[Probe]| {
                asked.set(asked.get() + 1);
                let answers = items.chunks(size).map(|shard| probes[0].spans(&mut shard.to_vec()));
                Ok(vec![Merge::merge_all(answers).unwrap_or(Unordered(Vec::new()))])
            };
            assert_eq!(find([(0, level)], ask).unwrap(), [expected], "case {case}");
            assert!(asked.get() <= if size >= count { 1 } else { 5 }, "case {case}");
        }
    }
}
