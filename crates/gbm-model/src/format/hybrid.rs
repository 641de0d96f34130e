//! The section that holds what only a hybrid model has: encodings of pairs of features, and members that are not trees.
//!
//! The order of fields is the format: never change it.

use std::borrow::Cow;

use gbm_base::{Result, error};
use gbm_members::Blend;
use serde::{Deserialize, Serialize};

use super::stored::Tree;
use crate::model::{EncodingRule, GatedBlend, ModelData, Operator};

#[derive(Serialize, Deserialize)]
pub(super) struct Hybrid<'a> {
    /// The index of each pair's encoding, its operator, and its second feature.
    pairs: Vec<(u32, Operator, u32)>,
    /// Each blend, after its gate.
    blends: Vec<(Tree, Cow<'a, Blend>)>,
}

impl<'a> Hybrid<'a> {
    /// Returns the model's section, or `None` if the model is a sum of trees on its features.
    pub fn from_model(data: &'a ModelData) -> Option<Self> {
        let pairs = (0..).zip(&data.encodings).filter_map(|(index, encoding)| match encoding.rule {
            EncodingRule::Pair { operator, second } => Some((index, operator, second)),
            _ => None,
        });
        let blends = data.blends.iter().map(|GatedBlend { gate, blend }| (gate.into(), Cow::Borrowed(blend)));
        let section = Self { pairs: pairs.collect(), blends: blends.collect() };
        (!section.pairs.is_empty() || !section.blends.is_empty()).then_some(section)
    }

    /// Adds the section's contents to a model whose encodings have been read.
    pub fn apply(self, data: &mut ModelData) -> Result<()> {
        for (index, operator, second) in self.pairs {
            let encoding = data.encodings.get_mut(index as usize);
            let encoding = encoding.ok_or_else(|| error!(Model, "the model is damaged: it has no encoding {index}"))?;
            encoding.rule = EncodingRule::Pair { operator, second };
        }
        let to_model = |(gate, blend): (Tree, Cow<Blend>)| GatedBlend { gate: gate.into(), blend: blend.into_owned() };
        data.blends = self.blends.into_iter().map(to_model).collect();
        Ok(())
    }
}
