//! The accumulator: it stores the rows of many groups, passes them on as state, and evaluates the groups in parallel.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeListArray, UInt32Array, new_empty_array, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use rayon::prelude::*;

use super::compact::{Compactor, stored_type};
use super::store::{Batch, Grouped, Run, Store, Values};
use crate::error::contained;
use crate::function::SqlFunction;
use crate::layout::{Layout, is_repeated};
use crate::memory::{Budget, Reported};
use crate::threads::blocking;

#[derive(Debug)]
pub struct Groups {
    pub function: SqlFunction,
    layout: Arc<Layout>,
    store: Store,
    compactor: Compactor,
}

impl Groups {
    pub fn new(function: SqlFunction, layout: Layout) -> Self {
        Self { function, layout: Arc::new(layout), store: Store::default(), compactor: Compactor::default() }
    }

    /// Stores a batch of arguments whose rows are already in runs.
    pub fn add_runs(&mut self, arguments: &[ArrayRef], runs: &[(usize, usize)], group_count: usize) -> Result<()> {
        let bounds = OffsetBuffer::from_lengths(runs.iter().map(|&(_, rows)| rows));
        let mut batch = new_batch(runs.iter().map(|&(group, _)| group).collect(), bounds);
        for (column, slot) in self.layout.flatten(arguments)?.iter().zip(&self.layout.slots) {
            let collapsed = slot.may_collapse() && is_repeated(column);
            let (array, bytes) =
                self.compactor.compact(&if collapsed { first_value(column)? } else { column.clone() })?;
            batch.columns.push(Values { array, bounds: (!collapsed).then(|| batch.bounds.clone()) });
            batch.bytes += bytes + size_of::<Values>();
        }
        self.store.push(batch, group_count);
        Ok(())
    }

