//! Programs that use every item which the crates export, in one binary because each binary links the engines.

mod core;
mod engines;
mod memory;
mod rows;
