//! The documented limits on input. Input that exceeds a limit is rejected before memory is allocated for it.

/// The maximum number of features. Each position of an embedding counts as one feature.
pub const FEATURES: usize = 100_000;
/// The maximum number of labels of a classifier, and of outputs of any model.
pub const LABELS: usize = 1_000;
/// The maximum number of leaves in a tree that training grows.
pub const LEAVES: usize = 65_535;
/// The maximum number of boosting rounds.
pub const ROUNDS: usize = 1_000_000;
/// The maximum number of rows in one call. Row indices are 32 bits wide.
pub const ROWS: usize = 4_000_000_000;
/// The maximum size of a stored model. One Arrow or Parquet value must be smaller than 2 GiB.
pub const MODEL_BYTES: usize = 1 << 30;
/// The maximum number of categories that all the splits of a model list between them. A model of [`MODEL_BYTES`] that
/// stores each split's list by itself can have nearly this many, so a lower limit could refuse to open it.
pub const LISTED_CATEGORIES: usize = 1 << 30;
/// The maximum number of cross-validation folds.
pub const FOLDS: usize = 1_000;
/// The maximum depth of a tree that SHAP explains. It bounds the stack that the SHAP kernel uses.
pub const TREE_DEPTH: usize = 1024;
/// The maximum number of bins in a lift table, and of values in a partial dependence grid.
pub const POINTS: usize = 10_000;
/// The maximum length of a loss formula.
pub const FORMULA_BYTES: usize = 2_000;
/// The maximum nesting depth of the operations in a loss formula.
pub const FORMULA_DEPTH: usize = 64;
/// The maximum number of time steps in a forecast's horizon, and in one season.
pub const FORECAST_STEPS: usize = 20_000;
/// The maximum number of forecasts in one call: the number of series times the horizon.
pub const FORECASTS: usize = 100_000_000;
