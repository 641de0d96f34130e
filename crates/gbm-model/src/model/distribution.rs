//! What a model remembers of a feature's values in training, for `drift`.

use gbm_base::data::Categories;
use serde::{Deserialize, Serialize};

/// The training rows of one feature, counted without their weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    pub rows: u64,
    pub missing: u64,
    pub buckets: Buckets,
    /// One for each bucket.
    pub counts: Vec<u64>,
}

/// How the values that are not missing are divided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Buckets {
    /// Those at most each edge in turn, and then the rest. None was outside `range`.
    Numbers { range: [f64; 2], edges: Vec<f64> },
    /// Each of the commonest, and then the rest. `singletons` counts the categories that only one row had.
    Categories { commonest: Categories, singletons: u64 },
    /// Each of the commonest words or tags, the rest, and then the rows with none. A row counts once for each of its terms.
    Terms { commonest: Categories },
}

impl Buckets {
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers { edges, .. } => edges.len() + 1,
            Self::Categories { commonest, .. } => commonest.len() + 1,
            Self::Terms { commonest } => commonest.len() + 2,
        }
    }
}
