//! A model that is ready to score: its checked data, and the tables that prediction builds from that on first use.

use std::fmt;
use std::sync::OnceLock;

use gbm_base::Result;
use gbm_base::data::{Lookup, Vocabulary};

use super::expectation::Expectation;
use super::lanes::Lanes;
use super::plan::Plan;
use super::records::Names;
use crate::model::{Feature, ModelData, validate};

/// A trained or imported model. It is self-contained, and valid by construction.
#[derive(Debug)]
pub struct Model {
    pub data: ModelData,
    lookups: OnceLock<Vec<Option<Lookup>>>,
    /// The trees arranged for block prediction, once a batch is large enough to need them.
    plan: OnceLock<Option<Plan>>,
    /// The same for walking, once there is a batch too small for that.
    lanes: OnceLock<Lanes>,
    vocabularies: OnceLock<Vec<Vocabulary>>,
    names: OnceLock<Names>,
    expectations: OnceLock<Vec<Expectation>>,
    /// The calibration's model of the errors' scale.
    pub scale: Option<Box<Model>>,
    /// The place in this model of each of the scale's features but its last, which is the prediction.
    pub(super) scale_features: Vec<usize>,
}

impl Model {
    /// Checks the data, so that no later use can loop or read out of bounds.
    pub fn new(data: ModelData) -> Result<Self> {
        validate::check(&data)?;
        let scale = data.calibration.as_ref().and_then(|calibration| calibration.scale.clone());
        let scale = scale.map(|scale| Self::new(*scale).map(Box::new)).transpose()?;
        let mut scale_features = Vec::new();
        if let Some((_, shared)) = scale.as_ref().and_then(|scale| scale.data.features.split_last()) {
            let places = data.feature_places();
            scale_features.extend(shared.iter().map(|feature| places[feature.name.as_str()]));
        }
        let (lookups, plan, lanes, vocabularies, names, expectations) = Default::default();
        Ok(Self { data, lookups, plan, lanes, vocabularies, names, expectations, scale, scale_features })
    }

    /// What training or an import found that its user might otherwise miss. A sound model has none.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        // An imported model's first note only names its source.
        let summary = &self.data.summary;
        summary.notes.iter().skip(usize::from(summary.is_imported())).map(String::as_str)
    }

    /// `None` for trees too large for block prediction.
    pub(super) fn plan(&self) -> Option<&Plan> {
        self.plan.get_or_init(|| Plan::new(&self.data)).as_ref()
    }

    pub(super) fn lanes(&self) -> &Lanes {
        self.lanes.get_or_init(|| Lanes::new(&self.data))
    }

    pub(super) fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::new(&self.data))
    }

    /// What the values of each feature that splits use should look like.
    pub(super) fn expectations(&self) -> &[Expectation] {
        self.expectations.get_or_init(|| Expectation::of_used_features(&self.data))
    }

    /// The code finder of a categorical feature.
    pub fn lookup(&self, feature: usize) -> Option<&Lookup> {
        let lookup = |own: &Feature| own.categories.as_ref().filter(|_| !own.is_bag()).map(Lookup::new);
        self.lookups.get_or_init(|| self.data.features.iter().map(lookup).collect())[feature].as_ref()
    }

    /// The code finder of free text or tags.
    pub(super) fn vocabulary(&self, feature: usize) -> &Vocabulary {
        let vocabulary =
            |own: &Feature| own.categories.as_ref().filter(|_| own.is_bag()).map(Vocabulary::new).unwrap_or_default();
        &self.vocabularies.get_or_init(|| self.data.features.iter().map(vocabulary).collect())[feature]
    }
}

/// One line, such as `gbm model: log_loss, 100 rounds, 10 features`.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let data = &self.data;
        let (rounds, features) = (counted(data.rounds(), "round"), counted(data.features.len(), "feature"));
        write!(f, "gbm model: {}, {rounds}, {features}", data.objective.name())
    }
}
