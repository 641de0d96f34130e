//! Makes the model from the runs, with its summary of what training saw and chose.

mod interleave;
mod join;

use gbm_base::Result;
use gbm_model::Model;
use gbm_model::model::{ModelData, Round, TrainingSummary};
use gbm_model::options::OptionSpec;
use gbm_model::options::declared::*;
use interleave::interleave;
use join::{TreeSet, join};
use serde_json::{Value, json};

use crate::fit::Fit;
use crate::input::BinnedDataset;

impl Fit<'_> {
    pub fn model(mut self, prepared: &BinnedDataset) -> Result<Model> {
        let BinnedDataset { job, task, mapper, skipped, repeated_values, .. } = prepared;
        let mut history = Vec::new();
        if let Some(init) = job.init {
            history.clone_from(&init.data.summary.history);
            history.resize(init.data.rounds(), Round { train_loss: None, validation_loss: None });
        }
        history.extend(&self.report.history);

        let calibration = self.calibration(prepared)?;
        let summary = TrainingSummary {
            rows: Some(self.rows as u64),
            skipped_rows: Some(*skipped as u64),
            train_loss: self.ensemble.train_loss,
            validation_loss: self.report.validation_loss,
            options: self.options(&task.labels, self.ensemble.rounds()).to_string(),
            notes: self.notes,
            history,
            distributions: prepared.distributions.clone(),
        };
        let (encodings, trees) = interleave(&mut self.ensemble, task.outputs);
        let new = TreeSet { features: &mapper.features, encodings: &encodings, trees: &trees, repeated_values };
        let sets: Vec<TreeSet> = job.init.map(|init| TreeSet::from(&init.data)).into_iter().chain([new]).collect();
        let (features, encodings, trees) = join(&sets);
        let exposure = self.ensemble.exposure.as_ref().map(|own| own.or_held_out(self.report.exposure.as_ref()));
        Model::new(ModelData {
            features,
            objective: self.goal.objective,
            labels: task.labels.clone(),
            label_type: task.label_type,
            is_inferred_classifier: task.is_inferred_classifier,
            needs_offset: job.settings.has(OFFSET),
            needs_exposure: job.settings.has(EXPOSURE),
            base: self.ensemble.members[0].1.base.clone(),
            encodings,
            trees,
            forest: job.init.map(|init| init.data.forest.clone()).unwrap_or_default(),
            calibration,
            baseline: exposure.map(|exposure| exposure.baseline(&prepared.slots)),
            summary,
        })
    }

    /// Every option that shaped the model, but for the columns and `init_model`.
    fn options(&self, labels: &[String], rounds: usize) -> Value {
        let (objective, mut options) = (&self.goal.objective, self.report.params.options.clone());
        let mut set = |option: &OptionSpec, value| options.insert(option.name().into(), value);
        match objective.formula() {
            Some(formula) => set(FORMULA, json!(formula.text)).and(set(FORMULA_LINK, json!(formula.link.name()))),
            None => set(OBJECTIVE, json!(objective.name())),
        };
        set(N_TREES, json!(rounds));
        if !labels.is_empty() {
            set(LABELS, json!(labels));
        }
        match (PARAMETERS.iter().find(|(owner, ..)| *owner == objective.name()), objective.parameters()) {
            (None, _) | (_, []) => None,
            (Some((_, option, _)), [number]) if !option.takes_list() => set(option, json!(number)),
            (Some((_, option, _)), numbers) => set(option, json!(numbers)),
        };
        options.sort_keys();
        options.into()
    }
}
