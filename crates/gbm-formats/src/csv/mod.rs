//! CSV files. This module finds the table in them, splits it into fields, and checks its rows.

mod dialect;
mod footer;
mod header;
mod plain;
mod profile;
mod quotes;
mod read;
mod rows;

pub(crate) use self::profile::{CsvProfile, profile};
pub(crate) use self::read::CsvLayout;
