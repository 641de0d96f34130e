//! Finds exact weighted quantiles of integer keys that are spread over shards, without moving the keys.
//!
//! The coordinator sends each shard a [`Probe`]. The shard answers with a few [`Span`]s, each of which gives the range
//! and the total weight of some of its keys. Together the spans give a lower and an upper bound on the quantile. The
//! next probe asks for finer spans between those bounds, and so on until the bounds are equal.
//!
//! A shard's first spans are finest around its local quantile, so a single shard needs only one probe.

use serde::{Deserialize, Serialize};

use super::UnorderedList;
use super::simd::dispatch;
use crate::Result;

/// To answer a first probe quickly, a shard estimates its quantile from one key in this many.
const SAMPLE_STEP: usize = 32;
/// A shard with fewer keys than this does not sample them.
const MIN_KEYS_TO_SAMPLE: usize = 32 * SAMPLE_STEP;
/// After the first probe, the keys in each half of the bounds are halved this many times to make spans.
const HALVINGS: u32 = 5;

#[derive(Clone, Copy, Debug)]
struct WeightedKey {
    key: u64,
    /// The weight, which is above zero.
    weight: u64,
}

/// Weighted keys that are contiguous in memory.
#[derive(Clone, Copy)]
pub struct KeySlice<'a> {
    pub keys: &'a [u64],
    /// One weight for each key, or a single weight that all the keys have.
    pub weights: &'a [u64],
}

impl KeySlice<'_> {
    #[inline(always)]
    fn get(&self, index: usize) -> WeightedKey {
        WeightedKey { key: self.keys[index], weight: self.weights[index.min(self.weights.len() - 1)] }
    }

    fn iter(&self) -> impl Iterator<Item = WeightedKey> {
        (0..self.keys.len()).map(|index| self.get(index))
    }
}

/// A summary of some keys: their minimum, their maximum and their total weight.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    min: u64,
    max: u64,
    weight: u64,
}

/// The state of the search for one quantile of one set of keys.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// The index of the set of keys, such as a leaf or a stratum.
    pub set: usize,
    /// The quantile level, from 0 to 1.
    level: f64,
    /// The inclusive lower and upper bounds on the quantile. The first probe has none.
    bounds: Option<[u64; 2]>,
}

/// The first key at which the cumulative weight reaches the level, and the first key at which it exceeds the level.
/// The two differ only if the level falls exactly between two keys.
pub type Quantile = [u64; 2];

/// Returns the quantile for each `(set, level)` in `queries`, or `None` if the set is empty.
///
/// `ask_shards` returns the merged spans of all shards for each probe. The probes keep the order of `queries`.
pub fn find(
    queries: impl IntoIterator<Item = (usize, f64)>,
    ask_shards: impl Fn(&[Probe]) -> Result<Vec<UnorderedList<Span>>>,
) -> Result<Vec<Option<Quantile>>> {
    let mut probes: Vec<Probe> = queries.into_iter().map(|(set, level)| Probe { set, level, bounds: None }).collect();
    let mut query_indices: Vec<usize> = (0..probes.len()).collect();
    let mut quantiles = vec![None; probes.len()];
    while !probes.is_empty() {
        let answers = ask_shards(&probes)?;
        let (mut next_probes, mut next_indices) = (Vec::new(), Vec::new());
        for ((mut probe, index), UnorderedList(mut spans)) in probes.into_iter().zip(query_indices).zip(answers) {
            quantiles[index] = probe.narrow(&mut spans);
            if quantiles[index].is_none() && !spans.is_empty() {
                next_probes.push(probe);
                next_indices.push(index);
            }
        }
        (probes, query_indices) = (next_probes, next_indices);
    }
    Ok(quantiles)
}

impl Span {
    const EMPTY: Self = Self { min: u64::MAX, max: 0, weight: 0 };

