//! The second pass over a file: its rows as batches in the table's schema.

use std::ops::{ControlFlow, Range};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::cells::Style;
use crate::error::error;
use crate::excel::Sheet;
use crate::profile::Layout;
use crate::source::Source;
use crate::{ReadOptions, Result};

/// All that is needed to read one file of a table. It can be sent to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileReader {
    pub(crate) layout: Layout,
    pub(crate) options: ReadOptions,
    /// For each column of the table, where this file has it.
    pub(crate) columns: Vec<Option<FileColumn>>,
    /// The number of rows in the file.
    pub n_rows: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileColumn {
    /// The name as the file spells it.
    pub name: String,
    pub position: usize,
    pub style: Style,
    pub has_floats: bool,
}

impl FileReader {
    /// Gives `emit` the rows that begin within `range` of the file's bytes, until it breaks.
    ///
    /// The batches have `schema`, whose fields are the table's columns at the positions in `projection`. Ranges that
    /// cover the file and do not overlap give each row once.
    // A generic `emit` would compile the whole reader in the caller's crate, which may be unoptimised.
    pub fn read(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        schema: &SchemaRef,
        projection: &[usize],
        emit: &mut dyn FnMut(RecordBatch) -> ControlFlow<()>,
    ) -> Result<()> {
        let wanted = || schema.fields().iter().zip(projection.iter().map(|&position| self.columns[position].as_ref()));
        let present = || wanted().filter_map(|(field, column)| Some((field.as_ref(), column?)));
        // Fills in the columns that this file lacks.
        let mut emit = |arrays: Vec<ArrayRef>, n_rows: usize| {
            let mut arrays = arrays.into_iter();
            let columns = wanted().map(|(field, column)| {
                column.and_then(|_| arrays.next()).unwrap_or_else(|| new_null_array(field.data_type(), n_rows))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(n_rows));
            Ok(emit(RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &options)?))
        };
        let cells = || Vec::from_iter(present().map(|(field, column)| (field, column.position, column.style)));
        match &self.layout {
            Layout::Csv(layout) => layout.read(source, range, &cells(), &self.options, emit),
            Layout::Excel(layout) if range.contains(&0) => {
                let sheet = Sheet::read(source, self.options.sheet.as_deref())?;
                layout.read(&sheet.csv, 0..u64::MAX, &cells(), &self.options, emit)
            }
            Layout::Json(layout) => {
                // Arrow's JSON reader would cut 0.75 to 0 for a column that is declared as an integer.
                let key = |(field, column): (&Field, &FileColumn)| match column.has_floats
                    && field.data_type().is_integer()
                {
                    true => Field::new(&column.name, DataType::Float64, true),
                    false => Field::new(&column.name, field.data_type().clone(), true),
                };
                layout.read(source, range, present().map(key).collect(), |arrays, n_rows| {
                    let arrays =
                        arrays.into_iter().zip(present()).map(|(values, (field, _))| cast_exactly(values, field));
                    emit(arrays.collect::<Result<_>>()?, n_rows)
                })
            }
            Layout::Excel(_) | Layout::Empty => Ok(()),
        }
    }
}

/// Returns the values in the field's type, which must hold them unchanged.
fn cast_exactly(values: ArrayRef, field: &Field) -> Result<ArrayRef> {
    let floats = values.as_primitive_opt::<Float64Type>().filter(|_| field.data_type().is_integer());
    if let Some(float) = floats.into_iter().flatten().flatten().find(|float| float.fract() != 0.0) {
        return Err(error!("the column {} is declared as whole numbers, but holds {float}", field.name()));
    }
    Ok(cast_with_options(&values, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })?)
}
