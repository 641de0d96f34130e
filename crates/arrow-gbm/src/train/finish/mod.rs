//! Makes the model from the runs, with its summary of what training saw and chose.

mod join;

use join::{TreeSet, join};
use serde_json::{Value, json};

use super::boost::Run;
use super::input::Prepared;
use super::params::Params;
use crate::data::Dataset;
use crate::model::{Calibration, ModelData, Round, TrainingSummary};
use crate::options::OptionSpec;
use crate::options::declared::*;
use crate::predict::{self, Frame};
use crate::{Model, Result};

/// The most holdout errors that a model keeps. Coverage can then be met to a tenth of a point.
const KEPT_ERRORS: usize = 1_000;

pub(super) struct Finisher<'a> {
    pub prepared: &'a Prepared<'a>,
    pub params: &'a Params,
    pub rows: usize,
    pub notes: Vec<String>,
}

impl Finisher<'_> {
    /// The history and the validation loss are those of the `first` run, and the trees those of the last.
    pub fn model(self, first: Run, validation: Option<&Dataset>, refit: Option<Run>) -> Result<Model> {
        let (prepared, last) = (self.prepared, refit.as_ref().unwrap_or(&first));
        let calibration = match validation.filter(|_| prepared.task.objective.predicts_the_target()) {
            Some(validation) => Some(self.calibrate(&Model::new(self.data(&first))?, validation)?),
            None => None,
        };
        let mut history = Vec::new();
        if let Some(init) = prepared.job.init {
            history.clone_from(&init.data.summary.history);
            history.resize(init.data.rounds(), Round { train_loss: None, validation_loss: None });
        }
        history.extend(&first.losses[1..]);
        let mut notes = self.notes.clone();
        for note in first.notes.iter().chain(&last.notes) {
            if !notes.contains(note) {
                notes.push(note.clone());
            }
        }
        let summary = TrainingSummary {
            rows: Some(self.rows as u64),
            skipped_rows: Some(prepared.skipped as u64),
            train_loss: last.losses[last.rounds()].train_loss,
            validation_loss: first.losses[first.rounds()].validation_loss,
            options: self.options(last.rounds()).to_string(),
            notes,
            history,
        };
        Model::new(ModelData { summary, calibration, ..self.data(last) })
    }

    fn data(&self, run: &Run) -> ModelData {
        let Prepared { job, task, .. } = self.prepared;
        let new = TreeSet { features: &run.mapper.features, encodings: &run.mapper.encodings, trees: &run.trees };
        let sets: Vec<TreeSet> = job.init.map(|init| TreeSet::from(&init.data)).into_iter().chain([new]).collect();
        let (features, encodings, trees) = join(&sets);
        ModelData {
            features,
            objective: task.objective.clone(),
            labels: task.labels.clone(),
            needs_offset: job.settings.has(OFFSET),
            base: run.base.clone(),
            encodings,
            trees,
            forest: job.init.map(|init| init.data.forest.clone()).unwrap_or_default(),
            calibration: None,
            summary: TrainingSummary::default(),
        }
    }

    /// How far each validation target lies outside its prediction, or outside the span of its quantiles.
    fn calibrate(&self, model: &Model, validation: &Dataset) -> Result<Calibration> {
        let (data, frame) = (&model.data, Frame::new(self.prepared.job.features)?);
        let predictions = predict::of_dataset(&frame.inputs(model)?, validation);
        let error = |(row, target): (&[f64], &f64)| (row[0] - target).max(target - row[row.len() - 1]) + 0.0;
        let mut errors: Vec<f64> = predictions.chunks(data.width()).zip(&validation.target).map(error).collect();
        errors.sort_unstable_by(f64::total_cmp);
        let (rows, kept) = (errors.len(), errors.len().min(KEPT_ERRORS));
        Ok(Calibration {
            rows: rows as u64,
            errors: (1..=kept).map(|i| errors[(i * rows).div_ceil(kept) - 1]).collect(),
        })
    }

    /// Every option that shaped the model, but for the columns and `init_model`.
    fn options(&self, rounds: usize) -> Value {
        let (task, mut options) = (&self.prepared.task, self.params.options.clone());
        let mut set = |option: &OptionSpec, value| options.insert(option.name().into(), value);
        set(OBJECTIVE, json!(task.objective.name()));
        set(N_TREES, json!(rounds));
        if !task.labels.is_empty() {
            set(LABELS, json!(task.labels));
        }
        match (PARAMETERS.iter().find(|(owner, ..)| *owner == task.objective.name()), task.objective.parameters()) {
            (None, _) | (_, []) => None,
            (Some((_, option, _)), [number]) if !option.takes_list() => set(option, json!(number)),
            (Some((_, option, _)), numbers) => set(option, json!(numbers)),
        };
        options.sort_keys();
        options.into()
    }
}
