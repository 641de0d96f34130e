//! The rows that an aggregate holds: batches in their order of arrival, each cut into runs of one group's rows.
//!
//! Nothing is kept per group and column, so a hundred thousand small groups cost little more than their rows.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::interleave;
use datafusion::error::Result;

use crate::layout::is_repeated;

/// Marks a run whose group has been emitted.
const EMITTED: usize = usize::MAX;
/// A run of this many rows is worth a chunk of its own. Shorter ones are copied together.
const LONG_RUN: usize = 256;
/// The most rows copied at once, which bounds the list of their places.
const COPIED_ROWS: usize = 1 << 16;

/// One column of a batch.
#[derive(Debug)]
pub struct Values {
    pub array: ArrayRef,
    /// Where each run's values lie; a run with one value has it on every row. `None`: one value serves all runs.
    pub bounds: Option<OffsetBuffer<i64>>,
}

impl Values {
    fn of_run(&self, run: usize) -> Range<usize> {
        self.bounds.as_ref().map_or(0..1, |bounds| bounds[run] as usize..bounds[run + 1] as usize)
    }
}

#[derive(Debug)]
pub struct Batch {
    /// The group of each run.
    pub groups: Vec<usize>,
    /// The rows of each run.
    pub bounds: OffsetBuffer<i64>,
    pub columns: Vec<Values>,
    pub bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Run {
    batch: u32,
    index: u32,
}

/// The runs of the first groups, group after group.
pub struct Grouped {
    runs: Vec<Run>,
    starts: Vec<usize>,
}

impl Grouped {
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
    rows: Vec<usize>,
    most_rows: usize,
}

impl Store {
    /// Makes sure that there are so many groups, with or without rows.
    pub fn expect(&mut self, group_count: usize) {
        self.rows.resize(group_count.max(self.rows.len()), 0);
    }

    pub fn push(&mut self, batch: Batch, group_count: usize) {
        self.expect(group_count);
        for (&group, rows) in batch.groups.iter().zip(batch.bounds.lengths()) {
            self.rows[group] += rows;
            self.most_rows = self.most_rows.max(self.rows[group]);
        }
        self.batch_bytes += batch.bytes;
        self.batches.push(batch);
    }

    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    /// The rows of the largest group.
    pub fn most_rows(&self) -> usize {
        self.most_rows
    }

    pub fn bytes(&self) -> usize {
        self.batch_bytes + self.batches.capacity() * size_of::<Batch>() + self.rows.capacity() * size_of::<usize>()
    }

    /// Sorts the runs of the first `count` groups by group, by counting. Empty runs are left out.
    pub fn group(&self, count: usize) -> Grouped {
        let each_run = |visit: &mut dyn FnMut(usize, Run)| {
            for (number, batch) in self.batches.iter().enumerate() {
                for (index, (&group, rows)) in batch.groups.iter().zip(batch.bounds.lengths()).enumerate() {
                    if group < count && rows > 0 {
                        visit(group, Run { batch: number as u32, index: index as u32 });
                    }
                }
            }
        };
        let mut starts = vec![0; count + 1];
        each_run(&mut |group, _| starts[group + 1] += 1);
        (0..count).for_each(|group| starts[group + 1] += starts[group]);
        let (mut runs, mut next) = (vec![Run::default(); starts[count]], starts.clone());
        each_run(&mut |group, run| {
            runs[next[group]] = run;
            next[group] += 1;
        });
        Grouped { runs, starts }
    }

    /// Forgets the first `count` groups, and numbers the others from zero.
    pub fn remove(&mut self, count: usize) {
        self.batches.retain_mut(|batch| {
            for group in batch.groups.iter_mut().filter(|group| **group != EMITTED) {
                *group = group.checked_sub(count).unwrap_or(EMITTED);
            }
            batch.groups.iter().any(|&group| group != EMITTED)
        });
        self.batches.shrink_to_fit();
        self.batch_bytes = self.batches.iter().map(|batch| batch.bytes).sum();
        self.rows = self.rows.split_off(count);
        self.most_rows = self.rows.iter().copied().max().unwrap_or(0);
    }

    /// Frees one column ahead of [`Self::remove`], when every group is about to go.
    pub fn free_column(&mut self, column: usize) {
        for values in self.batches.iter_mut().map(|batch| &mut batch.columns[column]) {
            values.array = new_empty_array(values.array.data_type());
        }
    }

    /// A column's values on every row of the runs, in chunks.
    pub fn gather(&self, column: usize, runs: &[Run]) -> Result<Vec<ArrayRef>> {
        let (mut chunks, mut picks) = (Vec::new(), Picks::default());
        for &run in runs {
            let batch = &self.batches[run.batch as usize];
            let (values, index) = (&batch.columns[column], run.index as usize);
            let (places, rows) = (values.of_run(index), (batch.bounds[index + 1] - batch.bounds[index]) as usize);
            if places.len() != rows {
                picks.add(&values.array, std::iter::repeat_n(places.start, rows));
            } else if rows < LONG_RUN && runs.len() > 1 {
                picks.add(&values.array, places);
            } else {
                chunks.extend(picks.copy()?);
                chunks.push(values.array.slice(places.start, rows));
            }
            if picks.places.len() >= COPIED_ROWS {
                chunks.extend(picks.copy()?);
            }
        }
        chunks.extend(picks.copy()?);
        Ok(chunks)
    }

    /// A column's one value on all rows of the runs, if it is stored as such.
    pub fn constant(&self, column: usize, runs: &[Run]) -> Result<Option<ArrayRef>> {
        let mut picks = Picks::default();
        for run in runs {
            let values = &self.batches[run.batch as usize].columns[column];
            match values.of_run(run.index as usize) {
                place if place.len() == 1 => picks.add(&values.array, place),
                _ => return Ok(None),
            }
        }
        Ok(picks.copy()?.filter(|values| is_repeated(values)).map(|values| values.slice(0, 1)))
    }
}

/// Places in several arrays, waiting to be copied into one.
#[derive(Default)]
struct Picks<'a> {
    arrays: Vec<&'a dyn Array>,
    places: Vec<(usize, usize)>,
}

impl<'a> Picks<'a> {
    fn add(&mut self, array: &'a ArrayRef, places: impl Iterator<Item = usize>) {
        if !self.arrays.last().is_some_and(|last| std::ptr::addr_eq(*last, array.as_ref())) {
            self.arrays.push(array.as_ref());
        }
        let source = self.arrays.len() - 1;
        self.places.extend(places.map(|place| (source, place)));
    }

    fn copy(&mut self) -> Result<Option<ArrayRef>> {
        let Self { arrays, places } = std::mem::take(self);
        Ok((!places.is_empty()).then(|| interleave(&arrays, &places)).transpose()?)
    }
}
