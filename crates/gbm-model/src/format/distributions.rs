//! The section for the features' distributions in training.
//!
//! The order of fields and variants is the format: never change it.

use serde::{Deserialize, Serialize};

use super::stored::Categories;
use crate::model;

#[derive(Serialize, Deserialize)]
pub(super) struct Distribution {
    rows: u64,
    missing: u64,
    buckets: Buckets,
    counts: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
enum Buckets {
    Numbers([f64; 2], Vec<f64>),
    Categories(Categories, u64),
    Tokens(Categories),
}

impl From<Distribution> for model::Distribution {
    fn from(Distribution { rows, missing, buckets, counts }: Distribution) -> Self {
        let buckets = match buckets {
            Buckets::Numbers(range, edges) => model::Buckets::Numbers { range, edges },
            Buckets::Categories(commonest, singletons) => {
                model::Buckets::Categories { commonest: commonest.into(), singletons }
            }
            Buckets::Tokens(commonest) => model::Buckets::Tokens { commonest: commonest.into() },
        };
        Self { rows, missing, buckets, counts }
    }
}

impl From<&model::Distribution> for Distribution {
    fn from(distribution: &model::Distribution) -> Self {
        let model::Distribution { rows, missing, buckets, counts } = distribution.clone();
        let buckets = match buckets {
            model::Buckets::Numbers { range, edges } => Buckets::Numbers(range, edges),
            model::Buckets::Categories { commonest, singletons } => Buckets::Categories(commonest.into(), singletons),
            model::Buckets::Tokens { commonest } => Buckets::Tokens(commonest.into()),
        };
        Self { rows, missing, buckets, counts }
    }
}
