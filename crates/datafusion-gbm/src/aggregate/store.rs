//! Stores the rows of an aggregate as batches, in order of arrival. Each batch is divided into runs: consecutive rows
//! that belong to one group.
//!
//! Nothing is allocated for each pair of group and column, so 100,000 small groups cost little more than their rows.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::error::Result;

use crate::layout::is_repeated;

/// Replaces the group of a run once that group has been emitted.
const EMITTED: usize = usize::MAX;
/// A run with at least this many rows becomes a chunk without being copied. Shorter runs are copied into one chunk.
const MIN_UNCOPIED_ROWS: usize = 256;
/// Rows are copied as soon as this many are pending, which limits the size of the list of their indices.
const MAX_PENDING_ROWS: usize = 1 << 16;

/// One column of a batch.
#[derive(Debug)]
pub struct StoredColumn {
    pub array: ArrayRef,
    /// Where each run's values lie in `array`. If a run has one value, all of its rows have that value.
    /// `None` if all the rows of the batch have the same value.
    pub offsets: Option<OffsetBuffer<i64>>,
}

impl StoredColumn {
    fn range_of_run(&self, run: usize) -> Range<usize> {
        self.offsets.as_ref().map_or(0..1, |offsets| offsets[run] as usize..offsets[run + 1] as usize)
    }
}

#[derive(Debug)]
pub struct Batch {
    /// The group of each run.
    pub groups: Vec<usize>,
    /// The first row of each run, followed by the number of rows in the batch.
    pub offsets: OffsetBuffer<i64>,
    pub columns: Vec<StoredColumn>,
    /// The memory that the batch uses.
    pub bytes: usize,
}

impl Batch {
    /// Returns a batch that has no columns yet.
    pub fn new(groups: Vec<usize>, offsets: OffsetBuffer<i64>) -> Self {
        let bytes = size_of_val(&groups[..]) + size_of_val(&offsets[..]);
        Self { groups, offsets, columns: Vec::new(), bytes }
    }
}

/// Identifies a run by its batch, and by its index among that batch's runs.
#[derive(Clone, Copy, Default)]
pub struct Run {
    batch: u32,
    index: u32,
}

/// Runs, sorted by group.
pub struct GroupedRuns {
    runs: Vec<Run>,
    /// The index in `runs` of each group's first run, followed by the number of runs.
    starts: Vec<usize>,
}

impl GroupedRuns {
    /// Returns the number of groups.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn runs(&self, groups: Range<usize>) -> &[Run] {
        &self.runs[self.starts[groups.start]..self.starts[groups.end]]
    }
}

#[derive(Debug, Default)]
pub struct Store {
    batches: Vec<Batch>,
    batch_bytes: usize,
    /// The number of rows in each group.
    group_sizes: Vec<usize>,
    max_group_size: usize,
}

impl Store {
    /// Adds empty groups until there are at least `group_count`.
    pub fn ensure_groups(&mut self, group_count: usize) {
        self.group_sizes.resize(group_count.max(self.group_sizes.len()), 0);
    }

    pub fn push(&mut self, batch: Batch, group_count: usize) {
        self.ensure_groups(group_count);
        for (&group, n_rows) in batch.groups.iter().zip(batch.offsets.lengths()) {
            self.group_sizes[group] += n_rows;
            self.max_group_size = self.max_group_size.max(self.group_sizes[group]);
        }
        self.batch_bytes += batch.bytes;
        self.batches.push(batch);
    }

    pub fn group_sizes(&self) -> &[usize] {
        &self.group_sizes
    }

    pub fn max_group_size(&self) -> usize {
        self.max_group_size
    }

    pub fn bytes(&self) -> usize {
        self.batch_bytes
            + self.batches.capacity() * size_of::<Batch>()
            + self.group_sizes.capacity() * size_of::<usize>()
    }

