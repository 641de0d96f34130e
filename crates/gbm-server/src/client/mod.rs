//! One client's session: its statements and their results.

mod rows;
pub mod session;
pub mod shared;
pub mod syntax;
