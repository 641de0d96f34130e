//! What a model knows about one feature: its name, its type and how to read its values.

use gbm_base::data::{Categories, FeatureType};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub feature_type: FeatureType,
    /// The categories of a categorical feature, or the tokens of free text or tags. A code is an index into them.
    /// A numerical feature has `None`.
    pub categories: Option<Categories>,
    /// Whether numbers within 1e-35 of zero are read as missing, as with LightGBM's `zero_as_missing`.
    pub zero_is_missing: bool,
    /// Whether `categories` holds every category that training saw, and not only those that splits name.
    pub lists_all_seen: bool,
    /// Whether text is split into words, rather than read as one category.
    pub is_free_text: bool,
}

impl Feature {
    /// The largest number that a feature with `zero_is_missing` treats as zero. It is LightGBM's threshold.
    pub const ZERO_THRESHOLD: f64 = 1e-35_f32 as f64;

    pub fn new(name: String, feature_type: FeatureType) -> Self {
        Self {
            name,
            feature_type,
            categories: None,
            zero_is_missing: false,
            lists_all_seen: false,
            is_free_text: false,
        }
    }

    /// Returns the embedding and the position, if the feature has a name such as `vector[3]`.
    pub fn embedding(&self) -> Option<(&str, usize)> {
        let (embedding, position) = self.name.strip_suffix(']')?.rsplit_once('[')?;
        Some((embedding, position.parse().ok()?))
    }

    /// Returns the name of a map's key in a report, such as `basket[milk]`.
    pub fn key_name(&self, code: usize) -> String {
        format!("{}[{}]", self.name, self.categories.as_ref().map(|keys| keys.text(code)).unwrap_or_default())
    }

    /// Returns whether the feature is free text, tags or maps, so that each row holds a set of tokens. Splits can read
    /// such a feature only through encodings.
    #[inline]
    pub fn has_tokens(&self) -> bool {
        self.is_free_text || self.feature_type.is_collection()
    }
}
