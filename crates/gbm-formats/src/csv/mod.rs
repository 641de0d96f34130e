//! Finds the table in a CSV file, splits its rows into fields, and checks those rows.

mod dialect;
mod footer;
mod header;
mod plain;
mod profile;
mod quotes;
mod read;
mod rows;

pub(crate) use self::profile::{CsvProfile, profile};
pub(crate) use self::read::{ColumnToRead, CsvLayout};
