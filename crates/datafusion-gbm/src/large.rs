//! Converts DataFusion's batches to the core's arguments, for a `gbm_train` whose rows are never all in memory.
//!
//! Only this crate's `TrainExec` and `ballista-gbm` use this module. It is not part of the public interface, and any
//! release may change it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use arrow_gbm::Monitor;
use arrow_gbm::query::large::{Scan, Training};
use arrow_gbm::query::{Arguments, Parameter};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};

use crate::error::translate;
use crate::function::{FeatureSyntax, SqlFunction};
use crate::layout::{Layout, Role, Slot, core_arguments, first_value, is_column};
use crate::memory::{Budget, ReportedSize, SessionPool};
pub use crate::settings::Settings;
pub use crate::threads::give_each_call_its_own_threads;

/// The SQL name of the training function.
pub const TRAIN: &str = "gbm_train";

/// The core processes raw rows in blocks of about this size.
const BLOCK_BYTES: usize = 32 << 20;
/// Under a memory limit, blocks shrink until this many fit within the limit.
const MIN_BLOCKS_IN_LIMIT: usize = 16;

/// The key of the field metadata that gives a column's kind: [`FEATURE`], [`PER_ROW`] or [`CONSTANT`].
const KIND_KEY: &str = "gbm";
const FEATURE: &str = "feature";
/// The target, which is always the first column, or an option that differs between rows.
const PER_ROW: &str = "per row";
/// An option that is the same on every row.
const CONSTANT: &str = "constant";

/// One batch of a call's rows.
#[derive(Clone, Debug)]
pub struct Rows {
    /// Any one row of the call, with a column for the target, each feature and each option.
    pub sample: RecordBatch,
    /// The rows, with the columns of `sample` except for the constant options.
    pub batch: RecordBatch,
}

fn column_kind(field: &Field) -> Option<&str> {
    field.metadata().get(KIND_KEY).map(String::as_str)
}

/// Builds the core's arguments for the columns of `sample`. `chunks` returns the data of the column at an index.
fn arguments(sample: &Schema, mut chunks: impl FnMut(usize) -> Vec<ArrayRef>) -> Arguments {
    core_arguments(sample.fields().iter().enumerate().map(|(index, field)| {
        let role = match column_kind(field) {
            Some(FEATURE) => Role::Feature,
            _ if index == 0 => Role::Value(Parameter::Target),
            _ => Role::Option,
        };
        (role, field.name().as_str(), chunks(index))
    }))
}

/// Returns the core's arguments for a batch that has every column, as [`Rows::sample`] does.
pub fn sample_arguments(sample: &RecordBatch) -> Arguments {
    arguments(sample.schema_ref(), |index| vec![sample.column(index).clone()])
}

/// Returns the core's arguments for a block of one or more batches.
pub fn block_arguments(block: &[Rows]) -> Arguments {
    let sample = &block[0].sample;
    let mut next_batch_column = 0;
    arguments(sample.schema_ref(), |index| {
        if column_kind(sample.schema_ref().field(index)) == Some(CONSTANT) {
            return vec![sample.column(index).clone()];
        }
        let chunks = block.iter().map(|rows| rows.batch.column(next_batch_column).clone()).collect();
        next_batch_column += 1;
        chunks
    })
}

/// Converts batches of a call's SQL arguments to [`Rows`].
pub struct RowReader {
    layout: Layout,
    /// The first row that was read, and the training that its options describe.
    first: Option<(RecordBatch, Training)>,
}

impl RowReader {
    /// Returns a reader for a call with these `arguments`, on a table whose schema is `input`.
    pub fn new(arguments: &[FieldRef], input: &Schema) -> Result<Self> {
        let mut functions = SqlFunction::all(FeatureSyntax::AnyForm, Arc::new(()), SessionPool::default());
        let function = functions.find(|function| function.name == TRAIN).expect("the core has a function `train`");
        Ok(Self { layout: Layout::new(&function, arguments, |name| is_column(name, input))?, first: None })
    }

