//! One client's SQL session, with the settings, parameters and system catalog that a Postgres client expects.

pub mod parameters;
mod pg_catalog;
mod rows;
pub mod session;
pub mod settings;
pub mod shared;
pub mod syntax;
