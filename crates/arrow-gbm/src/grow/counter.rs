//! Counts a leaf's rows on all threads, and then gives the totals column by column.

use rayon::prelude::*;

use super::histogram::Totals;
use super::sums::{add_words, run_packed, run_wide};
use super::tally::{Chunk, Supply, Tally};
use crate::bins::{Layout, Panel};
use crate::gradients::{Sums, Word};
use crate::sample::grain;

/// Where a column is counted.
#[derive(Clone, Default)]
struct Place {
    panel: usize,
    lane: usize,
    /// The bin of each code, if the lane is shared.
    bins: Option<Vec<u8>>,
}

pub(super) struct Counter<'a> {
    panels: &'a [Panel],
    /// For each panel, a tally for each share of the rows.
    tallies: Vec<Vec<Tally>>,
    /// One for each share of the rows and each stretch of panels.
    chunks: Vec<Chunk>,
    /// The shares of the last count.
    shares: usize,
    places: Vec<Place>,
}

impl<'a> Counter<'a> {
    pub fn new(panels: &'a [Panel], layouts: &[Layout], rows: usize, shards: usize) -> Self {
        let threads = rayon::current_num_threads();
        // Each share costs a set of bins, so with many panels the threads divide those instead.
        let shares = (4 * threads).div_ceil(panels.len().max(1)).min(threads).min(shards);
        let tallies = panels.iter().map(|panel| (0..shares).map(|_| Tally::new(panel, layouts)).collect()).collect();
        let mut places = vec![Place::default(); layouts.len()];
        for (panel, lanes) in panels.iter().map(|panel| &panel.lanes).enumerate() {
            for (lane, own) in lanes.iter().enumerate() {
                for (digit, &(column, _)) in own.columns.iter().enumerate() {
                    places[column] = Place { panel, lane, bins: (own.columns.len() > 1).then(|| own.bins_of(digit)) };
                }
            }
        }
        let chunks = (0..(shares * panels.len()).min(4 * threads)).map(|_| Chunk::new(rows)).collect();
        Self { panels, tallies, chunks, shares, places }
    }

    /// The sums that it takes to give every column's totals, beyond one for each bin.
    pub fn shared_codes(&self) -> usize {
        self.places.iter().flat_map(|place| &place.bins).map(Vec::len).sum()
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
        let place = &self.places[column];
        let tallies = &self.tallies[place.panel][..self.shares];
        let load = tallies.iter().try_fold(Sums::default(), |load, tally| Some(load + tally.packed_load()?));
        match load.is_some_and(Sums::fits) {
            true => place.packed_totals(tallies, out.make_packed()),
            false => place.wide_totals(tallies, out.make_wide()),
        }
    }
}

impl Place {
    fn packed_totals(&self, tallies: &[Tally], totals: &mut [Word]) {
        let words = |tally| Tally::lane(tally, self.lane).0;
        if let Some(bins) = &self.bins {
            let mut sums: [Word; 256] = [0; 256];
            for (&bin, &word) in tallies.iter().flat_map(|tally| bins.iter().zip(words(tally))) {
                sums[usize::from(bin)] = word.wrapping_add(sums[usize::from(bin)]);
            }
            return run_packed(totals, &sums, false);
        }
        if let [second, later @ ..] = &tallies[1..] {
            totals.copy_from_slice(&words(second)[..totals.len()]);
            for tally in later {
                totals.iter_mut().zip(words(tally)).for_each(|(sum, &word)| *sum = word.wrapping_add(*sum));
            }
        }
        run_packed(totals, words(&tallies[0]), tallies.len() > 1);
    }

    fn wide_totals(&self, tallies: &[Tally], totals: &mut [f64]) {
        let merge = |all: &mut [f64]| {
            for (packed, spilled) in tallies.iter().map(|tally| tally.lane(self.lane)) {
                add_words(all, 1.0, packed);
                for (sums, spilled) in all.chunks_mut(all.len() / 3).zip(spilled.chunks(packed.len())) {
                    sums.iter_mut().zip(spilled).for_each(|(sum, spilled)| *sum += spilled);
                }
            }
        };
        if let Some(bins) = &self.bins {
            let by_code = &mut [0.0; 3 * 256][..3 * bins.len()];
            merge(by_code);
            for (sums, by_code) in totals.chunks_mut(totals.len() / 3).zip(by_code.chunks(bins.len())) {
                bins.iter().zip(by_code).for_each(|(&bin, sum)| sums[usize::from(bin)] += sum);
            }
        } else {
            merge(totals);
        }
        run_wide(totals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bins::Bins;
    use crate::gradients::{GRADIENT_SHIFT, HESSIAN_SHIFT};
    use crate::grow::histogram::{Form, Running};
    use crate::grow::{Cut, Partition};

    #[test]
    fn each_instruction_set_counts_as_a_plain_loop_would() {
        const ROWS: usize = 70_000;
        let mut random = fastrand::Rng::with_seed(5);
        let sizes = [255, 2, 2, 3, 300, 1, 17, 2, 5, 128, 256, 13].repeat(6);
        let layout = |(feature, &missing)| Layout { feature, missing, edges: None, encoding: None, codes: Vec::new() };
        let layouts: Vec<Layout> = sizes.iter().enumerate().map(layout).collect();
        let column = |layout: &Layout| {
            let used = layout.missing + random.usize(..2);
            let bins: Vec<u32> = (0..ROWS).map(|_| random.usize(..used) as u32).collect();
            Bins::new(ROWS, layout.missing, |first, out| out.copy_from_slice(&bins[first..first + out.len()]))
        };
        let table: Vec<Bins> = layouts.iter().map(column).collect();
        let word = |_| (random.i64(-2000..2000) as u64) << GRADIENT_SHIFT | random.u64(..1000) << HESSIAN_SHIFT | 1;
        let words: Vec<Word> = (0..ROWS).map(word).collect();
        let panels = Panel::all(&table, ROWS);
        assert!(panels.iter().flat_map(|panel| &panel.lanes).any(|lane| lane.columns.len() > 2));

        let mut partition = Partition::new(ROWS);
        partition.reset();
        partition.cut(
            &[Cut { leaf: 0, column: 0, left: (0..256).map(|bin| bin < 9).collect(), parted: None }],
            &table,
            0,
        );
        let mut counter = Counter::new(&panels, &layouts, ROWS, partition.shards());
        for leaf in 0..2 {
            crate::simd::forced::on_each(|| {
                counter
                    .count(Supply { table: &table, words: &words, partition: &partition, leaf }, partition.count(leaf));
                for (column, layout) in layouts.iter().enumerate() {
                    let (mut expected, mut totals) = (vec![Sums::default(); layout.missing + 1], Totals::new(layout));
                    for row in partition.rows(leaf) {
                        let sums = &mut expected[table[column].get(row)];
                        *sums = *sums + words.as_slice().at(row);
                    }
                    counter.totals(column, &mut totals);
                    let bins = 0..expected.len();
                    let found: Vec<Sums> = match (leaf, totals.form()) {
                        (0, Form::Packed(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        (1, Form::Wide(totals)) => bins.map(|bin| totals.bin(bin)).collect(),
                        _ => panic!("only the small leaf fits in words"),
                    };
                    assert_eq!(found, expected, "column {column}");
                }
            });
        }
    }
}
