//! The rows of tables.

mod buffers;
pub mod segment;
pub mod writer;
