//! The section on free text and tags. The order of fields and variants is the format: never change it.

use gbm_base::data::FeatureType;
use gbm_base::{Result, error};
use serde::{Deserialize, Serialize};

use crate::model::{ModelData, TokenRule};

/// Each entry has the index of a feature, or of an encoding.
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
    Flag(u32),
    Score,
    Count,
}

impl TokenSets {
    /// `None` if the model has no such feature.
    pub fn of(data: &ModelData) -> Option<Self> {
        let features = (0..).zip(&data.features).filter(|(_, feature)| feature.is_bag());
        let features: Vec<_> =
            features.map(|(at, own)| (at, if own.is_free_text { Kind::Words } else { Kind::Tags })).collect();
        let stored = |rule| match rule {
            TokenRule::Flag(code) => Rule::Flag(code),
            TokenRule::Score => Rule::Score,
            TokenRule::Count => Rule::Count,
        };
        let encodings = (0..).zip(&data.encodings).filter_map(|(at, own)| Some((at, stored(own.rule?)))).collect();
        (!features.is_empty()).then_some(Self { features, encodings })
    }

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
            data.encodings.get_mut(index as usize).ok_or_else(damaged)?.rule = Some(match rule {
                Rule::Flag(code) => TokenRule::Flag(code),
                Rule::Score => TokenRule::Score,
                Rule::Count => TokenRule::Count,
            });
        }
        Ok(())
    }
}
