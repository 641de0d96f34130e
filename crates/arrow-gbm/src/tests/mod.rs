//! Tests that cross the modules: known answers, and properties of whole models.

mod awkward;
mod cases;
mod layers;
mod many_models;
mod properties;
mod stored;
pub(crate) mod tables;
