//! The one declaration of every option. Parsing, the Python signatures and the manual follow it.

use super::Kind::{self, *};
use super::OptionSpec;
use crate::formula::Link;
use crate::limits;
use crate::model::ObjectiveKind;

/// Declares options under one heading, and a list of them: `NAME = "name", kind, "default", "description";`.
macro_rules! options {
    ($list:ident, $group:literal: $($item:ident = $name:literal, $kind:expr, $default:literal, $text:literal;)+) => {
        $(pub(crate) const $item: &OptionSpec =
            &OptionSpec { name: $name, group: $group, kind: $kind, default: $default, description: $text };)+
        pub(crate) const $list: &[&OptionSpec] = &[$($item),+];
    };
}

const POSITIVE: Kind = Number("a number above 0", |x| x > 0.0);
const NOT_NEGATIVE: Kind = Number("a number of 0 or more", |x| x >= 0.0);
const SHARE: Kind = Number("a number above 0 and at most 1", |x| x > 0.0 && x <= 1.0);
const FRACTION: Kind = Number("a number between 0 and 1", |x| x > 0.0 && x < 1.0);

options! { LOSS, "Loss":
    OBJECTIVE = "objective", Choice(ObjectiveKind::NAMES), "log_loss for booleans, text, or only 0 and 1; squared_error for other numbers",
        "The loss to minimise.";
    FORMULA = "loss", Formula, "none",
        "A loss of your own, in place of an objective, such as 'abs(prediction - target) / target'.";
    FORMULA_LINK = "link", Choice(Link::NAMES), "identity", "For loss: what makes the prediction of the raw score.";
    QUANTILES = "quantile", Levels, "0.5", "The levels that the quantile objective predicts.";
    HUBER_DELTA = "huber_delta", POSITIVE, "the target's median absolute deviation",
        "The error at which the huber loss turns from squared to linear.";
    TWEEDIE_POWER = "tweedie_power", Number("a number between 1 and 2", |x| x > 1.0 && x < 2.0), "1.5",
        "The variance power of the tweedie objective: near 1 it is like poisson, near 2 like gamma.";
    LABELS = "labels", Labels, "the target's values, in order",
        "A classifier's labels, for groups that may lack one.";
    CLASS_WEIGHT = "class_weight", ClassWeights, "1 for each label",
        "Multiplies the weight of each row by its label's. This shifts the probabilities.";
    BASE_SCORE = "base_score", Number("a number", |_| true), "the constant that minimises the loss",
        "The raw score that boosting starts from.";
}

/// The objectives that have a parameter, each with its option and default. NaN leaves it to the data.
pub(crate) const PARAMETERS: [(&str, &OptionSpec, f64); 3] =
    [("quantile", QUANTILES, 0.5), ("huber", HUBER_DELTA, f64::NAN), ("tweedie", TWEEDIE_POWER, 1.5)];

options! { SIZE, "Size":
    EFFORT = "effort", Choice(&["fast", "normal", "best"]), "normal; with n_trees, nothing is searched",
        "How widely training searches and averages the settings that are not given.";
    N_TREES = "n_trees", Integer(0, limits::ROUNDS as u64), "found by early stopping",
        "The number of rounds; with early_stopping, the most to try.";
    LEARNING_RATE = "learning_rate", SHARE, "from the rows, or from n_trees",
        "The share of each tree's step that is taken.";
    MAX_LEAVES = "max_leaves", Integer(2, limits::LEAVES as u64), "chosen by validation, or from max_depth",
        "The most leaves in a tree.";
    MAX_DEPTH = "max_depth", Integer(1, limits::LEAVES as u64), "no limit", "The most splits above a leaf.";
    MAX_BINS = "max_bins", Integer(2, 65_535), "255, or more for well-filled categories",
        "The most bins for a feature's values. Splits are exact where it has no more values than this.";
}

