//! Adds packed gradients to the histograms of a few narrow columns that have no row-major copy.
//!
//! As in [`by_row`](super::by_row), each row's bins are read one iteration early.

use gbm_base::numeric::simd::prefetch_far;

use super::by_row::{BUNDLE_SLOTS, ChunkRows, highest_row};
use crate::loss::gradients::PackedGradient;

/// A [`Prefetcher`] spreads its work over about this many steps, with at least [`MIN_STEP_ROWS`] rows between them.
const PREFETCH_STEPS: usize = 128;
const MIN_STEP_ROWS: usize = 16;
const LINE_BYTES: usize = 64;

/// Prefetches the regions of memory that will be read next, at an even pace while some rows are being added.
#[derive(Default)]
pub(super) struct Prefetcher<'a> {
    regions: Vec<&'a [u8]>,
    /// The number of rows over which the prefetches are spread.
    total_rows: usize,
    added_rows: usize,
    /// The length of the longest region.
    total_bytes: usize,
    /// The number of bytes that have been prefetched from each region.
    fetched_bytes: usize,
}

impl<'a> Prefetcher<'a> {
    /// Starts on new regions, to be prefetched while the next `rows` rows are added.
    pub fn restart(&mut self, regions: impl Iterator<Item = &'a [u8]>, rows: usize) {
        self.regions.clear();
        self.regions.extend(regions);
        self.total_bytes = self.regions.iter().map(|region| region.len()).max().unwrap_or(0);
        (self.total_rows, self.added_rows, self.fetched_bytes) = (rows.max(1), 0, 0);
    }

    /// Issues the prefetches that are due. Returns how many of the `remaining_rows` to add before the next step.
    #[inline(always)]
    fn step(&mut self, remaining_rows: usize) -> usize {
        let rows = remaining_rows.min((self.total_rows / PREFETCH_STEPS).max(MIN_STEP_ROWS).next_multiple_of(8));
        self.added_rows += rows;
        while self.fetched_bytes * self.total_rows < self.added_rows * self.total_bytes {
            self.regions.iter().for_each(|region| prefetch_far(region, self.fetched_bytes));
            self.fetched_bytes += LINE_BYTES;
        }
        rows
    }
}

/// Adds a chunk of rows to the histograms of some columns. `slots` has a histogram for each of the `columns`.
pub(super) fn add(
    slots: &mut [[PackedGradient; BUNDLE_SLOTS]],
    columns: &[&[u8]],
    rows: ChunkRows,
    gradients: &[PackedGradient],
    prefetcher: &mut Prefetcher,
) {
    match *columns {
        [a] => add_columns(slots, [a], rows, gradients, prefetcher),
        [a, b] => add_columns(slots, [a, b], rows, gradients, prefetcher),
        [a, b, c] => add_columns(slots, [a, b, c], rows, gradients, prefetcher),
        [a, b, c, d] => add_columns(slots, [a, b, c, d], rows, gradients, prefetcher),
        _ => unreachable!("a matrix that is read in place has at most four columns"),
    }
}

fn add_columns<const WIDTH: usize>(
    slots: &mut [[PackedGradient; BUNDLE_SLOTS]],
    columns: [&[u8]; WIDTH],
    mut rows: ChunkRows,
    mut gradients: &[PackedGradient],
    prefetcher: &mut Prefetcher,
) {
    let slots: &mut [_; WIDTH] = slots.try_into().expect("each column has its slots");
    while !gradients.is_empty() {
        let step_gradients;
        (step_gradients, gradients) = gradients.split_at(prefetcher.step(gradients.len()));
        match rows {
            ChunkRows::Consecutive(first) => add_consecutive(slots, columns.map(|bins| &bins[first..]), step_gradients),
            ChunkRows::Listed(rows) => add_listed(slots, &columns, rows, step_gradients),
        }
        rows = rows.skip(step_gradients.len());
    }
}

type Slots<const WIDTH: usize> = [[PackedGradient; BUNDLE_SLOTS]; WIDTH];

#[inline(never)]
fn add_consecutive<const WIDTH: usize>(
    slots: &mut Slots<WIDTH>,
    columns: [&[u8]; WIDTH],
    gradients: &[PackedGradient],
) {
    let (eights, rest) = gradients.as_chunks::<8>();
    let column_eights = columns.map(|bins| &bins.as_chunks::<8>().0[..eights.len()]);
    for (index, gradients) in eights.iter().enumerate() {
        let mut bins = column_eights.map(|column| u64::from_le_bytes(column[index]));
        for &packed in gradients {
            add_row(slots, bins.map(|eight_bins| usize::from(eight_bins as u8)), packed);
            bins = bins.map(|eight_bins| eight_bins >> 8);
        }
    }
    (8 * eights.len()..)
        .zip(rest)
        .for_each(|(row, &packed)| add_row(slots, columns.map(|bins| bins[row].into()), packed));
}

/// `rows` must list at least one more row than there are gradients.
#[inline(never)]
fn add_listed<const WIDTH: usize>(
    slots: &mut Slots<WIDTH>,
    columns: &[&[u8]; WIDTH],
    rows: &[u32],
    gradients: &[PackedGradient],
) {
    let (rows, shortest) = (&rows[..=gradients.len()], columns.iter().map(|bins| bins.len()).min().unwrap_or(0));
    assert!(highest_row(rows) < shortest);
    // SAFETY: the assertion shows that every column has each of these rows.
    let fetch = |row: u32| columns.map(|bins| usize::from(unsafe { *bins.get_unchecked(row as usize) }));
    let mut next = fetch(rows[0]);
    for (&row, &packed) in rows[1..].iter().zip(gradients) {
        add_row(slots, std::mem::replace(&mut next, fetch(row)), packed);
    }
}

/// Takes the bins as `usize`, because the compiler would pack an array of bytes into one register and unpack it again.
#[inline(always)]
fn add_row<const WIDTH: usize>(slots: &mut Slots<WIDTH>, bins: [usize; WIDTH], packed: PackedGradient) {
    for (slots, bin) in slots.iter_mut().zip(bins) {
        slots[bin & 255] = slots[bin & 255].wrapping_add(packed);
    }
}
