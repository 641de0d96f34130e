//! A session's transactions. Every statement runs in one, whether or not `BEGIN` came before it.

pub mod command;
pub mod open;
pub mod status;
