//! The first stage of training: read the rows, check them, choose the objective and the bins, and bin the rows.

use std::borrow::Cow;
use std::sync::atomic::AtomicU32;

use gbm_base::Result;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::bin::{BinRows, LabelMapping};
use gbm_shard::requests::profile::CompareOffsets;
use gbm_shard::requests::read::{Prefetch, ReadRows};
use gbm_shard::requests::target::SketchTarget;
use gbm_shard::{Selection, Shard, Together};
use gbm_tree::binning::{BinMapper, DEFAULT_MAX_BINS};

use super::bins::ChosenBins;
use super::dataset::BinnedDataset;
use super::features::Features;
use super::job::Job;
use super::objective::{choose_objective, may_infer_classifier};
use super::task::Task;
use super::time::TimeAxis;
use super::{conflicts, duplicates, extreme_target, values};
use crate::config::TrainConfig;

/// Cox's loss has at most this many time slots. With more distinct event times, neighbouring times count as tied.
const MAX_TIME_SLOTS: usize = 1_024;

/// The function that the rows are binned for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Train,
    CrossValidate,
}

/// Has the shard read and bin its rows. Returns `None` if no row is usable.
pub(crate) fn bin_dataset<'a>(
    job: Job<'a>,
    shard: &'a dyn Shard,
    purpose: Purpose,
) -> Result<Option<BinnedDataset<'a>>> {
    let config = job.config;
    let mut objective = choose_objective(&job)?;
    let mut features = Features::resolve(&job)?;
    let constraints = features.constraints(config)?;

    let compares_offsets = objective.has_log_link() && config.has_offset();
    let prefetch = match shard.scans_input() {
        true => features.plan_prefetch(config.max_bins, compares_offsets),
        false => Prefetch::default(),
    };
    let mut summary = shard.ask(&ReadRows { objective: objective.clone(), prefetch })?;
    // A target of only 0 and 1 makes a classifier, unless an option says otherwise.
    if !objective.is_classifier() && !summary.values.is_not_binary && may_infer_classifier(&job) {
        objective = ObjectiveKind::LogLoss;
        summary.labels = Some(summary.values.binary_labels());
    }
    values::check(&job, &objective, &summary)?;
    conflicts::check(&job, &objective)?;
    if summary.rows == 0 {
        return Ok(None);
    }

    let mut notes = Vec::new();
    let (task, label_indices) = Task::resolve(&job, objective, &summary, &mut notes)?;
    if compares_offsets && !CompareOffsets::is_constant(&summary.values.offset) {
        notes.extend(offset_note(&job, shard, &features)?);
    }
    features.detect_prose(shard, &mut notes)?;
    let may_find_structure = may_find_structure(config, purpose);
    let may_be_id = |feature: usize| may_find_structure && constraints.monotone_directions[feature] == 0;
    let bins = features.choose_bins(shard, summary.rows, config.max_bins, may_be_id, &mut notes)?;
    let mut time = TimeAxis::find(config, &bins, may_find_structure)?;

    let weights = summary.values.weight;
    let is_weighted = weights.min_if_any().is_some() && (weights.min != 1.0 || weights.max != 1.0);
    let duplicate_stats = shard.ask(&BinRows {
        mapper: Cow::Borrowed(&bins.mapper),
        labels: summary.labels.map(|values| LabelMapping { values, indices: label_indices }),
        groups: summary.groups,
        is_weighted,
        needs_keys: needs_row_keys(&job, &task, &bins.mapper, purpose),
        keeps_values: config.hybrid,
        time_parts: time.as_ref().map(TimeAxis::parts).unwrap_or_default().into(),
    })?;
    let max_bins = config.max_bins.unwrap_or(DEFAULT_MAX_BINS);
    if let Some(time) = time.as_mut().filter(|time| time.is_given) {
        time.complete(config, &bins, shard, max_bins)?;
    }
    let ChosenBins { mapper, collision_rate, repeated_values, distributions, .. } = bins;

    let target_collision_rate = || Ok(shard.ask(&SketchTarget)?.collision_rate());
    let has_whole_weights = is_weighted && !summary.values.has_fractional_weight;
    let has_counts = has_whole_weights
        && chooses_held_out_rows(config, purpose)
        && !config.has_group()
        && duplicates::are_counted(&duplicate_stats, target_collision_rate)?;
    let together = match (config.has_group(), has_counts) {
        (true, _) => Together::Groups,
        (_, true) => Together::SameFeatures,
        _ => {
            let copies =
                duplicates::copies_together(&duplicate_stats, summary.rows, collision_rate, target_collision_rate);
            Together::Copies(copies?)
        }
    };
    let time_slots = match task.objective {
        // The shard stores the time of a censored row as a negative target, so the spans from 0 are the events.
        ObjectiveKind::Cox => shard.ask(&SketchTarget)?.spans_from(0.0, MAX_TIME_SLOTS),
        _ => Vec::new(),
    };
    let mut dataset = BinnedDataset {
        job,
        shard,
        task,
        mapper,
        constraints,
        max_bins,
        repeated_values,
        distributions,
        time_slots,
        value_summary: summary.values,
        rows: Selection::default(),
        together,
        has_counts,
        time,
        may_find_structure,
        max_weight: is_weighted.then_some(weights.max),
        fold_summary: summary.folds,
        skipped_rows: summary.skipped,
        notes,
        next_run_id: AtomicU32::new(0),
    };
    extreme_target::check(&mut dataset, summary.rows)?;
    Ok(Some(dataset))
}

