//! Finds exact weighted quantiles of keys that lie in several shards, without moving the keys.
//!
//! Each shard describes its keys as a few spans. Together those bound the quantile, and the shards are asked for
//! finer spans within the bounds until these meet. A shard's first spans are finest around its own quantile, so
//! with one shard the first answer settles it.

use serde::{Deserialize, Serialize};

use super::Unordered;
use super::simd::dispatch;
use crate::Result;

/// A first answer about many items looks closely only near the quantile of every so many of them.
const SAMPLE_STEP: usize = 32;
const MIN_TO_SAMPLE: usize = 32 * SAMPLE_STEP;

/// How many times the keys within the bounds are halved, in each answer after the first.
const HALVINGS: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub key: u64,
    /// Above zero.
    pub weight: u64,
}

/// Items whose keys lie together.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub keys: &'a [u64],
    /// One for each key, or one for all.
    pub weights: &'a [u64],
}

impl Stretch<'_> {
    #[inline(always)]
    fn item(&self, index: usize) -> Item {
        Item { key: self.keys[index], weight: self.weights[index.min(self.weights.len() - 1)] }
    }

    fn items(&self) -> impl Iterator<Item = Item> {
        (0..self.keys.len()).map(|index| self.item(index))
    }
}

/// Some items: their least and greatest keys, and their weight.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    low: u64,
    high: u64,
    weight: u64,
}

/// The search for one quantile of one set of items.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub set: usize,
    level: f64,
    bounds: Option<[u64; 2]>,
}

/// The first key with `level` of the weight at or below it, and the key at which any more weight begins.
/// They differ only where the level falls exactly between two keys.
pub type Quantile = [u64; 2];

/// The quantile at each pair of a set and a level, or `None` for an empty set. `ask` gives the spans for some probes,
/// which are in the order given here.
pub fn find(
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
    const NONE: Self = Self { low: u64::MAX, high: 0, weight: 0 };

    fn of(items: &[Item]) -> Self {
        items.iter().fold(Self::NONE, |span, &Item { key, weight }| span.and(Self { low: key, high: key, weight }))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), weight: self.weight + other.weight }
    }
}

impl Probe {
    fn rank(&self, weight: u64) -> u64 {
        ((weight as f64 * self.level) as u64).min(weight).max(1)
    }

    /// A shard's answer. It reorders the items.
    pub fn spans(&self, items: &mut [Item]) -> Unordered<Span> {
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
        close_in(items, self.rank(items.iter().map(|item| item.weight).sum()), &mut spans);
        Unordered(spans)
    }

    /// As [`Self::spans`], for items that stay where they are.
    pub fn spans_among(&self, stretches: &[Stretch]) -> Unordered<Span> {
        let count: usize = stretches.iter().map(|stretch| stretch.keys.len()).sum();
        let sampled = (self.bounds.is_none() && count >= MIN_TO_SAMPLE).then(|| self.spans_by_sample(stretches));
        sampled
            .flatten()
            .unwrap_or_else(|| self.spans(&mut stretches.iter().flat_map(Stretch::items).collect::<Vec<_>>()))
    }

