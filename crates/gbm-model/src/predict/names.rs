//! Maps the names that a caller may use to a model's features.
//!
//! A feature named `a.b` may be the field `b` of a struct `a`. A feature named `a[3]` may be a position of an embedding
//! `a`.

use std::sync::OnceLock;

use foldhash::HashMap;
use gbm_base::data::{FeatureType, trim_and_lowercase};

use crate::model::ModelData;

#[derive(Debug, Default)]
pub(super) struct NameIndex {
    pub slots: HashMap<Box<str>, Slot>,
    /// The features whose names contain a dot, sorted by name.
    pub dotted: Vec<usize>,
    /// Maps the name of each slot and struct, without its case and outer spaces, to the model's spelling. The spelling
    /// is `None` if several names have the same key.
    spellings: OnceLock<HashMap<String, Option<Box<str>>>>,
}

/// The features that one name refers to.
#[derive(Debug, Default)]
pub struct Slot {
    /// The feature that has exactly this name.
    pub(super) feature: Option<usize>,
    /// Whether the name refers to only one feature, and that feature holds numbers.
    pub(super) is_number: bool,
    /// If the name is an embedding's: pairs of a position in the embedding and its feature.
    pub(super) positions: Vec<(usize, usize)>,
}

impl NameIndex {
    pub fn build(data: &ModelData) -> Self {
        let mut names = Self::default();
        for (index, feature) in data.features.iter().enumerate() {
            names.slots.entry(feature.name.as_str().into()).or_default().feature = Some(index);
            if let Some((embedding, position)) = feature.embedding() {
                names.slots.entry(embedding.into()).or_default().positions.push((position, index));
            }
            names.dotted.extend(feature.name.contains('.').then_some(index));
        }
        for slot in names.slots.values_mut().filter(|slot| slot.positions.is_empty()) {
            slot.is_number = slot.feature.is_some_and(|index| data.features[index].feature_type == FeatureType::Number);
        }
        names.dotted.sort_by_key(|&index| &data.features[index].name);
        names
    }

    /// Returns the model's name that differs from `name` at most in case and outer spaces, if there is exactly one.
    pub fn spelling(&self, name: &str) -> Option<&str> {
        let spellings = self.spellings.get_or_init(|| {
            let mut spellings = HashMap::default();
            for full_name in self.slots.keys() {
                let struct_names = full_name.match_indices('.').map(|(end, _)| &full_name[..end]);
                for name in struct_names.chain([&**full_name]) {
                    let spelling: &mut Option<Box<str>> =
                        spellings.entry(trim_and_lowercase(name)).or_insert_with(|| Some(name.into()));
                    spelling.take_if(|spelling| **spelling != *name);
                }
            }
            spellings
        });
        spellings.get(&trim_and_lowercase(name))?.as_deref()
    }
}
