//! A leaf's sums in each bin of each column, as running totals.
//!
//! A leaf whose sums fit in a word keeps them packed. A larger one keeps integers in floats, so both are exact.

use rayon::prelude::*;

use super::tally::{Chunk, Supply, Tally};
use crate::bins::{Layout, Panel};
use crate::gradients::{Sums, Word, unpack};
use crate::math::float;
use crate::sample::grain;
use crate::simd::dispatch;

/// One [`Totals`] for each column.
pub(super) type Histogram = Vec<Totals>;

/// For each bin of a column, the sums of it and all before it. One of the two forms is in use, and the other empty.
pub(super) struct Totals {
    bins: usize,
    packed: Vec<Word>,
    /// First the gradients, then the hessians, then the rows.
    wide: Vec<f64>,
}

/// Running totals in either form.
pub(super) trait Running: Copy {
    fn at(self, bin: usize) -> Sums;

    /// The gradients and hessians of `N` bins from `first` on.
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2];

    /// The number of bins whose totals have fewer rows than this.
    fn count_below(self, rows: f64) -> usize;

    #[inline(always)]
    fn bin(self, bin: usize) -> Sums {
        if bin == 0 { self.at(0) } else { self.at(bin) - self.at(bin - 1) }
    }
}

impl Running for &[Word] {
    #[inline(always)]
    fn at(self, bin: usize) -> Sums {
        let Sums { gradient, hessian, rows } = Sums::of(self[bin]);
        Sums { gradient: gradient as f64, hessian: hessian as f64, rows: rows as f64 }
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2] {
        let (words, mut lanes) = (&self[first..first + N], [[0.0; N]; 2]);
        for (lane, &word) in words.iter().enumerate() {
            (lanes[0][lane], lanes[1][lane]) = unpack(word);
        }
        lanes
    }

    #[inline(always)]
    fn count_below(self, rows: f64) -> usize {
        let rows = rows as i64;
        self.partition_point(|&word| Sums::of(word).rows < rows)
    }
}

impl Running for Sums<&[f64]> {
    #[inline(always)]
    fn at(self, bin: usize) -> Sums {
        Sums { gradient: self.gradient[bin], hessian: self.hessian[bin], rows: self.rows[bin] }
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, first: usize) -> [[f64; N]; 2] {
        let mut lanes = [[0.0; N]; 2];
        lanes[0].copy_from_slice(&self.gradient[first..first + N]);
        lanes[1].copy_from_slice(&self.hessian[first..first + N]);
        lanes
    }

    #[inline(always)]
    fn count_below(self, rows: f64) -> usize {
        self.rows.partition_point(|&own| own < rows)
    }
}

pub(super) enum Form<'a> {
    Packed(&'a [Word]),
    Wide(Sums<&'a [f64]>),
}

impl Totals {
    pub fn new(layout: &Layout) -> Self {
        Self { bins: layout.missing + 1, packed: Vec::new(), wide: Vec::new() }
    }

    #[inline(always)]
    pub fn form(&self) -> Form<'_> {
        if self.wide.is_empty() {
            return Form::Packed(&self.packed);
        }
        let (gradient, rest) = self.wide.split_at(self.bins);
        let (hessian, rows) = rest.split_at(self.bins);
        Form::Wide(Sums { gradient, hessian, rows })
    }

    pub fn all(&self) -> Sums {
        match self.form() {
            Form::Packed(totals) => totals.at(self.bins - 1),
            Form::Wide(totals) => totals.at(self.bins - 1),
        }
    }

    /// Turns a parent's totals into those of the sibling of `child`. A child is packed whenever its parent is.
    pub fn subtract(&mut self, child: &Self) {
        dispatch(
            #[inline(always)]
            |_| {
                self.packed.iter_mut().zip(&child.packed).for_each(|(own, child)| *own = own.wrapping_sub(*child));
                self.wide.iter_mut().zip(&child.wide).for_each(|(own, child)| *own -= child);
                if !self.wide.is_empty() {
                    for (own, &word) in fields(&mut self.wide).zip(&child.packed) {
                        let child = Sums::of(word);
                        *own.gradient -= float(child.gradient);
                        *own.hessian -= float(child.hessian);
                        *own.rows -= float(child.rows);
                    }
                }
            },
        );
    }
}

/// The wide sums of each bin.
#[inline(always)]
fn fields(wide: &mut [f64]) -> impl Iterator<Item = Sums<&mut f64>> {
    let (gradients, rest) = wide.split_at_mut(wide.len() / 3);
    let (hessians, rows) = rest.split_at_mut(gradients.len());
    gradients.iter_mut().zip(hessians).zip(rows).map(|((gradient, hessian), rows)| Sums { gradient, hessian, rows })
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
        if shares * self.panels.len() == 1 {
            return self.tallies[0][0].count(&self.panels[0], supply, 0..shards, &mut self.chunks[0]);
        }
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
        let (tallies, bins) = (&self.tallies[panel][..self.shares], out.bins);
        let load = tallies.iter().try_fold(Sums::default(), |load, tally| Some(load + tally.packed_load()?));
        if !load.is_some_and(Sums::fits) {
            out.packed.clear();
            out.wide.resize(3 * bins, 0.0);
            let mut running = Sums::default();
            for (bin, out) in fields(&mut out.wide).enumerate() {
                for (packed, spilled) in tallies.iter().map(|tally| tally.column(place)) {
                    running = running + Sums::of(packed[bin]) + spilled.get(bin).copied().unwrap_or_default();
                }
                (*out.gradient, *out.hessian, *out.rows) =
                    (running.gradient as f64, running.hessian as f64, running.rows as f64);
            }
            return;
        }
        out.wide.clear();
        out.packed.resize(bins, 0);
        let mut running: Word = 0;
        let mut run = |word: Word| {
            running = running.wrapping_add(word);
            running
        };
        let first = &tallies[0].column(place).0[..bins];
        if tallies.len() == 1 {
            let ((fours, rest), (outs, out_rest)) = (first.as_chunks::<4>(), out.packed.as_chunks_mut::<4>());
            outs.iter_mut().zip(fours).for_each(|(out, four)| *out = four.map(&mut run));
            return out_rest.iter_mut().zip(rest).for_each(|(out, &word)| *out = run(word));
        }
        out.packed.copy_from_slice(first);
        for tally in &tallies[1..] {
            out.packed.iter_mut().zip(tally.column(place).0).for_each(|(sum, &word)| *sum = word.wrapping_add(*sum));
        }
        out.packed.iter_mut().for_each(|sum| *sum = run(*sum));
    }
}
