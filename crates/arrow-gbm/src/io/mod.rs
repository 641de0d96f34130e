//! Models as bytes and text: our own stored format, and other tools'.

pub(crate) mod export;
pub(crate) mod format;
mod import;
