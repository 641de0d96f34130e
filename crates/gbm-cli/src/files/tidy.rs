//! Reads local CSV files of any [`Dialect`], by writing their rows again as plain CSV for DataFusion's reader.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use csv::ByteRecord;
use datafusion::arrow::csv::ReaderBuilder;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{exec_datafusion_err, exec_err, plan_err};
use datafusion::config::CsvOptions;
use datafusion::datasource::file_format::DEFAULT_SCHEMA_INFER_MAX_RECORD;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::object_store::local::LocalFileSystem;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::{TryStreamExt, stream};

use super::Table;
use super::dialect::{Dialect, is_padded};
use crate::root::Root;

const SAMPLE_BYTES: u64 = 1 << 20;
const CHUNK_ROWS: usize = 8_192;

#[derive(Clone, Debug)]
pub struct Tidy {
    /// Never empty.
    files: Vec<PathBuf>,
    pub options: CsvOptions,
    pub dialect: Dialect,
}

impl Tidy {
    /// `None` unless the table is made of local CSV files.
    pub async fn new(config: &ListingTableConfig, dialect: Dialect, state: &SessionState) -> Result<Option<Self>> {
        let Some(listing) = &config.options else { return Ok(None) };
        let Some(format) = listing.format.downcast_ref::<CsvFormat>() else { return Ok(None) };
        let (disk, mut files) = (LocalFileSystem::new(), Vec::new());
        for url in config.table_paths.iter().filter(|url| url.scheme() == "file") {
            let store = state.runtime_env().object_store(url)?;
            let found =
                url.list_all_files(state, &store, &listing.file_extension).await?.try_collect::<Vec<_>>().await?;
            for file in found.iter().filter(|file| file.size > 0) {
                // The file is opened without the store.
                state.config().get_extension::<Root>().map_or(Ok(()), |root| root.admit(&file.location))?;
                files.push(disk.path_to_filesystem(&file.location)?);
            }
        }
        if config.table_paths.iter().any(|url| url.scheme() != "file") && dialect != Dialect::default() {
            return plan_err!("the options skip_rows and encoding are for local files");
        }
        files.sort();
        let mut options = format.options().clone();
        options.has_header.get_or_insert(state.config_options().catalog.has_header);
        Ok((!files.is_empty()).then_some(Self { files, options, dialect }))
    }

    /// Takes the dialect from the first file. It gives a warning if that meant guessing the encoding.
    pub fn sniff(&mut self) -> Result<Option<String>> {
        let (mut sample, given) = (Vec::new(), self.dialect.encoding);
        self.text(&self.files[0])?.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        if self.options.has_header == Some(true)
            && let Some(delimiter) = self.dialect.sniff(&sample)
        {
            self.options.delimiter = delimiter;
            self.dialect.is_padded = is_padded(self.rows(&self.files[0])?.first.iter());
        }
        let Some(guess) = self.dialect.encoding.filter(|_| given.is_none()).map(Encoding::name) else {
            return Ok(None);
        };
        let name = self.files[0].display();
        let remedy = format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (encoding '{guess}')");
        match self.files.len() {
            1 => Ok(Some(format!("{name} is not UTF-8, and was read as {guess}. To name its encoding: {remedy}."))),
            _ => exec_err!("{name} is not UTF-8. If all the files have one encoding, name it: {remedy}"),
        }
    }