fn chooses_held_out_rows(config: &TrainConfig, purpose: Purpose) -> bool {
    config.wants_holdout() || purpose == Purpose::CrossValidate
}

/// Whether the options leave it to training to find out which rows it should hold out.
fn may_find_structure(config: &TrainConfig, purpose: Purpose) -> bool {
    let columns = &config.columns;
    let is_told = config.has_group() || columns.validation.is_some() || columns.fold.is_some();
    chooses_held_out_rows(config, purpose) && !is_told && !config.wants_random_holdout
}

/// Whether training may draw single rows at random, which needs a hash of each row. Hashing takes time.
fn needs_row_keys(job: &Job, task: &Task, mapper: &BinMapper, purpose: Purpose) -> bool {
    let config = job.config;
    let samples_rows = config.hybrid
        || config.effort_or_default().is_some()
        || config.row_sample.is_some_and(|fraction| fraction < 1.0);

    let uses_cross_fitting = !mapper.encoded_features.is_empty() || !mapper.text_features.is_empty();
    let has_folds = purpose == Purpose::CrossValidate || uses_cross_fitting || config.wants_holdout();
    let splits_single_rows = has_folds && !config.has_group();

    let calibrates_intervals = config.wants_validation() && task.objective.predicts_the_target();
    samples_rows || splits_single_rows || calibrates_intervals || task.objective == ObjectiveKind::LambdaRank
}

/// Returns a note if the offset is the logarithm of a feature, as when a wildcard has included the time at risk.
fn offset_note(job: &Job, shard: &dyn Shard, features: &Features) -> Result<Option<String>> {
    let Some(feature) = shard.ask(&CompareOffsets)?.iter().position(CompareOffsets::is_constant) else {
        return Ok(None);
    };
    let name = &features.readers[feature].name;
    Ok(Some(match job.config.columns.exposure {
        Some(_) => format!(
            "Feature '{name}' is also the exposure, so an exposure of 1 will not give the plain rate. \
             Unless that is meant, name it in the option 'exclude'."
        ),
        None => format!(
            "The offset is the logarithm of feature '{name}', so an offset of 0 will not give the plain rate. \
             Give '{name}' as the option 'exposure' instead, and leave it out of the features."
        ),
    }))
}
