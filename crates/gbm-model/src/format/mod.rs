//! The stored form of a model: a header, followed by a body in the layout of the header's format version.
//!
//! Bodies are encoded with postcard, which stores fields and variants by position and not by name. They have types of
//! their own, so that the types in `model` can change without changing what is stored. Versions 1 and 2 are read, and
//! version 2 is written.

mod codec;
mod compact_trees;
mod distributions;
mod envelope;
mod hybrid;
mod intervals;
mod maps;
mod stored;
mod token_sets;
mod v1;
mod v2;

pub use envelope::StoredModel;
