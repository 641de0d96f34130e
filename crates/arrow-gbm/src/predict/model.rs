//! A model that is ready to score: its checked data, and the tables that prediction builds from that on first use.

use std::fmt;
use std::sync::OnceLock;

use super::plan::Plan;
use crate::Result;
use crate::data::Lookup;
use crate::model::{ModelData, validate};

/// A trained or imported model. It is self-contained, and valid by construction.
#[derive(Debug)]
pub struct Model {
    pub(crate) data: ModelData,
    lookups: OnceLock<Vec<Option<Lookup>>>,
    /// The trees arranged for block prediction, once a batch is large enough to need them.
    plan: OnceLock<Option<Plan>>,
}

impl Model {
    /// Checks the data, so that no later use can loop or read out of bounds.
    pub(crate) fn new(data: ModelData) -> Result<Self> {
        validate::check(&data)?;
        Ok(Self { data, lookups: OnceLock::new(), plan: OnceLock::new() })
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

    /// The code finder of a categorical feature.
    pub(crate) fn lookup(&self, feature: usize) -> Option<&Lookup> {
        let build = || self.data.features.iter().map(|f| f.categories.as_ref().map(Lookup::new)).collect();
        self.lookups.get_or_init(build)[feature].as_ref()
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
