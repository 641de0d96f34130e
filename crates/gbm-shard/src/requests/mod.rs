//! The requests, each beside its answer and its handler.

pub mod bin;
pub mod blend;
pub mod columns;
pub mod counts;
pub mod line_search;
pub mod profile;
pub mod read;
pub(crate) mod request;
pub mod run;
pub mod scores;
pub mod survival;
pub mod target;
pub mod text_features;
pub mod tree;
pub mod validation_sample;
pub mod vocabulary;