options! { REGULARISATION, "Regularisation":
    MIN_LEAF_ROWS = "min_leaf_rows", Integer(1, limits::ROWS as u64), "chosen by validation", "The fewest rows in a leaf.";
    MIN_LEAF_HESSIAN = "min_leaf_hessian", NOT_NEGATIVE, "0.001 times the mean weight",
        "The least sum of second derivatives in a leaf.";
    MIN_GAIN = "min_gain", NOT_NEGATIVE, "0", "The gain that a split must exceed.";
    L1 = "l1", NOT_NEGATIVE, "0", "A penalty on the size of leaf values.";
    L2 = "l2", NOT_NEGATIVE, "the mean weight; from the dispersion for a log link", "A penalty on the square of leaf values.";
    ROW_SAMPLE = "row_sample", SHARE, "chosen by validation, or 1", "The share of rows that each round fits.";
    FEATURE_SAMPLE = "feature_sample", SHARE, "chosen by validation, or 0.5",
        "The share of features that each split tries. Given as 1, every threshold is tried too.";
    SEED = "seed", Integer(0, 1 << 53), "0", "Chooses the samples, holdout and folds.";
}

options! { STOPPING, "Stopping":
    EARLY_STOPPING = "early_stopping", Integer(1, limits::ROUNDS as u64), "from the learning rate; off with n_trees",
        "Stops after this many rounds without a better validation loss, and keeps the best round.";
    VALIDATION_FRACTION = "validation_fraction", FRACTION, "from the rows, when early stopping needs a holdout",
        "The share of rows to hold out and watch.";
    METRIC = "metric", Text, "the objective's loss", "The metric to watch on the validation rows.";
    REFIT = "refit", Flag, "true for a holdout that training carved, false for marked rows",
        "Trains again on all rows once the rounds and settings are known. Averaging needs this.";
}

options! { STRUCTURE, "Structure":
    EXCLUDE = "exclude", Names, "none", "Columns, or fields of structs, to leave out of the features.";
    CATEGORICAL = "categorical", Names, "text that is not prose", "Features whose values are categories.";
    TEXT = "text", Names, "text that is plainly prose", "Features to read as free text, by their words and word pairs.";
    MONOTONE = "monotone", Directions, "none",
        "Features with which the score may only rise (1) or only fall (-1).";
    INTERACTIONS = "interactions", NameLists, "any",
        "The sets of features that may share a path in a tree. Features in no list form one more set.";
    INIT_MODEL = "init_model", Model, "none", "A model to go on boosting from. The result holds its trees too.";
}

options! { PER_ROW, "Per row":
    WEIGHT = "weight", PerRow("numbers of 0 or more"), "1", "How much the row counts.";
    VALIDATION = "validation", PerRow("booleans"), "false", "True to watch the row rather than fit it.";
    OFFSET = "offset", PerRow("numbers"), "none",
        "Added to the raw score. A model trained with one needs one to predict.";
    EXPOSURE = "exposure", PerRow("numbers of 0 or more"), "none",
        "For a log link: the time or amount at risk, which multiplies the prediction. A row with 0 is skipped.";
    EVENT = "event", PerRow("booleans"), "none",
        "For cox and concordance: true if the target is the time of an event, false if the row is still waiting then.";
    GROUP = "group", PerRow("any values"), "each row alone",
        "Rows that stay together in holdouts and folds, and that lambdarank orders.";
}

options! { RESOURCES, "Resources":
    THREADS = "threads", Integer(1, 1024), "all cores",
        "The most threads for one model; more than all cores count as all. It never changes the result.";
}

options! { FOLDING, "Cross-validation":
    FOLDS = "folds", Integer(2, limits::FOLDS as u64), "5", "The number of folds.";
    FOLD = "fold", PerRow("integers"), "none", "The fold of each row, in place of folds.";
}

options! { SCORING, "Prediction":
    FIRST_ROUNDS = "n_trees", Integer(0, limits::ROUNDS as u64), "all", "Uses only this many of the first rounds.";
    SCORE_OFFSET = "offset", PerRow("numbers"), "none",
        "Added to the raw score. A model trained with one needs one; 0 gives the plain rate.";
    SCORE_EXPOSURE = "exposure", PerRow("numbers of 0 or more"), "none",
        "Multiplies the prediction of a log link. A model trained with one needs one; 1 gives the rate.";
    UNSEEN = "unseen", Choice(&["missing", "error"]), "missing", "What a category that training never saw counts as.";
}

options! { OUTPUT, "Prediction":
    LABEL = "label", Label, "true, 1 or yes", "The label whose probability or score is meant.";
    QUANTILE = "quantile", FRACTION, "the model's only level", "The level that is meant, of a model with several.";
}

options! { LINK, "Prediction":
    RAW = "raw", Flag, "false", "Gives the score before the link, such as log odds.";
}

