//! Tests that cross the core's crates: known answers, and properties of whole models.

mod hybrid;
mod imports;
mod inputs;
mod known_answers;
mod losses;
mod many_models;
mod memory;
mod properties;
mod random_calls;
mod scans;
mod shards;
mod stored_format;
pub(crate) mod tables;
