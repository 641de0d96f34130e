//! The options of training as typed fields. They are parsed once, and no other module reads an option by its name.

use gbm_base::Result;
use gbm_base::data::{ColumnReader, FeatureType};
use gbm_model::formula::Link;
use gbm_model::metric::Metric;
use gbm_model::options::declared::*;
use gbm_model::options::{CheckedOptions, OptionSpec};
use serde_json::{Map, Value};

/// The options that the user gave. `None`, or an empty list, means that an option was left to its default.
///
/// Each field has its option's name, and `gbm_model::options::declared` says what each option means.
#[derive(Default)]
pub struct TrainConfig {
    pub(crate) objective: Option<String>,
    /// The option `loss`.
    pub(crate) formula: Option<String>,
    pub(crate) link: Option<Link>,
    /// The options that belong to one objective, such as `huber_delta`.
    pub(crate) objective_parameters: Vec<ObjectiveParameter>,
    pub(crate) labels: Option<Vec<String>>,
    pub(crate) class_weight: Option<ClassWeight>,
    pub(crate) base_score: Option<f64>,

    pub(crate) effort: Option<Effort>,
    pub(crate) hybrid: bool,
    pub(crate) n_trees: Option<usize>,
    pub(crate) learning_rate: Option<f64>,
    pub(crate) max_leaves: Option<usize>,
    pub(crate) max_depth: Option<usize>,
    pub(crate) max_bins: Option<usize>,

    pub(crate) min_leaf_rows: Option<usize>,
    pub(crate) min_leaf_hessian: Option<f64>,
    pub(crate) min_gain: Option<f64>,
    pub(crate) l1: Option<f64>,
    pub(crate) l2: Option<f64>,
    pub(crate) row_sample: Option<f64>,
    pub(crate) feature_sample: Option<f64>,
    /// The option `seed`, or 0.
    pub(crate) seed: u64,

    pub(crate) early_stopping: Option<usize>,
    pub(crate) validation_fraction: Option<f64>,
    /// Whether the option `holdout` is `random`.
    pub(crate) wants_random_holdout: bool,
    pub(crate) gap: Option<String>,
    pub(crate) metric: Option<Metric>,
    pub(crate) refit: Option<bool>,
    pub(crate) folds: Option<usize>,

    pub(crate) exclude: Vec<String>,
    pub(crate) categorical: Vec<String>,
    pub(crate) text: Vec<String>,
    /// Each feature's name, with 1, -1 or 0.
    pub(crate) monotone: Option<Vec<(String, i8)>>,
    pub(crate) interactions: Option<Vec<Vec<String>>>,
    /// Whether `init_model` was given, even as a NULL model. The model itself is in the `Job`.
    pub(crate) has_init_model: bool,

    pub(crate) columns: ColumnNames,
    pub(crate) threads: Option<usize>,

    /// The constant options as the user gave them. The model's summary starts from these.
    pub(crate) summary_options: Map<String, Value>,
}

/// The name of the column in each per-row option. The shard holds the values.
#[derive(Default)]
pub(crate) struct ColumnNames {
    pub weight: Option<String>,
    pub offset: Option<String>,
    pub exposure: Option<String>,
    pub event: Option<String>,
    pub group: Option<String>,
    pub validation: Option<String>,
    pub fold: Option<String>,
    /// The option `time` has the type of its values too.
    pub time: Option<(String, FeatureType)>,
}

/// The value of an option that belongs to one objective.
pub(crate) struct ObjectiveParameter {
    pub objective: &'static str,
    pub option: &'static str,
    pub values: Vec<f64>,
}

pub(crate) enum ClassWeight {
    /// Every label gets the same total weight.
    Balanced,
    /// The factor on the weights of each label that is listed.
    ByLabel(Vec<(String, f64)>),
}

/// How widely training searches for good settings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    Fast,
    Normal,
    Best,
}

impl Effort {
    fn from_name(name: &str) -> Option<Self> {
        [Self::Fast, Self::Normal, Self::Best].into_iter().find(|effort| effort.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Normal => "normal",
            Self::Best => "best",
        }
    }

    /// Whether training holds out rows to choose among presets, even if `n_trees` is given.
    pub fn compares_presets(self) -> bool {
        self != Self::Fast
    }
}

