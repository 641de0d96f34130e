//! The presets that a search chooses among. They suit different data, so their errors differ and averaging them helps.

use gbm_tree::tree::GrowPolicy::{self, Depthwise, Lossguide};

use super::sampling::Sampling;

/// Defaults for the options that the user did not give, and settings that no option controls.
#[derive(Clone, Copy)]
pub(crate) struct Preset {
    /// The factor on the default number of leaves, which follows from the number of rows.
    pub leaves_factor: f64,
    /// With `None`, this follows from the number of rows.
    pub min_leaf_rows: Option<usize>,
    pub row_sample: f64,
    pub feature_sample: f64,
    /// The factor on the default `l2`.
    pub l2_factor: f64,
    pub grow_policy: GrowPolicy,
    /// The settings of the sampled learner, or `None` for the exact one.
    pub sampling: Option<Sampling>,
    /// How strongly splits favour the features that have gained most so far. A feature's weight is its gain relative to
    /// the best feature's, raised to this power.
    pub feature_weight_power: f64,
    /// Whether boosting starts from a generalised additive model (GAM).
    pub gam_init: bool,
    /// Whether a classifier of three labels or more grows one tree for them all in each round.
    pub has_vector_leaves: bool,
}

/// As `sharp_every`, this makes only the first round look for the best thresholds.
const FIRST_ROUND_ONLY: usize = usize::MAX;

const fn sampling(thresholds: usize, sharp_every: usize) -> Option<Sampling> {
    Some(Sampling { thresholds, sharp_every, wants_all_rows: false })
}

/// Textbook boosting, for when no setting is chosen by validation.
pub(crate) const PLAIN: Preset = Preset {
    leaves_factor: 1.0,
    min_leaf_rows: None,
    row_sample: 1.0,
    feature_sample: 0.5,
    l2_factor: 1.0,
    grow_policy: Lossguide,
    sampling: None,
    feature_weight_power: 0.0,
    gam_init: false,
    has_vector_leaves: true,
};

/// For most tables of prices and surveys.
pub(crate) const BALANCED: Preset = Preset {
    leaves_factor: 2.0,
    grow_policy: Depthwise,
    sampling: sampling(1, 10),
    feature_weight_power: 0.2,
    ..PLAIN
};

/// For little noise and curved boundaries, where a row's nearest neighbours tell most.
pub(crate) const DEEP: Preset = Preset {
    leaves_factor: 8.0,
    min_leaf_rows: Some(1),
    feature_sample: 0.75,
    sampling: sampling(1, FIRST_ROUND_ONLY),
    feature_weight_power: 0.15,
    ..PLAIN
};

/// For rules with sharp thresholds, which may differ from one label to the next.
pub(crate) const SHARP: Preset = Preset {
    leaves_factor: 3.0,
    min_leaf_rows: Some(1),
    feature_sample: 0.7,
    sampling: sampling(2, 1),
    feature_weight_power: 0.15,
    has_vector_leaves: false,
    ..PLAIN
};

/// For a few features that interact, among others that do not matter.
pub(crate) const FOCUSED: Preset = Preset {
    leaves_factor: 3.5,
    min_leaf_rows: Some(1),
    feature_sample: 1.0,
    l2_factor: 0.5,
    grow_policy: Depthwise,
    sampling: sampling(1, FIRST_ROUND_ONLY),
    feature_weight_power: 0.3,
    ..PLAIN
};

/// For much noise or few rows, where effects mostly add up.
pub(crate) const SMOOTH: Preset = Preset {
    leaves_factor: 2.0,
    min_leaf_rows: Some(3),
    feature_sample: 0.8,
    sampling: sampling(1, FIRST_ROUND_ONLY),
    feature_weight_power: 0.15,
    gam_init: true,
    ..PLAIN
};

/// A compromise among the presets above, for when only one or two are tried.
pub(crate) const SINGLE: Preset =
    Preset { leaves_factor: 5.0, min_leaf_rows: Some(1), feature_sample: 0.8, feature_weight_power: 0.3, ..BALANCED };

/// For interactions on top of effects that mostly add up.
pub(crate) const SMOOTH_THEN_DEEP: Preset =
    Preset { leaves_factor: 4.0, min_leaf_rows: Some(3), sampling: sampling(1, 3), gam_init: true, ..BALANCED };

/// For much noise, and effects that are steps.
pub(crate) const SHALLOW: Preset =
    Preset { leaves_factor: 0.5, row_sample: 0.6, feature_sample: 0.3, sampling: sampling(1, 3), ..PLAIN };

/// For many features that each tell a little. A strong penalty restrains its many leaves.
pub(crate) const SPREAD: Preset = Preset { feature_sample: 0.3, l2_factor: 8.0, grow_policy: Depthwise, ..DEEP };

/// For interactions under noise.
pub(crate) const DAMPED: Preset = Preset {
    leaves_factor: 8.0,
    min_leaf_rows: Some(1),
    row_sample: 0.7,
    l2_factor: 5.0,
    sampling: sampling(1, 2),
    feature_weight_power: 0.1,
    ..FOCUSED
};