    fn add_rows(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        keep: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let is_kept = |&row: &usize| keep.is_none_or(|keep| keep.is_valid(row) && keep.value(row));
        let mut order: Vec<_> = (0..groups.len()).filter(is_kept).map(|row| (groups[row], row as u32)).collect();
        let in_place = order.len() == groups.len() && order.is_sorted();
        order.sort_unstable();
        let runs: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len())).collect();
        if in_place {
            return self.add_runs(arguments, &runs, count);
        }
        let rows = UInt32Array::from_iter_values(order.iter().map(|&(_, row)| row));
        let sorted = arguments.iter().map(|argument| take(argument, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        self.add_runs(&sorted, &runs, count)
    }

    fn add_states(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let lists: Vec<_> = states.iter().map(|state| state.as_list::<i64>()).collect();
        let full = self.layout.slots.iter().position(|slot| !slot.may_collapse()).unwrap_or(0);
        let from_zero = |list: &LargeListArray| OffsetBuffer::<i64>::from_lengths(list.offsets().lengths());
        let mut batch = new_batch(groups.to_vec(), from_zero(lists[full]));
        for list in lists {
            let mut bounds = from_zero(list);
            let used = list.values().slice(list.offsets()[0] as usize, bounds[list.len()] as usize);
            let (array, bytes) = self.compactor.compact(&used)?;
            batch.bytes += bytes + size_of::<Values>();
            if bounds == batch.bounds {
                bounds = batch.bounds.clone();
            } else {
                batch.bytes += size_of_val(&bounds[..]);
            }
            batch.columns.push(Values { array, bounds: Some(bounds) });
        }
        self.store.push(batch, group_count);
        Ok(())
    }

    /// A column's chunks for one group: a single value where that will do.
    fn column(&self, place: usize, runs: &[Run]) -> Result<Vec<ArrayRef>> {
        let constant = if self.layout.slots[place].may_collapse() { self.store.constant(place, runs)? } else { None };
        constant.map_or_else(|| self.store.gather(place, runs), |value| Ok(vec![value]))
    }

    fn columns(&self, runs: &[Run]) -> Result<Vec<Vec<ArrayRef>>> {
        (0..self.layout.slots.len()).map(|place| self.column(place, runs)).collect()
    }

    fn reported(&self) -> Reported {
        Reported { rows: self.store.bytes(), estimate: self.working_bytes(), witness: None }
    }

    /// Hands over the rows of the one group that there is, so that they go as soon as training has binned them.
    fn evaluate_only(&mut self, runs: &[Run]) -> Result<ArrayRef> {
        let (columns, mut reported) = (self.columns(runs)?, self.reported());
        (0..columns.len()).for_each(|place| self.store.free_column(place));
        let feature = self.layout.slots.iter().position(|slot| slot.is_feature());
        reported.witness = feature.and_then(|place| columns[place].first()).map(Arc::downgrade);

        blocking(|| self.aggregate(columns, &self.function.budget(reported)))
    }

    /// A result that repeats an argument gets back the type which that had before it was stored.
    fn aggregate(&self, columns: Vec<Vec<ArrayRef>>, budget: &Budget) -> Result<ArrayRef> {
        Ok(cast(&self.function.aggregate(self.layout.arguments(columns), budget)?, &self.layout.result_type)?)
    }

    fn evaluate_each(&self, grouped: &Grouped) -> Result<ArrayRef> {
        let (result_type, budget) = (&self.layout.result_type, self.function.budget(self.reported()));
        let evaluate = |group: usize| match grouped.runs(group..group + 1) {
            [] => Ok(new_null_array(result_type, 1)),
            runs => self.aggregate(self.columns(runs)?, &budget),
        };
        // A group that has too little memory beside others may have enough alone. Those after it wait as well.
        let is_crowded = AtomicBool::new(grouped.count() == 1);
        let beside_others = |group| match (!is_crowded.load(Relaxed)).then(|| evaluate(group)) {
            Some(Err(DataFusionError::ResourcesExhausted(_))) => {
                is_crowded.store(true, Relaxed);
                Ok(None)
            }
            result => result.transpose(),
        };
        let results = blocking(|| {
            let first: Vec<_> =
                (0..grouped.count()).into_par_iter().with_max_len(1).map(beside_others).collect::<Result<_>>()?;
            first
                .into_iter()
                .enumerate()
                .map(|(group, result)| result.map_or_else(|| evaluate(group), Ok))
                .collect::<Result<Vec<_>>>()
        });
        pack(results?, result_type)
    }

    /// One column of the state: a list for each group.
    fn lists(&self, place: usize, grouped: &Grouped) -> Result<ArrayRef> {
        let (slot, count) = (&self.layout.slots[place], grouped.count());
        let (mut chunks, mut lengths) = (Vec::new(), Vec::with_capacity(count));
        if slot.may_collapse() {
            for group in 0..count {
                let own = self.column(place, grouped.runs(group..group + 1))?;
                lengths.push(own.iter().map(|chunk| chunk.len()).sum());
                chunks.extend(own);
            }
        } else {
            lengths.extend(&self.store.rows()[..count]);
            chunks = self.store.gather(place, grouped.runs(0..count))?;
        }
        let item = Arc::new(Field::new_list_field(stored_type(&slot.data_type), true));
        let values = join(&chunks, item.data_type())?;
        Ok(Arc::new(LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?))
    }

    /// Runs `work` on the groups to emit, then forgets them.
    fn emit<T>(&mut self, emit_to: EmitTo, work: impl FnOnce(&mut Self, &Grouped) -> Result<T>) -> Result<T> {
        contained(|| {
            let count = if let EmitTo::First(count) = emit_to { count } else { self.store.rows().len() };
            // Without GROUP BY there is a result even if no batch ever came.
            self.store.expect(count);
            let output = work(self, &self.store.group(count))?;
            self.store.remove(count);
            if self.store.rows().is_empty() {
                self.compactor = Compactor::default();
            }
            self.compactor.release();
            Ok(output)
        })
    }

    /// The memory that the function will need, beside the rows, to evaluate the largest group.
    fn working_bytes(&self) -> usize {
        let features = self.layout.slots.iter().filter(|slot| slot.is_feature()).map(|slot| match slot.data_type {
            DataType::FixedSizeList(_, width) => width as usize,
            _ => 1,
        });
        match self.store.most_rows() {
            0 => 0,
            rows => self.function.core.working_bytes(rows, features.sum()),
        }
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        keep: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        contained(|| self.add_rows(values, groups, keep, count))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        contained(|| self.add_states(states, groups, count))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, |this, grouped| match (grouped.count(), this.store.rows()) {
            (1, &[rows]) if rows > 0 => this.evaluate_only(grouped.runs(0..1)),
            _ => this.evaluate_each(grouped),
        })
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(emit_to, |this, grouped| {
            let lists = (0..this.layout.slots.len()).map(|place| {
                let lists = this.lists(place, grouped);
                if grouped.count() == this.store.rows().len() {
                    this.store.free_column(place);
                }
                lists
            });
            lists.collect()
        })
    }

    fn convert_to_state(&self, values: &[ArrayRef], keep: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (function, layout) = (self.function.clone(), self.layout.clone());
        let mut each = Self { function, layout, store: Store::default(), compactor: Compactor::default() };
        let rows: Vec<_> = (0..values[0].len()).collect();
        each.update_batch(values, &rows, keep, rows.len())?;
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.store.bytes() + self.compactor.model_bytes() + self.working_bytes()
    }
}

fn new_batch(groups: Vec<usize>, bounds: OffsetBuffer<i64>) -> Batch {
    let bytes = size_of_val(&groups[..]) + size_of_val(&bounds[..]);
    Batch { groups, bounds, columns: Vec::new(), bytes }
}

/// A slice of a list would keep the other rows' items.
fn first_value(array: &dyn Array) -> Result<ArrayRef> {
    Ok(take(array, &UInt32Array::from(vec![0]), None)?)
}

/// Joins the groups' results, with models in a few large buffers. A join's every batch copies the list of buffers.
fn pack(results: Vec<ArrayRef>, data_type: &DataType) -> Result<ArrayRef> {
    const BUFFER_BYTES: usize = 4 << 20;
    if data_type != &DataType::BinaryView || results.len() < 2 {
        return join(&results, data_type);
    }
    let (mut packed, mut waiting, mut bytes, last) = (Vec::new(), Vec::new(), 0, results.len() - 1);
    for (group, result) in results.into_iter().enumerate() {
        bytes += result.get_buffer_memory_size();
        waiting.push(result);
        if bytes >= BUFFER_BYTES || group == last {
            packed.push(Arc::new(join(&std::mem::take(&mut waiting), data_type)?.as_binary_view().gc()) as ArrayRef);
            bytes = 0;
        }
    }
    join(&packed, data_type)
}

fn join(chunks: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    let chunks: Vec<_> = chunks.iter().map(AsRef::as_ref).collect();
    Ok(if chunks.is_empty() { new_empty_array(data_type) } else { concat(&chunks)? })
}