    /// `None` if the sample misleads.
    fn spans_by_sample(&self, stretches: &[Stretch]) -> Option<Unordered<Span>> {
        let mut sample: Vec<u64> =
            stretches.iter().flat_map(|own| own.keys.iter().step_by(SAMPLE_STEP)).copied().collect();
        let size = sample.len() as f64;
        let margin = 2.0 + 3.0 * (size * self.level * (1.0 - self.level)).sqrt();
        let [low, high] = [(-margin, 0), (margin, u64::MAX)].map(|(margin, beyond)| {
            let place = size * self.level + margin;
            if (0.0..size).contains(&place) { *sample.select_nth_unstable(place as usize).1 } else { beyond }
        });
        let ([mut below, mut above], mut within) = ([Span::NONE; 2], Vec::new());
        for stretch in stretches {
            let [own_below, own_above] = sift(stretch, low, high, &mut within);
            (below, above) = (below.and(own_below), above.and(own_above));
        }
        let inner: u64 = within.iter().map(|item| item.weight).sum();
        let rank = self.rank(below.weight + inner + above.weight).checked_sub(below.weight)?;
        let mut spans: Vec<Span> = [below, above].into_iter().filter(|span| span.weight > 0).collect();
        (1..=inner).contains(&rank).then(|| close_in(&mut within, rank, &mut spans))?;
        Some(Unordered(spans))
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

/// Gives the items below `low` and those above `high`, and lists the others.
fn sift(stretch: &Stretch, low: u64, high: u64, within: &mut Vec<Item>) -> [Span; 2] {
    let mut outer = [Span::NONE; 2];
    dispatch(
        #[inline(always)]
        |_| {
            let side = |is_in: bool, key: u64, weight: u64| {
                let kept = u64::from(is_in).wrapping_neg();
                Span { low: key | !kept, high: key & kept, weight: weight & kept }
            };
            let add = |[below, above]: [Span; 2], key: u64, weight: u64| {
                [below.and(side(key < low, key, weight)), above.and(side(key > high, key, weight))]
            };
            outer = match *stretch.weights {
                [weight] => stretch.keys.iter().fold(outer, |outer, &key| add(outer, key, weight)),
                _ => stretch
                    .keys
                    .iter()
                    .zip(stretch.weights)
                    .fold(outer, |outer, (&key, &weight)| add(outer, key, weight)),
            };
            for (first, keys) in (0..).step_by(64).zip(stretch.keys.chunks(64)) {
                let bit = |(place, key): (usize, &u64)| u64::from(key.wrapping_sub(low) <= high - low) << place;
                let mut inner = keys.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit);
                while inner != 0 {
                    within.push(stretch.item(first + inner.trailing_zeros() as usize));
                    inner &= inner - 1;
                }
            }
        },
    );
    outer
}

/// Makes spans that are ever finer towards the item at which the weight reaches `rank`.
fn close_in(mut items: &mut [Item], mut rank: u64, spans: &mut Vec<Span>) {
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
    halve(items, 0, spans);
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

    #[test]
    fn a_sample_changes_no_quantile_even_where_it_misleads() {
        let mut random = fastrand::Rng::with_seed(10);
        for case in 0..300 {
            let (count, largest) = (random.usize(MIN_TO_SAMPLE..6_000), u64::MAX >> random.u8(..64));
            let key = |row| if case % 5 == 0 && row % SAMPLE_STEP == 0 { 0 } else { random.u64(..=largest) };
            let keys: Vec<u64> = (0..count).map(key).collect();
            let weight = |&key: &u64| if case % 7 == 0 && key < largest / 4 { 90 } else { random.u64(1..4) };
            let weights: Vec<u64> = if case % 2 == 0 { vec![3] } else { keys.iter().map(weight).collect() };
            let stretch = |rows: std::ops::Range<usize>| Stretch {
                keys: &keys[rows.clone()],
                weights: if case % 2 == 0 { &weights } else { &weights[rows] },
            };
            let stretches = [stretch(0..640), stretch(640..640), stretch(640..count)];
            let level = [0.5, 0.001, random.f64(), 1.0][case / 2 % 4];
            let items: Vec<Item> = stretches.iter().flat_map(Stretch::items).collect();
            let expected = find([(0, level)], |probes| Ok(vec![probes[0].spans(&mut items.clone())])).unwrap();
            for found in crate::numeric::simd::forced::on_each(|| {
                Probe { set: 0, level, bounds: None }
                    .narrow(&mut Probe { set: 0, level, bounds: None }.spans_among(&stretches).0)
            }) {
                assert_eq!(found, expected[0], "case {case}");
            }
        }
    }
}
