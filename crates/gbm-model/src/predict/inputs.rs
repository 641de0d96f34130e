//! Reads a model's features as the numbers that its splits route.

use std::collections::BTreeMap;

use gbm_base::data::{Input, MISSING, Rows, Source, TokenSets};
use gbm_base::error::shortened;
use gbm_base::{Result, error};

use crate::Model;
use crate::model::describe::text_of;
use crate::options::Settings;
use crate::options::declared::UNSEEN;

/// A model with the values of each of its features.
pub struct Inputs<'a> {
    pub model: &'a Model,
    sources: Vec<Input<'a>>,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(model: &'a Model, sources: Vec<Input<'a>>) -> Self {
        Self { model, sources }
    }

    pub fn input(&self, feature: usize) -> Input<'a> {
        self.sources[feature]
    }

    /// The same, but for the values of one feature.
    pub fn with(&self, feature: usize, input: Input<'a>) -> Self {
        let mut sources = self.sources.clone();
        sources[feature] = input;
        Self { sources, ..*self }
    }

    /// Refuses a category that training never saw, if the options ask for that.
    pub fn check_unseen(&self, settings: &Settings, rows: &Rows) -> Result<()> {
        if settings.text(UNSEEN) != Some("error") {
            return Ok(());
        }
        for (index, (feature, input)) in self.model.data.features.iter().zip(&self.sources).enumerate() {
            // A feature that no split uses may have had its categories dropped.
            let is_listed = feature.lists_all_seen || feature.categories.as_ref().is_some_and(|own| own.len() > 0);
            let lookup = self.model.lookup(index).filter(|_| is_listed);
            let Some(row) = lookup.and_then(|lookup| input.unknown(lookup, rows).next()) else { continue };
            let (name, value) = (shortened(&feature.name), shortened(&text_of(&input.value(row)).unwrap_or_default()));
            let fault = match feature.lists_all_seen {
                true => "training never saw. Mend the value",
                false => "the model does not list, though it may not list all that training saw. Train it again",
            };
            return Err(error!(
                Data,
                "feature '{name}' holds '{value}', which {fault}, or leave out the option 'unseen' to score it as missing."
            ));
        }
        Ok(())
    }

    /// The inputs of the model of the errors' scale, whose last feature is the `prediction`.
    pub fn of_scale<'b>(&self, scale: &'b Model, prediction: &'b Source<'b>) -> Inputs<'b>
    where
        'a: 'b,
    {
        let features = self.model.scale_features.iter().map(|&place| self.sources[place]);
        let sources = features.chain([Input::Column(prediction)]).collect();
        Inputs { model: scale, sources }
    }

    /// The terms on some rows of free text or tags.
    pub fn bags(&self, feature: usize, rows: &Rows) -> TokenSets {
        self.sources[feature].bags(self.model.data.features[feature].feature_type, self.model.vocabulary(feature), rows)
    }

    /// Gives what writes any of the model's [inputs](crate::model::ModelData::inputs) on some rows.
    pub fn reader(&self, rows: &Rows) -> impl FnMut(usize, &mut [f64]) {
        let (data, mut read) = (&self.model.data, BTreeMap::new());
        move |input, out| match input.checked_sub(data.features.len()).map(|at| &data.encodings[at]) {
            None if !data.features[input].is_bag() => self.fill(input, rows, out),
            Some(encoding) if encoding.rule.is_some() => {
                let feature = encoding.feature as usize;
                let bags = read.entry(feature).or_insert_with(|| self.bags(feature, rows));
                out.iter_mut().enumerate().for_each(|(row, slot)| *slot = encoding.of_bag(bags.get(row)));
            }
            _ => out.fill(f64::NAN),
        }
    }

    /// Writes the values that splits route: numbers, or a category's code, or NaN for missing.
    pub fn fill(&self, feature: usize, rows: &Rows, out: &mut [f64]) {
        let declared = &self.model.data.features[feature];
        if declared.categories.is_some() {
            let mut codes = vec![0; out.len()];
            self.fill_codes(feature, rows, &mut codes);
            for (slot, code) in out.iter_mut().zip(codes) {
                *slot = if code == MISSING { f64::NAN } else { code.into() };
            }
            return;
        }
        self.sources[feature].fill(rows, out);
        if declared.zero_is_missing {
            out.iter_mut().filter(|value| value.abs() <= f64::from(1e-35_f32)).for_each(|value| *value = f64::NAN);
        }
    }

    /// Writes the codes of a categorical feature.
    pub fn fill_codes(&self, feature: usize, rows: &Rows, out: &mut [u32]) {
        match self.model.lookup(feature) {
            Some(lookup) => self.sources[feature].fill_codes(lookup, rows, out),
            None => out.fill(MISSING),
        }
    }
}
