//! The query functions, described so that an engine can offer them all without knowing any.
//!
//! An adapter lists [`functions`], gathers each call's columns into [`Arguments`], and passes the result on.
//! Defaults, NULL rules, result types and messages are decided here, so every engine agrees on them.

mod cache;
mod checked;
mod cross_validate;
mod dependence;
mod describe;
#[doc(hidden)]
pub mod direct;
#[doc(hidden)]
pub mod drift;
mod drivers;
mod evaluate;
mod explain;
mod export;
#[doc(hidden)]
pub mod feature_rules;
mod forecast;
mod hash;
mod interval;
mod judged;
#[doc(hidden)]
pub mod large;
mod metric;
mod models;
mod observations;
pub(crate) mod predict;
mod probabilities;
mod ranked;
mod reason_values;
mod results;
mod scalar;
mod survival;
mod thresholds;
pub(crate) mod train;
mod trees;

use std::borrow::Cow;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::threads::guarded;
use gbm_base::{Column, Monitor, Result, ensure};
use gbm_model::Options;
pub use gbm_model::options::OptionSpec;
use gbm_model::options::{Settings, Specs};

static FUNCTIONS: &[Function] = &[
    train::TRAIN,
    predict::PREDICT,
    predict::CLASSIFY,
    predict::PREDICT_PROBA,
    interval::PREDICT_INTERVAL,
    survival::PREDICT_SURVIVAL,
    explain::EXPLAIN,
    explain::REASONS,
    metric::METRIC,
    evaluate::EVALUATE,
    cross_validate::CROSS_VALIDATE,
    describe::SUMMARY,
    describe::HISTORY,
    describe::IMPORTANCE,
    trees::TREES,
    export::EXPORT,
    thresholds::THRESHOLDS,
    thresholds::LIFT,
    drivers::DRIVERS,
    dependence::DEPENDENCE,
    drift::DRIFT,
    hash::HASH,
    forecast::FORECAST,
    forecast::BACKTEST,
];

/// Every function.
pub fn functions() -> &'static [Function] {
    FUNCTIONS
}

/// The function with this name, such as `train`.
pub fn function(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

/// What a function takes before its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parameter {
    /// A stored model, in a column of any binary type.
    Model,
    /// The value to learn or to compare with.
    Target,
    /// Any number of named columns.
    Features,
    /// Predictions from any source.
    Prediction,
    /// The name of a metric.
    Name,
    /// The name of an export format.
    Format,
    /// A value of any type.
    Key,
    /// The number to forecast.
    Value,
    /// A date, a timestamp or an integer.
    Time,
}

impl Parameter {
    /// The name that signatures and messages use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Target => "target",
            Self::Features => "features",
            Self::Prediction => "prediction",
            Self::Name => "name",
            Self::Format => "format",
            Self::Key => "key",
            Self::Value => "value",
            Self::Time => "time",
        }
    }
}

/// The columns of one call: a batch of rows for a scalar function, a whole group for an aggregate.
#[derive(Clone, Debug)]
pub struct Arguments {
    values: Vec<Column>,
    features: Vec<Column>,
    options: Options,
}

impl Arguments {
    /// `values` holds a column for each parameter other than [`Parameter::Features`], in order.
    pub fn new(values: Vec<Column>, features: Vec<Column>, options: Options) -> Self {
        Self { values, features, options }
    }

    /// The target and the features.
    fn into_table(mut self) -> (Column, Vec<Column>) {
        (self.values.swap_remove(0), self.features)
    }

    fn rows(&self) -> Result<usize> {
        let options = self.options.columns().map(|(_, column)| column);
        gbm_base::data::row_count(self.values.iter().chain(&self.features).chain(options))
    }
}

/// One query function.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    options: Specs,
    result_type: fn() -> DataType,
    /// Checks the value of a [`Parameter::Name`] or [`Parameter::Format`].
    check_text: Option<fn(&str) -> Result<()>>,
    body: Body,
}

