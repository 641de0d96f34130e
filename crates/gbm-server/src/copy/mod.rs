//! `COPY ... FROM STDIN` and `COPY ... TO STDOUT`, in Postgres' text, CSV and binary formats.
//!
//! psql's `\copy`, ADBC and ConnectorX move their rows this way.

pub mod decode;
pub mod encode;
pub mod statement;
