//! The tables that a session can see.

pub mod catalogs;
pub mod layered;
