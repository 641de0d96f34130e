//! Reads the data of `COPY ... FROM STDIN`, which has been stored in a temporary file, as a table.
//!
//! The `csv` crate cannot do the splitting, because it does not tell `""`, which is empty text, from an empty field,
//! which is NULL.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use gbm_postgres_types::{SqlState, sql_error};
use pgwire::api::results::FieldInfo;

use super::statement::{BINARY_HEADER, CopyFormat, FormatKind};
use crate::parameters::ValueDecoder;

/// A batch ends at this size, even if it has fewer rows than the session's batch size.
const MAX_BATCH_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

type DecodeResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Returns a table that can be scanned once.
pub fn table_of(data: File, format: CopyFormat, columns: Arc<Vec<FieldInfo>>) -> Result<Arc<dyn TableProvider>> {
    let field = |(position, mut decoder): (usize, ValueDecoder)| {
        Ok(Field::new(format!("c{position}"), decoder.finish()?.data_type().clone(), true))
    };
    let fields = decoders(&format, &columns).into_iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
    let schema = Arc::new(Schema::new(fields));
    let rows = SentRows { data: Arc::new(data), format, columns, schema: schema.clone() };
    Ok(Arc::new(StreamingTable::try_new(schema, vec![Arc::new(rows)])?))
}

fn decoders(format: &CopyFormat, columns: &[FieldInfo]) -> Vec<ValueDecoder> {
    columns.iter().map(|column| ValueDecoder::new(column.datatype(), format.kind == FormatKind::Binary)).collect()
}

#[derive(Clone, Debug)]
struct SentRows {
    data: Arc<File>,
    format: CopyFormat,
    columns: Arc<Vec<FieldInfo>>,
    schema: SchemaRef,
}

impl PartitionStream for SentRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let (rows, sender) = (self.clone(), stream.tx());
        stream.spawn_blocking(move || {
            let mut row_number = 0;
            let send = |batch| Ok(sender.blocking_send(Ok(batch)).map_err(|_| "the statement has ended")?);
            let outcome = rows.decode(task.session_config().batch_size(), &mut row_number, send);
            outcome.map_err(|cause| {
                sql_error(SqlState::BAD_COPY_FILE_FORMAT, format!("cannot copy row {row_number}: {cause}"))
            })
        });
        stream.build()
    }
}

impl SentRows {
    fn decode(
        &self,
        batch_rows: usize,
        row_number: &mut usize,
        send: impl Fn(RecordBatch) -> DecodeResult<()>,
    ) -> DecodeResult<()> {
        let mut reader = RowReader::start(&self.data, &self.format)?;
        let (mut decoders, mut batch_bytes) = (decoders(&self.format, &self.columns), 0);
        loop {
            *row_number += 1;
            let has_row = reader.next_row()?;
            if has_row && reader.values.len() != decoders.len() {
                return Err(format!("it has {} values for {} columns", reader.values.len(), decoders.len()).into());
            }
            for ((value, decoder), column) in reader.values.iter().zip(&mut decoders).zip(self.columns.iter()) {
                let raw = value.clone().map(|range| &reader.bytes[range]);
                decoder.push(raw).map_err(|cause| format!("its {} is invalid: {cause}", column.name()))?;
            }
            batch_bytes += reader.bytes.len();
            if !has_row || row_number.is_multiple_of(batch_rows) || batch_bytes >= MAX_BATCH_BYTES {
                let arrays = decoders.iter_mut().map(ValueDecoder::finish).collect::<Result<_>>()?;
                send(RecordBatch::try_new(self.schema.clone(), arrays)?)?;
                batch_bytes = 0;
            }
            if !has_row {
                return Ok(());
            }
        }
    }
}

struct RowReader<'a> {
    data: BufReader<&'a File>,
    format: &'a CopyFormat,
    /// The latest line of text, without its end.
    line: Vec<u8>,
    /// The latest row's values, one after another, and where each is among them. `None` is NULL.
    bytes: Vec<u8>,
    values: Vec<Option<Range<usize>>>,
}

