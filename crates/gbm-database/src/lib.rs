//! Keeps tables, views and named models, in a folder or in memory. It runs no SQL.
//!
//! Nothing is changed in place. A table's rows are in [`Segment`]s that never change, and a [`Catalog`] says what each
//! name stands for at one moment. A [`Transaction`] collects new entries, and its commit replaces the catalog. So a
//! reader never waits, and sees either all of a transaction or none of it.
//!
//! In a folder, each segment is an Arrow file, and the catalog is a SQLite database. SQLite's commit is the one step
//! that makes a transaction last.

mod catalog;
mod database;
mod folder;
mod locks;
mod models;
mod rows;
mod transaction;

pub use crate::catalog::{Catalog, DEFAULT_SCHEMA, Entry, Key, Relation, RelationKind, StoredQuery};
pub use crate::database::Database;
pub use crate::models::{ComputedFeature, ModelFacts, ModelVersion, NamedModel};
pub use crate::rows::segment::Segment;
pub use crate::rows::writer::SegmentWriter;
pub use crate::transaction::{Isolation, Savepoint, Transaction};
