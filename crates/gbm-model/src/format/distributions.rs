//! The section on the features' values in training. The order of fields and variants is the format: never change it.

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
    Terms(Categories),
}

impl From<Distribution> for model::Distribution {
    fn from(Distribution { rows, missing, buckets, counts }: Distribution) -> Self {
        let buckets = match buckets {
            Buckets::Numbers(range, edges) => model::Buckets::Numbers { range, edges },
            Buckets::Categories(listed, singletons) => {
                model::Buckets::Categories { commonest: listed.into(), singletons }
            }
            Buckets::Terms(listed) => model::Buckets::Terms { commonest: listed.into() },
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
            model::Buckets::Terms { commonest } => Buckets::Terms(commonest.into()),
        };
        Self { rows, missing, buckets, counts }
    }
}
