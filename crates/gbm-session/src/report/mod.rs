//! What a session has to tell its user: progress, notes, warnings and errors.

pub mod errors;
pub mod monitor;
pub mod notes;
pub mod secrets;
