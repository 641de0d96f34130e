//! Reads a model's features as the numbers that its splits route.

use std::collections::BTreeMap;

use gbm_base::data::{ColumnReader, FeatureInput, MISSING_CODE, Rows, TokenSets};
use gbm_base::error::shorten;
use gbm_base::{Result, error};

use super::model::ScaleModel;
use crate::Model;
use crate::model::describe::format_value;
use crate::model::{Encoding, EncodingRule, Feature, Regions, Tree};
use crate::options::CheckedOptions;
use crate::options::declared::UNSEEN;

/// A model, together with a source of values for each of its features.
pub struct ScoringInputs<'a> {
    pub model: &'a Model,
    feature_inputs: Vec<FeatureInput<'a>>,
}

impl<'a> ScoringInputs<'a> {
    pub(super) fn new(model: &'a Model, feature_inputs: Vec<FeatureInput<'a>>) -> Self {
        Self { model, feature_inputs }
    }

    /// Returns the source of one feature's values.
    pub fn input(&self, feature: usize) -> FeatureInput<'a> {
        self.feature_inputs[feature]
    }

    /// Returns a copy in which one feature has another source.
    pub fn with_input(&self, feature: usize, input: FeatureInput<'a>) -> Self {
        let mut feature_inputs = self.feature_inputs.clone();
        feature_inputs[feature] = input;
        Self { feature_inputs, ..*self }
    }

    /// If the option `unseen` is `error`, returns an error for the first category that the model does not list.
    pub fn check_unseen(&self, options: &CheckedOptions, rows: &Rows) -> Result<()> {
        if options.text(UNSEEN) != Some("error") {
            return Ok(());
        }
        for (index, (feature, input)) in self.model.data.features.iter().zip(&self.feature_inputs).enumerate() {
            // A feature that no split uses may have had its categories dropped.
            let has_categories = feature.categories.as_ref().is_some_and(|categories| categories.len() > 0);
            let lookup = self.model.lookup(index).filter(|_| feature.lists_all_seen || has_categories);
            let Some(row) = lookup.and_then(|lookup| input.unseen_category_rows(lookup, rows).next()) else { continue };
            let (name, value) = (shorten(&feature.name), shorten(&format_value(&input.value(row)).unwrap_or_default()));
            let problem = match feature.lists_all_seen {
                true => "training never saw. Mend the value",
                false => "the model does not list, though it may not list all that training saw. Train it again",
            };
            return Err(error!(
                Data,
                "feature '{name}' holds '{value}', which {problem}, or leave out the option 'unseen' to score it as missing."
            ));
        }
        Ok(())
    }

    /// Returns the inputs of the scale model: some of these features, followed by the main model's `prediction`.
    pub fn for_scale_model<'b>(
        &self,
        scale_model: &'b ScaleModel,
        prediction: &'b ColumnReader<'b>,
    ) -> ScoringInputs<'b>
    where
        'a: 'b,
    {
        let features = scale_model.features.iter().map(|&feature| self.feature_inputs[feature]);
        let feature_inputs = features.chain([FeatureInput::Column(prediction)]).collect();
        ScoringInputs { model: &scale_model.model, feature_inputs }
    }

    /// Returns, for each of `rows`, the index of its calibration among the model's.
    pub fn find_regions(&self, rows: &Rows) -> Vec<usize> {
        match &self.model.data.regions {
            Some(Regions { tree, .. }) => {
                self.leaf_values(tree, rows).into_iter().map(|index| index as usize).collect()
            }
            None => vec![0; rows.len()],
        }
    }

    /// Returns the value of each row's leaf, in a small tree whose splits read the features themselves.
    pub(super) fn leaf_values(&self, tree: &Tree, rows: &Rows) -> Vec<f64> {
        let mut values = BTreeMap::new();
        for split in &tree.splits {
            values.entry(split.feature).or_insert_with(|| {
                let mut column = vec![0.0; rows.len()];
                self.fill(split.feature as usize, rows, &mut column);
                column
            });
        }
        let find_leaf = |row: usize| tree.find_leaf(|split| values[&split.feature][row], &self.model.data.encodings);
        (0..rows.len()).map(|row| tree.leaves[find_leaf(row)].value).collect()
    }

    /// Returns the tokens on each of `rows`, for a feature that is free text or tags.
    pub fn token_sets(&self, feature: usize, rows: &Rows) -> TokenSets {
        self.feature_inputs[feature].token_sets(
            self.model.data.features[feature].feature_type,
            self.model.vocabulary(feature),
            rows,
        )
    }

    /// Returns a function that writes one of the model's [inputs](crate::model::ModelData::n_inputs) on each of `rows`.
    /// The function tokenises a feature only once, however many encodings the feature has.
    pub fn reader(&self, rows: &Rows) -> impl FnMut(usize, &mut [f64]) {
        let (data, mut tokenised) = (&self.model.data, BTreeMap::new());
        move |input, out| {
            let encoding = input.checked_sub(data.features.len()).map(|index| &data.encodings[index]);
            match encoding {
                None if !data.features[input].has_tokens() => self.fill(input, rows, out),
                Some(&Encoding { feature, rule: EncodingRule::Pair { operator, second } }) => {
                    let mut seconds = vec![0.0; out.len()];
                    self.fill(feature as usize, rows, out);
                    self.fill(second as usize, rows, &mut seconds);
                    out.iter_mut().zip(seconds).for_each(|(value, second)| *value = operator.apply(*value, second));
                }
                Some(encoding) if encoding.is_input() => {
                    let feature = encoding.feature as usize;
                    let token_sets = tokenised.entry(feature).or_insert_with(|| self.token_sets(feature, rows));
                    out.iter_mut()
                        .enumerate()
                        .for_each(|(row, value)| *value = encoding.encode_tokens(token_sets.get(row)));
                }
                // No split reads this input.
                _ => out.fill(f64::NAN),
            }
        }
    }

    /// Writes one feature's value on each of `rows`: a number, a category's code, or NaN for a missing value.
    pub fn fill(&self, feature: usize, rows: &Rows, out: &mut [f64]) {
        let description = &self.model.data.features[feature];
        if description.categories.is_some() {
            let mut codes = vec![0; out.len()];
            self.fill_codes(feature, rows, &mut codes);
            for (value, code) in out.iter_mut().zip(codes) {
                *value = if code == MISSING_CODE { f64::NAN } else { code.into() };
            }
            return;
        }
        self.feature_inputs[feature].fill(rows, out);
        if description.zero_is_missing {
            out.iter_mut().filter(|value| value.abs() <= Feature::ZERO_THRESHOLD).for_each(|value| *value = f64::NAN);
        }
    }

    /// Writes a categorical feature's code on each of `rows`. Missing and unlisted values get [`MISSING_CODE`].
    pub fn fill_codes(&self, feature: usize, rows: &Rows, out: &mut [u32]) {
        match self.model.lookup(feature) {
            Some(lookup) => self.feature_inputs[feature].fill_codes(lookup, rows, out),
            None => out.fill(MISSING_CODE),
        }
    }
}
