//! Reads the rows of a profiled CSV file as Arrow arrays.

use std::ops::{ControlFlow, Range};

use arrow_array::ArrayRef;
use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use super::rows::RowFormat;
use crate::blocks::{Block, read_blocks};
use crate::cells::{ColumnBuilder, Style};
use crate::error::{error, excerpt};
use crate::source::{Source, Text};
use crate::{ReadOptions, Result};

/// One column to read from a CSV file.
pub(crate) struct ColumnToRead<'a> {
    /// The name and the type of the resulting array.
    pub field: &'a Field,
    /// The column's position among the fields of a row.
    pub position: usize,
    pub style: Style,
}

/// Where a file's rows are, and how they are written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CsvLayout {
    /// The name of the file's encoding, or `None` for UTF-8.
    pub(super) encoding: Option<String>,
    pub(super) format: RowFormat,
    pub(super) blocks: Vec<Block>,
}

impl CsvLayout {
    pub fn delimiter(&self) -> u8 {
        self.format.dialect.delimiter
    }

    /// Calls `emit` with the arrays and the number of rows of each block in `range`, until it returns `Break`.
    pub fn read(
        &self,
        source: &dyn Source,
        range: Range<u64>,
        columns: &[ColumnToRead],
        options: &ReadOptions,
        mut emit: impl FnMut(Vec<ArrayRef>, usize) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let parser = options.cell_parser()?;
        let builders = columns.iter().map(|column| ColumnBuilder::new(column.field.data_type(), column.style, &parser));
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        read_blocks(Text::new(source, self.encoding.as_deref()), &self.blocks, range, |block, start| {
            let mut n_rows = 0;
            self.format.for_each_row(block, start, |row| {
                for (builder, &ColumnToRead { field, position, .. }) in builders.iter_mut().zip(columns) {
                    let cell = row.field(position);
                    if !builder.push(if self.format.dialect.is_padded { cell.trim() } else { cell }) {
                        let (line, cell, name, data_type) =
                            (row.line(), excerpt(cell), field.name(), field.data_type());
                        return Err(error!(
                            "line {line} has '{cell}' in the column {name}, whose type is {data_type}. Declare the \
                             column as TEXT, or give the option null_values, date_format or decimal_mark"
                        ));
                    }
                }
                n_rows += 1;
                Ok(())
            })?;
            let finish = |(builder, ColumnToRead { field, .. }): (&mut ColumnBuilder, &ColumnToRead)| {
                builder.finish().map_err(|cause| error!("a value does not fit the column {}: {cause}", field.name()))
            };
            emit(builders.iter_mut().zip(columns).map(finish).collect::<Result<_>>()?, n_rows)
        })
    }
}
