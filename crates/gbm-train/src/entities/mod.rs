//! Finds the *entities* of a table that has many rows for each, such as customers or patients, without being told.
//!
//! Trees can recognise an entity and recall its targets, and a holdout of random rows rewards them for it. That
//! matters only if the rows of one entity share something that the features do not explain. So a short run first fits
//! the broad effects, and each test here asks whether certain rows have residuals that are alike.
//!
//! | Module | Job |
//! |---|---|
//! | `probe` | The short run, and its residuals |
//! | `ids` | Test the categorical features that could be ids |
//! | `attributes` | Test the numbers that could be fixed attributes of an entity |
//! | `clusters` | Test rows that are nearly the same |
//! | `linking` | Link those rows into clusters |
//! | `recurrence` | Measure whether an entity's effect lasts through time |
//! | `find` | Put those steps together |

mod attributes;
mod clusters;
mod find;
mod ids;
mod linking;
mod probe;
mod recurrence;

pub(crate) use find::{Entities, Evidence, find_entities};
pub(crate) use recurrence::Recurrence;
