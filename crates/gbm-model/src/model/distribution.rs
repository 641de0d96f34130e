//! A histogram of a feature's values in training. `drift` and the input checks compare new rows with it.

use gbm_base::data::Categories;
use serde::{Deserialize, Serialize};

/// The training rows of one feature, counted by bucket. Weights are ignored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    /// The number of rows, including those with a missing value.
    pub rows: u64,
    /// The number of rows with a missing value. They are in no bucket.
    pub missing: u64,
    pub buckets: Buckets,
    /// The number of rows in each bucket.
    pub counts: Vec<u64>,
}

/// How the values that are not missing are divided into buckets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Buckets {
    /// One bucket for the numbers up to each edge, and one for those above the last edge. `range` holds the minimum and
    /// the maximum in training.
    Numbers { range: [f64; 2], edges: Vec<f64> },
    /// One bucket for each of the commonest categories, and one for all others. `singletons` counts the categories that
    /// occurred on only one row.
    Categories { commonest: Categories, singletons: u64 },
    /// One bucket for each of the commonest words or tags, one for all others, and one for the rows with no token.
    /// A row is counted once for each of its tokens.
    Tokens { commonest: Categories },
}

impl Buckets {
    /// Returns the number of buckets.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers { edges, .. } => edges.len() + 1,
            Self::Categories { commonest, .. } => commonest.len() + 1,
            Self::Tokens { commonest } => commonest.len() + 2,
        }
    }
}
