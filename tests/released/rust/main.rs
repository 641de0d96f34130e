//! Programs that use every item which the crates export, in one binary because each binary links the engines.

mod cluster;
mod core;
mod engines;
mod forecasts;
mod memory;
mod rows;
