//! A server that answers Postgres clients, such as psql and DBeaver, with the shell's SQL.
//!
//! Each module uses only those below it:
//!
//! - `protocol` logs a client in, and reads and writes its messages.
//! - `client` holds one client's session, which plans and runs its statements.
//! - `limits` confines clients to the root folder, the set-up's object stores and the memory limit.

mod client;
mod limits;
mod protocol;
mod server;

pub use crate::protocol::login::TlsFiles;
pub use crate::server::{Server, ServerConfig};
