//! The sets of rows that are read from a column.

use std::ops::Range;

use arrow_array::Array;

use crate::numeric::simd::prefetch_far;

/// Row numbers in ascending order.
#[derive(Clone, Debug)]
pub enum Rows<'a> {
    Range(Range<usize>),
    Picked(&'a [u32]),
}

impl<'a> Rows<'a> {
    /// The `picked` rows, or else all `count` of them.
    pub fn of(picked: &'a Option<Vec<u32>>, count: usize) -> Self {
        picked.as_deref().map_or(Self::Range(0..count), Self::Picked)
    }

    /// The same rows, as a range if they have no gap.
    pub fn of_picked(rows: &'a [u32]) -> Self {
        match (rows.first(), rows.last()) {
            (Some(&first), Some(&last)) if (last - first) as usize + 1 == rows.len() => {
                Self::Range(first as usize..last as usize + 1)
            }
            _ => Self::Picked(rows),
        }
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

    pub(super) fn count_below(&self, end: usize) -> usize {
        match self {
            Self::Range(range) => range.end.min(end) - range.start,
            Self::Picked(rows) => rows.partition_point(|&row| (row as usize) < end),
        }
    }
}

/// Places within one chunk: `rows`, less the chunk's `first` row.
pub struct Places<'a> {
    pub(super) rows: Rows<'a>,
    pub(super) first: usize,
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
pub fn rows_by_key(keys: &[u32], count: usize) -> (Vec<u32>, Vec<usize>) {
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
