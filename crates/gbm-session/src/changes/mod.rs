//! The statements that change the database's tables, views, schemas and models.
//!
//! Each builds new entries from those that its statement sees, and gives them to the transaction at the very end. So a
//! statement that fails has changed nothing.

pub mod change;
mod create;
mod models;
mod names;
mod rows;
pub mod run;
mod writer;
