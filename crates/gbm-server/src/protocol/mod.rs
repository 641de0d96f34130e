//! Postgres' wire protocol: the login, the messages, and the state that they keep for a connection.

mod commands;
pub mod connection;
mod errors;
pub mod login;
mod portal;
mod task;