    fn of(items: &[WeightedKey]) -> Self {
        items
            .iter()
            .fold(Self::EMPTY, |span, &WeightedKey { key, weight }| span.union(Self { min: key, max: key, weight }))
    }

    #[inline(always)]
    fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max), weight: self.weight + other.weight }
    }
}

impl Probe {
    /// Returns the cumulative weight at which the quantile lies. It is at least 1.
    fn rank(&self, total_weight: u64) -> u64 {
        ((total_weight as f64 * self.level) as u64).min(total_weight).max(1)
    }

    /// Returns a shard's answer to this probe, from the keys that the shard holds.
    pub fn answer(&self, slices: &[KeySlice]) -> UnorderedList<Span> {
        let key_count: usize = slices.iter().map(|slice| slice.keys.len()).sum();
        if self.bounds.is_none()
            && key_count >= MIN_KEYS_TO_SAMPLE
            && let Some(spans) = self.answer_by_sampling(slices)
        {
            return spans;
        }
        self.answer_in_place(&mut slices.iter().flat_map(KeySlice::iter).collect::<Vec<_>>())
    }

    /// Answers the probe by reordering `items`.
    fn answer_in_place(&self, items: &mut [WeightedKey]) -> UnorderedList<Span> {
        let mut spans = Vec::new();
        if let Some([low, high]) = self.bounds {
            // No span crosses the midpoint of the bounds, so each answer at least halves the distance between them.
            let (below, rest) = partition(items, |key| key < low);
            let (inside, above) = partition(rest, |key| key <= high);
            let (lower_half, upper_half) = partition(inside, |key| key <= low.midpoint(high));
            for (part, halvings) in [(below, 0), (lower_half, HALVINGS), (upper_half, HALVINGS), (above, 0)] {
                push_even_spans(part, halvings, &mut spans);
            }
            return UnorderedList(spans);
        }
        push_spans_around_rank(items, self.rank(items.iter().map(|item| item.weight).sum()), &mut spans);
        UnorderedList(spans)
    }

    /// Answers a first probe, copying only the keys in a window around the quantile of a sample.
    /// Returns `None` if the shard's true quantile lies outside that window.
    fn answer_by_sampling(&self, slices: &[KeySlice]) -> Option<UnorderedList<Span>> {
        let mut sample: Vec<u64> =
            slices.iter().flat_map(|slice| slice.keys.iter().step_by(SAMPLE_STEP)).copied().collect();
        let sample_size = sample.len() as f64;
        // The window extends a little over three standard deviations of the sample rank to each side.
        let margin = 2.0 + 3.0 * (sample_size * self.level * (1.0 - self.level)).sqrt();
        let [low, high] = [(-margin, 0), (margin, u64::MAX)].map(|(offset, unbounded)| {
            let index = sample_size * self.level + offset;
            if (0.0..sample_size).contains(&index) { *sample.select_nth_unstable(index as usize).1 } else { unbounded }
        });
        let (mut below, mut above, mut inside) = (Span::EMPTY, Span::EMPTY, Vec::new());
        for slice in slices {
            let [slice_below, slice_above] = split_by_window(slice, low, high, &mut inside);
            (below, above) = (below.union(slice_below), above.union(slice_above));
        }
        let inside_weight: u64 = inside.iter().map(|item| item.weight).sum();
        let rank_inside = self.rank(below.weight + inside_weight + above.weight).checked_sub(below.weight)?;
        if !(1..=inside_weight).contains(&rank_inside) {
            return None;
        }
        let mut spans: Vec<Span> = [below, above].into_iter().filter(|span| span.weight > 0).collect();
        push_spans_around_rank(&mut inside, rank_inside, &mut spans);
        Some(UnorderedList(spans))
    }

