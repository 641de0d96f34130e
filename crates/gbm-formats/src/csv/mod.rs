//! CSV files. The crate `csv` splits them into fields; this module finds the table in them, and checks its rows.

mod dialect;
mod footer;
mod header;
mod profile;
mod quotes;
mod read;
mod rows;

pub(crate) use self::profile::{CsvProfile, profile};
pub(crate) use self::read::CsvLayout;
