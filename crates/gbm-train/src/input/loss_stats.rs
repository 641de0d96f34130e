//! The facts about the loss that depend on which rows are fitted. `boost::measure_loss` measures them.

use gbm_base::numeric::math::floor_power_of_two;
use gbm_model::model::ObjectiveKind;
use gbm_shard::requests::counts::RowCounts;

pub(crate) struct LossStats {
    /// The task's objective, with Huber's delta filled in if the user left it to the data.
    pub objective: ObjectiveKind,
    /// The factor on the weights of each label's rows. It is empty without the option `class_weight`.
    pub class_weights: Vec<f64>,
    /// An upper bound on a row's weight times its class weight, or `None` if all are 1.
    pub max_weight: Option<f64>,
    /// The mean of a row's weight times its class weight.
    pub mean_weight: f64,
    /// Whether a few rows hold nearly all the weight. In a byte, the other rows' gradients would round to 0.
    pub has_dominant_rows: bool,
    /// The weighted hessian of a typical row. The defaults of `l2` and `min_leaf_hessian` are multiples of it, so that
    /// scaling the weights or a formula does not change the model.
    pub typical_hessian: f64,
    /// For a log link with no `l2`: the sum of squared gradients over the sum of hessians, before the first tree.
    pub dispersion: Option<f64>,
    /// The number of targets that are 0, divided by the number that are not.
    pub zeros_per_event: f64,
}

impl LossStats {
    /// Returns the total weight of each stratum, including its class weight.
    ///
    /// `count_scale` is the factor by which the weights in `counts` were turned into integers.
    pub fn stratum_weights(&self, counts: &RowCounts, count_scale: f64) -> Vec<f64> {
        let class_weight = |label: usize| self.class_weights.get(label).copied().unwrap_or(1.0);
        let strata = counts.weights.iter().enumerate();
        strata.map(|(label, &scaled_weight)| class_weight(label) * (scaled_weight as f64 / count_scale)).collect()
    }

    /// Returns a factor that turns weights into integers, none of which is above `limit`.
    pub fn weight_scale(&self, limit: f64) -> f64 {
        floor_power_of_two(limit / self.max_weight.unwrap_or(1.0))
    }
}
