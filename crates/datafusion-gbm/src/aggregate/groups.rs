//! The accumulator for `GROUP BY`. It stores the rows of many groups, emits those rows as its state, and evaluates the
//! groups in parallel.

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
use super::store::{Batch, GroupedRuns, Run, Store, StoredColumn};
use crate::error::catch_panic;
use crate::function::SqlFunction;
use crate::layout::{Layout, first_value, is_repeated};
use crate::memory::{Budget, ReportedSize};
use crate::threads::run_blocking;

#[derive(Debug)]
pub struct GroupedRows {
    pub function: SqlFunction,
    layout: Arc<Layout>,
    store: Store,
    compactor: Compactor,
}

impl GroupedRows {
    pub fn new(function: SqlFunction, layout: Layout) -> Self {
        Self { function, layout: Arc::new(layout), store: Store::default(), compactor: Compactor::default() }
    }

    /// Stores a batch of arguments that is sorted by group. Each of `runs` is a group and its number of rows.
    pub fn add_runs(&mut self, arguments: &[ArrayRef], runs: &[(usize, usize)], group_count: usize) -> Result<()> {
        let offsets = OffsetBuffer::from_lengths(runs.iter().map(|&(_, n_rows)| n_rows));
        let mut batch = Batch::new(runs.iter().map(|&(group, _)| group).collect(), offsets);
        for (column, slot) in self.layout.flatten(arguments)?.iter().zip(&self.layout.slots) {
            let is_constant = slot.may_collapse() && is_repeated(column);
            let values = if is_constant { first_value(column)? } else { column.clone() };
            let (array, bytes) = self.compactor.compact(&values)?;
            batch.columns.push(StoredColumn { array, offsets: (!is_constant).then(|| batch.offsets.clone()) });
            batch.bytes += bytes + size_of::<StoredColumn>();
        }
        self.store.push(batch, group_count);
        Ok(())
    }

