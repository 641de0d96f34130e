//! Plans and runs the statements that change an attached database.

mod literals;
pub mod planner;
pub mod run;
pub mod transaction;
