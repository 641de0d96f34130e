//! The parts of a loss that follow from the rows that are fitted: the weights of the classes, Huber's delta, and the dispersion.

use gbm_base::Result;
use gbm_base::numeric::math::power_of_two_below;
use gbm_model::formula::{Link, Shape};
use gbm_model::model::ObjectiveKind;
use gbm_model::options::declared::L2;
use gbm_shard::Selection;
use gbm_shard::requests::counts::RowCounts;

use super::BinnedDataset;
use crate::boost::{Sets, dispersion, mean_hessian, typical_deviation};

pub(crate) struct LossStats {
    pub objective: ObjectiveKind,
    /// The factor on the weight of each label, or empty.
    pub class_weights: Vec<f64>,
    /// No row weighs more than this, unless all weigh 1.
    pub heaviest: Option<f64>,
    pub mean_weight: f64,
    /// The hessian of an ordinary row, with its weight. A formula may be any multiple of its loss.
    pub unit: f64,
    /// For a log link with no `l2`: the squared gradients over the hessians, before the first tree.
    pub dispersion: Option<f64>,
    /// The targets that are 0, for each that is not.
    pub sparsity: f64,
}

impl LossStats {
    pub fn new(prepared: &BinnedDataset, rows: &Selection, counts: &RowCounts) -> Result<Self> {
        let class_weights = prepared.task.class_weights.clone().unwrap_or_else(|| balanced(counts));
        let factor = class_weights.iter().copied().reduce(f64::max);
        let heaviest = factor.map(|factor| factor * prepared.heaviest.unwrap_or(1.0)).or(prepared.heaviest);
        let sparsity = counts.zero_targets as f64 / (counts.len() - counts.zero_targets) as f64;
        let mut goal = Self {
            objective: prepared.task.objective.clone(),
            class_weights,
            heaviest,
            mean_weight: 1.0,
            unit: 1.0,
            dispersion: None,
            sparsity,
        };
        goal.mean_weight = goal.weights(counts, prepared.weight_scale()).iter().sum::<f64>() / counts.len() as f64;
        let sets = || Sets::only(rows, counts);
        let formula = goal.objective.formula().map(|own| (own.link, own.shape));
        goal.unit = goal.mean_weight
            * match formula {
                Some((Link::Identity, Shape::Curved { .. })) => mean_hessian(prepared, &goal, sets())?,
                Some((Link::Logit, Shape::Curved { unit, .. })) => unit,
                _ => 1.0,
            };
        let is_curved = formula.is_none_or(|(_, shape)| matches!(shape, Shape::Curved { .. }));
        if goal.objective.has_log_link() && is_curved && !prepared.job.settings.has(L2) {
            goal.dispersion = Some(dispersion(prepared, &goal, sets())?).filter(|own| own.is_normal());
        }
        if matches!(goal.objective, ObjectiveKind::Huber { delta } if delta.is_nan()) {
            goal.objective = ObjectiveKind::AbsoluteError;
            goal.objective = ObjectiveKind::Huber { delta: typical_deviation(prepared, &goal, sets())? };
        }
        Ok(goal)
    }

    /// The weight of each stratum, with its class weight. `scale` is that of the counts.
    pub fn weights(&self, counts: &RowCounts, scale: f64) -> Vec<f64> {
        let factor = |label: usize| self.class_weights.get(label).copied().unwrap_or(1.0);
        counts.weights.iter().enumerate().map(|(label, &units)| factor(label) * (units as f64 / scale)).collect()
    }

    /// The units in a weight of 1 that give no row more than `most`.
    pub fn weight_scale(&self, most: f64) -> f64 {
        power_of_two_below(most / self.heaviest.unwrap_or(1.0))
    }
}

/// The factors that give each label that occurs the same weight, and leave the total as it is.
fn balanced(counts: &RowCounts) -> Vec<f64> {
    let present = counts.weights.iter().filter(|&&units| units > 0).count();
    let share = counts.weights.iter().sum::<i128>() as f64 / present as f64;
    counts.weights.iter().map(|&units| if units > 0 { share / units as f64 } else { 1.0 }).collect()
}
