//! One of the core's functions as SQL sees it: all that the scalar and the aggregate adapter share.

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
use crate::memory::{Budget, Reported, SessionPool};
use crate::struct_text;

/// The ways in which a query may give the features.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Features {
    /// A planner rule will gather plain columns and wildcards into a struct.
    AnyForm,
    StructOnly,
}

#[derive(Clone)]
pub struct SqlFunction {
    pub core: &'static Function,
    pub name: String,
    pub signature: Signature,
    pub documentation: Arc<Documentation>,
    pub pool: SessionPool,
    features: Features,
    pub monitor: Arc<dyn Monitor + Send>,
}

impl SqlFunction {
    pub fn all(features: Features, monitor: Arc<dyn Monitor + Send>, pool: SessionPool) -> impl Iterator<Item = Self> {
        query::functions().iter().map(move |core| Self {
            core,
            name: format!("gbm_{}", core.name()),
            signature: Signature::user_defined(Volatility::Immutable),
            documentation: Arc::new(document(core)),
            pool: pool.clone(),
            features,
            monitor: monitor.clone(),
        })
    }

    pub fn position(&self, parameter: Parameter) -> Option<usize> {
        self.core.parameters().iter().position(|p| *p == parameter)
    }

    /// The place of the target, if the function learns from it, so that it must not be a feature too.
    pub fn learned_target(&self) -> Option<usize> {
        self.position(Parameter::Target).filter(|_| self.position(Parameter::Model).is_none())
    }

    /// Whether its result is a model, which will look for its features by name in other queries.
    pub fn keeps_a_model(&self) -> bool {
        self.core.name() == "train"
    }

    /// Models become views: DataFusion repeats a scalar for every row of a batch, and only a view stays one copy.
    pub fn coerce(&self, types: &[DataType]) -> Vec<DataType> {
        let mut types = types.to_vec();
        if let Some(model @ (DataType::Binary | DataType::LargeBinary)) =
            self.position(Parameter::Model).and_then(|place| types.get_mut(place))
        {
            *model = DataType::BinaryView;
        }
        types
    }

    /// DataFusion asks for this before any planner rule has run, and again afterwards.
    pub fn result_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        if self.features == Features::StructOnly || arguments.len() < self.core.parameters().len() {
            self.check_shape(arguments)?;
        }
        // Only the planner's name for the argument tells `struct(a, b)` from columns that are called c0 and c1.
        if self.position(Parameter::Features).is_some_and(|place| arguments[place].name().starts_with("struct(")) {
            return Err(self.needs_struct("struct(a, b) gives the features no names"));
        }
        // With a planner rule the features' expressions are checked. Without one there is only the planner's name for them.
        if self.features == Features::StructOnly
            && self.keeps_a_model()
            && let Some(features) = self.position(Parameter::Features).map(|place| &arguments[place])
            && let Some(name) = struct_text::shadowing_field(features)
        {
            return Err(self.refuse(feature_rules::shadowing_error(name)));
        }
        Ok(Arc::new(Field::new(&self.name, self.result_type(arguments), true)))
    }

    /// The core's, in which a forecast's series and times have the types of their arguments.
    pub fn result_type(&self, arguments: &[FieldRef]) -> DataType {
        let (declared, parameters) = (self.core.result_type(), self.core.parameters());
        let given = |name: &str| match parameters.iter().position(|own| own.name() == name) {
            Some(place) => arguments.get(place),
            None => match arguments.get(parameters.len())?.data_type() {
                DataType::Struct(options) => options.iter().find(|option| option.name() == name),
                _ => None,
            },
        };
        let kept = |field: &FieldRef| {
            let source = self.core.kept_types().iter().find(|own| own.0 == field.name()).and_then(|own| given(own.1));
            let source = source.filter(|source| !source.data_type().is_null()).unwrap_or(field);
            field.as_ref().clone().with_data_type(source.data_type().clone())
        };
        match &declared {
            DataType::LargeList(item) => match item.data_type() {
                DataType::Struct(fields) => {
                    DataType::new_large_list(DataType::Struct(fields.iter().map(kept).collect()), true)
                }
                _ => declared,
            },
            _ => declared,
        }
    }

    /// Accepts only what execution does: the parameters, with the features as a struct, then a struct of options.
    pub fn check_shape(&self, arguments: &[FieldRef]) -> Result<()> {
        let count = self.core.parameters().len();
        if let Some(features) = self.position(Parameter::Features).and_then(|place| arguments.get(place)) {
            let DataType::Struct(features) = features.data_type() else {
                return Err(self.needs_struct("this session cannot name plain columns or expand a wildcard"));
            };
            let target = self.learned_target().map(|place| arguments[place].name());
            // With a planner rule the expressions themselves are compared. Without one there are only the names.
            if let Some(name) = target.filter(|t| self.features == Features::StructOnly && features.find(t).is_some()) {
                return Err(self.target_is_feature(name));
            }
        }
        let options = match arguments.get(count..) {
            Some([]) => return Ok(()),
            Some([options]) => options.data_type(),
            _ => return Err(self.wrong_arguments()),
        };
        let DataType::Struct(options) = options else { return Err(self.wrong_arguments()) };
        options.iter().try_for_each(|option| self.check_option(option.name(), new_null_array(&DataType::Null, 1)))
    }

    /// Checks an option's name and its one value. NULL stands for a value that is not known yet.
    pub fn check_option(&self, name: &str, value: ArrayRef) -> Result<()> {
        let option = Options::new().with_column(name, arrow_gbm::Column::new(name, value));
        self.core.check(&option).map_err(|error| translate(&self.name, error))
    }

    pub fn call(&self, arguments: &Arguments) -> Result<ArrayRef> {
        self.core.call(arguments, self.monitor.as_ref()).map_err(|error| translate(&self.name, error))
    }

    pub fn budget(&self, reported: Reported) -> Budget<'_> {
        Budget::new(&self.name, self.monitor.as_ref(), &self.pool, reported)
    }

    pub fn aggregate(&self, arguments: Arguments, budget: &Budget) -> Result<ArrayRef> {
        self.core.consume(arguments, budget).map_err(|error| translate(&self.name, error))
    }

    pub fn refuse(&self, reason: impl fmt::Display) -> DataFusionError {
        plan_datafusion_err!("{}: {reason}", self.name)
    }

    pub fn wrong_arguments(&self) -> DataFusionError {
        let example = self.core.options().first().map(|o| format!(", with options as a struct: {{{}: ...}}", o.name()));
        self.refuse(format!("call it as {}{}", syntax(self.core), example.unwrap_or_default()))
    }

    pub fn needs_struct(&self, reason: impl fmt::Display) -> DataFusionError {
        self.refuse(format!(
            "{reason}. Give all the features in one struct that names them: {{a: a, km: miles * 1.609}}"
        ))
    }

    pub fn target_is_feature(&self, name: &str) -> DataFusionError {
        self.refuse(format!("feature '{name}' is the target itself. Leave it out of the features"))
    }

    pub fn partial_window(&self) -> DataFusionError {
        self.refuse(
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