    /// Converts a batch of at least one row. Fails if a constant option differs from its value in the first row.
    pub fn read(&mut self, arguments: &[ArrayRef]) -> Result<(Rows, &Training)> {
        let columns = self.layout.flatten(arguments)?;
        let (sample, training) = match self.first.take() {
            Some(first) => self.first.insert(first),
            None => self.first.insert(self.read_first_row(&columns)?),
        };
        let all_columns = RecordBatch::try_new(sample.schema(), columns)?;
        training.check(&sample_arguments(&all_columns)).map_err(train_error)?;
        let is_per_row = |&index: &usize| column_kind(all_columns.schema_ref().field(index)) != Some(CONSTANT);
        let batch = all_columns.project(&(0..all_columns.num_columns()).filter(is_per_row).collect::<Vec<_>>())?;
        Ok((Rows { sample: sample.clone(), batch }, training))
    }

    fn read_first_row(&self, columns: &[ArrayRef]) -> Result<(RecordBatch, Training)> {
        let options = arrow_gbm::query::function("train").expect("the core has a function `train`").options();
        let is_per_row = |name: &str| options.iter().any(|spec| spec.name() == name && spec.is_per_row());
        let field = |(slot, column): (&Slot, &ArrayRef)| {
            let kind = match slot.role {
                Role::Option if !is_per_row(&slot.name) => CONSTANT,
                Role::Feature => FEATURE,
                _ => PER_ROW,
            };
            let metadata = HashMap::from([(KIND_KEY.into(), kind.into())]);
            Field::new(&slot.name, column.data_type().clone(), true).with_metadata(metadata)
        };
        let schema = Schema::new(self.layout.slots.iter().zip(columns).map(field).collect::<Vec<_>>());
        let first_values = columns.iter().map(|column| first_value(column)).collect::<Result<_>>()?;
        let sample = RecordBatch::try_new(Arc::new(schema), first_values)?;
        let training = Training::from_block(&sample_arguments(&sample)).map_err(train_error)?;
        Ok((sample, training))
    }
}

/// Groups batches into blocks. Under a memory limit, the blocks may be smaller than usual.
pub fn into_blocks<'a>(batches: impl Iterator<Item = Result<Rows>> + Send + 'a, pool: &dyn MemoryPool) -> Scan<'a> {
    let block_bytes = match pool.memory_limit() {
        MemoryLimit::Finite(limit) => BLOCK_BYTES.min(limit / MIN_BLOCKS_IN_LIMIT),
        _ => BLOCK_BYTES,
    };
    let mut batches = batches.fuse();
    Box::new(std::iter::from_fn(move || {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while bytes <= block_bytes {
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

/// Estimates the bytes of an array's own values. The size of its buffers would be too large, because batches may be
/// slices of one table, or share a dictionary.
fn used_bytes(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(used_bytes).sum(),
        DataType::Dictionary(..) => 4 * array.len(),
        DataType::Utf8View => 16 * array.len() + array.as_string_view().total_buffer_bytes_used(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0).max(array.len()),
    }
}

/// Wraps a monitor so that training reserves its memory from `pool`, and stops once `query_alive` has been dropped.
pub fn monitor_with_pool<'a>(
    monitor: &'a dyn Monitor,
    pool: &Arc<dyn MemoryPool>,
    query_alive: Weak<()>,
) -> impl Monitor + 'a {
    let session_pool = SessionPool::default();
    session_pool.set(pool);
    let mut budget = Budget::new(TRAIN, monitor, &session_pool, ReportedSize::default());
    budget.query_alive = Some(query_alive);
    budget
}

/// Converts an error of the core to an error of `gbm_train`.
pub fn train_error(error: arrow_gbm::Error) -> DataFusionError {
    translate(TRAIN, error)
}
