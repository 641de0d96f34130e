//! Binned rows side by side, for histograms.
//!
//! Columns with few bins share a byte, as the digits of a number. One addition then counts a row for all of them.

use std::sync::Arc;

use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks;

use super::column::{BLOCK, BinnedColumn};

/// The most bundles in a matrix: a row of it then lies within one cache line.
const ROW_BYTES: usize = 64;
/// More bundles than half a line, but fewer than this, are not worth padding to a whole one.
const MIN_FOR_A_LINE: usize = 40;
/// Parting a shared bundle's sums takes a step for each code, so a table must have this many rows for each.
const ROWS_FOR_A_CODE: usize = 256;
/// The most columns of a matrix that is read in place. Each takes a register.
const MAX_IN_PLACE: usize = 4;
const TASK_BLOCKS: usize = 32;

/// The columns that have one code for each row between them.
pub struct FeatureBundle {
    /// Each column, and how many of its first bins have any rows. The first is the highest digit.
    pub columns: Vec<(usize, usize)>,
}

impl FeatureBundle {
    /// The column with the most bins starts a bundle, and those with the fewest join it while they fit.
    fn share(mut columns: Vec<(usize, usize)>, most_codes: usize) -> Vec<Self> {
        columns.sort_by_key(|&(_, bins)| bins);
        let (mut left, mut bundles) = (columns.as_slice(), Vec::new());
        while let Some(&largest) = left.split_off_last() {
            let (mut bundle, mut codes) = (Self { columns: vec![largest] }, largest.1);
            while let Some(&smallest) = left.first().filter(|&&(_, bins)| codes * bins <= most_codes) {
                bundle.columns.push(smallest);
                (left, codes) = (&left[1..], codes * smallest.1);
            }
            bundles.push(bundle);
        }
        bundles
    }

    /// Every code is below this.
    pub fn codes(&self) -> usize {
        self.columns.iter().map(|&(_, bins)| bins).product()
    }

    /// The codes of a block of rows.
    #[inline(always)]
    fn codes_of(&self, table: &[Arc<BinnedColumn>], first: usize) -> [u8; BLOCK] {
        let mut codes = [0_u8; BLOCK];
        for &(column, used) in &self.columns {
            let BinnedColumn::Narrow(bins) = &*table[column] else { unreachable!("a wide column has its own matrix") };
            for (code, bin) in codes.iter_mut().zip(&bins[first..]) {
                *code = code.wrapping_mul(used as u8) + bin;
            }
        }
        codes
    }

    /// The bin that each code stands for in the `digit`th column.
    pub fn bins_of(&self, digit: usize) -> Vec<u8> {
        let step: usize = self.columns[digit + 1..].iter().map(|&(_, bins)| bins).product();
        (0..self.codes()).map(|code| (code / step % self.columns[digit].1) as u8).collect()
    }
}

/// Which of a table's narrow columns are copied by row. That takes memory, and halves the time of their histograms.
#[derive(Clone, Copy, PartialEq)]
pub enum Copied {
    All,
    /// Three in five, with no padding.
    Most,
    /// Only those that share a byte.
    Few,
}

impl Copied {
    /// Of the columns that have a byte to themselves.
    fn count(self, columns: usize) -> usize {
        match self {
            Self::All => columns,
            Self::Most => columns * 3 / 5 / MAX_IN_PLACE * MAX_IN_PLACE,
            Self::Few => 0,
        }
    }

    /// Roughly the memory that each row of so many columns takes.
    pub fn row_bytes(self, columns: usize) -> usize {
        let (rest, width) = (columns % ROW_BYTES, width_among(columns % ROW_BYTES));
        let padded = columns - rest + width.next_power_of_two() + (rest - width).next_power_of_two();
        if self == Self::All { padded } else { self.count(columns) }
    }
}

/// Bundles whose histograms are built together: narrow ones side by side, row after row. With a stride of 0 they are
/// read from the table's own columns, and are one wide column or some narrow ones.
pub struct RowMajorBins {
    pub bundles: Vec<FeatureBundle>,
    /// The bytes from one row to the next.
    pub stride: usize,
    bytes: Vec<u8>,
    /// Where the first row begins, at a multiple of the widest stride.
    start: usize,
}