    /// Returns the non-empty runs of the first `count` groups, sorted by group with a counting sort.
    pub fn runs_by_group(&self, count: usize) -> GroupedRuns {
        let for_each_run = |visit: &mut dyn FnMut(usize, Run)| {
            for (batch_index, batch) in self.batches.iter().enumerate() {
                for (index, (&group, n_rows)) in batch.groups.iter().zip(batch.offsets.lengths()).enumerate() {
                    if group < count && n_rows > 0 {
                        visit(group, Run { batch: batch_index as u32, index: index as u32 });
                    }
                }
            }
        };
        let mut starts = vec![0; count + 1];
        for_each_run(&mut |group, _| starts[group + 1] += 1);
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let (mut runs, mut next) = (vec![Run::default(); starts[count]], starts.clone());
        for_each_run(&mut |group, run| {
            runs[next[group]] = run;
            next[group] += 1;
        });
        GroupedRuns { runs, starts }
    }

    /// Removes the first `count` groups, and renumbers the remaining groups from zero.
    pub fn remove_groups(&mut self, count: usize) {
        self.batches.retain_mut(|batch| {
            for group in batch.groups.iter_mut().filter(|group| **group != EMITTED) {
                *group = group.checked_sub(count).unwrap_or(EMITTED);
            }
            batch.groups.iter().any(|&group| group != EMITTED)
        });
        self.batches.shrink_to_fit();
        self.batch_bytes = self.batches.iter().map(|batch| batch.bytes).sum();
        self.group_sizes = self.group_sizes.split_off(count);
        self.max_group_size = self.group_sizes.iter().copied().max().unwrap_or(0);
    }

    /// Frees one column early. Call this only if [`Self::remove_groups`] is about to remove every group.
    pub fn free_column(&mut self, column: usize) {
        for values in self.batches.iter_mut().map(|batch| &mut batch.columns[column]) {
            values.array = new_empty_array(values.array.data_type());
        }
    }

    /// Returns a column's value for every row of `runs`, in chunks.
    pub fn gather(&self, column: usize, runs: &[Run]) -> Result<Vec<ArrayRef>> {
        let (mut chunks, mut pending) = (Vec::new(), PendingCopy::default());
        for &run in runs {
            let batch = &self.batches[run.batch as usize];
            let (values, index) = (&batch.columns[column], run.index as usize);
            let range = values.range_of_run(index);
            let n_rows = (batch.offsets[index + 1] - batch.offsets[index]) as usize;
            let is_collapsed = range.len() != n_rows;
            if is_collapsed {
                pending.add(&values.array, std::iter::repeat_n(range.start, n_rows));
            } else if n_rows < MIN_UNCOPIED_ROWS && runs.len() > 1 {
                pending.add(&values.array, range);
            } else {
                chunks.extend(pending.flush()?);
                chunks.push(values.array.slice(range.start, n_rows));
            }
            if pending.indices.len() >= MAX_PENDING_ROWS {
                chunks.extend(pending.flush()?);
            }
        }
        chunks.extend(pending.flush()?);
        Ok(chunks)
    }

    /// Returns a column's only value, if each of `runs` stores one value and those values are all equal.
    pub fn constant(&self, column: usize, runs: &[Run]) -> Result<Option<ArrayRef>> {
        let mut pending = PendingCopy::default();
        for run in runs {
            let values = &self.batches[run.batch as usize].columns[column];
            match values.range_of_run(run.index as usize) {
                range if range.len() == 1 => pending.add(&values.array, range),
                _ => return Ok(None),
            }
        }
        Ok(pending.flush()?.filter(|values| is_repeated(values)).map(|values| values.slice(0, 1)))
    }
}

/// Values in several arrays that are waiting to be copied into one array.
#[derive(Default)]
struct PendingCopy<'a> {
    arrays: Vec<&'a dyn Array>,
    /// For each value, the index of its array in `arrays` and its row in that array.
    indices: Vec<(usize, usize)>,
}

impl<'a> PendingCopy<'a> {
    fn add(&mut self, array: &'a ArrayRef, rows: impl Iterator<Item = usize>) {
        if !self.arrays.last().is_some_and(|last| std::ptr::addr_eq(*last, array.as_ref())) {
            self.arrays.push(array.as_ref());
        }
        let source = self.arrays.len() - 1;
        self.indices.extend(rows.map(|row| (source, row)));
    }

    /// Returns the pending values as one array, or `None` if there are none, and clears the list.
    fn flush(&mut self) -> Result<Option<ArrayRef>> {
        let Self { arrays, indices } = std::mem::take(self);
        Ok((!indices.is_empty()).then(|| interleave(&arrays, &indices)).transpose()?)
    }
}
