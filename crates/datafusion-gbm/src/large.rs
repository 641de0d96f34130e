//! The rows of a `gbm_train` that are never all in memory, on their way to the core.
//!
//! This serves our plan node and `ballista-gbm`. It is not part of the public interface, and any release may change it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arrow_gbm::query::Arguments;
use arrow_gbm::query::large::{Scan, Training};
use arrow_gbm::{Column, Monitor, Options};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};

use crate::error::translate;
use crate::function::{Features, SqlFunction};
use crate::layout::{Layout, Slot, is_column};
use crate::memory::{Budget, Reported, SessionPool};
pub use crate::settings::Settings;
pub use crate::threads::give_each_call_its_own_threads;

/// The function's name.
pub const TRAIN: &str = "gbm_train";

/// The raw rows that are worked on at once, and the least number of those blocks that a memory limit must have room for.
const BLOCK_BYTES: usize = 32 << 20;
const BLOCKS_IN_A_LIMIT: usize = 16;

/// The key in a field's metadata, and its values. The target is the first field.
const ROLE: &str = "gbm";
const FEATURE: &str = "feature";
const PER_ROW: &str = "per row";
const CONSTANT: &str = "constant";

/// Some of a call's rows, with a column for the target, each feature and each option.
#[derive(Clone, Debug)]
pub struct Rows {
    /// Any one row of the call, with every column.
    pub sample: RecordBatch,
    /// The rows, without the options that are the same on all.
    pub batch: RecordBatch,
}

fn role(field: &Field) -> Option<&str> {
    field.metadata().get(ROLE).map(String::as_str)
}

/// The core's arguments, from the chunks of each of a sample's columns.
fn arguments(sample: &Schema, mut chunks: impl FnMut(usize) -> Vec<ArrayRef>) -> Arguments {
    let (mut target, mut features, mut options) = (Vec::new(), Vec::new(), Options::new());
    for (place, field) in sample.fields().iter().enumerate() {
        let column = Column::chunked(field.name(), chunks(place));
        match role(field) {
            Some(FEATURE) => features.push(column),
            _ if place == 0 => target.push(column),
            _ => options = options.with_column(field.name(), column),
        }
    }
    Arguments::new(target, features, options)
}

/// The arguments in a batch that has every column.
pub fn sample_arguments(sample: &RecordBatch) -> Arguments {
    arguments(sample.schema_ref(), |place| vec![sample.column(place).clone()])
}

/// The arguments in one or more batches.
pub fn block_arguments(block: &[Rows]) -> Arguments {
    let (sample, mut places) = (&block[0].sample, 0..);
    arguments(sample.schema_ref(), |place| match role(sample.schema_ref().field(place)) {
        Some(CONSTANT) => vec![sample.column(place).clone()],
        _ => {
            places.next().iter().flat_map(|&own| block.iter().map(move |rows| rows.batch.column(own).clone())).collect()
        }
    })
}

/// Reads batches of a call's arguments.
pub struct RowReader {
    layout: Layout,
    /// What the first row showed.
    first: Option<(RecordBatch, Training)>,
}

impl RowReader {
    /// For a call with these arguments, on rows of `input`.
    pub fn new(arguments: &[FieldRef], input: &Schema) -> Result<Self> {
        let mut functions = SqlFunction::all(Features::AnyForm, Arc::new(()), SessionPool::default());
        let function = functions.find(|function| function.name == TRAIN).expect("the core trains");
        Ok(Self { layout: Layout::new(&function, arguments, |name| is_column(name, input))?, first: None })
    }

    /// Takes one or more rows, and refuses them if an option differs from the first row's.
    pub fn read(&mut self, arguments: &[ArrayRef]) -> Result<(Rows, &Training)> {
        let columns = self.layout.flatten(arguments)?;
        let (sample, training) = match self.first.take() {
            Some(first) => self.first.insert(first),
            None => self.first.insert(self.first_row(&columns)?),
        };
        let all = RecordBatch::try_new(sample.schema(), columns)?;
        training.check(&sample_arguments(&all)).map_err(failure)?;
        let varies = |&place: &usize| role(all.schema_ref().field(place)) != Some(CONSTANT);
        let batch = all.project(&(0..all.num_columns()).filter(varies).collect::<Vec<_>>())?;
        Ok((Rows { sample: sample.clone(), batch }, training))
    }

    fn first_row(&self, columns: &[ArrayRef]) -> Result<(RecordBatch, Training)> {
        let options = arrow_gbm::query::function("train").expect("the core trains").options();
        let is_per_row = |name: &str| options.iter().any(|spec| spec.name() == name && spec.is_per_row());
        let field = |(slot, column): (&Slot, &ArrayRef)| {
            let role = match slot.is_option() && !is_per_row(&slot.name) {
                true => CONSTANT,
                false if slot.is_feature() => FEATURE,
                false => PER_ROW,
            };
            let metadata = HashMap::from([(ROLE.into(), role.into())]);
            Field::new(&slot.name, column.data_type().clone(), true).with_metadata(metadata)
        };
        let schema = Schema::new(self.layout.slots.iter().zip(columns).map(field).collect::<Vec<_>>());
        let first = columns.iter().map(|column| take(column, &UInt32Array::from(vec![0]), None));
        let sample = RecordBatch::try_new(Arc::new(schema), first.collect::<Result<_, _>>()?)?;
        let training = Training::new(&sample_arguments(&sample)).map_err(failure)?;
        Ok((sample, training))
    }
}

/// Gathers batches into blocks whose size suits the pool.
pub fn blocks<'a>(batches: impl Iterator<Item = Result<Rows>> + Send + 'a, pool: &dyn MemoryPool) -> Scan<'a> {
    let size = match pool.memory_limit() {
        MemoryLimit::Finite(limit) => BLOCK_BYTES.min(limit / BLOCKS_IN_A_LIMIT),
        _ => BLOCK_BYTES,
    };
    let mut batches = batches.fuse();
    Box::new(std::iter::from_fn(move || {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while bytes <= size {
            match batches.next() {
                Some(Ok(rows)) => {
                    bytes += rows.batch.columns().iter().map(used_bytes).sum::<usize>();
                    block.push(rows);
                }
                Some(Err(error)) => return Some(Err(error.strip_backtrace())),
                None => break,
            }
        }
        (!block.is_empty()).then(|| Ok(block_arguments(&block)))
    }))
}

/// Batches may be slices of one table, or share a dictionary.
fn used_bytes(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(used_bytes).sum(),
        DataType::Dictionary(..) => 4 * array.len(),
        DataType::Utf8View => 16 * array.len() + array.as_string_view().total_buffer_bytes_used(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0).max(array.len()),
    }
}

/// A monitor that also takes its memory from a pool, and stops training once `wanted` has no owner.
pub fn within_pool<'a>(monitor: &'a dyn Monitor, pool: &Arc<dyn MemoryPool>, wanted: Weak<()>) -> impl Monitor + 'a {
    let session = SessionPool::default();
    session.set(pool);
    let mut budget = Budget::new(TRAIN, monitor, &session, Reported::default());
    budget.wanted = Some(wanted);
    budget
}

/// One of the core's errors as the function's.
pub fn failure(error: arrow_gbm::Error) -> DataFusionError {
    translate(TRAIN, error)
}
