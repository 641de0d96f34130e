//! The section that marks features as free text or tags, and gives their encodings' rules.
//!
//! The order of fields and variants is the format: never change it.

use gbm_base::data::FeatureType;
use gbm_base::{Result, error};
use serde::{Deserialize, Serialize};

use crate::model::{EncodingRule, ModelData};

/// Each entry begins with the index of the feature or the encoding that it describes.
#[derive(Serialize, Deserialize)]
pub(super) struct TokenSets {
    features: Vec<(u32, Kind)>,
    encodings: Vec<(u32, Rule)>,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Words,
    Tags,
}

#[derive(Serialize, Deserialize)]
enum Rule {
    Contains(u32),
    Score,
    Count,
}

impl TokenSets {
    /// Returns the model's section, or `None` if it has neither free text nor tags.
    pub fn from_model(data: &ModelData) -> Option<Self> {
        let features: Vec<_> = (0..)
            .zip(&data.features)
            .filter(|(_, feature)| feature.has_tokens() && feature.feature_type != FeatureType::Map)
            .map(|(index, feature)| (index, if feature.is_free_text { Kind::Words } else { Kind::Tags }))
            .collect();
        let stored_rule = |rule: &EncodingRule| match *rule {
            EncodingRule::HasToken(code) => Some(Rule::Contains(code)),
            EncodingRule::TokenScore(_) => Some(Rule::Score),
            EncodingRule::TokenCount => Some(Rule::Count),
            _ => None,
        };
        let encodings = (0..)
            .zip(&data.encodings)
            .filter_map(|(index, encoding)| Some((index, stored_rule(&encoding.rule)?)))
            .collect();
        (!features.is_empty()).then_some(Self { features, encodings })
    }

    /// Adds the section's contents to a model whose features and encodings have been read.
    pub fn apply(self, data: &mut ModelData) -> Result<()> {
        let damaged = || error!(Model, "the model is damaged: its words and tags belong to no feature");
        for (index, kind) in self.features {
            let feature = data.features.get_mut(index as usize).ok_or_else(damaged)?;
            match kind {
                Kind::Words => feature.is_free_text = true,
                Kind::Tags => feature.feature_type = FeatureType::Tags,
            }
        }
        for (index, rule) in self.encodings {
            let encoding = data.encodings.get_mut(index as usize).ok_or_else(damaged)?;
            encoding.rule = match rule {
                Rule::Contains(code) => EncodingRule::HasToken(code),
                Rule::Score => EncodingRule::TokenScore(encoding.numbers().into()),
                Rule::Count => EncodingRule::TokenCount,
            };
        }
        Ok(())
    }
}
