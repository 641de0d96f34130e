//! Makes the model from the runs, with its record of what training saw and chose.

use serde_json::{Map, Value, json};

use super::Prepared;
use super::assemble::{Forest, join};
use super::boost::Run;
use super::config::{Config, Holdout};
use crate::model::{Calibration, Objective, Parts, Record, Round};
use crate::options::declared::*;
use crate::predict::{self, Frame};
use crate::sample::Sample;
use crate::{Model, Result};

/// The most holdout errors that a model keeps. Coverage can then be met to a tenth of a point.
const KEPT_ERRORS: usize = 1_000;

pub(super) struct Recorder<'a> {
    pub prepared: &'a Prepared<'a>,
    pub config: &'a Config,
    pub rows: usize,
    pub notes: Vec<String>,
}

impl Recorder<'_> {
    /// The history and the validation loss are those of the `first` run, and the trees those of the last.
    pub fn model(self, first: Run, watched: Option<&Sample>, refit: Option<Run>) -> Result<Model> {
        let (prepared, last) = (self.prepared, refit.as_ref().unwrap_or(&first));
        let calibration = match watched.filter(|_| prepared.task.objective.predicts_the_target()) {
            Some(watched) => Some(self.calibrate(&Model::new(self.parts(&first))?, watched)?),
            None => None,
        };
        let mut history = Vec::new();
        if let Some(init) = prepared.job.init {
            history.clone_from(&init.parts.record.history);
            history.resize(init.parts.rounds(), Round { train_loss: None, validation_loss: None });
        }
        history.extend(&first.losses[1..]);
        let mut notes = self.notes.clone();
        for note in first.notes.iter().chain(&last.notes) {
            if !notes.contains(note) {
                notes.push(note.clone());
            }
        }
        let record = Record {
            rows: Some(self.rows as u64),
            skipped_rows: Some(prepared.skipped as u64),
            train_loss: last.losses[last.rounds()].train_loss,
            validation_loss: first.losses[first.rounds()].validation_loss,
            options: self.options(last.rounds()).to_string(),
            notes,
            history,
        };
        Model::new(Parts { record, calibration, ..self.parts(last) })
    }

    fn parts(&self, run: &Run) -> Parts {
        let Prepared { job, task, .. } = self.prepared;
        let new = Forest { features: &run.schema.features, encodings: &run.schema.encodings, trees: &run.trees };
        let forests: Vec<Forest> = job.init.map(|init| Forest::from(&init.parts)).into_iter().chain([new]).collect();
        let (features, encodings, trees) = join(&forests);
        Parts {
            features,
            objective: task.objective.clone(),
            labels: task.labels.clone(),
            needs_offset: job.settings.has(OFFSET),
            base: run.base.clone(),
            encodings,
            trees,
            forest: job.init.map(|init| init.parts.forest.clone()).unwrap_or_default(),
            calibration: None,
            record: Record::default(),
        }
    }

    /// How far each watched target lies outside its prediction, or outside the span of its quantiles.
    fn calibrate(&self, model: &Model, watched: &Sample) -> Result<Calibration> {
        let (parts, frame) = (&model.parts, Frame::new(self.prepared.job.features)?);
        let predictions = predict::of_sample(&frame.inputs(model)?, watched);
        let error = |(row, target): (&[f64], &f64)| (row[0] - target).max(target - row[row.len() - 1]) + 0.0;
        let mut errors: Vec<f64> = predictions.chunks(parts.width()).zip(&watched.target).map(error).collect();
        errors.sort_unstable_by(f64::total_cmp);
        let (rows, kept) = (errors.len(), errors.len().min(KEPT_ERRORS));
        Ok(Calibration {
            rows: rows as u64,
            errors: (1..=kept).map(|i| errors[(i * rows).div_ceil(kept) - 1]).collect(),
        })
    }

    /// Every option that shaped the model, but for the columns and `init_model`.
    fn options(&self, rounds: usize) -> Value {
        let (Prepared { job, task, .. }, config, shape) = (self.prepared, self.config, &self.config.shape);
        let of_objective = match &task.objective {
            Objective::Huber { delta } => (HUBER_DELTA, json!(delta)),
            Objective::Quantile { levels } => (QUANTILES, json!(levels)),
            Objective::Tweedie { power } => (TWEEDIE_POWER, json!(power)),
            _ => (LABELS, json!(Some(&task.labels).filter(|labels| !labels.is_empty()))),
        };
        let resolved = [
            (OBJECTIVE, json!(task.objective.name())),
            of_objective,
            (N_TREES, json!(rounds)),
            (LEARNING_RATE, json!(config.learning_rate)),
            (MAX_LEAVES, json!(shape.max_leaves)),
            (MAX_DEPTH, json!(shape.max_depth)),
            (MAX_BINS, json!(config.max_bins)),
            (MIN_LEAF_ROWS, json!(shape.min_leaf_rows)),
            (MIN_LEAF_HESSIAN, json!(shape.min_leaf_hessian)),
            (MIN_GAIN, json!(shape.min_gain)),
            (L1, json!(shape.l1)),
            (L2, json!(shape.l2)),
            (ROW_SAMPLE, json!(config.row_sample)),
            (FEATURE_SAMPLE, json!(shape.feature_sample)),
            (SEED, json!(config.seed)),
            (EARLY_STOPPING, json!(config.patience)),
            (VALIDATION_FRACTION, if let Holdout::Carved(share) = config.holdout { json!(share) } else { Value::Null }),
            (REFIT, json!((config.holdout != Holdout::None).then_some(config.refit))),
        ];
        let given = [CLASS_WEIGHT, BASE_SCORE, METRIC, CATEGORICAL, MONOTONE, INTERACTIONS];
        let given = given.map(|option| (option, job.settings.value(option).cloned().unwrap_or_default()));
        let present = resolved.into_iter().chain(given).filter(|(_, value)| !value.is_null());
        let mut options: Map<_, _> = present.map(|(option, value)| (option.name().into(), value)).collect();
        options.sort_keys();
        options.into()
    }
}
