//! A named column in any chunking, and the sets of rows that are read from one.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::error::ensure;
use crate::numeric::simd::prefetch_far;
use crate::{Result, limits};

/// A named Arrow column, read in place. A column of one value stands for that value on every row.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    data_type: DataType,
    /// None is empty.
    chunks: Vec<ArrayRef>,
    /// The row at which each chunk ends.
    ends: Vec<usize>,
}

impl Column {
    /// A column of one array.
    pub fn new(name: impl Into<String>, values: ArrayRef) -> Self {
        Self::chunked(name, vec![values])
    }

    /// A column of several arrays of one type, end to end.
    pub fn chunked(name: impl Into<String>, mut chunks: Vec<ArrayRef>) -> Self {
        let data_type = chunks.first().map_or(DataType::Null, |chunk| chunk.data_type().clone());
        chunks.retain(|chunk| !chunk.is_empty());
        let ends = chunks.iter().scan(0, |end, chunk| {
            *end += chunk.len();
            Some(*end)
        });
        Self { name: name.into(), data_type, ends: ends.collect(), chunks }
    }

    /// The same name and type, with no rows.
    pub(crate) fn emptied(&self) -> Self {
        Self { name: self.name.clone(), data_type: self.data_type.clone(), chunks: Vec::new(), ends: Vec::new() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The type of the values: a dictionary counts as its value type.
    pub(crate) fn value_type(&self) -> &DataType {
        match &self.data_type {
            DataType::Dictionary(_, values) => values,
            plain => plain,
        }
    }

    pub(crate) fn chunks(&self) -> &[ArrayRef] {
        &self.chunks
    }

    pub(crate) fn is_all_null(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.logical_null_count() == chunk.len())
    }

    /// The chunk that holds a row, and the row's place in it.
    pub(crate) fn locate(&self, row: usize) -> (&ArrayRef, usize) {
        let row = if self.len() == 1 { 0 } else { row };
        let (chunk, span) = self.chunk_of(row);
        (chunk, row - span.start)
    }

    /// The chunk that holds a row, and all its rows.
    fn chunk_of(&self, row: usize) -> (&ArrayRef, Range<usize>) {
        let chunk = self.ends.partition_point(|&end| end <= row);
        (&self.chunks[chunk], self.ends[..chunk].last().copied().unwrap_or(0)..self.ends[chunk])
    }

    /// Fills `out`, one value for each of `rows`, by calling `read` on each chunk that they touch.
    pub(crate) fn read<T: Copy>(
        &self,
        rows: &Rows,
        out: &mut [T],
        mut read: impl FnMut(&dyn Array, &Places, &mut [T]),
    ) {
        if self.len() == 1 && !out.is_empty() {
            read(&self.chunks[0], &Places { rows: Rows::Range(0..1), first: 0 }, &mut out[..1]);
            return out.fill(out[0]);
        }
        let mut done = 0;
        while done < out.len() {
            let (chunk, span) = self.chunk_of(rows.get(done));
            let end = rows.count_below(span.end);
            read(chunk.as_ref(), &Places { rows: rows.slice(done..end), first: span.start }, &mut out[done..end]);
            done = end;
        }
    }
}

/// The number of rows that columns share.
pub(crate) fn row_count<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<usize> {
    let mut full = columns.into_iter().filter(|column| column.len() != 1);
    let Some(first) = full.next() else { return Ok(1) };
    let (name, rows) = (first.name(), first.len());
    for other in full {
        let (other, count) = (other.name(), other.len());
        ensure!(count == rows, Data, "column '{other}' has {count} rows, but '{name}' has {rows}");
    }
    ensure!(rows <= limits::ROWS, Limit, "{rows} rows are past the limit of {}", limits::ROWS);
    Ok(rows)
}

/// Row numbers in ascending order.
#[derive(Clone, Debug)]
pub(crate) enum Rows<'a> {
    Range(Range<usize>),
    Picked(&'a [u32]),
}

impl<'a> Rows<'a> {
    /// The `picked` rows, or else all `count` of them.
    pub fn of(picked: &'a Option<Vec<u32>>, count: usize) -> Self {
        picked.as_deref().map_or(Self::Range(0..count), Self::Picked)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Picked(rows) => rows.len(),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(range) => range.start + index,
            Self::Picked(rows) => rows[index] as usize,
        }
    }

    pub fn slice(&self, part: Range<usize>) -> Rows<'a> {
        match self {
            Self::Range(range) => Self::Range(range.start + part.start..range.start + part.end),
            Self::Picked(rows) => Self::Picked(&rows[part]),
        }
    }

    /// The `index`th run of `size` rows; the last may be shorter.
    pub fn block(&self, index: usize, size: usize) -> Rows<'a> {
        self.slice(index * size..self.len().min((index + 1) * size))
    }

    fn count_below(&self, end: usize) -> usize {
        match self {
            Self::Range(range) => range.end.min(end) - range.start,
            Self::Picked(rows) => rows.partition_point(|&row| (row as usize) < end),
        }
    }
}

/// Places within one chunk: `rows`, less the chunk's `first` row.
pub(crate) struct Places<'a> {
    rows: Rows<'a>,
    first: usize,
}

impl Places<'_> {
    /// The one place `place`.
    pub fn single(place: usize) -> Self {
        Self { rows: Rows::Range(place..place + 1), first: 0 }
    }

    /// Calls `visit` with each place and its slot in `out`.
    #[inline(always)]
    pub fn each<T>(&self, out: &mut [T], mut visit: impl FnMut(usize, &mut T)) {
        for (index, slot) in out.iter_mut().enumerate() {
            visit(self.rows.get(index) - self.first, slot);
        }
    }

    /// Converts the value at each place. A range becomes a loop that the compiler vectorises.
    #[inline(always)]
    pub fn map<V: Copy, T>(&self, values: &[V], out: &mut [T], mut convert: impl FnMut(V) -> T) {
        match &self.rows {
            Rows::Range(range) => {
                // Blocks of many columns are read in turn, which is more streams than a processor follows.
                let (values, line) = (&values[range.start - self.first..], 64 / size_of::<V>());
                (0..out.len().min(512) / line).for_each(|index| prefetch_far(values, out.len() + index * line));
                for (slot, &value) in out.iter_mut().zip(values) {
                    *slot = convert(value);
                }
            }
            Rows::Picked(rows) => {
                for (slot, &row) in out.iter_mut().zip(*rows) {
                    *slot = convert(values[row as usize - self.first]);
                }
            }
        }
    }

    /// Writes `missing` where the array is NULL, whatever bytes lie under it.
    pub fn mask<T: Copy>(&self, array: &dyn Array, out: &mut [T], missing: T) {
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.each(out, |place, slot| *slot = if nulls.is_valid(place) { *slot } else { missing });
        }
    }
}

/// The rows in order of their key, and where each key's rows start, with the end last.
/// Rows whose key is `count` or more are left out.
pub(crate) fn rows_by_key(keys: &[u32], count: usize) -> (Vec<u32>, Vec<usize>) {
    let keyed = || keys.iter().enumerate().filter(|&(_, &key)| (key as usize) < count);
    let mut starts = vec![0; count + 1];
    keyed().for_each(|(_, &key)| starts[key as usize + 1] += 1);
    (0..count).for_each(|key| starts[key + 1] += starts[key]);
    let (mut rows, mut next) = (vec![0; starts[count]], starts.clone());
    for (row, &key) in keyed() {
        rows[next[key as usize]] = row as u32;
        next[key as usize] += 1;
    }
    (rows, starts)
}
