//! The aggregate that deals a call's rows to their shards. Only schedulers and executors know it.
//!
//! Its first argument is a ticket: the job's token and the shards' addresses. Its others are those of `gbm_train`.
//! Each accumulator is one upload, and the result lists a [`Receipt`] for each that had rows. Ballista keeps one try of
//! each task, so the rows of any other try are left out.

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
use datafusion_gbm::large::{RowReader, block_arguments, failure};
use tokio::runtime::Handle;

use super::wire::{Connection, UPLOAD, decode, encode};

/// The cells of one message, and the most rows.
const BATCH_CELLS: usize = 1 << 19;
const BATCH_ROWS: usize = 1 << 14;
/// A task gives up a shard that takes this long over one message.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn load_function() -> AggregateUDF {
    Load(Signature::variadic_any(Volatility::Volatile)).into()
}

/// As a view, it stays one copy beside every row.
pub fn ticket<'a>(token: &'a str, addresses: impl Iterator<Item = &'a str>) -> Expr {
    lit(ScalarValue::Utf8View(Some([token].into_iter().chain(addresses).collect::<Vec<_>>().join(" "))))
}

/// An upload, and the first of its rows.
pub struct Receipt {
    pub upload: u64,
    pub sample: RecordBatch,
}

impl Receipt {
    /// Those in the function's result.
    pub fn read(result: &ArrayRef) -> Result<Vec<Self>> {
        let read = |bytes: &[u8]| {
            let (upload, sample) =
                bytes.split_first_chunk().ok_or_else(|| internal_datafusion_err!("a short receipt"))?;
            Ok(Self { upload: u64::from_le_bytes(*upload), sample: decode(sample)? })
        };
        result.as_list::<i32>().value(0).as_binary::<i64>().iter().flatten().map(read).collect()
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
    /// From the first row on.
    upload: Option<Upload>,
    receipts: Vec<Vec<u8>>,
}

struct Upload {
    receipt: Receipt,
    /// For each shard, the way to it and the rows that wait to go.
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
        let rows = (BATCH_CELLS / batch.schema_ref().fields().iter().map(cells).sum::<usize>()).clamp(1, BATCH_ROWS);
        let shard = |address| Ok((Connection::new(address, token)?, BatchCoalescer::new(batch.schema(), rows)));
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let shards = addresses.split(' ').map(shard).collect::<Result<_>>()?;
        Ok(Self { receipt: Receipt { upload: high ^ low, sample }, shards })
    }

    /// Sends the batches that are full.
    fn send(&mut self) -> Result<()> {
        for (shard, waiting) in &mut self.shards {
            while let Some(batch) = waiting.next_completed_batch() {
                let sent =
                    tokio::time::timeout(PATIENCE, shard.call(UPLOAD, vec![self.receipt.upload], encode(&batch)?));
                let sent = tokio::task::block_in_place(|| Handle::current().block_on(sent));
                sent.map_err(|_| exec_datafusion_err!("the executor at {} does not answer", shard.address))??;
            }
        }
        Ok(())
    }
}

/// Each batch would bring the whole of its dictionary.
fn without_dictionaries(batch: &RecordBatch) -> Result<RecordBatch> {
    let plain = |(place, column): (usize, &ArrayRef)| {
        let values = column.as_any_dictionary_opt().map(|own| take(own.values(), own.keys(), None)).transpose()?;
        Ok((place.to_string(), values.unwrap_or_else(|| column.clone()), true))
    };
    let columns: Vec<_> = batch.columns().iter().enumerate().map(plain).collect::<Result<_>>()?;
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

impl Accumulator for Loader {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        if arguments[0].is_empty() {
            return Ok(());
        }
        let (rows, training) = self.reader.read(&arguments[1..])?;
        let batch = without_dictionaries(&rows.batch)?;
        let upload = match &mut self.upload {
            Some(upload) => upload,
            None => self.upload.insert(Upload::new(&self.ticket, rows.sample.clone(), &batch)?),
        };
        let mut dealt = vec![Vec::new(); upload.shards.len()];
        let shards = training.shards(&block_arguments(&[rows]), dealt.len()).map_err(failure)?;
        shards.into_iter().zip(0..).for_each(|(shard, row)| dealt[shard as usize].push(row));
        for ((_, waiting), rows) in upload.shards.iter_mut().zip(dealt) {
            waiting.push_batch(take_record_batch(&batch, &UInt32Array::from(rows))?)?;
        }
        upload.send()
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
            upload.shards.iter_mut().try_for_each(|(_, waiting)| waiting.finish_buffered_batch())?;
            upload.send()?;
            self.receipts.push([&upload.receipt.upload.to_le_bytes()[..], &encode(&upload.receipt.sample)?].concat());
        }
        let receipts = LargeBinaryArray::from_iter_values(&self.receipts);
        Ok(SingleRowListArrayBuilder::new(Arc::new(receipts)).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.receipts.iter().map(Vec::len).sum::<usize>()
    }
}
