//! Turns text into statements.

pub mod depth;
pub mod models;
pub mod script;
pub mod syntax_tree;