    /// Tightens the bounds with the spans of all shards. Returns the quantile if the bounds have become equal.
    fn narrow(&mut self, spans: &mut [Span]) -> Option<Quantile> {
        let rank = self.rank(spans.iter().map(|span| span.weight).sum());
        // Returns what the quantile would be if the whole weight of each span lay at the given end of the span.
        let mut quantile_at = |end: fn(&Span) -> u64| {
            spans.sort_unstable_by_key(end);
            let mut cumulative_weight = 0;
            let index = spans.iter().position(|span| {
                cumulative_weight += span.weight;
                cumulative_weight >= rank
            })?;
            let next = spans.get(index + 1).filter(|_| cumulative_weight == rank).unwrap_or(&spans[index]);
            Some([end(&spans[index]), end(next)])
        };
        let [high, _] = quantile_at(|span| span.max)?;
        let [low, next] = quantile_at(|span| span.min)?;
        self.bounds = Some([low, high]);
        (low == high).then_some([low, next])
    }
}

/// Appends the keys from `low` to `high` to `inside`. Returns the span of the keys below that window, and the span of
/// the keys above it.
fn split_by_window(slice: &KeySlice, low: u64, high: u64, inside: &mut Vec<WeightedKey>) -> [Span; 2] {
    let mut outside = [Span::EMPTY; 2];
    dispatch(
        #[inline(always)]
        |_| {
            // Returns the span of one key, or the empty span, without a branch.
            let span_if = |condition: bool, key: u64, weight: u64| {
                let mask = u64::from(condition).wrapping_neg();
                Span { min: key | !mask, max: key & mask, weight: weight & mask }
            };
            let add = |[below, above]: [Span; 2], key: u64, weight: u64| {
                [below.union(span_if(key < low, key, weight)), above.union(span_if(key > high, key, weight))]
            };
            outside = match *slice.weights {
                [weight] => slice.keys.iter().fold(outside, |spans, &key| add(spans, key, weight)),
                _ => {
                    slice.keys.iter().zip(slice.weights).fold(outside, |spans, (&key, &weight)| add(spans, key, weight))
                }
            };
            for (first, keys) in (0..).step_by(64).zip(slice.keys.chunks(64)) {
                let bit = |(offset, key): (usize, &u64)| u64::from(key.wrapping_sub(low) <= high - low) << offset;
                let mut inside_bits = keys.iter().enumerate().map(bit).fold(0, |bits, bit| bits | bit);
                while inside_bits != 0 {
                    inside.push(slice.get(first + inside_bits.trailing_zeros() as usize));
                    inside_bits &= inside_bits - 1;
                }
            }
        },
    );
    outside
}

/// Appends spans that cover `items` and halve in size towards the key at which the cumulative weight reaches `rank`.
fn push_spans_around_rank(mut items: &mut [WeightedKey], mut rank: u64, spans: &mut Vec<Span>) {
    while items.len() > 1 {
        let (below, above) = split_at_median(items);
        let span_below = Span::of(below);
        if rank <= span_below.weight {
            spans.push(Span::of(above));
            items = below;
        } else {
            spans.push(span_below);
            (rank, items) = (rank - span_below.weight, above);
        }
    }
    push_even_spans(items, 0, spans);
}

/// Appends up to `2^halvings` spans that cover `items`, each with about the same number of keys.
fn push_even_spans(items: &mut [WeightedKey], halvings: u32, spans: &mut Vec<Span>) {
    if halvings == 0 || items.len() < 2 {
        return spans.extend((!items.is_empty()).then(|| Span::of(items)));
    }
    let (below, above) = split_at_median(items);
    push_even_spans(below, halvings - 1, spans);
    push_even_spans(above, halvings - 1, spans);
}

/// Reorders the items, and returns the half with the smaller keys and the half with the larger keys.
fn split_at_median(items: &mut [WeightedKey]) -> (&mut [WeightedKey], &mut [WeightedKey]) {
    let half = items.len() / 2;
    items.select_nth_unstable_by_key(half, |item| item.key);
    items.split_at_mut(half)
}

