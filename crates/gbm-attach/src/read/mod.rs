//! Queries the tables of an attached database.

pub mod enums;
mod filters;
pub mod table;
