//! Adds rows' words into the bins of one panel: the loop where training spends most of its time.
//!
//! Rows are taken in chunks. Each chunk is passed over once for each tile, a few columns whose bins fit in the
//! first-level cache together. Before the packed sums can overflow they spill into wide ones.

use std::ops::Range;

use super::partition::Partition;
use crate::bins::{Bins, Layout, Panel};
use crate::gradients::{Sums, Word};
use crate::simd::{dispatch, prefetch, prefetch_far};

/// The slots of a narrow column. The extra cache line keeps the columns' first bins out of the same cache sets.
const SLOTS: usize = 256 + 8;
const CHUNK_ROWS: usize = 4096;
const TILE_COLUMNS: usize = 16;
const TILE_BINS: usize = 3600;
/// How many rows ahead of its turn a row is fetched.
const AHEAD: usize = 16;

/// The words of this many rows stay in the second-level cache.
const CACHED_ROWS: usize = 1 << 15;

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

/// Room for the rows of a chunk and of the next one, and for the first one's words.
pub(super) struct Chunk {
    rows: Vec<u32>,
    words: Vec<Word>,
}

impl Chunk {
    pub fn new(table_rows: usize) -> Self {
        let size = table_rows.min(CHUNK_ROWS);
        Self { rows: vec![0; 2 * size + AHEAD], words: vec![0; size] }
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
        let mut parts = shards.map(|shard| supply.partition.part(shard, supply.leaf));
        let (size, mut filled, mut part) = (chunk.words.len(), 0, parts.next());
        while filled > 0 || part.is_some() {
            while let Some((first, offsets)) = part.filter(|_| filled < 2 * size) {
                let (taken, rest) = offsets.split_at(offsets.len().min(2 * size - filled));
                let rows = chunk.rows[filled..].iter_mut().zip(taken);
                rows.for_each(|(row, &offset)| *row = first as u32 + u32::from(offset));
                filled += taken.len();
                part = if rest.is_empty() { parts.next() } else { Some((first, rest)) };
            }
            let count = filled.min(size);
            let words = gather(&chunk.rows[..count], supply.words, &mut chunk.words);
            self.add(panel, supply, &chunk.rows, words);
            chunk.rows.copy_within(count..filled, 0);
            filled -= count;
        }
    }

    /// `rows` goes on past the last of `words`, for as many again and [`AHEAD`] more. Those are only prefetched.
    fn add(&mut self, panel: &Panel, supply: Supply, rows: &[u32], words: &[Word]) {
        let load = dispatch(
            #[inline(always)]
            |_| Sums::load(words),
        );
        if !load.fits() {
            let half = words.len() / 2;
            self.add(panel, supply, rows, &words[..half]);
            return self.add(panel, supply, &rows[half..], &words[half..]);
        }
        if !(self.load + load).fits() {
            self.spill();
        }
        self.load = self.load + load;
        if let Bins::Wide(bins) = &supply.table[panel.columns[0]] {
            for (&row, word) in rows.iter().zip(words) {
                let slot = &mut self.packed[usize::from(bins[row as usize])];
                *slot = slot.wrapping_add(*word);
            }
            return;
        }
        for (index, tile) in self.tiles.iter().enumerate() {
            // The first pass waits on memory for its rows. The last has time to fetch the next chunk's words.
            let later_words = if index + 1 == self.tiles.len() { supply.words } else { &[] };
            let pass = Pass { bins: &panel.rows()[tile.start..], stride: panel.stride, rows, words, later_words };
            let slots = &mut self.packed.as_chunks_mut().0[tile.clone()];
            macro_rules! of_width {
                ($($width:literal)+) => {
                    match (tile.len(), later_words.len() > CACHED_ROWS) {
                        $(($width, false) => pass.add::<$width, false>(slots),
                        ($width, true) => pass.add::<$width, true>(slots),)+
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

/// The words of some ascending rows, copied only if they do not already lie together.
#[inline(never)]
fn gather<'a>(rows: &[u32], all: &'a [Word], room: &'a mut [Word]) -> &'a [Word] {
    if let [first, .., last] = *rows
        && (last - first) as usize == rows.len() - 1
    {
        return &all[first as usize..=last as usize];
    }
    room.iter_mut().zip(rows).for_each(|(word, &row)| *word = all[row as usize]);
    &room[..rows.len()]
}

/// One pass of a tile over a chunk.
struct Pass<'a> {
    /// The panel, from the tile's first column on.
    bins: &'a [u8],
    stride: usize,
    rows: &'a [u32],
    words: &'a [Word],
    later_words: &'a [Word],
}

impl Pass<'_> {
    /// For each row and column: a load, an add and a store of its slot. A row's bins are read into two registers one
    /// turn early, because a load that follows a store may have to wait until that store's address is known.
    #[inline(never)]
    fn add<const WIDTH: usize, const FETCH_WORDS: bool>(&self, slots: &mut [[Word; SLOTS]]) {
        let (slots, shift, count) = (&mut slots[..WIDTH], self.stride.ilog2(), self.words.len());
        let (bins, rows, later_words) = (self.bins, &self.rows[..2 * count + AHEAD], self.later_words);
        let last = bins.len().checked_sub(16).expect("a panel ends with spare bytes");
        let read = |row: u32| -> [u64; 2] {
            let start = (row as usize) << shift;
            assert!(start <= last);
            bytemuck::pod_read_unaligned::<[u64; 2]>(&bins[start..start + 16]).map(u64::from_le)
        };
        let mut next = read(rows[0]);
        for (index, &word) in self.words.iter().enumerate() {
            let row = std::mem::replace(&mut next, read(rows[index + 1]));
            prefetch(bins, (rows[index + AHEAD] as usize) << shift);
            if FETCH_WORDS {
                prefetch_far(later_words, rows[index + count] as usize);
            }
            for column in 0..WIDTH {
                let slot = &mut slots[column][usize::from((row[column / 8] >> (column % 8 * 8)) as u8)];
                *slot = slot.wrapping_add(word);
            }
        }
    }
}