/// Reorders the items, and returns those whose key satisfies `predicate` and the rest.
fn partition(items: &mut [WeightedKey], predicate: impl Fn(u64) -> bool) -> (&mut [WeightedKey], &mut [WeightedKey]) {
    let mut matches = 0;
    for index in 0..items.len() {
        items.swap(matches, index);
        matches += usize::from(predicate(items[matches].key));
    }
    items.split_at_mut(matches)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::numeric::Merge;

    #[test]
    fn a_weighted_quantile_over_shards_equals_the_quantile_of_repeated_keys() {
        let mut random = fastrand::Rng::with_seed(9);
        for case in 0..2000 {
            let (count, max_key, max_weight) = (random.usize(..400), 1 << random.u8(..63), [1, 3, 50][case % 3]);
            let mut items: Vec<WeightedKey> = (0..count)
                .map(|_| WeightedKey { key: random.u64(..=max_key), weight: random.u64(1..=max_weight) })
                .collect();
            if random.bool() {
                items.sort_by_key(|item| item.key);
            }
            let level = [0.5, 0.25, random.f64(), 1.0][case % 4];
            let mut repeated: Vec<u64> = items.iter().flat_map(|item| vec![item.key; item.weight as usize]).collect();
            repeated.sort_unstable();
            let rank = ((repeated.len() as f64 * level) as usize).max(1);
            let expected = repeated.get(rank - 1).map(|&key| [key, *repeated.get(rank).unwrap_or(&key)]);

            let (shard_size, round_trips) = (count.div_ceil(random.usize(1..9)).max(1), Cell::new(0));
            let ask = |probes: &[Probe]| {
                round_trips.set(round_trips.get() + 1);
                let answers = items.chunks(shard_size).map(|shard| probes[0].answer_in_place(&mut shard.to_vec()));
                Ok(vec![Merge::merge_all(answers).unwrap_or(UnorderedList(Vec::new()))])
            };
            assert_eq!(find([(0, level)], ask).unwrap(), [expected], "case {case}");
            assert!(round_trips.get() <= if shard_size >= count { 1 } else { 5 }, "case {case}");
        }
    }

    #[test]
    fn sampling_gives_the_exact_quantile_even_if_the_sample_is_biased() {
        let mut random = fastrand::Rng::with_seed(10);
        for case in 0..300 {
            let (count, max_key) = (random.usize(MIN_KEYS_TO_SAMPLE..6_000), u64::MAX >> random.u8(..64));
            let key = |row| if case % 5 == 0 && row % SAMPLE_STEP == 0 { 0 } else { random.u64(..=max_key) };
            let keys: Vec<u64> = (0..count).map(key).collect();
            let weight = |&key: &u64| if case % 7 == 0 && key < max_key / 4 { 90 } else { random.u64(1..4) };
            let weights: Vec<u64> = if case % 2 == 0 { vec![3] } else { keys.iter().map(weight).collect() };
            let slice = |rows: std::ops::Range<usize>| KeySlice {
                keys: &keys[rows.clone()],
                weights: if case % 2 == 0 { &weights } else { &weights[rows] },
            };
            let slices = [slice(0..640), slice(640..640), slice(640..count)];
            let level = [0.5, 0.001, random.f64(), 1.0][case / 2 % 4];
            let items: Vec<WeightedKey> = slices.iter().flat_map(KeySlice::iter).collect();
            let expected =
                find([(0, level)], |probes| Ok(vec![probes[0].answer_in_place(&mut items.clone())])).unwrap();
            let first_answer = || {
                let mut probe = Probe { set: 0, level, bounds: None };
                let UnorderedList(mut spans) = probe.answer(&slices);
                probe.narrow(&mut spans)
            };
            for quantile in crate::numeric::simd::forced::on_each_level(first_answer) {
                assert_eq!(quantile, expected[0], "case {case}");
            }
        }
    }
}