impl TrainConfig {
    /// Reads the options of `train` or `cross_validate`, whose types and ranges have been checked.
    pub fn parse(options: &CheckedOptions) -> Result<Self> {
        let names = |option| options.texts(option).map(|names| names.into_iter().map(String::from).collect());
        let column_name = |option| options.column(option).map(|column| column.name().to_owned());
        let time = options.column(TIME).map(|column| ColumnReader::new(column, "time")).transpose()?;
        // These options change no model, so the summary leaves them out.
        let is_shown = |name: &str| ![THREADS.name(), FOLDS.name(), EXCLUDE.name()].contains(&name);
        let shown_options = options.values().filter(|(name, _)| is_shown(name));
        Ok(Self {
            objective: options.text(OBJECTIVE).map(String::from),
            formula: options.text(FORMULA).map(String::from),
            link: options.text(FORMULA_LINK).and_then(Link::from_name),
            objective_parameters: objective_parameters(options),
            labels: names(LABELS),
            class_weight: options
                .has(CLASS_WEIGHT)
                .then(|| named_numbers(options, CLASS_WEIGHT).map_or(ClassWeight::Balanced, ClassWeight::ByLabel)),
            base_score: options.number(BASE_SCORE),
            effort: options.text(EFFORT).and_then(Effort::from_name),
            hybrid: options.flag(HYBRID) == Some(true),
            n_trees: options.count(N_TREES),
            learning_rate: options.number(LEARNING_RATE),
            max_leaves: options.count(MAX_LEAVES),
            max_depth: options.count(MAX_DEPTH),
            max_bins: options.count(MAX_BINS),
            min_leaf_rows: options.count(MIN_LEAF_ROWS),
            min_leaf_hessian: options.number(MIN_LEAF_HESSIAN),
            min_gain: options.number(MIN_GAIN),
            l1: options.number(L1),
            l2: options.number(L2),
            row_sample: options.number(ROW_SAMPLE),
            feature_sample: options.number(FEATURE_SAMPLE),
            seed: options.count(SEED).unwrap_or(0) as u64,
            early_stopping: options.count(EARLY_STOPPING),
            validation_fraction: options.number(VALIDATION_FRACTION),
            wants_random_holdout: options.text(HOLDOUT) == Some("random"),
            gap: options.text(GAP).map(String::from),
            metric: options.text(METRIC).map(Metric::parse).transpose()?,
            refit: options.flag(REFIT),
            folds: options.count(FOLDS),
            exclude: names(EXCLUDE).unwrap_or_default(),
            categorical: names(CATEGORICAL).unwrap_or_default(),
            text: names(TEXT).unwrap_or_default(),
            monotone: named_numbers(options, MONOTONE)
                .map(|entries| entries.into_iter().map(|(name, direction)| (name, direction as i8)).collect()),
            interactions: options.value(INTERACTIONS).and_then(|lists| serde_json::from_value(lists.clone()).ok()),
            has_init_model: options.has(INIT_MODEL),
            columns: ColumnNames {
                weight: column_name(WEIGHT),
                offset: column_name(OFFSET),
                exposure: column_name(EXPOSURE),
                event: column_name(EVENT),
                group: column_name(GROUP),
                validation: column_name(VALIDATION),
                fold: column_name(FOLD),
                time: time.map(|reader| (reader.name, reader.feature_type)),
            },
            threads: options.count(THREADS),
            summary_options: shown_options.map(|(name, value)| (name.into(), value.clone())).collect(),
        })
    }

    /// Returns the option `threads`.
    pub fn threads(&self) -> Option<usize> {
        self.threads
    }

    /// Returns the effort that was given, or else the default. With `n_trees` there is no default effort.
    pub(crate) fn effort_or_default(&self) -> Option<Effort> {
        self.effort.or(self.n_trees.is_none().then_some(Effort::Normal))
    }

    /// Whether training is to hold out validation rows itself, if the option `validation` marks none.
    pub(crate) fn wants_holdout(&self) -> bool {
        self.n_trees.is_none()
            || self.early_stopping.is_some()
            || self.validation_fraction.is_some()
            || self.effort.is_some_and(Effort::compares_presets)
    }

    /// Whether the options call for validation rows, which the user marks or training holds out.
    pub(crate) fn wants_validation(&self) -> bool {
        self.wants_holdout() || self.columns.validation.is_some()
    }

    /// Whether the model may be a weighted sum of several runs, with any number of rounds.
    pub(crate) fn may_average_runs(&self) -> bool {
        self.n_trees.is_none() && self.refit != Some(false)
    }

    /// Whether the raw scores have an offset. The logarithm of an exposure is an offset too.
    pub(crate) fn has_offset(&self) -> bool {
        self.columns.offset.is_some() || self.columns.exposure.is_some()
    }

    pub(crate) fn has_group(&self) -> bool {
        self.columns.group.is_some()
    }

    /// Whether the user gave any option that says what the trees are to be like.
    pub(crate) fn shapes_trees(&self) -> bool {
        let counts = [self.n_trees, self.max_leaves, self.max_depth, self.min_leaf_rows];
        let rates = [self.learning_rate, self.row_sample, self.feature_sample];
        let penalties = [self.min_leaf_hessian, self.min_gain, self.l1, self.l2];
        counts.iter().any(Option::is_some) || rates.iter().chain(&penalties).any(Option::is_some)
    }
}

fn objective_parameters(options: &CheckedOptions) -> Vec<ObjectiveParameter> {
    let given = PARAMETERS.iter().filter_map(|&(objective, option, _)| {
        let values = options.numbers(option).or(options.number(option).map(|number| vec![number]))?;
        Some(ObjectiveParameter { objective, option: option.name(), values })
    });
    given.collect()
}

/// Returns the entries of an option whose value is a map from names to numbers.
fn named_numbers(options: &CheckedOptions, option: &OptionSpec) -> Option<Vec<(String, f64)>> {
    Some(options.entries(option)?.into_iter().map(|(name, number)| (name.into(), number)).collect())
}
