//! The section that marks features as maps, and gives their encodings' rules.
//!
//! The order of fields and variants is the format: never change it.

use gbm_base::data::FeatureType;
use gbm_base::{Result, error};
use serde::{Deserialize, Serialize};

use crate::model::{EncodingRule, ModelData};

#[derive(Serialize, Deserialize)]
pub(super) struct Maps {
    features: Vec<u32>,
    /// The index of each encoding, with its rule.
    encodings: Vec<(u32, Rule)>,
}

#[derive(Serialize, Deserialize)]
enum Rule {
    Value(u32),
    Score { shares: Vec<f32> },
}

impl Maps {
    /// Returns the model's section, or `None` if it has no maps.
    pub fn from_model(data: &ModelData) -> Option<Self> {
        let maps = (0..).zip(&data.features).filter(|(_, feature)| feature.feature_type == FeatureType::Map);
        let features: Vec<u32> = maps.map(|(index, _)| index).collect();
        let encodings = (0..).zip(&data.encodings).filter_map(|(index, encoding)| match &encoding.rule {
            EncodingRule::KeyValue(code) => Some((index, Rule::Value(*code))),
            EncodingRule::KeyScore { shares, .. } => Some((index, Rule::Score { shares: shares.clone() })),
            _ => None,
        });
        (!features.is_empty()).then(|| Self { features, encodings: encodings.collect() })
    }

    /// Adds the section's contents to a model whose features and encodings have been read.
    pub fn apply(self, data: &mut ModelData) -> Result<()> {
        let damaged = || error!(Model, "the model is damaged: its maps belong to no feature");
        for index in self.features {
            data.features.get_mut(index as usize).ok_or_else(damaged)?.feature_type = FeatureType::Map;
        }
        for (index, rule) in self.encodings {
            let encoding = data.encodings.get_mut(index as usize).ok_or_else(damaged)?;
            encoding.rule = match rule {
                Rule::Value(code) => EncodingRule::KeyValue(code),
                Rule::Score { shares } => EncodingRule::KeyScore { weights: encoding.numbers().into(), shares },
            };
        }
        Ok(())
    }
}
