//! Prints a query's result, with each model as its one-line description.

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

use crate::terminal::visible;

pub struct Output {
    pub format: PrintFormat,
    pub maxrows: MaxRows,
    pub options: FormatOptions,
    /// The zone in which instants are shown, if the session has set one.
    pub time_zone: Option<String>,
}

impl Output {
    /// Prints the rows. `waiting` runs until there is something to print.
    pub async fn print(&self, mut stream: SendableRecordBatchStream, waiting: impl Future) -> Result<()> {
        let is_table = matches!(self.format, PrintFormat::Table | PrintFormat::Automatic);
        let is_streamed = !is_table && self.format != PrintFormat::Json;
        let shown = match self.maxrows {
            MaxRows::Limited(rows) if is_table => rows,
            _ => usize::MAX,
        };
        let (mut first, mut rows) = (Vec::new(), 0);
        let gather = async {
            while let Some(batch) = stream.try_next().await? {
                if rows < shown {
                    first.push(self.readable(&batch.slice(0, batch.num_rows().min(shown - rows)))?);
                }
                rows += batch.num_rows();
                if is_streamed && rows > 0 {
                    break;
                }
            }
            Result::<_>::Ok(())
        };
        tokio::select! {
            gathered = gather => gathered?,
            _ = waiting => {}
        }

        let format = if is_table { PrintFormat::Table } else { self.format };
        let schema = self.readable(&RecordBatch::new_empty(stream.schema()))?.schema();
        let write = |batches: &[RecordBatch], header| {
            let mut text = Vec::new();
            format.print_batches(&mut text, schema.clone(), batches, MaxRows::Unlimited, header, &self.options)?;
            Result::<_>::Ok(io::stdout().write_all(&text)?)
        };
        write(&first, true)?;
        if rows > shown {
            writeln!(io::stdout(), "The first {shown} of {rows} rows. --maxrows shows more.")?;
        }
        while is_streamed
            && rows > 0
            && let Some(batch) = stream.try_next().await?
        {
            write(&[self.readable(&batch)?], false)?;
        }
        Ok(())
    }

    fn readable(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let is_flat = matches!(self.format, PrintFormat::Csv | PrintFormat::Tsv);
        // Into a pipe or a file, CSV stays exact. JSON escapes control characters itself.
        let is_for_people = matches!(self.format, PrintFormat::Table | PrintFormat::Automatic)
            || (is_flat && io::stdout().is_terminal());
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (heading, column) in headings(batch.schema_ref()).zip(batch.columns()) {
            let column = match column.data_type() {
                DataType::Binary | DataType::LargeBinary | DataType::BinaryView => describe_models(column)?,
                nested if nested.is_nested() && is_flat => self.as_text(column)?,
                DataType::Timestamp(unit, Some(zone)) => {
                    cast(column, &DataType::Timestamp(*unit, Some(self.time_zone.as_deref().unwrap_or(zone).into())))?
                }
                _ => column.clone(),
            };
            let (heading, column) = if is_for_people {
                (visible(heading), self.without_controls(column)?)
            } else {
                (heading.into(), column)
            };
            fields.push(Field::new(heading, column.data_type().clone(), true));
            columns.push(column);
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
    }

    fn without_controls(&self, column: ArrayRef) -> Result<ArrayRef> {
        if column.data_type().is_primitive() || column.data_type().is_null() {
            return Ok(column);
        }
        let texts = self.as_text(&column)?;
        Ok(Arc::new(texts.as_string::<i32>().iter().map(|text| text.map(visible)).collect::<StringArray>()))
    }

    fn as_text(&self, column: &dyn Array) -> Result<ArrayRef> {
        let formatter = ArrayFormatter::try_new(column, &(&self.options).try_into()?)?;
        let text = (0..column.len()).map(|row| column.is_valid(row).then(|| formatter.value(row).to_string()));
        Ok(Arc::new(text.collect::<StringArray>()))
    }
}

/// `unnest` of a struct names each column after the whole expression. The field's name will do, if it is unique.
pub fn headings(schema: &Schema) -> impl Iterator<Item = &str> {
    fn short(name: &str) -> &str {
        let is_unnested = ["UNNEST(", "__unnest_placeholder(", "gbm_"].iter().any(|start| name.starts_with(start));
        name.rsplit_once(").").filter(|_| is_unnested).map_or(name, |(_, field)| field)
    }
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    names().map(move |name| {
        let is_shared = short(name) != name && names().filter(|other| short(other) == short(name)).count() > 1;
        if is_shared { name } else { short(name) }
    })
}

/// Bytes that are not models stay as they are, and print as hex.
fn describe_models(column: &ArrayRef) -> Result<ArrayRef> {
    let views = cast(column, &DataType::BinaryView)?;
    let views = views.as_binary_view();
    if !views.iter().flatten().any(Model::is_model) {
        return Ok(column.clone());
    }
    let describe =
        |bytes| Model::from_bytes(bytes).map_or_else(|error| format!("<{error}>"), |model| model.to_string());
    let mut known = HashMap::new();
    let text = views
        .iter()
        .zip(views.views())
        .map(|(bytes, view)| bytes.map(|bytes| known.entry(view).or_insert_with(|| describe(bytes)).clone()));
    Ok(Arc::new(text.collect::<StringArray>()))
}
