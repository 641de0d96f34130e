//! Adds rows' words into the bins of one panel: the loop where training spends most of its time.
//!
//! Rows are taken in chunks. Each chunk is passed over once for each tile, a few columns whose bins fit in the
//! first-level cache together. Before the packed sums can overflow they spill into wide ones.

use std::ops::Range;

use super::partition::Partition;
use crate::bins::{Bins, Layout, Panel};
use crate::gradients::{Sums, Word};
use crate::simd::{dispatch, prefetch};

/// The slots of a narrow column. The extra cache line keeps the columns' first bins out of the same cache sets.
const SLOTS: usize = 256 + 8;
const CHUNK_ROWS: usize = 4096;
const TILE_COLUMNS: usize = 16;
const TILE_BINS: usize = 3600;
/// How many rows ahead of its turn a row is fetched.
const AHEAD: usize = 16;

/// The sums of one thread's share of a leaf's rows, over one panel.
pub(super) struct Tally {
    /// The slots from one column to the next.
    slots: usize,
    tiles: Vec<Range<usize>>,
    packed: Vec<Word>,
    /// A bound on what any slot of `packed`, or any sum of one column's slots, holds.
    load: Sums<i64>,
    /// Empty until the first spill.
    spilled: Vec<Sums<i64>>,
}

/// The rows of a chunk, with their words beside them.
pub(super) struct Chunk {
    rows: Vec<u32>,
    words: Vec<Word>,
}

impl Chunk {
    pub fn new(table_rows: usize) -> Self {
        let size = table_rows.min(CHUNK_ROWS);
        Self { rows: vec![0; size + AHEAD], words: vec![0; size] }
    }
}

/// Where a tally's rows come from.
#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    pub table: &'a [Bins],
    pub words: &'a [Word],
    pub partition: &'a Partition,
    pub leaf: usize,
}

impl Tally {
    pub fn new(panel: &Panel, layouts: &[Layout]) -> Self {
        let bins: usize = panel.columns.iter().map(|&column| layouts[column].missing + 1).sum();
        let width = panel.columns.len();
        let count = bins.div_ceil(TILE_BINS).max(width.div_ceil(TILE_COLUMNS)).min(width);
        let tiles = (0..count).map(|tile| tile * width / count..(tile + 1) * width / count).collect();
        let slots = if panel.stride == 0 { bins } else { SLOTS };
        Self { slots, tiles, packed: vec![0; width * slots], load: Sums::default(), spilled: Vec::new() }
    }

    /// Starts again, with the leaf's rows in some of the shards.
    pub fn count(&mut self, panel: &Panel, supply: Supply, shards: Range<usize>, chunk: &mut Chunk) {
        self.packed.fill(0);
        self.spilled.clear();
        self.load = Sums::default();
        let mut filled = 0;
        for (first, mut offsets) in shards.map(|shard| supply.partition.part(shard, supply.leaf)) {
            while let Some(taken) =
                offsets.split_off(..offsets.len().min(chunk.words.len() - filled)).filter(|taken| !taken.is_empty())
            {
                gather(first, taken, supply.words, &mut chunk.rows[filled..], &mut chunk.words[filled..]);
                filled += taken.len();
                if filled == chunk.words.len() {
                    self.add(panel, supply.table, &chunk.rows, &chunk.words);
                    filled = 0;
                }
            }
        }
        self.add(panel, supply.table, &chunk.rows, &chunk.words[..filled]);
    }

    /// `rows` goes on for at least [`AHEAD`] past the last of `words`.
    fn add(&mut self, panel: &Panel, table: &[Bins], rows: &[u32], words: &[Word]) {
        let load = dispatch(
            #[inline(always)]
            |_| Sums::load(words),
        );
        if !load.fits() {
            let half = words.len() / 2;
            self.add(panel, table, rows, &words[..half]);
            return self.add(panel, table, &rows[half..], &words[half..]);
        }
        if !(self.load + load).fits() {
            self.spill();
        }
        self.load = self.load + load;
        if let Bins::Wide(bins) = &table[panel.columns[0]] {
            for (&row, word) in rows.iter().zip(words) {
                let slot = &mut self.packed[usize::from(bins[row as usize])];
                *slot = slot.wrapping_add(*word);
            }
            return;
        }
        for tile in &self.tiles {
            let slots = &mut self.packed.as_chunks_mut().0[tile.clone()];
            let bins = &panel.rows()[tile.start..];
            macro_rules! of_width {
                ($($width:literal)+) => {
                    match tile.len() {
                        $($width => add_tile::<$width>(slots, bins, panel.stride, rows, words),)+
                        _ => unreachable!("a tile has at most {TILE_COLUMNS} columns"),
                    }
                };
            }
            of_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
    }

    fn spill(&mut self) {
        self.spilled.resize(self.packed.len(), Sums::default());
        for (wide, packed) in self.spilled.iter_mut().zip(&mut self.packed) {
            *wide = *wide + Sums::of(std::mem::take(packed));
        }
        self.load = Sums::default();
    }

    /// The load, unless some sums have spilled.
    pub fn packed_load(&self) -> Option<Sums<i64>> {
        self.spilled.is_empty().then_some(self.load)
    }

    /// The packed and the spilled sums of the panel's `place`th column. The second may be empty.
    pub fn column(&self, place: usize) -> (&[Word], &[Sums<i64>]) {
        let slots = place * self.slots..(place + 1) * self.slots;
        (&self.packed[slots.clone()], self.spilled.get(slots).unwrap_or_default())
    }
}

#[inline(never)]
fn gather(first: usize, offsets: &[u16], all_words: &[Word], rows: &mut [u32], words: &mut [Word]) {
    rows.iter_mut().zip(offsets).for_each(|(row, &offset)| *row = first as u32 + u32::from(offset));
    let shard_words = &all_words[first..];
    words.iter_mut().zip(offsets).for_each(|(word, &offset)| *word = shard_words[usize::from(offset)]);
}

/// For each row and column: one load of the bin, and one load, add and store of its slot.
#[inline(never)]
fn add_tile<const WIDTH: usize>(slots: &mut [[Word; SLOTS]], bins: &[u8], stride: usize, rows: &[u32], words: &[Word]) {
    let slots = &mut slots[..WIDTH];
    for ((&row, &later), &word) in rows.iter().zip(&rows[AHEAD..]).zip(words) {
        prefetch(bins, later as usize * stride);
        let row = &bins[row as usize * stride..][..WIDTH];
        for column in 0..WIDTH {
            let slot = &mut slots[column][usize::from(row[column])];
            *slot = slot.wrapping_add(word);
        }
    }
}
