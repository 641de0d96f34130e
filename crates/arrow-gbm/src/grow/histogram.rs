//! A leaf's sums in each bin of each column, as running totals.
//!
//! The sums are integers held in floats, so adding and subtracting them is exact.

use rayon::prelude::*;

use super::tally::{Chunk, Supply, Tally};
use crate::bins::{Layout, Panel};
use crate::gradients::{Sums, Word};
use crate::math::float;
use crate::sample::grain;
use crate::simd::dispatch;

/// One [`Totals`] for each column.
pub(super) type Histogram = Vec<Totals>;

/// For each bin of a column, the sums of it and all before it: first the gradients, then the hessians, then the rows.
pub(super) struct Totals(Vec<f64>);

impl Totals {
    pub fn new(layout: &Layout) -> Self {
        Self(vec![0.0; 3 * (layout.missing + 1)])
    }

    #[inline(always)]
    pub fn fields(&self) -> Sums<&[f64]> {
        let (gradient, rest) = self.0.split_at(self.0.len() / 3);
        let (hessian, rows) = rest.split_at(gradient.len());
        Sums { gradient, hessian, rows }
    }

    /// The sums of the bins below `end`.
    #[inline(always)]
    pub fn below(&self, end: usize) -> Sums {
        let Sums { gradient, hessian, rows } = self.fields();
        end.checked_sub(1).map_or(Sums::default(), |bin| Sums {
            gradient: gradient[bin],
            hessian: hessian[bin],
            rows: rows[bin],
        })
    }

    #[inline(always)]
    pub fn bin(&self, bin: usize) -> Sums {
        self.below(bin + 1) - self.below(bin)
    }

    #[inline(always)]
    pub fn all(&self) -> Sums {
        self.below(self.0.len() / 3)
    }

    /// Turns a parent's totals into those of the sibling of `child`.
    pub fn subtract(&mut self, child: &Self) {
        dispatch(
            #[inline(always)]
            |_| self.0.iter_mut().zip(&child.0).for_each(|(own, child)| *own -= child),
        );
    }

    #[inline(always)]
    fn write(&mut self, sums: impl Iterator<Item = Sums<i64>>) {
        let bins = self.0.len() / 3;
        let (gradients, rest) = self.0.split_at_mut(bins);
        let (hessians, rows) = rest.split_at_mut(bins);
        for (((gradient, hessian), rows), sums) in gradients.iter_mut().zip(hessians).zip(rows).zip(sums) {
            (*gradient, *hessian, *rows) = (float(sums.gradient), float(sums.hessian), float(sums.rows));
        }
    }
}

/// Counts a leaf's rows on all threads, and then gives the totals column by column.
pub(super) struct Counter<'a> {
    panels: &'a [Panel],
    /// For each panel, a tally for each share of the rows.
    tallies: Vec<Vec<Tally>>,
    /// One for each share of the rows and each stretch of panels.
    chunks: Vec<Chunk>,
    /// The shares of the last count.
    shares: usize,
    /// For each column, its panel and its place there.
    places: Vec<(usize, usize)>,
}

impl<'a> Counter<'a> {
    pub fn new(panels: &'a [Panel], layouts: &[Layout], rows: usize, shards: usize) -> Self {
        let threads = rayon::current_num_threads();
        // Each share costs a set of bins, so with many panels the threads divide those instead.
        let shares = (4 * threads).div_ceil(panels.len().max(1)).min(threads).min(shards);
        let tallies = panels.iter().map(|panel| (0..shares).map(|_| Tally::new(panel, layouts)).collect()).collect();
        let mut places = vec![(0, 0); layouts.len()];
        for (index, panel) in panels.iter().enumerate() {
            panel.columns.iter().enumerate().for_each(|(place, &column)| places[column] = (index, place));
        }
        let chunks = (0..(shares * panels.len()).min(4 * threads)).map(|_| Chunk::new(rows)).collect();
        Self { panels, tallies, chunks, shares, places }
    }

    /// Counts the `rows` rows of a leaf.
    pub fn count(&mut self, supply: Supply, rows: usize) {
        let Some(most) = self.tallies.first().map(Vec::len) else { return };
        let (shards, shares) = (supply.partition.shards(), (rows / 512).clamp(1, most));
        self.shares = shares;
        let mut tasks: Vec<(usize, &Panel, &mut Tally)> = Vec::with_capacity(shares * self.panels.len());
        for (panel, tallies) in self.panels.iter().zip(&mut self.tallies) {
            tasks.extend(tallies.iter_mut().take(shares).enumerate().map(|(share, tally)| (share, panel, tally)));
        }
        // A thread then tends to count the shards that it partitioned.
        tasks.sort_by_key(|task| task.0);
        let size = tasks.len().div_ceil(self.chunks.len());
        let stretches = tasks.par_chunks_mut(size).zip(&mut self.chunks);
        stretches.with_min_len(grain((rows + 64) * self.places.len())).for_each(|(tasks, chunk)| {
            for (share, panel, tally) in tasks {
                tally.count(panel, supply, *share * shards / shares..(*share + 1) * shards / shares, chunk);
            }
        });
    }

    /// Writes one column's totals from the last count.
    pub fn totals(&self, column: usize, out: &mut Totals) {
        let (panel, place) = self.places[column];
        let (tallies, bins) = (&self.tallies[panel][..self.shares], out.0.len() / 3);
        let load = tallies.iter().try_fold(Sums::default(), |load, tally| Some(load + tally.packed_load()?));
        if bins > 256 || !load.is_some_and(Sums::fits) {
            let mut running = Sums::default();
            return out.write((0..bins).map(|bin| {
                for (packed, spilled) in tallies.iter().map(|tally| tally.column(place)) {
                    running = running + Sums::of(packed[bin]) + spilled.get(bin).copied().unwrap_or_default();
                }
                running
            }));
        }
        // The whole leaf fits in a word, so the running totals can be taken before unpacking.
        dispatch(
            #[inline(always)]
            |_| {
                let (words, mut running) = (&mut [0; 256][..bins], 0 as Word);
                for tally in &tallies[1..] {
                    words.iter_mut().zip(tally.column(place).0).for_each(|(sum, &word)| *sum = word.wrapping_add(*sum));
                }
                for (sum, &word) in words.iter_mut().zip(tallies[0].column(place).0) {
                    running = running.wrapping_add(word.wrapping_add(*sum));
                    *sum = running;
                }
                out.write(words.iter().map(|&word| Sums::of(word)));
            },
        );
    }
}
