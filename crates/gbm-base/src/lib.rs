//! The foundation of the core crates: errors, limits, monitors, threads, exact arithmetic, and reading Arrow columns.
//!
//! This crate is a part of `arrow-gbm`. Programs depend on that crate, since any release may change this one.

pub mod binner;
pub mod data;
pub mod error;
pub mod limits;
pub mod memory;
pub mod monitor;
pub mod numeric;
pub mod threads;

pub use data::{Column, Value};
pub use error::{Error, ErrorKind, Result};
pub use monitor::{Message, Messages, Monitor, Progress, ScoredRows};
