//! A model that is ready to predict: its checked data, and the tables that prediction builds from the data on first
//! use.

use std::fmt;
use std::sync::OnceLock;

use gbm_base::Result;
use gbm_base::data::{CategoryLookup, Vocabulary};

use super::block_plan::BlockPlan;
use super::expectation::Expectation;
use super::names::NameIndex;
use super::walk_plan::WalkPlan;
use crate::model::describe::accuracy_sentence;
use crate::model::{Feature, ModelData, validate};

/// A trained or imported model. It is self-contained, and valid by construction.
#[derive(Debug)]
pub struct Model {
    pub data: ModelData,
    lookups: OnceLock<Vec<Option<CategoryLookup>>>,
    block_plan: OnceLock<Option<BlockPlan>>,
    walk_plan: OnceLock<WalkPlan>,
    vocabularies: OnceLock<Vec<Vocabulary>>,
    names: OnceLock<NameIndex>,
    expectations: OnceLock<Vec<Expectation>>,
    /// The scale model of each of the [calibrations](ModelData::calibrations).
    pub scale_models: Vec<Option<ScaleModel>>,
    /// The size of the bytes that the model was read from.
    pub(crate) stored_bytes: Option<usize>,
}

/// A calibration's scale model, ready to predict.
#[derive(Debug)]
pub struct ScaleModel {
    pub model: Model,
    /// The index in the main model of each of its features, except for the last, which is the prediction.
    pub(super) features: Vec<usize>,
}

impl Model {
    /// Checks the data, so that no later use of the model can loop forever or read out of bounds.
    pub fn try_new(data: ModelData) -> Result<Self> {
        validate::check(&data)?;
        let prepare = |scale_data: &ModelData| {
            let indices = data.feature_indices();
            let shared_features = &scale_data.features[..scale_data.features.len() - 1];
            let features = shared_features.iter().map(|feature| indices[feature.name.as_str()]).collect();
            Ok(ScaleModel { model: Self::try_new(scale_data.clone())?, features })
        };
        let scale_models = data
            .calibrations()
            .map(|calibration| calibration.scale_model.as_deref().map(prepare).transpose())
            .collect::<Result<_>>()?;
        Ok(Self {
            data,
            lookups: OnceLock::new(),
            block_plan: OnceLock::new(),
            walk_plan: OnceLock::new(),
            vocabularies: OnceLock::new(),
            names: OnceLock::new(),
            expectations: OnceLock::new(),
            scale_models,
            stored_bytes: None,
        })
    }

    /// Returns the notes about possible problems that training or the import found. A healthy model has none.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        // An imported model's first note only names its source.
        let summary = &self.data.summary;
        summary.notes.iter().skip(usize::from(summary.is_imported())).map(String::as_str)
    }

    /// Returns the plan of the block kernel, or `None` if the model has no trees or they are too large for that kernel.
    pub(super) fn block_plan(&self) -> Option<&BlockPlan> {
        self.block_plan.get_or_init(|| BlockPlan::build(&self.data)).as_ref()
    }

    pub(super) fn walk_plan(&self) -> &WalkPlan {
        self.walk_plan.get_or_init(|| WalkPlan::build(&self.data))
    }

    pub(super) fn names(&self) -> &NameIndex {
        self.names.get_or_init(|| NameIndex::build(&self.data))
    }

    /// Returns what the input checks expect of each feature that they watch.
    pub(super) fn expectations(&self) -> &[Expectation] {
        self.expectations.get_or_init(|| Expectation::for_used_features(&self.data))
    }

    /// Returns the table from a categorical feature's values to their codes. Other features have `None`.
    pub fn lookup(&self, feature: usize) -> Option<&CategoryLookup> {
        let lookup =
            |feature: &Feature| feature.categories.as_ref().filter(|_| !feature.has_tokens()).map(CategoryLookup::new);
        self.lookups.get_or_init(|| self.data.features.iter().map(lookup).collect())[feature].as_ref()
    }

    /// Returns the table from a feature's words or tags to their codes. It is empty for other features.
    pub(super) fn vocabulary(&self, feature: usize) -> &Vocabulary {
        let vocabulary = |feature: &Feature| {
            let tokens = feature.categories.as_ref().filter(|_| feature.has_tokens());
            tokens.map(Vocabulary::new).unwrap_or_default()
        };
        &self.vocabularies.get_or_init(|| self.data.features.iter().map(vocabulary).collect())[feature]
    }
}

/// Formats the model as one line, such as `gbm model: log_loss, 100 rounds, 10 features`. A sentence on its
/// validation loss follows, if it has one.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let data = &self.data;
        let (rounds, features) = (counted(data.n_rounds(), "round"), counted(data.features.len(), "feature"));
        write!(f, "gbm model: {}, {rounds}, {features}", data.objective.name())?;
        accuracy_sentence(data).map_or(Ok(()), |sentence| write!(f, ". {sentence}"))
    }
}
