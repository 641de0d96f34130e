//! Tests that cross the modules: known answers, and properties of whole models.

pub(crate) mod tables;
