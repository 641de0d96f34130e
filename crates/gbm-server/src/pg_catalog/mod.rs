//! Imitates Postgres' system catalog, `pg_catalog`, on top of `datafusion-pg-catalog`.

pub mod context;
pub mod empty_tables;
pub mod functions;
mod layered;
pub mod rewrites;
