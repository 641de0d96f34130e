//! What a query function is: its name, parameters, options and result type, and the code that runs it.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::threads::catch_panics_fork_safe;
use gbm_base::{Monitor, Result, ensure};
use gbm_model::Options;
use gbm_model::options::{CheckedOptions, OptionSpec, Specs, resembles_option};

use super::arguments::Arguments;
use super::batch::Batch;
use super::scalar::ScalarFunction;

/// Roughly the memory for each row of a function that neither trains nor forecasts.
const WORKING_BYTES_PER_ROW: usize = 48;

/// An argument that a function takes before its options.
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
    /// Returns the name that signatures and messages use.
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

/// One query function.
#[derive(Debug)]
pub struct Function {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) parameters: &'static [Parameter],
    /// The groups of options that the function accepts.
    pub(super) options: Specs,
    pub(super) result_type: fn() -> DataType,
    /// Checks the value of a [`Parameter::Name`] or [`Parameter::Format`].
    pub(super) check_text: Option<fn(&str) -> Result<()>>,
    pub(super) body: Body,
}

/// The code of a function, by the shape of its input and its result.
#[derive(Debug)]
pub(super) enum Body {
    /// Returns one value for a group. The third argument is the group's number of rows.
    Aggregate(fn(Arguments, &CheckedOptions, usize, &dyn Monitor) -> Result<ArrayRef>),
    /// Returns a value for each row of a batch. The function's first parameter is the model.
    Scalar(fn(&Batch) -> Result<ArrayRef>),
    /// Returns one value for a batch, which is repeated on all its rows. The function's first parameter is the model.
    PerModel(fn(&Batch) -> Result<ArrayRef>),
    /// Returns a value for each row, without a model. The second argument is the number of rows.
    WithoutModel(fn(&Arguments, usize) -> Result<ArrayRef>),
}

impl Function {
    /// Returns the name, which SQL prefixes with `gbm_`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Describes the result in a sentence or two.
    pub fn description(&self) -> &'static str {
        self.description
    }

    /// Returns whether the function gives one value for a group, rather than one for each row.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, Body::Aggregate(_))
    }

    /// Returns the arguments that the function takes before its options.
    pub fn parameters(&self) -> &'static [Parameter] {
        self.parameters
    }

    /// Returns the options that the function accepts.
    pub fn options(&self) -> Vec<&'static OptionSpec> {
        self.options.concat()
    }

    /// Returns whether a user who wrote this name probably meant one of the function's options.
    #[doc(hidden)]
    pub fn resembles_option(&self, name: &str) -> bool {
        resembles_option(self.options, name)
    }

    /// Returns the type of the result. For a function of time series, this is the type with integer times and no
    /// series.
    pub fn result_type(&self) -> DataType {
        (self.result_type)()
    }

    /// Lists the fields of the result that take their type from an input, as (field, parameter or option).
    /// The field of a dictionary input has the type of the dictionary's values.
    #[doc(hidden)]
    pub fn input_typed_fields(&self) -> &'static [(&'static str, &'static str)] {
        match self.parameters {
            [_, Parameter::Time] => &[("series", "series"), ("time", "time"), ("cutoff", "time")],
            _ => &[],
        }
    }

    /// Checks the names and values of options while an engine plans a query. Pass null for a value that is not known
    /// yet.
    pub fn check(&self, options: &Options) -> Result<()> {
        options.check_at_row(self.options, 0).map(drop)
    }

    /// Checks a metric's name or an export format while an engine plans a query.
    pub fn check_text(&self, text: &str) -> Result<()> {
        self.check_text.map_or(Ok(()), |check| check(text))
    }

    /// Estimates the bytes that a call needs in addition to its input, for an engine that accounts for memory.
    pub fn working_bytes(&self, rows: usize, features: usize) -> usize {
        match self.parameters {
            [Parameter::Target, Parameter::Features] => gbm_train::working_bytes(rows, features),
            [_, Parameter::Time] => gbm_forecast::working_bytes(rows),
            _ => rows.saturating_mul(WORKING_BYTES_PER_ROW),
        }
    }

    /// Runs the function, and returns a value for each row or, for an aggregate, an array of one value.
    ///
    /// It takes the arguments by value so that training can free the columns as soon as it has binned them.
    pub fn consume(&self, arguments: Arguments, monitor: &dyn Monitor) -> Result<ArrayRef> {
        let name = self.name;
        let expected = self.parameters.iter().filter(|&&parameter| parameter != Parameter::Features).count();
        let given = arguments.values.len();
        ensure!(given == expected, Data, "{name} takes {expected} columns beside its features, but it got {given}");
        catch_panics_fork_safe(|| match self.body {
            Body::Aggregate(run) => {
                let (options, n_rows) = (arguments.options.check(self.options)?, arguments.row_count()?);
                run(arguments, &options, n_rows, monitor)
            }
            Body::Scalar(run) | Body::PerModel(run) => {
                let is_per_model = matches!(self.body, Body::PerModel(_));
                ScalarFunction { run, is_per_model, options: self.options, result_type: self.result_type }
                    .call(&arguments, monitor)
            }
            Body::WithoutModel(run) => run(&arguments, arguments.row_count()?),
        })
    }
}
