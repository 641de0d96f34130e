//! Collects rows that arrive as named values, such as the fields of a request, and matches them to a model's features.

use gbm_base::data::{FeatureInput, FeatureType, Value};
use gbm_base::error::shorten;
use gbm_base::{Error, Result, ensure, error};

use super::mismatch::{wrong_embedding_width, wrong_type};
use super::names::{NameIndex, Slot};
use super::{Model, ScoringInputs};

/// Rows for one model, which are filled in one value at a time. The *current row* is the one being filled.
pub struct Records<'a> {
    model: &'a Model,
    names: &'a NameIndex,
    /// The values, row by row, with one for each feature.
    values: Vec<Value>,
    /// The number of complete rows, which is also the index of the current row.
    rows: usize,
    /// For each feature, whether the current row has a value.
    is_set: Vec<bool>,
    /// During respelling, whether each feature was set under its exact name. It is `None` at other times.
    is_set_by_exact_name: Option<Vec<bool>>,
}

impl<'a> Records<'a> {
    /// Allocates room for `capacity` rows.
    pub fn new(model: &'a Model, capacity: usize) -> Self {
        let n_features = model.data.features.len();
        let values = std::iter::repeat_with(|| Value::NULL).take(capacity * n_features).collect();
        let is_set = vec![false; n_features];
        Self { model, names: model.names(), values, rows: 0, is_set, is_set_by_exact_name: None }
    }

    /// Returns the features that a name refers to. A name with no slot may still be a [struct's](Self::has_fields).
    #[inline]
    pub fn slot(&self, name: &str) -> Option<&'a Slot> {
        self.names.slots.get(name)
    }

    /// Returns whether a slot's feature holds maps.
    pub fn is_map(&self, slot: &Slot) -> bool {
        slot.feature.is_some_and(|feature| self.model.data.features[feature].feature_type == FeatureType::Map)
    }

    /// Returns whether the current row still lacks a feature. If it does, the caller should put the row's values again,
    /// under the [model's spelling](Self::model_spelling) of each name. Values that came under exact names are kept.
    pub fn begin_respelling(&mut self) -> bool {
        self.is_set_by_exact_name = self.is_set.contains(&false).then(|| self.is_set.clone());
        self.is_set_by_exact_name.is_some()
    }

    /// After [respelling has begun](Self::begin_respelling), returns the model's name that differs from `name` only in
    /// case or outer spaces. Otherwise it returns `name`.
    #[inline]
    pub fn model_spelling<'name>(&self, name: &'name str) -> &'name str
    where
        'a: 'name,
    {
        self.is_set_by_exact_name.as_ref().and_then(|_| self.names.spelling(name)).unwrap_or(name)
    }

    /// Sets a value in the current row. `is_field` says that the value is a field of a struct. If another value has the
    /// field's whole dotted name, that value wins.
    #[inline]
    pub fn put(&mut self, name: &str, slot: &Slot, value: Value, is_field: bool) -> Result<()> {
        if !slot.positions.is_empty() {
            self.put_positions(name, slot, &value)?;
        }
        slot.feature.map_or(Ok(()), |feature| self.set(feature, value, is_field))
    }

    /// A fast path of [`Self::put`], for a number that goes to one numerical feature. In any other case, it does
    /// nothing and returns false.
    #[inline]
    pub fn put_number(&mut self, slot: &Slot, number: f64) -> bool {
        let Some(feature) = slot.feature.filter(|_| slot.is_number && self.is_set_by_exact_name.is_none()) else {
            return false;
        };
        self.is_set[feature] = true;
        self.values[self.rows * self.is_set.len() + feature] = number.into();
        true
    }

    /// Sets the features of an embedding from the items of a list. A NULL list sets them all to NULL.
    fn put_positions(&mut self, name: &str, slot: &Slot, value: &Value) -> Result<()> {
        let width = slot.positions.len();
        match value.items() {
            Some(items) if items.len() != width => return Err(wrong_embedding_width(name, width, items.len())),
            None if value.feature_type().is_some() => return Ok(()),
            _ => {}
        }
        for &(position, feature) in &slot.positions {
            if let Some(item) = value.items().map_or(Some(value), |items| items.get(position)) {
                self.set(feature, item.clone(), true)?;
            }
        }
        Ok(())
    }

    /// Sets one feature of the current row. With `keeps_existing`, a value that was set earlier is not replaced.
    #[inline]
    fn set(&mut self, feature: usize, value: Value, keeps_existing: bool) -> Result<()> {
        let description = &self.model.data.features[feature];
        if std::mem::replace(&mut self.is_set[feature], true) {
            match &self.is_set_by_exact_name {
                Some(is_set_by_exact_name) if is_set_by_exact_name[feature] => return Ok(()),
                Some(_) => return Err(several_spellings(&description.name)),
                None if keeps_existing => return Ok(()),
                None => {}
            }
        }
        match value.feature_type() {
            Some(feature_type) if feature_type != description.feature_type => {
                return Err(wrong_type(&self.model.data, description, feature_type));
            }
            Some(FeatureType::Tags) => check_tags(&description.name, &value)?,
            _ => {}
        }
        self.values[self.rows * self.is_set.len() + feature] = value;
        Ok(())
    }

    /// Returns the features that are fields of the struct with this name, at any depth.
    fn fields(&self, name: &str) -> &'a [usize] {
        let (features, dotted) = (&self.model.data.features, &self.names.dotted[..]);
        if dotted.is_empty() {
            return dotted;
        }
        let prefix = format!("{name}.");
        let later = &dotted[dotted.partition_point(|&index| features[index].name < prefix)..];
        &later[..later.partition_point(|&index| features[index].name.starts_with(&prefix))]
    }

    /// Returns whether the model needs any field of the struct with this name.
    pub fn has_fields(&self, name: &str) -> bool {
        !self.fields(name).is_empty()
    }

    /// Sets every field of a struct to NULL in the current row.
    pub fn put_null_struct(&mut self, name: &str) {
        self.fields(name).iter().for_each(|&feature| self.is_set[feature] = true);
    }

    /// Ends the current row. Returns an error if the row lacks a feature.
    pub fn end_row(&mut self) -> Result<()> {
        if let Some(feature) = self.is_set.iter().position(|is_set| !is_set) {
            let name = shorten(&self.model.data.features[feature].name);
            return Err(error!(
                Data,
                "the model needs the feature '{name}', which the row lacks. If its value is unknown, give it as null."
            ));
        }
        self.is_set.fill(false);
        self.is_set_by_exact_name = None;
        self.rows += 1;
        Ok(())
    }

    /// Returns the number of complete rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn inputs(&self) -> ScoringInputs<'_> {
        let n_features = self.is_set.len();
        ScoringInputs::new(
            self.model,
            (0..n_features)
                .map(|feature| FeatureInput::Values { values: &self.values[feature..], stride: n_features })
                .collect(),
        )
    }
}

#[cold]
fn several_spellings(name: &str) -> Error {
    let name = shorten(name);
    error!(
        Data,
        "the model needs the feature '{name}', which the row spells in several other ways. Give it that very name."
    )
}

fn check_tags(name: &str, list: &Value) -> Result<()> {
    let is_tag = |item: &Value| item.feature_type().is_none() || item.tag().is_some();
    let items = list.items().unwrap_or_default();
    ensure!(items.iter().all(is_tag), Data, "feature '{name}' holds tags, so its list may hold only text or integers.");
    Ok(())
}
