//! The ways of boosting that a search chooses among. They differ in what they suit, and so in their errors.

/// Settings for the options that were not given, and for what no option sets.
#[derive(Clone, Copy)]
pub(crate) struct Preset {
    /// A multiple of the leaves that the number of rows suggests.
    pub leaves: f64,
    /// `None` leaves it to the number of rows.
    pub leaf_rows: Option<usize>,
    pub row_sample: f64,
    pub feature_sample: f64,
    /// A multiple of the usual penalty on leaf values.
    pub l2: f64,
    pub by_level: bool,
    /// One round in so many tries every threshold. The others try a random one on each feature, which smooths the fit.
    pub exact_every: usize,
    /// How much features that have gained so far are favoured: their share of the gain is raised to this power.
    pub focus: f64,
    /// Whether boosting starts from a smooth additive model.
    pub starts_smooth: bool,
    /// The most rounds to try at a learning rate of 0.2.
    pub most_rounds: usize,
}

const FIRST_ROUND_ONLY: usize = usize::MAX;

/// Textbook boosting, for when nothing is to be chosen.
pub(crate) const PLAIN: Preset = Preset {
    leaves: 1.0,
    leaf_rows: None,
    row_sample: 1.0,
    feature_sample: 0.5,
    l2: 1.0,
    by_level: false,
    exact_every: 1,
    focus: 0.0,
    starts_smooth: false,
    most_rounds: 1_000,
};

/// For most tables of prices and surveys.
pub(crate) const BALANCED: Preset =
    Preset { leaves: 2.0, by_level: true, exact_every: 10, focus: 0.15, most_rounds: 1_200, ..PLAIN };

/// For little noise and curved boundaries, where a row's nearest neighbours tell most.
pub(crate) const DEEP: Preset =
    Preset { leaves: 10.0, leaf_rows: Some(1), exact_every: FIRST_ROUND_ONLY, focus: 0.15, most_rounds: 400, ..PLAIN };

/// For rules with sharp thresholds.
pub(crate) const SHARP: Preset =
    Preset { leaves: 6.0, leaf_rows: Some(2), row_sample: 0.7, focus: 0.15, most_rounds: 600, ..PLAIN };

/// For a few features that interact, among others that do not matter.
pub(crate) const FOCUSED: Preset = Preset {
    leaves: 4.0,
    leaf_rows: Some(2),
    feature_sample: 1.0,
    by_level: true,
    exact_every: FIRST_ROUND_ONLY,
    focus: 0.25,
    most_rounds: 600,
    ..PLAIN
};

/// For much noise or few rows, where effects mostly add up.
pub(crate) const SMOOTH: Preset =
    Preset { by_level: true, exact_every: FIRST_ROUND_ONLY, focus: 0.15, starts_smooth: true, ..PLAIN };

/// A compromise among the above, for when only one is tried.
pub(crate) const SINGLE: Preset =
    Preset { leaves: 5.0, leaf_rows: Some(2), feature_sample: 0.75, focus: 0.2, ..BALANCED };

/// For interactions on top of effects that mostly add up.
pub(crate) const SMOOTH_THEN_DEEP: Preset =
    Preset { leaves: 4.0, leaf_rows: Some(3), exact_every: 3, starts_smooth: true, ..BALANCED };

/// For much noise, and effects that are steps.
pub(crate) const SHALLOW: Preset =
    Preset { leaves: 0.5, row_sample: 0.6, feature_sample: 0.3, exact_every: 3, ..PLAIN };

/// For many features that each tell a little. Like the next, its many leaves are held back by a penalty.
pub(crate) const SPREAD: Preset = Preset { feature_sample: 0.3, l2: 8.0, by_level: true, ..DEEP };

/// For interactions under noise.
pub(crate) const DAMPED: Preset =
    Preset { leaves: 8.0, leaf_rows: Some(1), row_sample: 0.7, l2: 5.0, exact_every: 2, focus: 0.1, ..FOCUSED };
