//! The section on free text and tags. The order of fields and variants is the format: never change it.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::Family;
use crate::error::error;
use crate::model::{BagRule, ModelData};

/// Each entry has the index of a feature, or of an encoding.
#[derive(Serialize, Deserialize)]
pub(super) struct Bags {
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

impl Bags {
    /// `None` if the model has no such feature.
    pub fn of(data: &ModelData) -> Option<Self> {
        let features = (0..).zip(&data.features).filter(|(_, feature)| feature.is_bag());
        let features: Vec<_> =
            features.map(|(at, own)| (at, if own.is_free_text { Kind::Words } else { Kind::Tags })).collect();
        let stored = |rule| match rule {
            BagRule::Flag(code) => Rule::Flag(code),
            BagRule::Score => Rule::Score,
            BagRule::Count => Rule::Count,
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
                Kind::Tags => feature.family = Family::Tags,
            }
        }
        for (index, rule) in self.encodings {
            data.encodings.get_mut(index as usize).ok_or_else(damaged)?.rule = Some(match rule {
                Rule::Flag(code) => BagRule::Flag(code),
                Rule::Score => BagRule::Score,
                Rule::Count => BagRule::Count,
            });
        }
        Ok(())
    }
}
