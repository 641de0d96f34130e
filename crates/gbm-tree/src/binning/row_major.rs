//! Copies narrow columns into row-major matrices, so that building a histogram reads a row's bins from one cache line.
//!
//! A bundle is a set of columns that share one byte in each row. That byte is the row's code, and the columns' bins are
//! its digits, in mixed radix. One addition to a histogram of codes then counts the row for all of the bundle's
//! columns. This is not LightGBM's exclusive feature bundling: the columns need not be sparse, and nothing is lost.

use std::sync::Arc;

use gbm_base::numeric::simd::dispatch;
use gbm_base::numeric::tasks;

use super::column::BinnedColumn;

/// The size of a cache line, which is also the maximum number of bundles in a matrix.
const LINE_BYTES: usize = 64;
/// A matrix is padded to a whole cache line only if it has at least this many bundles.
const MIN_BUNDLES_FOR_FULL_LINE: usize = 40;
/// Separating a bundle's histogram into its columns takes a step for each code. So a table needs this many rows for
/// each code to make sharing a byte worthwhile.
const MIN_ROWS_PER_CODE: usize = 256;
/// The maximum number of narrow columns in a matrix that is read in place. Each column needs a register.
const MAX_IN_PLACE: usize = 4;
/// Rows are copied in blocks of this size, and each task copies [`TASK_BLOCKS`] blocks.
const BLOCK_ROWS: usize = 512;
const TASK_BLOCKS: usize = 32;

/// One column of a bundle.
#[derive(Clone, Copy)]
pub(crate) struct BundleMember {
    pub column: usize,
    /// One more than the highest bin that has a row. It is the radix of this column's digit.
    used_bins: usize,
}

/// One or more columns whose bins combine into one code for each row.
pub(crate) struct FeatureBundle {
    /// The first member is the most significant digit.
    pub members: Vec<BundleMember>,
}

impl FeatureBundle {
    /// Packs columns into bundles. The column with the most bins starts a bundle, and the columns with the fewest bins
    /// join it as long as it has at most `max_codes` codes.
    fn pack(mut columns: Vec<BundleMember>, max_codes: usize) -> Vec<Self> {
        columns.sort_by_key(|member| member.used_bins);
        let (mut remaining, mut bundles) = (columns.as_slice(), Vec::new());
        while let Some(&largest) = remaining.split_off_last() {
            let (mut bundle, mut codes) = (Self { members: vec![largest] }, largest.used_bins);
            while let Some(&smallest) = remaining.first().filter(|member| codes * member.used_bins <= max_codes) {
                bundle.members.push(smallest);
                codes *= smallest.used_bins;
                remaining = &remaining[1..];
            }
            bundles.push(bundle);
        }
        bundles
    }

    /// Returns whether several columns share the bundle's byte.
    pub fn is_shared(&self) -> bool {
        self.members.len() > 1
    }

    pub fn first_column(&self) -> usize {
        self.members[0].column
    }

    /// Returns the number of possible codes.
    pub fn code_count(&self) -> usize {
        self.members.iter().map(|member| member.used_bins).product()
    }

    /// Returns the codes of the block of rows that starts at the row `first`.
    #[inline(always)]
    fn block_codes(&self, table: &[Arc<BinnedColumn>], first: usize) -> [u8; BLOCK_ROWS] {
        let mut codes = [0_u8; BLOCK_ROWS];
        for &BundleMember { column, used_bins } in &self.members {
            let BinnedColumn::Narrow(bins) = &*table[column] else { unreachable!("a wide column has its own matrix") };
            for (code, bin) in codes.iter_mut().zip(&bins[first..]) {
                *code = code.wrapping_mul(used_bins as u8) + bin;
            }
        }
        codes
    }

    /// Returns, for each code, the bin that it stands for in the member at index `digit`.
    pub fn bins_by_code(&self, digit: usize) -> Vec<u8> {
        let digit_value: usize = self.members[digit + 1..].iter().map(|member| member.used_bins).product();
        (0..self.code_count()).map(|code| (code / digit_value % self.members[digit].used_bins) as u8).collect()
    }
}

/// Which of a table's narrow columns get a row-major copy. A copy takes memory, and halves the time of the histograms.
#[derive(Clone, Copy, PartialEq)]
pub enum RowMajorCopy {
    All,
    /// The shared bundles and three in five of the other columns, with no padding to whole cache lines.
    Most,
    /// Only the bundles in which several columns share a byte.
    SharedOnly,
}

impl RowMajorCopy {
    /// Returns how many are copied, out of `columns` columns that each have a byte to themselves.
    fn copied_columns(self, columns: usize) -> usize {
        match self {
            Self::All => columns,
            Self::Most => columns * 3 / 5 / MAX_IN_PLACE * MAX_IN_PLACE,
            Self::SharedOnly => 0,
        }
    }

    /// Returns roughly the bytes that the copy takes for each row of a table with this many columns.
    pub fn row_bytes(self, columns: usize) -> usize {
        if self != Self::All {
            return self.copied_columns(columns);
        }
        // The columns that do not fill a whole cache line go in one or two padded matrices.
        let rest = columns % LINE_BYTES;
        let width = next_matrix_width(rest);
        columns - rest + width.next_power_of_two() + (rest - width).next_power_of_two()
    }
}

