//! One of the core's functions as a SQL function. The scalar and the aggregate adapter share its checks and its errors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_gbm::query::{self, Arguments, Function, Parameter, feature_rules};
use arrow_gbm::{Monitor, Options};
use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::plan_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Documentation, Signature, Volatility};

use crate::documentation::{document, syntax};
use crate::error::translate;
use crate::memory::{Budget, ReportedSize, SessionPool};
use crate::struct_text;

/// The forms in which a query may pass the features.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FeatureSyntax {
    /// Plain columns, wildcards or a struct. A planner rule gathers columns and wildcards into a struct.
    AnyForm,
    /// Only a struct, because the session does not have our planner rules.
    StructOnly,
}

#[derive(Clone)]
pub struct SqlFunction {
    pub core: &'static Function,
    pub name: String,
    pub signature: Signature,
    pub documentation: Arc<Documentation>,
    pub pool: SessionPool,
    pub feature_syntax: FeatureSyntax,
    pub monitor: Arc<dyn Monitor + Send>,
    /// If the call's first argument is the name of a model, this is an array of that one model.
    pub named_model: Option<ArrayRef>,
}

impl SqlFunction {
    /// Returns a SQL function for each of the core's functions.
    pub fn all(
        feature_syntax: FeatureSyntax,
        monitor: Arc<dyn Monitor + Send>,
        pool: SessionPool,
    ) -> impl Iterator<Item = Self> {
        query::functions().iter().map(move |core| Self {
            core,
            name: format!("gbm_{}", core.name()),
            signature: Signature::user_defined(Volatility::Immutable),
            documentation: Arc::new(document(core)),
            pool: pool.clone(),
            feature_syntax,
            monitor: monitor.clone(),
            named_model: None,
        })
    }

    /// Returns the index of the argument for a parameter, if the function has that parameter.
    pub fn position(&self, parameter: Parameter) -> Option<usize> {
        self.core.parameters().iter().position(|declared| *declared == parameter)
    }

    /// Returns the index of the target argument, if the function trains on it. Such a target must not be a feature.
    pub fn training_target(&self) -> Option<usize> {
        self.position(Parameter::Target).filter(|_| self.position(Parameter::Model).is_none())
    }

    /// Returns whether the result is a model. Later queries must supply a model's features by name.
    pub fn returns_model(&self) -> bool {
        self.core.name() == "train"
    }

    /// Returns the types to which the arguments are cast.
    ///
    /// A model is cast to a view. DataFusion repeats a scalar for every row of a batch, and only a view can be
    /// repeated without copying its bytes.
    pub fn coerce(&self, types: &[DataType]) -> Vec<DataType> {
        let mut types = types.to_vec();
        if let Some(model @ (DataType::Binary | DataType::LargeBinary)) =
            self.position(Parameter::Model).and_then(|index| types.get_mut(index))
        {
            *model = DataType::BinaryView;
        }
        types
    }

