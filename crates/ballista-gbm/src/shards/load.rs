//! The aggregate that uploads a call's rows to their shards. It is registered only in schedulers and executors.
//!
//! The first argument is a ticket, which holds the shards' token and addresses. The other arguments are those of
//! `gbm_train`. Each accumulator makes one upload, and the result lists a [`Receipt`] for each upload that had rows.
//! Ballista keeps the result of only one attempt at each task, so the rows from any other attempt are not trained on.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{BatchCoalescer, take, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, exec_datafusion_err, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility, lit};
use datafusion::physical_expr::expressions::Literal;
use datafusion_gbm::large::{RowReader, block_arguments, train_error};
use tokio::runtime::Handle;

use super::wire::{Connection, UPLOAD, decode, encode};

/// One message holds at most this many values, and at most this many rows.
const MAX_BATCH_CELLS: usize = 1 << 19;
const MAX_BATCH_ROWS: usize = 1 << 14;
/// A task fails if a shard takes longer than this to accept one message.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub fn load_function() -> AggregateUDF {
    Load(Signature::variadic_any(Volatility::Volatile)).into()
}

/// Returns the ticket: the token and the addresses, separated by spaces.
///
/// The ticket is a view, so DataFusion does not copy it when repeating it for every row.
pub fn ticket<'a>(token: &'a str, addresses: impl Iterator<Item = &'a str>) -> Expr {
    let words: Vec<_> = [token].into_iter().chain(addresses).collect();
    lit(ScalarValue::Utf8View(Some(words.join(" "))))
}

/// The record of one finished upload.
pub struct Receipt {
    /// The upload's random ID.
    pub upload: u64,
    /// The upload's first row, with every argument and option.
    pub sample: RecordBatch,
}

impl Receipt {
    /// Returns the receipts in the aggregate's result.
    pub fn parse_all(result: &ArrayRef) -> Result<Vec<Self>> {
        result.as_list::<i32>().value(0).as_binary::<i64>().iter().flatten().map(Self::from_bytes).collect()
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([&self.upload.to_le_bytes()[..], &encode(&self.sample)?].concat())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (upload, sample) = bytes.split_first_chunk().ok_or_else(|| internal_datafusion_err!("a short receipt"))?;
        Ok(Self { upload: u64::from_le_bytes(*upload), sample: decode(sample)? })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Load(Signature);

impl AggregateUDFImpl for Load {
    fn name(&self) -> &str {
        "gbm_load_shards"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::LargeBinary, true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(call.name, self.return_type(&[])?, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let ticket = call.exprs[0].downcast_ref::<Literal>().and_then(|ticket| ticket.value().try_as_str()?);
        let ticket = ticket.ok_or_else(|| internal_datafusion_err!("a load has no ticket"))?.into();
        let reader = RowReader::new(&call.expr_fields[1..], call.schema)?;
        Ok(Box::new(Loader { ticket, reader, upload: None, receipts: Vec::new() }))
    }
}

struct Loader {
    ticket: String,
    reader: RowReader,
    /// `None` until the first row arrives.
    upload: Option<Upload>,
    /// The encoded receipts of the finished uploads.
    receipts: Vec<Vec<u8>>,
}

struct Upload {
    receipt: Receipt,
    /// For each shard, the connection to it and the rows that have not been sent yet.
    shards: Vec<(Connection, BatchCoalescer)>,
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Loader")
    }
}

impl Upload {
    fn new(ticket: &str, sample: RecordBatch, batch: &RecordBatch) -> Result<Self> {
        let (token, addresses) = ticket.split_once(' ').unwrap_or_default();
        let cells = |field: &FieldRef| match field.data_type() {
            DataType::FixedSizeList(_, width) => *width as usize,
            _ => 1,
        };
        let cells_per_row: usize = batch.schema_ref().fields().iter().map(cells).sum();
        let batch_rows = (MAX_BATCH_CELLS / cells_per_row).clamp(1, MAX_BATCH_ROWS);
        let shard = |address| Ok((Connection::new(address, token)?, BatchCoalescer::new(batch.schema(), batch_rows)));
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let shards = addresses.split(' ').map(shard).collect::<Result<_>>()?;
        Ok(Self { receipt: Receipt { upload: high ^ low, sample }, shards })
    }

    fn send_full_batches(&mut self) -> Result<()> {
        for (shard, pending) in &mut self.shards {
            while let Some(batch) = pending.next_completed_batch() {
                let request = shard.call(UPLOAD, vec![self.receipt.upload], encode(&batch)?);
                let request = tokio::time::timeout(UPLOAD_TIMEOUT, request);
                let response = tokio::task::block_in_place(|| Handle::current().block_on(request));
                response.map_err(|_| exec_datafusion_err!("the executor at {} does not answer", shard.address))??;
            }
        }
        Ok(())
    }
}

/// Replaces dictionary columns with their values. Otherwise every message would include the whole dictionary.
fn unpack_dictionaries(batch: &RecordBatch) -> Result<RecordBatch> {
    let unpack = |(index, column): (usize, &ArrayRef)| {
        let values = match column.as_any_dictionary_opt() {
            Some(dictionary) => take(dictionary.values(), dictionary.keys(), None)?,
            None => column.clone(),
        };
        Ok((index.to_string(), values, true))
    };
    let columns: Vec<_> = batch.columns().iter().enumerate().map(unpack).collect::<Result<_>>()?;
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

impl Accumulator for Loader {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        if arguments[0].is_empty() {
            return Ok(());
        }
        let (rows, training) = self.reader.read(&arguments[1..])?;
        let batch = unpack_dictionaries(&rows.batch)?;
        let upload = match &mut self.upload {
            Some(upload) => upload,
            None => self.upload.insert(Upload::new(&self.ticket, rows.sample.clone(), &batch)?),
        };
        let mut rows_by_shard = vec![Vec::new(); upload.shards.len()];
        let shard_of_row =
            training.assign_shards(&block_arguments(&[rows]), rows_by_shard.len()).map_err(train_error)?;
        shard_of_row.into_iter().zip(0..).for_each(|(shard, row)| rows_by_shard[shard as usize].push(row));
        for ((_, pending), rows) in upload.shards.iter_mut().zip(rows_by_shard) {
            pending.push_batch(take_record_batch(&batch, &UInt32Array::from(rows))?)?;
        }
        upload.send_full_batches()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for receipts in states[0].as_list::<i32>().iter().flatten() {
            self.receipts.extend(receipts.as_binary::<i64>().iter().flatten().map(Vec::from));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if let Some(mut upload) = self.upload.take() {
            upload.shards.iter_mut().try_for_each(|(_, pending)| pending.finish_buffered_batch())?;
            upload.send_full_batches()?;
            self.receipts.push(upload.receipt.to_bytes()?);
        }
        let receipts = LargeBinaryArray::from_iter_values(&self.receipts);
        Ok(SingleRowListArrayBuilder::new(Arc::new(receipts)).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.receipts.iter().map(Vec::len).sum::<usize>()
    }
}
