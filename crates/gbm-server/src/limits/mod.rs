//! Limits the files, object stores and memory that clients can use.

pub mod root;
pub mod stores;
pub mod table_memory;