    /// Checks the arguments, and returns the field of the result.
    ///
    /// DataFusion calls this before any planner rule has run, and again afterwards.
    pub fn result_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        if self.feature_syntax == FeatureSyntax::StructOnly || arguments.len() < self.core.parameters().len() {
            self.check_shape(arguments)?;
        }
        // `struct(a, b)` names its fields c0 and c1. Only the argument's name tells those from real columns c0 and c1.
        if self.position(Parameter::Features).is_some_and(|index| arguments[index].name().starts_with("struct(")) {
            return Err(self.needs_struct_error("struct(a, b) gives the features no names"));
        }
        // The planner rule checks the features' expressions. Without that rule, only the argument's name is available.
        if self.feature_syntax == FeatureSyntax::StructOnly
            && self.returns_model()
            && let Some(features) = self.position(Parameter::Features).map(|index| &arguments[index])
            && let Some(name) = struct_text::shadowing_field(features)
        {
            return Err(self.plan_error(feature_rules::shadowing_error(name)));
        }
        Ok(Arc::new(Field::new(&self.name, self.result_type(arguments), true)))
    }

    /// Returns the result type that the core declares, except that a field which repeats an argument has that
    /// argument's type. A forecast's series and time are such fields.
    pub fn result_type(&self, arguments: &[FieldRef]) -> DataType {
        let (declared, parameters) = (self.core.result_type(), self.core.parameters());
        let argument_or_option = |name: &str| match parameters.iter().position(|parameter| parameter.name() == name) {
            Some(index) => arguments.get(index),
            None => match arguments.get(parameters.len())?.data_type() {
                DataType::Struct(options) => options.iter().find(|option| option.name() == name),
                _ => None,
            },
        };
        let with_argument_type = |field: &FieldRef| {
            let repeated = self.core.input_typed_fields().iter().find(|(result_name, _)| result_name == field.name());
            let argument = repeated.and_then(|(_, argument_name)| argument_or_option(argument_name));
            let source = argument.filter(|argument| !argument.data_type().is_null()).unwrap_or(field);
            // A subtotal has NULL in some fields of its series.
            let nullable = |part: &FieldRef| Field::new(part.name(), part.data_type().clone(), true);
            field.as_ref().clone().with_data_type(match source.data_type() {
                DataType::Struct(parts) => DataType::Struct(parts.iter().map(nullable).collect()),
                other => other.clone(),
            })
        };
        match &declared {
            DataType::LargeList(item) => match item.data_type() {
                DataType::Struct(fields) => {
                    DataType::new_large_list(DataType::Struct(fields.iter().map(with_argument_type).collect()), true)
                }
                _ => declared,
            },
            _ => declared,
        }
    }

    /// Checks that the arguments have the form that execution needs: one for each parameter, with the features as a
    /// struct, and then an optional struct of options.
    pub fn check_shape(&self, arguments: &[FieldRef]) -> Result<()> {
        let n_parameters = self.core.parameters().len();
        if let Some(features) = self.position(Parameter::Features).and_then(|index| arguments.get(index)) {
            let DataType::Struct(features) = features.data_type() else {
                return Err(self.needs_struct_error("this session cannot name plain columns or expand a wildcard"));
            };
            let target = self.training_target().map(|index| arguments[index].name());
            // The planner rule compares the expressions themselves. Without that rule, only names can be compared.
            let has_no_rule = self.feature_syntax == FeatureSyntax::StructOnly;
            if let Some(name) = target.filter(|name| has_no_rule && features.find(name).is_some()) {
                return Err(self.target_is_feature_error(name));
            }
        }
        let options = match arguments.get(n_parameters..) {
            Some([]) => return Ok(()),
            Some([options]) => options.data_type(),
            _ => return Err(self.wrong_arguments_error()),
        };
        let DataType::Struct(options) = options else { return Err(self.wrong_arguments_error()) };
        options.iter().try_for_each(|option| self.check_option(option.name(), new_null_array(&DataType::Null, 1)))
    }

    /// Checks an option's name and value. `value` has one row, which is NULL if the value is not known yet.
    pub fn check_option(&self, name: &str, value: ArrayRef) -> Result<()> {
        let option = Options::new().with_column(name, arrow_gbm::Column::new(name, value));
        self.core.check(&option).map_err(|error| self.translate(error))
    }

    pub fn call(&self, arguments: Arguments) -> Result<ArrayRef> {
        self.core.consume(arguments, self.monitor.as_ref()).map_err(|error| self.translate(error))
    }

    pub fn budget(&self, reported: ReportedSize) -> Budget<'_> {
        Budget::new(&self.name, self.monitor.as_ref(), &self.pool, reported)
    }

    pub fn aggregate(&self, arguments: Arguments, budget: &Budget) -> Result<ArrayRef> {
        self.core.consume(arguments, budget).map_err(|error| self.translate(error))
    }

    pub fn translate(&self, error: arrow_gbm::Error) -> DataFusionError {
        translate(&self.name, error)
    }

    pub fn plan_error(&self, reason: impl fmt::Display) -> DataFusionError {
        plan_datafusion_err!("{}: {reason}", self.name)
    }

    pub fn wrong_arguments_error(&self) -> DataFusionError {
        let example =
            self.core.options().first().map(|option| format!(", with options as a struct: {{{}: ...}}", option.name()));
        self.plan_error(format!("call it as {}{}", syntax(self.core), example.unwrap_or_default()))
    }

    pub fn needs_struct_error(&self, reason: impl fmt::Display) -> DataFusionError {
        self.plan_error(format!(
            "{reason}. Give all the features in one struct that names them: {{a: a, km: miles * 1.609}}"
        ))
    }

    pub fn target_is_feature_error(&self, name: &str) -> DataFusionError {
        self.plan_error(format!("feature '{name}' is the target itself. Leave it out of the features"))
    }

    pub fn partial_window_error(&self) -> DataFusionError {
        self.plan_error(
            "a window must be the whole partition, or the function would start again for every row. \
             Write OVER (PARTITION BY ...) with no ORDER BY and no frame",
        )
    }
}

impl fmt::Debug for SqlFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for SqlFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for SqlFunction {}

impl Hash for SqlFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
