//! Reads CSV, JSON and Excel files as Arrow batches, with types that are inferred from every row. Also writes Excel
//! files.
//!
//! Reading takes three steps:
//!
//! 1. [`profile`] reads one whole file, and records its columns and the types that their values could have.
//! 2. [`Table::join`] matches the columns of several profiles by name, and chooses one type for each column.
//! 3. One of that table's [`FileReader`]s converts a file, or a range of its bytes, to batches.
//!
//! The crate depends on no query engine, and opens no files itself: the caller supplies each file as a [`Source`].

mod blocks;
mod cells;
mod csv;
mod error;
mod excel;
mod json;
mod names;
mod options;
mod profile;
mod reader;
mod source;
mod table;

pub use crate::error::{Error, Result};
pub use crate::excel::ExcelWriter;
pub use crate::names::ColumnNames;
pub use crate::options::ReadOptions;
pub use crate::profile::{Profile, TextFormat, profile};
pub use crate::reader::FileReader;
pub use crate::source::Source;
pub use crate::table::{Table, TableColumn};