impl RowMajorBins {
    /// The matrices of a table's first rows.
    pub fn all(table: &[Arc<BinnedColumn>], rows: usize, copied: Copied) -> Vec<Self> {
        let columns = tasks::map(0..table.len(), rows * table.len() / 16, |column| (column, table[column].used()));
        let (wide, narrow): (Vec<_>, _) =
            columns.iter().partition(|own| matches!(*table[own.0], BinnedColumn::Wide(_)));
        let in_place = |bundles| Self { bundles, stride: 0, bytes: Vec::new(), start: 0 };
        let mut matrices: Vec<Self> =
            wide.into_iter().map(|own| in_place(vec![FeatureBundle { columns: vec![own] }])).collect();
        let mut bundles = FeatureBundle::share(narrow, (rows / ROWS_FOR_A_CODE).min(256));
        let alone = bundles.iter().filter(|own| own.columns.len() == 1).count();
        let mut uncopied =
            bundles.extract_if(.., |own| own.columns.len() == 1).take(alone - copied.count(alone)).peekable();
        while uncopied.peek().is_some() {
            matrices.push(in_place(uncopied.by_ref().take(MAX_IN_PLACE).collect()));
        }
        drop(uncopied);
        let mut bundles = bundles.into_iter();
        while bundles.len() > 0 {
            let width = width_among(bundles.len());
            let stride = if copied == Copied::All { width.next_power_of_two() } else { width.next_multiple_of(4) };
            matrices.push(Self::new(bundles.by_ref().take(width).collect(), stride, table, rows));
        }
        matrices
    }

    fn new(bundles: Vec<FeatureBundle>, stride: usize, table: &[Arc<BinnedColumn>], rows: usize) -> Self {
        let mut bytes: Vec<u8> = gbm_base::numeric::pages::zeros(rows * stride + 2 * ROW_BYTES);
        let start = bytes.as_ptr().addr().wrapping_neg() % ROW_BYTES;
        let fill = |(index, block): (usize, &mut [u8])| {
            dispatch(
                #[inline(always)]
                |_| {
                    for (first, bundles) in (0..).step_by(8).zip(bundles.chunks(8)) {
                        let mut words = [0_u64; BLOCK];
                        for (place, bundle) in bundles.iter().enumerate() {
                            let codes = bundle.codes_of(table, index * BLOCK);
                            words
                                .iter_mut()
                                .zip(&codes)
                                .for_each(|(word, &code)| *word |= u64::from(code) << (8 * place));
                        }
                        write_bytes(&words, &mut block[first..], stride, stride - first);
                    }
                },
            );
        };
        let stretches = bytes[start..][..rows * stride].chunks_mut(TASK_BLOCKS * BLOCK * stride).enumerate();
        tasks::each(stretches, rows * stride, |(task, bytes)| {
            (task * TASK_BLOCKS..).zip(bytes.chunks_mut(BLOCK * stride)).for_each(fill);
        });
        Self { bundles, stride, bytes, start }
    }

    /// The rows, one after another, and then some spare bytes.
    pub fn rows(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

/// How many of the bundles that are left go in the next matrix.
fn width_among(left: usize) -> usize {
    left.min(if left < MIN_FOR_A_LINE { ROW_BYTES / 2 } else { ROW_BYTES })
}

/// Writes each word at the start of its row, or as much of it as the row has `room` for.
#[inline(always)]
fn write_bytes(words: &[u64], rows: &mut [u8], stride: usize, room: usize) {
    #[inline(always)]
    fn of_width<const WIDTH: usize>(words: &[u64], rows: &mut [u8], stride: usize) {
        for (row, word) in rows.chunks_mut(stride).zip(words) {
            row[..WIDTH].copy_from_slice(&word.to_le_bytes()[..WIDTH]);
        }
    }
    match room {
        1 => of_width::<1>(words, rows, 1),
        2 => of_width::<2>(words, rows, 2),
        4 => of_width::<4>(words, rows, stride),
        _ => of_width::<8>(words, rows, stride),
    }
}
