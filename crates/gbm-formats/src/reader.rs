//! The second pass over a file. It converts the rows to batches that have the table's schema.

use std::ops::{ControlFlow, Range};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::cells::Style;
use crate::csv::ColumnToRead;
use crate::error::error;
use crate::excel::Sheet;
use crate::profile::Layout;
use crate::source::Source;
use crate::{ReadOptions, Result};

/// Reads one file of a table. It can be serialised, and sent to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileReader {
    pub(crate) layout: Layout,
    pub(crate) options: ReadOptions,
    /// For each column of the table, the matching column of this file, if there is one.
    pub(crate) columns: Vec<Option<FileColumn>>,
    /// The number of rows in the file.
    pub n_rows: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileColumn {
    /// The name as the file spells it.
    pub name: String,
    /// The column's position among the fields of a row.
    pub position: usize,
    pub style: Style,
    /// Whether this file's values need a float type.
    pub has_floats: bool,
}

impl FileReader {
    /// Calls `emit` with the rows of the blocks that begin within `range` of the file's bytes, until it returns
    /// `Break`.
    ///
    /// The batches have `schema`, whose fields are the table's columns at the positions in `projection`. Ranges that
    /// cover the file without overlapping return each row exactly once.
    // `emit` is not generic, because that would compile the whole reader in the caller's crate, which may be
    // unoptimised.
    pub fn read(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        schema: &SchemaRef,
        projection: &[usize],
        emit: &mut dyn FnMut(RecordBatch) -> ControlFlow<()>,
    ) -> Result<()> {
        let projected =
            || schema.fields().iter().zip(projection.iter().map(|&position| self.columns[position].as_ref()));
        let present = || projected().filter_map(|(field, column)| Some((field.as_ref(), column?)));
        // `arrays` has only the columns that this file has. The others are filled with NULL.
        let mut emit = |arrays: Vec<ArrayRef>, n_rows: usize| {
            let mut arrays = arrays.into_iter();
            let columns = projected().map(|(field, column)| {
                column.and_then(|_| arrays.next()).unwrap_or_else(|| new_null_array(field.data_type(), n_rows))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(n_rows));
            Ok(emit(RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?))
        };
        let csv_columns = || {
            let columns =
                present().map(|(field, column)| ColumnToRead { field, position: column.position, style: column.style });
            Vec::from_iter(columns)
        };
        match &self.layout {
            Layout::Csv(layout) => layout.read(source, range, &csv_columns(), &self.options, emit),
            Layout::Excel(layout) if range.contains(&0) => {
                let sheet = Sheet::read(source, self.options.sheet.as_deref())?;
                layout.read(&sheet.csv, 0..u64::MAX, &csv_columns(), &self.options, emit)
            }
            Layout::Json(layout) => {
                // Arrow's JSON reader would truncate 0.75 to 0 in an integer column, so such a column is read as
                // floats.
                let json_field = |(field, column): (&Field, &FileColumn)| {
                    let is_read_as_floats = column.has_floats && field.data_type().is_integer();
                    let data_type = if is_read_as_floats { DataType::Float64 } else { field.data_type().clone() };
                    Field::new(&column.name, data_type, true)
                };
                layout.read(source, range, present().map(json_field).collect(), |arrays, n_rows| {
                    let arrays =
                        arrays.into_iter().zip(present()).map(|(values, (field, _))| cast_exactly(values, field));
                    emit(arrays.collect::<Result<_>>()?, n_rows)
                })
            }
            Layout::Excel(_) | Layout::Empty => Ok(()),
        }
    }
}

/// Casts values to the field's type. Fails if that would change a value.
fn cast_exactly(values: ArrayRef, field: &Field) -> Result<ArrayRef> {
    let floats = values.as_primitive_opt::<Float64Type>().filter(|_| field.data_type().is_integer());
    if let Some(float) = floats.into_iter().flatten().flatten().find(|float| float.fract() != 0.0) {
        return Err(error!("the column {} is declared as whole numbers, but holds {float}", field.name()));
    }
    Ok(cast_with_options(&values, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })?)
}
