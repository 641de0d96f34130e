//! Makes the model from the runs, with its summary of what training saw and chose.

mod join;

use join::{TreeSet, join};
use serde_json::{Value, json};

use super::fit::Fit;
use super::input::Prepared;
use crate::metric::Predicted;
use crate::model::{Calibration, ModelData, Round, TrainingSummary};
use crate::options::OptionSpec;
use crate::options::declared::*;
use crate::{Model, Result};

/// The most holdout errors that a model keeps. Coverage can then be met to a tenth of a point.
const KEPT_ERRORS: usize = 1_000;

impl Fit<'_> {
    /// The history, the validation loss and the intervals are those of the first run, and the trees those of the last.
    pub fn model<S>(self, Prepared { job, task, mapper, skipped, .. }: &Prepared<S>) -> Result<Model> {
        let (first, last) = (&self.first, self.refit.as_ref().unwrap_or(&self.first));
        let mut history = Vec::new();
        if let Some(init) = job.init {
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
            skipped_rows: Some(*skipped as u64),
            train_loss: last.losses[last.rounds].train_loss,
            validation_loss: first.losses[first.rounds].validation_loss,
            options: self.options(&task.labels, last.rounds).to_string(),
            notes,
            history,
        };
        let new = TreeSet { features: &mapper.features, encodings: &last.encodings, trees: &last.trees.all };
        let sets: Vec<TreeSet> = job.init.map(|init| TreeSet::from(&init.data)).into_iter().chain([new]).collect();
        let (features, encodings, trees) = join(&sets);
        Model::new(ModelData {
            features,
            objective: self.goal.objective.clone(),
            labels: task.labels.clone(),
            needs_offset: job.has_offset(),
            base: last.base.clone(),
            encodings,
            trees,
            forest: job.init.map(|init| init.data.forest.clone()).unwrap_or_default(),
            calibration: first.validation.as_ref().map(calibrate),
            summary,
        })
    }

    /// Every option that shaped the model, but for the columns and `init_model`.
    fn options(&self, labels: &[String], rounds: usize) -> Value {
        let (objective, mut options) = (&self.goal.objective, self.params.options.clone());
        let mut set = |option: &OptionSpec, value| options.insert(option.name().into(), value);
        set(OBJECTIVE, json!(objective.name()));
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

/// How far each validation target lies outside its prediction, or outside the span of its quantiles.
fn calibrate(Predicted { target, predictions, width, .. }: &Predicted) -> Calibration {
    let error = |(row, target): (&[f64], &f64)| (row[0] - target).max(target - row[row.len() - 1]) + 0.0;
    let mut errors: Vec<f64> = predictions.chunks(*width).zip(target).map(error).collect();
    errors.sort_unstable_by(f64::total_cmp);
    let (rows, kept) = (errors.len(), errors.len().min(KEPT_ERRORS));
    Calibration { rows: rows as u64, errors: (1..=kept).map(|i| errors[(i * rows).div_ceil(kept) - 1]).collect() }
}
