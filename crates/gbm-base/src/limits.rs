//! The stated limits. Input past one is refused before memory is spent on it.

/// Features, with each position of an embedding counted as one.
pub const FEATURES: usize = 100_000;
/// Labels of a classifier, and so the outputs of any model.
pub const LABELS: usize = 1_000;
/// Leaves of a tree that training grows.
pub const LEAVES: usize = 65_535;
/// Boosting rounds.
pub const ROUNDS: usize = 1_000_000;
/// Rows in one call: row numbers are 32 bits wide.
pub const ROWS: usize = 4_000_000_000;
/// Bytes of a stored model: one Arrow or Parquet value holds less than 2 GiB.
pub const MODEL_BYTES: usize = 1 << 30;
/// Folds of a cross-validation.
pub const FOLDS: usize = 1_000;
/// Levels of a tree that is explained. It bounds the kernel's stack.
pub const TREE_DEPTH: usize = 1024;
/// Bins of a lift table, and values of a dependence grid.
pub const POINTS: usize = 10_000;
/// The length of a loss's formula, and how deep its operations may nest.
pub const FORMULA_BYTES: usize = 2_000;
pub const FORMULA_DEPTH: usize = 64;
/// Steps of a forecast, and of one of its seasons.
pub const STEPS: usize = 20_000;
/// Forecasts of one call: its series times its horizon.
pub const FORECASTS: usize = 100_000_000;
