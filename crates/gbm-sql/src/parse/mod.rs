//! Turns text into statements.

pub mod depth;
pub mod script;
pub mod syntax_tree;
