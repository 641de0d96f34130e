//! Postgres' wire protocol: the login, the messages, and the state that they keep for a connection.

mod commands;
mod connection;
mod errors;
mod interrupt;
pub mod login;
mod portal;
pub mod serve;
mod task;
