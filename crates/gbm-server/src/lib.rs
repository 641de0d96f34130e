//! A server that answers Postgres clients, such as psql and JDBC, with the shell's SQL.
//!
//! Each module uses only those below it:
//!
//! - `protocol` logs a client in, and reads and writes its messages.
//! - `client` holds one client's session, which plans and runs its statements.
//! - `pg_catalog` imitates Postgres' system catalog, and `copy` has the formats of `COPY` from and to the client.
//! - `parameters` decodes the values that a client sends, and `settings` holds those that it sets.
//! - `limits` confines clients to the root folder and the set-up's object stores.

mod client;
mod copy;
mod limits;
mod parameters;
mod pg_catalog;
mod protocol;
mod server;
mod settings;

pub use crate::protocol::login::TlsFiles;
pub use crate::server::{Server, ServerConfig};