    /// A file's text in UTF-8, after the lines to pass over.
    fn text(&self, path: &Path) -> Result<impl Read + Send + use<>> {
        let bytes = FileCompressionType::from(self.options.compression).convert_read(File::open(path)?)?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.dialect.encoding).utf8_passthru(true).strip_bom(true);
        let mut text = BufReader::new(decoder.build(bytes));
        for _ in 0..self.dialect.skip_rows {
            if text.skip_until(b'\n')? == 0 {
                break;
            }
        }
        Ok(text)
    }

    fn rows(&self, path: &Path) -> Result<Rows> {
        let CsvOptions { delimiter, quote, escape, comment, terminator, .. } = self.options;
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter).quote(quote).escape(escape).comment(comment);
        reader.terminator(terminator.map_or(csv::Terminator::CRLF, csv::Terminator::Any));
        reader.trim(if self.dialect.is_padded { csv::Trim::All } else { csv::Trim::None });
        let name = path.display().to_string();
        let text: Box<dyn Read + Send> = Box::new(self.text(path)?);
        let mut records = reader.from_reader(text).into_byte_records();
        let is_header = |record: &ByteRecord| match &self.dialect.header {
            Some(names) => record.iter().map(<[u8]>::trim_ascii).eq(names.iter().map(|name| name.trim().as_bytes())),
            None => true,
        };
        let Some(first) = records.find(|record| record.as_ref().map_or(true, is_header)) else {
            return exec_err!("{name} has no header, or not that of the other files");
        };
        let first = first.map_err(|error| exec_datafusion_err!("cannot read {name}: {error}"))?;
        let padded_quote = self.dialect.is_padded.then_some(quote);
        let (pads, skipped) = (self.options.truncated_rows == Some(true), self.dialect.skip_rows);
        Ok(Rows { records, first: unquoted(first, padded_quote), has_begun: false, pads, padded_quote, name, skipped })
    }

    /// The table of all the files, with these columns or else with those of the first.
    pub async fn into_table(self, columns: Option<SchemaRef>, state: &SessionState) -> Result<Table> {
        let schema = match columns {
            Some(columns) => columns,
            None => {
                let format = CsvFormat::default().with_has_header(self.options.has_header == Some(true));
                let rows = self.options.schema_infer_max_rec.unwrap_or(DEFAULT_SCHEMA_INFER_MAX_RECORD);
                let chunks = stream::iter(self.rows(&self.files[0])?).map_ok(Into::into);
                Arc::new(format.infer_schema_from_stream(state, rows, chunks).await?.0)
            }
        };
        let tidy = Arc::new(self);
        let partition = |path: &PathBuf| -> Arc<dyn PartitionStream> {
            Arc::new(TidyFile { tidy: tidy.clone(), path: path.clone(), schema: schema.clone() })
        };
        Ok(Arc::new(StreamingTable::try_new(schema.clone(), tidy.files.iter().map(partition).collect())?))
    }
}

/// A file's rows from its header on, as chunks of plain CSV. Lines of nothing but spaces are left out.
struct Rows {
    records: csv::ByteRecordsIntoIter<Box<dyn Read + Send>>,
    first: ByteRecord,
    has_begun: bool,
    /// Whether a short row is filled with empty fields.
    pads: bool,
    /// The quote of a file that has a space after each separator.
    padded_quote: Option<u8>,
    name: String,
    skipped: usize,
}

/// The reader takes a quote that follows a space for part of the field.
fn unquoted(record: ByteRecord, quote: Option<u8>) -> ByteRecord {
    let Some(quote) = quote else { return record };
    let inner = |field: &[u8]| match field {
        [first, inner @ .., last] if [*first, *last] == [quote; 2] => {
            // Within quotes, two stand for one.
            let runs = inner.chunk_by(|a, b| [*a, *b] == [quote; 2]);
            runs.flat_map(|run| &run[..run.len().div_ceil(2)]).copied().collect()
        }
        _ => field.to_vec(),
    };
    record.iter().map(inner).collect()
}

impl Rows {
    fn chunk(&mut self) -> Result<Vec<u8>> {
        let failed = |error: csv::Error| exec_datafusion_err!("cannot read {}: {error}", self.name);
        let (mut writer, width) = (csv::Writer::from_writer(Vec::new()), self.first.len());
        if !std::mem::replace(&mut self.has_begun, true) {
            writer.write_byte_record(&self.first).map_err(failed)?;
        }
        let is_blank = |record: &ByteRecord| record.len() < width && record.as_slice().trim_ascii().is_empty();
        for record in self.records.by_ref().filter(|record| !record.as_ref().is_ok_and(is_blank)).take(CHUNK_ROWS) {
            let mut record = record.map_err(failed)?;
            while self.pads && record.len() < width {
                record.push_field(b"");
            }
            if record.len() != width {
                let line = record.position().map_or(0, |at| at.line() as usize) + self.skipped;
                return exec_err!(
                    "line {line} of {} has {} fields, but its header has {width}",
                    self.name,
                    record.len()
                );
            }
            writer.write_byte_record(&unquoted(record, self.padded_quote)).map_err(failed)?;
        }
        Ok(writer.into_inner().map_err(|error| error.into_error())?)
    }
}

impl Iterator for Rows {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.chunk().map(|chunk| Some(chunk).filter(|chunk| !chunk.is_empty())).transpose()
    }
}

#[derive(Debug)]
struct TidyFile {
    tidy: Arc<Tidy>,
    path: PathBuf,
    schema: SchemaRef,
}

impl PartitionStream for TidyFile {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (tidy, path, sender) = (self.tidy.clone(), self.path.clone(), stream.tx());
        let reader = ReaderBuilder::new(self.schema.clone()).with_header(tidy.options.has_header == Some(true));
        let mut decoder = reader.with_batch_size(CHUNK_ROWS + 1).build_decoder();
        stream.spawn_blocking(move || {
            for chunk in tidy.rows(&path)? {
                let (chunk, mut read) = (chunk?, 0);
                // The decoder stops after the header.
                while read < chunk.len() {
                    read += decoder.decode(&chunk[read..])?;
                }
                if decoder.flush()?.is_some_and(|batch| sender.blocking_send(Ok(batch)).is_err()) {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}
