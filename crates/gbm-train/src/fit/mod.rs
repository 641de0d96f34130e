//! Fits ensembles that suit the rows which the model will be asked about.
//!
//! A *study* searches among presets on one kind of holdout. A *fit* is a study whose chosen presets have been boosted
//! again on all the rows.
//!
//! | Module | Job |
//! |---|---|
//! | `structure` | Find the table's time and entities, and the holdout that they call for |
//! | `study` | Make a study, and turn it into a fit |
//! | `trend` | Measure a drift that goes on after the training rows |
//! | `cautious` | Study later rows or other entities, beside a study of random rows |
//! | `regions` | Decide which studies a model needs, and which rows each of them serves |

mod cautious;
mod regions;
mod structure;
mod study;
mod trend;

pub(crate) use regions::{fit_each_region, fit_once};
pub(crate) use structure::Structure;