#[derive(Debug)]
enum Body {
    /// Gives one value for a group, whose number of rows is the third argument.
    Aggregate(fn(Arguments, &Settings, usize, &dyn Monitor) -> Result<ArrayRef>),
    /// Gives a value for each row of a batch. The first parameter is the model.
    Scalar(fn(&scalar::Batch) -> Result<ArrayRef>),
    /// Gives one value for a model, which every row with that model repeats.
    OfModel(fn(&scalar::Batch) -> Result<ArrayRef>),
    /// Gives a value for each of so many rows, with no model.
    Plain(fn(&Arguments, usize) -> Result<ArrayRef>),
}

impl Function {
    /// The name, which SQL prefixes with `gbm_`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the function gives, in a sentence or two.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// Whether it gives one value for a group rather than one for each row.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, Body::Aggregate(_))
    }

    /// What it takes before its options.
    pub fn parameters(&self) -> &'static [Parameter] {
        self.parameters
    }

    /// The options that it accepts.
    pub fn options(&self) -> Vec<&'static OptionSpec> {
        self.options.concat()
    }

    /// The type of its result. That of a forecast or a backtest is for integer times and no series.
    pub fn result_type(&self) -> DataType {
        (self.result_type)()
    }

    /// The fields of the result's structs that have an argument's type, each with that parameter's or option's name.
    /// A dictionary comes back as its values.
    #[doc(hidden)]
    pub fn kept_types(&self) -> &'static [(&'static str, &'static str)] {
        match self.parameters {
            [_, Parameter::Time] => &[("series", "series"), ("time", "time"), ("cutoff", "time")],
            _ => &[],
        }
    }

    /// Checks the names of options and the values of those that are known, for an engine that is planning.
    /// Give an option whose value is not known yet as null.
    pub fn check(&self, options: &Options) -> Result<()> {
        options.settings_at(self.options, 0).map(drop)
    }

    /// Checks a metric's name or an export format, for an engine that is planning.
    pub fn check_text(&self, text: &str) -> Result<()> {
        self.check_text.map_or(Ok(()), |check| check(text))
    }

    /// Roughly the bytes that a call needs beside its input, for an engine that accounts for memory.
    pub fn working_bytes(&self, rows: usize, features: usize) -> usize {
        match self.parameters {
            [Parameter::Target, Parameter::Features] => gbm_train::working_bytes(rows, features),
            [_, Parameter::Time] => gbm_forecast::working_bytes(rows),
            _ => rows.saturating_mul(48),
        }
    }

    /// Runs the function. An aggregate gives an array of one value.
    pub fn call(&self, arguments: &Arguments, monitor: &dyn Monitor) -> Result<ArrayRef> {
        self.run(Cow::Borrowed(arguments), monitor)
    }

    /// As [`Self::call`], but training lets the target and the features go as soon as it has binned them.
    pub fn consume(&self, arguments: Arguments, monitor: &dyn Monitor) -> Result<ArrayRef> {
        self.run(Cow::Owned(arguments), monitor)
    }

    fn run(&self, arguments: Cow<Arguments>, monitor: &dyn Monitor) -> Result<ArrayRef> {
        let name = self.name;
        let expected = self.parameters.iter().filter(|&&parameter| parameter != Parameter::Features).count();
        let given = arguments.values.len();
        ensure!(given == expected, Data, "{name} takes {expected} columns beside its features, but it got {given}");
        guarded(|| match self.body {
            Body::Aggregate(run) => {
                let (settings, rows) = (arguments.options.settings(self.options)?, arguments.rows()?);
                run(arguments.into_owned(), &settings, rows, monitor)
            }
            Body::Scalar(run) | Body::OfModel(run) => scalar::call(self, run, &arguments, monitor),
            Body::Plain(run) => run(&arguments, arguments.rows()?),
        })
    }
}
