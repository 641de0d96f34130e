//! Reads and writes Excel workbooks.

mod read;
mod write;

pub(crate) use self::read::Sheet;
pub use self::write::ExcelWriter;
