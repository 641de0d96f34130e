//! Turns a column of stored models into decoded ones, without decoding or hashing the same bytes for every batch.
//!
//! A model's *digest* is the hash of its stored bytes. `addresses` maps the address of a stored model to its digest,
//! and `cache` maps a digest to the decoded model.

mod addresses;
mod cache;
mod column;

pub(crate) use column::{ModelColumn, ModelRows};
