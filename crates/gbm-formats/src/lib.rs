//! Reads CSV, JSON and Excel files as Arrow batches, with types that fit every row, and writes Excel files.
//!
//! Reading takes three steps:
//!
//! 1. [`profile`] reads one whole file, and records its columns and what their values look like.
//! 2. [`Table::join`] matches the columns of several profiles by name, and chooses one type for each.
//! 3. A [`FileReader`] of that table turns a file, or a range of its bytes, into batches.
//!
//! The crate knows no query engine and opens no file: the caller supplies each file as a [`Source`].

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
pub use crate::names::Names;
pub use crate::options::ReadOptions;
pub use crate::profile::{Profile, TextFormat, profile};
pub use crate::reader::FileReader;
pub use crate::source::Source;
pub use crate::table::{Table, TableColumn};
