//! Rows that come as named values, such as the fields of a request, matched to a model's features.

use std::sync::OnceLock;

use foldhash::HashMap;
use gbm_base::data::{FeatureType, Input, Value, folded};
use gbm_base::error::shortened;
use gbm_base::{Error, Result, ensure, error};

use super::Inputs;
use super::frame::{wrong_family, wrong_width};
use crate::Model;
use crate::model::ModelData;

/// What each name stands for in one model.
#[derive(Debug, Default)]
pub(super) struct Names {
    slots: HashMap<Box<str>, Slot>,
    /// The features that may be fields of a struct, in the order of their names.
    dotted: Vec<usize>,
    /// The [folded] name of each slot and struct, with its true spelling. `None` where several names fold alike.
    spellings: OnceLock<HashMap<String, Option<Box<str>>>>,
}

/// The features that one name stands for.
#[derive(Debug, Default)]
pub struct Slot {
    own: Option<usize>,
    /// Whether it is one feature, which holds numbers.
    is_number: bool,
    /// If it is an embedding: each position, and the feature that it is.
    positions: Vec<(usize, usize)>,
}

impl Names {
    pub fn new(data: &ModelData) -> Self {
        let mut names = Self::default();
        for (index, feature) in data.features.iter().enumerate() {
            names.slots.entry(feature.name.as_str().into()).or_default().own = Some(index);
            if let Some((embedding, position)) = feature.name.strip_suffix(']').and_then(|name| name.rsplit_once('['))
                && let Ok(position) = position.parse()
            {
                names.slots.entry(embedding.into()).or_default().positions.push((position, index));
            }
            names.dotted.extend(feature.name.contains('.').then_some(index));
        }
        for slot in names.slots.values_mut().filter(|slot| slot.positions.is_empty()) {
            slot.is_number = slot.own.is_some_and(|own| data.features[own].feature_type == FeatureType::Number);
        }
        names.dotted.sort_by_key(|&index| &data.features[index].name);
        names
    }

    /// The model's one name that differs from `name` at most in case or outer spaces.
    pub fn spelling(&self, name: &str) -> Option<&str> {
        let spellings = self.spellings.get_or_init(|| {
            let mut spellings = HashMap::default();
            for slot in self.slots.keys() {
                for name in slot.match_indices('.').map(|(end, _)| &slot[..end]).chain([&**slot]) {
                    let known: &mut Option<Box<str>> =
                        spellings.entry(folded(name)).or_insert_with(|| Some(name.into()));
                    known.take_if(|known| **known != *name);
                }
            }
            spellings
        });
        spellings.get(&folded(name))?.as_deref()
    }
}

/// Rows for one model, given a value at a time.
pub struct Records<'a> {
    model: &'a Model,
    names: &'a Names,
    /// Row after row, one for each feature.
    values: Vec<Value>,
    /// Those that are complete.
    rows: usize,
    /// The features that the next has been given.
    is_given: Vec<bool>,
    /// While a row is read again for respelled names: the features that it gave under their exact names.
    is_given_exactly: Option<Vec<bool>>,
}

impl<'a> Records<'a> {
    /// With room for so many rows.
    pub fn new(model: &'a Model, rows: usize) -> Self {
        let width = model.data.features.len();
        let values = std::iter::repeat_with(|| Value::NULL).take(rows * width).collect();
        Self { model, names: model.names(), values, rows: 0, is_given: vec![false; width], is_given_exactly: None }
    }