options! { SURVIVING, "Prediction":
    AT = "at", PerRow("numbers"), "none: it is required", "The time to survive to, in the units of the target.";
}

options! { INTERVAL, "Prediction":
    COVERAGE = "coverage", FRACTION, "0.9", "The share of targets that the intervals should hold.";
}

options! { REASONING, "Reasons":
    TOP = "top", Integer(1, limits::FEATURES as u64), "3", "The most reasons for a row.";
    DIRECTION = "direction", Choice(&["up", "down", "both"]), "both",
        "Keeps the features that raise the score, those that lower it, or both.";
}

options! { DECIDING, "Metrics":
    POSITIVE_LABEL = "label", Label, "true, 1, or the second of two; of more, each in turn",
        "The label to set against all others.";
    THRESHOLD = "threshold", Number("a number", |_| true), "the likeliest label, or 0.5",
        "The probability from which a row is given the label, for accuracy, precision, recall and f1.";
    LIST = "group", PerRow("any values"), "all rows together", "The rows that ndcg ranks together.";
}

options! { MEASURING, "Metrics":
    PINBALL_LEVEL = "quantile", FRACTION, "0.5", "The level of the predictions, for pinball.";
    POWER = "tweedie_power", Number("a number from 1 to 2", |x| (1.0..=2.0).contains(&x)), "1.5",
        "The variance power, for tweedie_deviance.";
}

options! { RANKING, "Thresholds and lift":
    EVENT_LABEL = "label", Label, "true, 1 or yes; for lift, a numeric target itself",
        "The label that high predictions stand for.";
}

options! { COSTS, "Thresholds and lift":
    THRESHOLD_POINTS = "points", Integer(1, limits::ROWS as u64), "100", "The most thresholds in the result.";
    FALSE_POSITIVE_COST = "false_positive_cost", NOT_NEGATIVE, "1", "The cost of giving the label to a row that lacks it.";
    FALSE_NEGATIVE_COST = "false_negative_cost", NOT_NEGATIVE, "1", "The cost of missing a row that has the label.";
}

options! { GAINS, "Thresholds and lift":
    BINS = "bins", Integer(1, limits::POINTS as u64), "10", "The number of bins. Tied predictions may leave fewer.";
}

options! { VARYING, "Dependence":
    FEATURE = "feature", Text, "none: it is required", "The feature to vary.";
    GRID_POINTS = "points", Integer(2, limits::POINTS as u64), "20", "The most values of the feature in the result.";
}

options! { HASHING, "Hash":
    HASH_SEED = "seed", Integer(0, 1 << 53), "0", "Each seed gives hashes that are independent of the others'.";
}

options! { FORECASTING, "Forecasts":
    HORIZON = "horizon", Integer(1, limits::STEPS as u64), "none: it is required", "The steps after each series' last value.";
    SERIES = "series", PerRow("any values"), "one series", "Tells many series apart. They are learned together.";
    EVERY = "every", Step, "the longest step that reaches all the times",
        "The step, such as '15m', '1h', '1d', '1bd' for business days, '1w', '1mo', '1q' or '1y'.";
    SEASON = "season", Seasons, "a day and a week, or a year; for integer times, found from the values",
        "The steps in each season. 1 means none.";
    KNOWN = "features", PerRow("structs"), "none",
        "Columns that are known in advance. Each step ahead needs a row that has them and a NULL value.";
    FORECAST_EFFORT = "effort", Choice(&["fast", "normal", "best"]), "normal", "How many examples the trees learn from.";
    FORECAST_SEED = "seed", Integer(0, 1 << 53), "0", "Chooses those examples.";
}

options! { BACKTESTING, "Forecasts":
    CUTOFFS = "folds", Integer(1, limits::FOLDS as u64), "3", "The number of cutoffs, which lie a horizon apart.";
}

options! { IMPORTING, "Import":
    FEATURE_NAMES = "features", Names, "the file's names", "The features' names, in the model's order.";
    CLASSES = "labels", Labels, "0, 1 and so on", "A classifier's labels, in the order of its classes.";
    CATEGORIES = "categories", LabelLists, "the file's, or else the codes",
        "The values of each categorical feature, in the order of their codes.";
    HAD_OFFSET = "offset", Flag, "false",
        "Whether training had a base_margin or an init_score, which prediction then needs as its offset.";
}
