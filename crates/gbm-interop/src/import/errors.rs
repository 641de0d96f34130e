//! The errors that all the readers report in the same words.

use std::fmt::Display;

use gbm_base::{Error, error};

/// Returns the error for a file that its library cannot have written.
pub(super) fn damaged(library: &str, reason: impl Display) -> Error {
    error!(Model, "the {library} model is damaged: {reason}")
}

/// Returns the error for a valid model that uses something that our models cannot express.
pub(super) fn unsupported(library: &str, what: impl Display) -> Error {
    error!(Model, "{library} models with {what} cannot be imported.")
}