    /// `None` for a name that the model has no use for, unless it is a struct's.
    #[inline]
    pub fn slot(&self, name: &str) -> Option<&'a Slot> {
        self.names.slots.get(name)
    }

    /// Whether the next row still lacks a feature. If so, give its values again, under each name's
    /// [spelling in the model](Self::model_spelling). A value that came under its exact name stays.
    pub fn begin_respelling(&mut self) -> bool {
        self.is_given_exactly = self.is_given.contains(&false).then(|| self.is_given.clone());
        self.is_given_exactly.is_some()
    }

    /// Once [respelling has begun](Self::begin_respelling), the model's name that differs from `name` only in case or
    /// outer spaces. Otherwise `name` itself.
    #[inline]
    pub fn model_spelling<'name>(&self, name: &'name str) -> &'name str
    where
        'a: 'name,
    {
        self.is_given_exactly.as_ref().and_then(|_| self.names.spelling(name)).unwrap_or(name)
    }

    /// Gives the next row a value. A field of a struct gives way to a value that has its whole name.
    #[inline]
    pub fn put(&mut self, name: &str, slot: &Slot, value: Value, is_field: bool) -> Result<()> {
        if !slot.positions.is_empty() {
            self.put_positions(name, slot, &value)?;
        }
        slot.own.map_or(Ok(()), |feature| self.set(feature, value, is_field))
    }

    /// A shortcut through [`Self::put`] for the commonest case. It is false, and does nothing, in any other.
    #[inline]
    pub fn put_number(&mut self, slot: &Slot, number: f64) -> bool {
        let Some(feature) = slot.own.filter(|_| slot.is_number && self.is_given_exactly.is_none()) else {
            return false;
        };
        self.is_given[feature] = true;
        self.values[self.rows * self.is_given.len() + feature] = number.into();
        true
    }

    fn put_positions(&mut self, name: &str, slot: &Slot, value: &Value) -> Result<()> {
        let width = slot.positions.len();
        match value.items() {
            Some(items) if items.len() != width => return Err(wrong_width(name, width, items.len())),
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

    #[inline]
    fn set(&mut self, feature: usize, value: Value, gives_way: bool) -> Result<()> {
        let declared = &self.model.data.features[feature];
        if std::mem::replace(&mut self.is_given[feature], true) {
            match &self.is_given_exactly {
                Some(is_given_exactly) if is_given_exactly[feature] => return Ok(()),
                Some(_) => return Err(several_spellings(&declared.name)),
                None if gives_way => return Ok(()),
                None => {}
            }
        }
        match value.feature_type() {
            Some(feature_type) if feature_type != declared.feature_type => {
                return Err(wrong_family(&self.model.data, declared, feature_type));
            }
            Some(FeatureType::Tags) => check_tags(&declared.name, &value)?,
            _ => {}
        }
        self.values[self.rows * self.is_given.len() + feature] = value;
        Ok(())
    }

    /// The features that are fields of a struct with this name, at any depth.
    fn fields(&self, name: &str) -> &'a [usize] {
        let (features, dotted) = (&self.model.data.features, &self.names.dotted[..]);
        if dotted.is_empty() {
            return dotted;
        }
        let prefix = format!("{name}.");
        let later = &dotted[dotted.partition_point(|&index| features[index].name < prefix)..];
        &later[..later.partition_point(|&index| features[index].name.starts_with(&prefix))]
    }

    /// Whether the model needs any field of a struct with this name.
    pub fn has_fields(&self, name: &str) -> bool {
        !self.fields(name).is_empty()
    }

    /// Gives the next row a struct that is NULL, and so are its fields.
    pub fn put_null_struct(&mut self, name: &str) {
        self.fields(name).iter().for_each(|&feature| self.is_given[feature] = true);
    }

    /// Ends a row, which must have been given every feature.
    pub fn end_row(&mut self) -> Result<()> {
        if let Some(feature) = self.is_given.iter().position(|is_given| !is_given) {
            let name = shortened(&self.model.data.features[feature].name);
            return Err(error!(
                Data,
                "the model needs the feature '{name}', which the row lacks. If its value is unknown, give it as null."
            ));
        }
        self.is_given.fill(false);
        self.is_given_exactly = None;
        self.rows += 1;
        Ok(())
    }

    /// The complete rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn inputs(&self) -> Inputs<'_> {
        let width = self.is_given.len();
        Inputs::new(self.model, (0..width).map(|feature| Input::Values(&self.values[feature..], width)).collect())
    }
}

#[cold]
fn several_spellings(name: &str) -> Error {
    let name = shortened(name);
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