    /// Stores the rows that pass `filter`, sorted by group. `groups` holds the group of each row.
    fn add_rows(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let is_kept = |&row: &usize| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        let mut order: Vec<_> = (0..groups.len()).filter(is_kept).map(|row| (groups[row], row as u32)).collect();
        let is_already_sorted = order.len() == groups.len() && order.is_sorted();
        order.sort_unstable();
        let runs: Vec<_> = order.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len())).collect();
        if is_already_sorted {
            return self.add_runs(arguments, &runs, group_count);
        }
        let rows = UInt32Array::from_iter_values(order.iter().map(|&(_, row)| row));
        let sorted = arguments.iter().map(|argument| take(argument, &rows, None)).collect::<Result<Vec<_>, _>>()?;
        self.add_runs(&sorted, &runs, group_count)
    }

    /// Stores the states of other accumulators. Each row of `states` becomes one run.
    fn add_states(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let lists: Vec<_> = states.iter().map(|state| state.as_list::<i64>()).collect();
        // A slot that never collapses has a value for every row, so its lists give the length of each run.
        let full_slot = self.layout.slots.iter().position(|slot| !slot.may_collapse()).unwrap_or(0);
        let offsets_from_zero = |list: &LargeListArray| OffsetBuffer::<i64>::from_lengths(list.offsets().lengths());
        let mut batch = Batch::new(groups.to_vec(), offsets_from_zero(lists[full_slot]));
        for list in lists {
            let mut offsets = offsets_from_zero(list);
            let used_values = list.values().slice(list.offsets()[0] as usize, offsets[list.len()] as usize);
            let (array, bytes) = self.compactor.compact(&used_values)?;
            batch.bytes += bytes + size_of::<StoredColumn>();
            if offsets == batch.offsets {
                // Sharing the batch's buffer frees this copy.
                offsets = batch.offsets.clone();
            } else {
                batch.bytes += size_of_val(&offsets[..]);
            }
            batch.columns.push(StoredColumn { array, offsets: Some(offsets) });
        }
        self.store.push(batch, group_count);
        Ok(())
    }

    /// Returns the chunks of one column for one group's runs. A constant that may collapse is returned as one value.
    fn column(&self, index: usize, runs: &[Run]) -> Result<Vec<ArrayRef>> {
        let constant = if self.layout.slots[index].may_collapse() { self.store.constant(index, runs)? } else { None };
        constant.map_or_else(|| self.store.gather(index, runs), |value| Ok(vec![value]))
    }

    fn columns(&self, runs: &[Run]) -> Result<Vec<Vec<ArrayRef>>> {
        (0..self.layout.slots.len()).map(|index| self.column(index, runs)).collect()
    }

    fn reported_size(&self) -> ReportedSize {
        ReportedSize { row_bytes: self.store.bytes(), working_bytes: self.working_bytes(), row_chunk: None }
    }

    /// Evaluates the only group. The rows move out of the store, so they are freed as soon as training has binned them.
    fn evaluate_only_group(&mut self, runs: &[Run]) -> Result<ArrayRef> {
        let (columns, mut reported) = (self.columns(runs)?, self.reported_size());
        (0..columns.len()).for_each(|index| self.store.free_column(index));
        let first_feature = self.layout.slots.iter().position(|slot| slot.is_feature());
        reported.row_chunk = first_feature.and_then(|index| columns[index].first()).map(Arc::downgrade);

        run_blocking(|| self.aggregate(columns, &self.function.budget(reported)))
    }

    /// Runs the function on one group.
    ///
    /// A result may repeat an argument, whose type changed when it was stored. The cast restores the original type.
    fn aggregate(&self, columns: Vec<Vec<ArrayRef>>, budget: &Budget) -> Result<ArrayRef> {
        let result = self.function.aggregate(self.layout.arguments(columns), budget)?;
        Ok(cast(&result, &self.layout.result_type)?)
    }

    /// Returns one result for each group, which is NULL for a group with no rows.
    fn evaluate_groups(&self, grouped: &GroupedRuns) -> Result<ArrayRef> {
        let (result_type, budget) = (&self.layout.result_type, self.function.budget(self.reported_size()));
        let evaluate = |group: usize| match grouped.runs(group..group + 1) {
            [] => Ok(new_null_array(result_type, 1)),
            runs => self.aggregate(self.columns(runs)?, &budget),
        };
        // A group that runs out of memory in parallel may have enough alone. After the first such failure, that group
        // and all groups not yet started are evaluated one at a time.
        let is_sequential = AtomicBool::new(grouped.count() == 1);
        let try_in_parallel = |group| match (!is_sequential.load(Relaxed)).then(|| evaluate(group)) {
            Some(Err(DataFusionError::ResourcesExhausted(_))) => {
                is_sequential.store(true, Relaxed);
                Ok(None)
            }
            result => result.transpose(),
        };
        let results = run_blocking(|| {
            let parallel_results: Vec<_> =
                (0..grouped.count()).into_par_iter().with_max_len(1).map(try_in_parallel).collect::<Result<_>>()?;
            parallel_results
                .into_iter()
                .enumerate()
                .map(|(group, result)| result.map_or_else(|| evaluate(group), Ok))
                .collect::<Result<Vec<_>>>()
        });
        concat_results(results?, result_type)
    }

    /// Returns one column of the state, which has a list of values for each group.
    fn state_column(&self, index: usize, grouped: &GroupedRuns) -> Result<ArrayRef> {
        let (slot, count) = (&self.layout.slots[index], grouped.count());
        let (mut chunks, mut lengths) = (Vec::new(), Vec::with_capacity(count));
        if slot.may_collapse() {
            for group in 0..count {
                let group_chunks = self.column(index, grouped.runs(group..group + 1))?;
                lengths.push(group_chunks.iter().map(|chunk| chunk.len()).sum());
                chunks.extend(group_chunks);
            }
        } else {
            lengths.extend(&self.store.group_sizes()[..count]);
            chunks = self.store.gather(index, grouped.runs(0..count))?;
        }
        let item = Arc::new(Field::new_list_field(stored_type(&slot.data_type), true));
        let values = concat_chunks(&chunks, item.data_type())?;
        Ok(Arc::new(LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, None)?))
    }

    /// Runs `work` on the groups that `emit_to` selects, and then removes those groups from the store.
    fn emit<T>(&mut self, emit_to: EmitTo, work: impl FnOnce(&mut Self, &GroupedRuns) -> Result<T>) -> Result<T> {
        catch_panic(|| {
            let count = if let EmitTo::First(count) = emit_to { count } else { self.store.group_sizes().len() };
            // A query without GROUP BY has one result, even if no batch arrived.
            self.store.ensure_groups(count);
            let output = work(self, &self.store.runs_by_group(count))?;
            self.store.remove_groups(count);
            if self.store.group_sizes().is_empty() {
                self.compactor = Compactor::default();
            }
            self.compactor.free_unused_models();
            Ok(output)
        })
    }

    /// Estimates the memory that evaluating the largest group will need, in addition to the stored rows.
    fn working_bytes(&self) -> usize {
        let widths = self.layout.slots.iter().filter(|slot| slot.is_feature()).map(|slot| match slot.data_type {
            DataType::FixedSizeList(_, width) => width as usize,
            _ => 1,
        });
        match self.store.max_group_size() {
            0 => 0,
            n_rows => self.function.core.working_bytes(n_rows, widths.sum()),
        }
    }
}

