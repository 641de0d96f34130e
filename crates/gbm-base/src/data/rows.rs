//! Selections of rows to read from a column.

use std::ops::Range;

use arrow_array::Array;

use crate::numeric::simd::prefetch_far;

const CACHE_LINE_BYTES: usize = 64;
/// Reading a block of values prefetches at most this many values of the next block.
const MAX_PREFETCHED_VALUES: usize = 512;

/// Row indices in ascending order.
#[derive(Clone, Debug)]
pub enum Rows<'a> {
    Range(Range<usize>),
    Indices(&'a [u32]),
}

impl<'a> Rows<'a> {
    /// Returns the rows in `subset`, or all `row_count` rows if there is no subset.
    pub fn subset_or_all(subset: &'a Option<Vec<u32>>, row_count: usize) -> Self {
        subset.as_deref().map_or(Self::Range(0..row_count), Self::Indices)
    }

    /// Returns the given rows, as a range if they are consecutive.
    #[inline]
    pub fn from_indices(rows: &'a [u32]) -> Self {
        match (rows.first(), rows.last()) {
            (Some(&first), Some(&last)) if (last - first) as usize + 1 == rows.len() => {
                Self::Range(first as usize..last as usize + 1)
            }
            _ => Self::Indices(rows),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Indices(rows) => rows.len(),
        }
    }

    /// Returns the row at `index` in this selection.
    #[inline]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(range) => range.start + index,
            Self::Indices(rows) => rows[index] as usize,
        }
    }

    /// Returns the rows at a range of indices in this selection.
    #[inline]
    pub fn slice(&self, indices: Range<usize>) -> Rows<'a> {
        match self {
            Self::Range(range) => Self::Range(range.start + indices.start..range.start + indices.end),
            Self::Indices(rows) => Self::Indices(&rows[indices]),
        }
    }

    /// Returns block number `index`, where each block has `size` rows. The last block may be shorter.
    #[inline]
    pub fn block(&self, index: usize, size: usize) -> Rows<'a> {
        self.slice(index * size..self.len().min((index + 1) * size))
    }

    /// Returns the number of rows in this selection that are below `end`.
    pub(super) fn count_below(&self, end: usize) -> usize {
        match self {
            Self::Range(range) => range.end.min(end) - range.start,
            Self::Indices(rows) => rows.partition_point(|&row| (row as usize) < end),
        }
    }
}

/// The rows to read from one chunk of a column.
pub struct ChunkRows<'a> {
    /// The rows, as indices into the whole column.
    pub(super) rows: Rows<'a>,
    /// The index in the whole column of the chunk's first row.
    pub(super) chunk_start: usize,
}

impl ChunkRows<'_> {
    /// Selects the one value at `index` in a chunk.
    pub(super) fn single(index: usize) -> Self {
        Self { rows: Rows::Range(index..index + 1), chunk_start: 0 }
    }

    /// Calls `visit` with each row's index in the chunk, and the row's slot in `out`.
    #[inline(always)]
    pub fn for_each<T>(&self, out: &mut [T], mut visit: impl FnMut(usize, &mut T)) {
        for (index, slot) in out.iter_mut().enumerate() {
            visit(self.rows.get(index) - self.chunk_start, slot);
        }
    }

    /// Writes the converted value of each row to `out`. For a range of rows, the compiler vectorises the loop.
    #[inline(always)]
    pub(super) fn map<V: Copy, T>(&self, values: &[V], out: &mut [T], mut convert: impl FnMut(V) -> T) {
        match &self.rows {
            Rows::Range(range) => {
                // Blocks of many columns are read in turn, which makes more streams than the hardware prefetcher can
                // follow. So this prefetches the column's next block.
                let values = &values[range.start - self.chunk_start..];
                let values_per_line = CACHE_LINE_BYTES / size_of::<V>();
                let lines = out.len().min(MAX_PREFETCHED_VALUES) / values_per_line;
                (0..lines).for_each(|line| prefetch_far(values, out.len() + line * values_per_line));
                for (slot, &value) in out.iter_mut().zip(values) {
                    *slot = convert(value);
                }
            }
            Rows::Indices(rows) => {
                for (slot, &row) in out.iter_mut().zip(*rows) {
                    *slot = convert(values[row as usize - self.chunk_start]);
                }
            }
        }
    }

    /// Overwrites the slots of NULL rows with `missing`. Arrow leaves the values of those rows undefined.
    pub(super) fn fill_nulls<T: Copy>(&self, array: &dyn Array, out: &mut [T], missing: T) {
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.for_each(out, |index, slot| *slot = if nulls.is_valid(index) { *slot } else { missing });
        }
    }
}

/// Groups rows by key with a counting sort. Rows whose key is `key_count` or more are omitted.
///
/// Returns the sorted rows and `key_count + 1` offsets. Key `k` has the rows `rows[starts[k]..starts[k + 1]]`.
pub fn rows_by_key(keys: &[u32], key_count: usize) -> (Vec<u32>, Vec<usize>) {
    let keyed = || keys.iter().enumerate().filter(|&(_, &key)| (key as usize) < key_count);
    let mut starts = vec![0; key_count + 1];
    keyed().for_each(|(_, &key)| starts[key as usize + 1] += 1);
    (0..key_count).for_each(|key| starts[key + 1] += starts[key]);
    let (mut rows, mut next) = (vec![0; starts[key_count]], starts.clone());
    for (row, &key) in keyed() {
        rows[next[key as usize]] = row as u32;
        next[key as usize] += 1;
    }
    (rows, starts)
}
