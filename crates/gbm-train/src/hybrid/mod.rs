//! What the option `hybrid` adds to a search.
//!
//! | Module | Job |
//! |---|---|
//! | `pairs` | Offer the trees differences, products and ratios of the most important numbers |
//! | `sample`, `loss` | Draw the rows that the members which are not trees learn from, and give them the model's loss |
//! | `shares` | Divide the model between the trees and those members |
//! | `members` | Try those members on the search's folds, and refit the useful ones |

mod loss;
mod members;
mod pairs;
mod sample;
mod shares;

pub(crate) use members::{Hybrid, add_other_members, score_blend};
pub(crate) use pairs::try_pairs;
