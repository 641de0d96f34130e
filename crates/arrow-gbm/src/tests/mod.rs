//! Tests that cross the modules: known answers, and properties of whole models.

mod awkward;
mod cases;
mod imports;
mod inputs;
mod losses;
mod many_models;
mod memory;
mod properties;
mod scans;
mod shards;
mod stored;
pub(crate) mod tables;
