//! Prints a statement's result and its notes. A model prints as its one-line description.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use arrow_gbm::Model;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::util::display::ArrayFormatter;
use datafusion::config::FormatOptions;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use futures::TryStreamExt;
use gbm_session::Note;

use crate::terminal::escape_controls;

/// Prints warnings and notes on standard error.
pub fn print_notes(notes: &[Note]) {
    for note in notes {
        let prefix = if note.is_warning { "Warning: " } else { "" };
        eprintln!("{prefix}{}", escape_controls(&note.text));
    }
}

/// The settings for printing one result.
pub struct Output {
    pub format: PrintFormat,
    pub maxrows: MaxRows,
    pub options: FormatOptions,
    /// The session's time zone, if it has one. Timestamps with a zone are shown in it.
    pub time_zone: Option<String>,
}

impl Output {
    /// Prints the rows on standard output. `progress` runs until there is something to print, and is then dropped.
    ///
    /// A table or a JSON array is printed once the query has ended. The other formats are printed batch by batch.
    pub async fn print(&self, mut stream: SendableRecordBatchStream, progress: impl Future) -> Result<()> {
        let is_table = matches!(self.format, PrintFormat::Table | PrintFormat::Automatic);
        let is_streamed = !is_table && self.format != PrintFormat::Json;
        let max_shown = match self.maxrows {
            MaxRows::Limited(max_rows) if is_table => max_rows,
            _ => usize::MAX,
        };
        let (mut first_batches, mut n_rows) = (Vec::new(), 0);
        let collect_first_batches = async {
            while let Some(batch) = stream.try_next().await? {
                if n_rows < max_shown {
                    let shown = batch.slice(0, batch.num_rows().min(max_shown - n_rows));
                    first_batches.push(self.to_printable(&shown)?);
                }
                n_rows += batch.num_rows();
                if is_streamed && n_rows > 0 {
                    break;
                }
            }
            Result::<_>::Ok(())
        };
        tokio::select! {
            outcome = collect_first_batches => outcome?,
            _ = progress => {}
        }

        let format = if is_table { PrintFormat::Table } else { self.format };
        let schema = self.to_printable(&RecordBatch::new_empty(stream.schema()))?.schema();
        let write = |batches: &[RecordBatch], header| {
            let mut text = Vec::new();
            format.print_batches(&mut text, schema.clone(), batches, MaxRows::Unlimited, header, &self.options)?;
            Result::<_>::Ok(io::stdout().write_all(&text)?)
        };
        write(&first_batches, true)?;
        if n_rows > max_shown {
            writeln!(io::stdout(), "The first {max_shown} of {n_rows} rows. --maxrows shows more.")?;
        }
        // If there were no rows, the stream has already ended.
        if is_streamed && n_rows > 0 {
            while let Some(batch) = stream.try_next().await? {
                write(&[self.to_printable(&batch)?], false)?;
            }
        }
        Ok(())
    }

    /// Converts a batch to the headings and the values that are printed.
    fn to_printable(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let is_csv = matches!(self.format, PrintFormat::Csv | PrintFormat::Tsv);
        // CSV into a pipe or a file must stay exact, and JSON escapes control characters itself.
        let needs_escaping = matches!(self.format, PrintFormat::Table | PrintFormat::Automatic)
            || (is_csv && io::stdout().is_terminal());
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (heading, column) in
            batch.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(batch.columns())
        {
            let column = match column.data_type() {
                DataType::Binary | DataType::LargeBinary | DataType::BinaryView => describe_models(column)?,
                nested if nested.is_nested() && is_csv => self.as_text(column)?,
                DataType::Timestamp(unit, Some(zone)) => {
                    cast(column, &DataType::Timestamp(*unit, Some(self.time_zone.as_deref().unwrap_or(zone).into())))?
                }
                _ => column.clone(),
            };
            let (heading, column) = if needs_escaping {
                (escape_controls(heading), self.escape_column(column)?)
            } else {
                (heading.into(), column)
            };
            fields.push(Field::new(heading, column.data_type().clone(), true));
            columns.push(column);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    }

    fn escape_column(&self, column: ArrayRef) -> Result<ArrayRef> {
        if column.data_type().is_primitive() || column.data_type().is_null() {
            return Ok(column);
        }
        let texts = self.as_text(&column)?;
        Ok(Arc::new(texts.as_string::<i32>().iter().map(|text| text.map(escape_controls)).collect::<StringArray>()))
    }

    fn as_text(&self, column: &dyn Array) -> Result<ArrayRef> {
        let formatter = ArrayFormatter::try_new(column, &(&self.options).try_into()?)?;
        let text = (0..column.len()).map(|row| column.is_valid(row).then(|| formatter.value(row).to_string()));
        Ok(Arc::new(text.collect::<StringArray>()))
    }
}

/// Replaces each model with its description. A column that has no model is returned unchanged, and prints as hex.
fn describe_models(column: &ArrayRef) -> Result<ArrayRef> {
    let views = cast(column, &DataType::BinaryView)?;
    let views = views.as_binary_view();
    if !views.iter().flatten().any(Model::is_model) {
        return Ok(column.clone());
    }
    let describe =
        |bytes| Model::from_bytes(bytes).map_or_else(|error| format!("<{error}>"), |model| model.to_string());
    // Rows that repeat a model share one view, so the cache lets that model be decoded only once.
    let mut descriptions = HashMap::new();
    let text = views
        .iter()
        .zip(views.views())
        .map(|(bytes, view)| bytes.map(|bytes| descriptions.entry(view).or_insert_with(|| describe(bytes)).clone()));
    Ok(Arc::new(text.collect::<StringArray>()))
}
