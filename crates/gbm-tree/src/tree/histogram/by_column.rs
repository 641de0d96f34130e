//! Adds rows' packed gradients into the bins of a few narrow columns that have no copy by row.
//!
//! As in a [pass](super::passes), bins are read one turn early.

use gbm_base::numeric::simd::{dispatch, prefetch_far};

use super::passes::{ChunkRows, SLOTS};
use crate::loss::gradients::PackedGradient;

/// Memory is fetched in about so many turns, with at least so many rows between them.
const TURNS: usize = 128;
const MIN_ROWS_OF_A_TURN: usize = 16;
const LINE: usize = 64;

/// Stretches of memory that will be read next. They are fetched at an even pace while some rows are added.
#[derive(Default)]
pub(super) struct Ahead<'a> {
    stretches: Vec<&'a [u8]>,
    /// The rows in all, and those so far.
    rows: usize,
    added: usize,
    /// The bytes of the longest stretch, and those of each that have been fetched.
    bytes: usize,
    fetched: usize,
}

impl<'a> Ahead<'a> {
    /// Fetches these in the course of so many rows.
    pub fn restart(&mut self, stretches: impl Iterator<Item = &'a [u8]>, rows: usize) {
        self.stretches.clear();
        self.stretches.extend(stretches);
        self.bytes = self.stretches.iter().map(|own| own.len()).max().unwrap_or(0);
        (self.rows, self.added, self.fetched) = (rows.max(1), 0, 0);
    }

    /// Fetches what is due, and says how many of the rows that are `left` to add before the next turn.
    #[inline(always)]
    fn turn(&mut self, left: usize) -> usize {
        let rows = left.min((self.rows / TURNS).max(MIN_ROWS_OF_A_TURN).next_multiple_of(8));
        self.added += rows;
        while self.fetched * self.rows < self.added * self.bytes {
            self.stretches.iter().for_each(|own| prefetch_far(own, self.fetched));
            self.fetched += LINE;
        }
        rows
    }
}

/// `columns` has one for each list of slots.
pub(super) fn add(
    slots: &mut [[PackedGradient; SLOTS]],
    columns: &[&[u8]],
    (rows, words): (ChunkRows, &[PackedGradient]),
    ahead: &mut Ahead,
) {
    match *columns {
        [a] => of_width(slots, [a], rows, words, ahead),
        [a, b] => of_width(slots, [a, b], rows, words, ahead),
        [a, b, c] => of_width(slots, [a, b, c], rows, words, ahead),
        [a, b, c, d] => of_width(slots, [a, b, c, d], rows, words, ahead),
        _ => unreachable!("a matrix that is read in place has at most four columns"),
    }
}

fn of_width<const WIDTH: usize>(
    slots: &mut [[PackedGradient; SLOTS]],
    columns: [&[u8]; WIDTH],
    mut rows: ChunkRows,
    mut words: &[PackedGradient],
    ahead: &mut Ahead,
) {
    let slots: &mut [_; WIDTH] = slots.try_into().expect("each column has its slots");
    while !words.is_empty() {
        let own;
        (own, words) = words.split_at(ahead.turn(words.len()));
        match rows {
            ChunkRows::From(first) => consecutive(slots, columns.map(|bins| &bins[first..]), own),
            ChunkRows::Listed(rows) => scattered(slots, &columns, rows, own),
        }
        rows = rows.skip(own.len());
    }
}

type Slots<const WIDTH: usize> = [[PackedGradient; SLOTS]; WIDTH];

#[inline(never)]
fn consecutive<const WIDTH: usize>(slots: &mut Slots<WIDTH>, columns: [&[u8]; WIDTH], words: &[PackedGradient]) {
    let (eights, rest) = words.as_chunks::<8>();
    let whole = columns.map(|bins| &bins.as_chunks::<8>().0[..eights.len()]);
    for (index, words) in eights.iter().enumerate() {
        let mut bins = whole.map(|own| u64::from_le_bytes(own[index]));
        for &word in words {
            add_row(slots, bins.map(|own| usize::from(own as u8)), word);
            bins = bins.map(|own| own >> 8);
        }
    }
    (8 * eights.len()..).zip(rest).for_each(|(row, &word)| add_row(slots, columns.map(|bins| bins[row].into()), word));
}

/// The list goes on past the rows that have words.
#[inline(never)]
fn scattered<const WIDTH: usize>(
    slots: &mut Slots<WIDTH>,
    columns: &[&[u8]; WIDTH],
    rows: &[u32],
    words: &[PackedGradient],
) {
    let (rows, shortest) = (&rows[..=words.len()], columns.iter().map(|bins| bins.len()).min().unwrap_or(0));
    let highest = dispatch(
        #[inline(always)]
        |_| rows.iter().fold(0, |highest, &row| row.max(highest)),
    );
    assert!((highest as usize) < shortest);
    // SAFETY: every column has each of these rows.
    let fetch = |row: u32| columns.map(|bins| usize::from(unsafe { *bins.get_unchecked(row as usize) }));
    let mut next = fetch(rows[0]);
    for (&row, &word) in rows[1..].iter().zip(words) {
        add_row(slots, std::mem::replace(&mut next, fetch(row)), word);
    }
}

/// An array of bytes would be packed into one register, and unpacked again.
#[inline(always)]
fn add_row<const WIDTH: usize>(slots: &mut Slots<WIDTH>, bins: [usize; WIDTH], word: PackedGradient) {
    for (slots, bin) in slots.iter_mut().zip(bins) {
        slots[bin & 255] = slots[bin & 255].wrapping_add(word);
    }
}
