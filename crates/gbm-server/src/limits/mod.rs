//! Limits the files and object stores that clients can use.

pub mod root;
pub mod stores;