/// A matrix: some bundles whose histograms are built together. It usually holds a row-major copy of their codes.
///
/// A matrix with no copy is read in place, from the table's own columns. It has one wide column, or a few narrow ones.
pub struct RowMajorBins {
    pub(crate) bundles: Vec<FeatureBundle>,
    /// The number of bytes from one row to the next, or 0 if the matrix is read in place.
    pub(crate) stride: usize,
    bytes: Vec<u8>,
    /// The index in `bytes` of the first row, which is aligned to a cache line.
    start: usize,
}

impl RowMajorBins {
    /// Divides a table's columns among matrices, and copies the first `rows` rows of those that `copy` selects.
    pub fn build_all(table: &[Arc<BinnedColumn>], rows: usize, copy: RowMajorCopy) -> Vec<Self> {
        let measure = |column: usize| BundleMember { column, used_bins: table[column].used_bins() };
        let columns = tasks::map(0..table.len(), rows * table.len() / 16, measure);
        let (wide, narrow): (Vec<_>, _) =
            columns.iter().partition(|member| matches!(*table[member.column], BinnedColumn::Wide(_)));
        let in_place = |bundles| Self { bundles, stride: 0, bytes: Vec::new(), start: 0 };
        let mut matrices: Vec<Self> =
            wide.into_iter().map(|member| in_place(vec![FeatureBundle { members: vec![member] }])).collect();

        let mut bundles = FeatureBundle::pack(narrow, (rows / MIN_ROWS_PER_CODE).min(256));
        let unshared = bundles.iter().filter(|bundle| !bundle.is_shared()).count();
        let uncopied_count = unshared - copy.copied_columns(unshared);
        let mut uncopied = bundles.extract_if(.., |bundle| !bundle.is_shared()).take(uncopied_count).peekable();
        while uncopied.peek().is_some() {
            matrices.push(in_place(uncopied.by_ref().take(MAX_IN_PLACE).collect()));
        }
        drop(uncopied);

        let mut bundles = bundles.into_iter();
        while bundles.len() > 0 {
            let width = next_matrix_width(bundles.len());
            let stride = if copy == RowMajorCopy::All { width.next_power_of_two() } else { width.next_multiple_of(4) };
            matrices.push(Self::copy_rows(bundles.by_ref().take(width).collect(), stride, table, rows));
        }
        matrices
    }

    fn copy_rows(bundles: Vec<FeatureBundle>, stride: usize, table: &[Arc<BinnedColumn>], rows: usize) -> Self {
        let mut bytes: Vec<u8> = gbm_base::numeric::huge_pages::zeros(rows * stride + 2 * LINE_BYTES);
        let start = bytes.as_ptr().addr().wrapping_neg() % LINE_BYTES;
        let fill_block = |(index, block): (usize, &mut [u8])| {
            dispatch(
                #[inline(always)]
                |_| {
                    // The codes of eight bundles are assembled in one word for each row, and stored together.
                    for (first, bundles) in (0..).step_by(8).zip(bundles.chunks(8)) {
                        let mut words = [0_u64; BLOCK_ROWS];
                        for (byte, bundle) in bundles.iter().enumerate() {
                            let codes = bundle.block_codes(table, index * BLOCK_ROWS);
                            words
                                .iter_mut()
                                .zip(&codes)
                                .for_each(|(word, &code)| *word |= u64::from(code) << (8 * byte));
                        }
                        write_bytes(&words, &mut block[first..], stride, stride - first);
                    }
                },
            );
        };
        let task_bytes = bytes[start..][..rows * stride].chunks_mut(TASK_BLOCKS * BLOCK_ROWS * stride).enumerate();
        tasks::for_each(task_bytes, rows * stride, |(task, bytes)| {
            (task * TASK_BLOCKS..).zip(bytes.chunks_mut(BLOCK_ROWS * stride)).for_each(fill_block);
        });
        Self { bundles, stride, bytes, start }
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.stride == 0
    }

    /// Returns the rows, one after another, followed by some spare bytes that a kernel may read.
    pub(crate) fn rows(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

/// Returns how many of the `remaining` bundles go in the next matrix.
fn next_matrix_width(remaining: usize) -> usize {
    remaining.min(if remaining < MIN_BUNDLES_FOR_FULL_LINE { LINE_BYTES / 2 } else { LINE_BYTES })
}

/// Writes each word at the start of its row. Only `room` bytes are written if the row has fewer than eight left.
#[inline(always)]
fn write_bytes(words: &[u64], rows: &mut [u8], stride: usize, room: usize) {
    #[inline(always)]
    fn write<const WIDTH: usize>(words: &[u64], rows: &mut [u8], stride: usize) {
        for (row, word) in rows.chunks_mut(stride).zip(words) {
            row[..WIDTH].copy_from_slice(&word.to_le_bytes()[..WIDTH]);
        }
    }
    match room {
        1 => write::<1>(words, rows, 1),
        2 => write::<2>(words, rows, 2),
        4 => write::<4>(words, rows, stride),
        _ => write::<8>(words, rows, stride),
    }
}
