//! Reads and writes the tables of SQLite and Postgres databases, for the `ATTACH` statement.
//!
//! An [`AttachedDatabase`] presents a database's schemas to DataFusion. A query reads a table in batches, and sends
//! its simple filters to the database. A write is planned by [`plan`] and run by [`AttachedWrite`], in a transaction
//! that [`AttachedTransactions`] keeps open until the session commits.
//! Values reach the database in their own types, and the database converts them to the types of its columns.
//!
//! `database` defines what every kind of database must do, and `sqlite` and `postgres` implement it. `read` and `write`
//! connect that interface to DataFusion.

mod catalog;
mod database;
mod postgres;
mod read;
mod sqlite;
mod write;

pub use crate::catalog::{AttachedCatalog, AttachedDatabase, AttachedSchema, SchemaResolver};
pub use crate::postgres::wait_for_cancel_requests;
pub use crate::write::planner::plan;
pub use crate::write::run::AttachedWrite;
pub use crate::write::transaction::AttachedTransactions;