impl<'a> RowReader<'a> {
    /// Reads up to the first row.
    fn start(mut file: &'a File, format: &'a CopyFormat) -> DecodeResult<Self> {
        file.rewind()?;
        let mut reader =
            Self { data: BufReader::new(file), format, line: Vec::new(), bytes: Vec::new(), values: Vec::new() };
        if format.kind == FormatKind::Binary {
            if reader.read_array().ok().as_ref() != Some(BINARY_HEADER) {
                return Err("the data does not begin as the binary format does".into());
            }
        } else if reader.data.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
            reader.data.consume(BYTE_ORDER_MARK.len());
        }
        if format.has_header {
            reader.next_row()?;
        }
        Ok(reader)
    }

    /// Returns whether there was another row.
    fn next_row(&mut self) -> DecodeResult<bool> {
        self.bytes.clear();
        self.values.clear();
        if self.data.fill_buf()?.is_empty() {
            return Ok(false);
        }
        if self.format.kind == FormatKind::Binary {
            return self.read_binary_row();
        }
        let line_end = self.read_line()?;
        if self.line == br"\." {
            return if self.data.fill_buf()?.is_empty() {
                Ok(false)
            } else {
                Err(r"there is data after the end mark \.".into())
            };
        }
        if self.format.kind == FormatKind::Csv {
            self.split_csv(line_end)?
        } else {
            self.split_text()
        }
        Ok(true)
    }

    fn read_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        self.data.read_exact(&mut array).map(|()| array)
    }

    fn read_binary_row(&mut self) -> DecodeResult<bool> {
        let n_values = i16::from_be_bytes(self.read_array()?);
        for _ in 0..n_values {
            let (start, length) = (self.bytes.len(), u64::try_from(i32::from_be_bytes(self.read_array()?)).ok());
            if (&mut self.data).take(length.unwrap_or(0)).read_to_end(&mut self.bytes)? as u64 != length.unwrap_or(0) {
                return Err("the data ends within it".into());
            }
            self.values.push(length.map(|_| start..self.bytes.len()));
        }
        Ok(n_values >= 0)
    }

    /// Reads the next line, and returns the characters that ended it.
    fn read_line(&mut self) -> io::Result<&'static [u8]> {
        self.line.clear();
        self.data.read_until(b'\n', &mut self.line)?;
        let end = [&b"\r\n"[..], b"\n"].into_iter().find(|end| self.line.ends_with(end)).unwrap_or_default();
        self.line.truncate(self.line.len() - end.len());
        Ok(end)
    }

    /// Splits the line, and the following ones while a quote is open.
    fn split_csv(&mut self, mut line_end: &[u8]) -> DecodeResult<()> {
        let &CopyFormat { delimiter, quote, escape, .. } = self.format;
        let (mut index, mut start, mut is_in_quotes, mut had_quotes) = (0, 0, false, false);
        loop {
            let (byte, next) = (self.line.get(index).copied(), self.line.get(index + 1).copied());
            index += 1;
            match byte {
                None if is_in_quotes && line_end.is_empty() => return Err("a quote in it is never closed".into()),
                None if is_in_quotes => {
                    self.bytes.extend(line_end);
                    (index, line_end) = (0, self.read_line()?);
                }
                Some(byte)
                    if is_in_quotes && byte == escape && next.is_some_and(|next| next == quote || next == escape) =>
                {
                    self.bytes.extend(next);
                    index += 1;
                }
                Some(byte) if byte == quote => (is_in_quotes, had_quotes) = (!is_in_quotes, true),
                Some(b'\r') if !is_in_quotes => return Err("it has a carriage return outside quotes".into()),
                Some(byte) if is_in_quotes || byte != delimiter => self.bytes.push(byte),
                _ => {
                    let is_null = !had_quotes && self.bytes[start..] == self.format.null;
                    self.values.push((!is_null).then_some(start..self.bytes.len()));
                    (start, had_quotes) = (self.bytes.len(), false);
                    if byte.is_none() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn split_text(&mut self) {
        let mut rest = &self.line[..];
        loop {
            let (start, written) = (self.bytes.len(), rest);
            while let Some((&byte, after)) = rest.split_first().filter(|(byte, _)| **byte != self.format.delimiter) {
                rest = after;
                self.bytes.push(if byte == b'\\' { take_escape(&mut rest) } else { byte });
            }
            let is_null = written[..written.len() - rest.len()] == self.format.null;
            self.values.push((!is_null).then_some(start..self.bytes.len()));
            if rest.split_off_first().is_none() {
                return;
            }
        }
    }
}

/// Consumes what follows a backslash, and returns the byte that it stands for.
fn take_escape(rest: &mut &[u8]) -> u8 {
    let (skipped, radix, max_digits) = if rest.starts_with(b"x") { (1, 16, 2) } else { (0, 8, 3) };
    let digits = rest[skipped..].iter().take(max_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (n_digits, value) = digits.fold((0, 0), |(n_digits, value), digit| (n_digits + 1, value * radix + digit));
    if n_digits > 0 {
        *rest = &rest[skipped + n_digits..];
        return value as u8;
    }
    match rest.split_off_first() {
        Some(b'b') => 0x08,
        Some(b'f') => 0x0c,
        Some(b'n') => b'\n',
        Some(b'r') => b'\r',
        Some(b't') => b'\t',
        Some(b'v') => 0x0b,
        other => other.copied().unwrap_or(b'\\'),
    }
}