impl GroupsAccumulator for GroupedRows {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        catch_panic(|| self.add_rows(values, groups, filter, group_count))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        catch_panic(|| self.add_states(states, groups, group_count))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, |this, grouped| match (grouped.count(), this.store.group_sizes()) {
            (1, &[n_rows]) if n_rows > 0 => this.evaluate_only_group(grouped.runs(0..1)),
            _ => this.evaluate_groups(grouped),
        })
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(emit_to, |this, grouped| {
            let columns = (0..this.layout.slots.len()).map(|index| {
                let column = this.state_column(index, grouped);
                if grouped.count() == this.store.group_sizes().len() {
                    this.store.free_column(index);
                }
                column
            });
            columns.collect()
        })
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (function, layout) = (self.function.clone(), self.layout.clone());
        let mut group_per_row = Self { function, layout, store: Store::default(), compactor: Compactor::default() };
        let groups: Vec<_> = (0..values[0].len()).collect();
        group_per_row.update_batch(values, &groups, filter, groups.len())?;
        group_per_row.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.store.bytes() + self.compactor.model_bytes() + self.working_bytes()
    }
}

/// Concatenates the groups' results, and packs models into a few large buffers.
///
/// One buffer for each model would be slow, because each batch of a SQL join copies the list of buffers.
fn concat_results(results: Vec<ArrayRef>, data_type: &DataType) -> Result<ArrayRef> {
    const BUFFER_BYTES: usize = 4 << 20;
    if data_type != &DataType::BinaryView || results.len() < 2 {
        return concat_chunks(&results, data_type);
    }
    let last_group = results.len() - 1;
    let (mut packed, mut pending, mut pending_bytes) = (Vec::new(), Vec::new(), 0);
    for (group, result) in results.into_iter().enumerate() {
        pending_bytes += result.get_buffer_memory_size();
        pending.push(result);
        if pending_bytes >= BUFFER_BYTES || group == last_group {
            let models = concat_chunks(&std::mem::take(&mut pending), data_type)?;
            packed.push(Arc::new(models.as_binary_view().gc()) as ArrayRef);
            pending_bytes = 0;
        }
    }
    concat_chunks(&packed, data_type)
}

fn concat_chunks(chunks: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    let chunks: Vec<_> = chunks.iter().map(AsRef::as_ref).collect();
    Ok(if chunks.is_empty() { new_empty_array(data_type) } else { concat(&chunks)? })
}
