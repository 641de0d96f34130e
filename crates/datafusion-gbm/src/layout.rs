//! Converts SQL's arguments to the core's.
//!
//! SQL passes the features as one struct, and the options as another. A [`Layout`] flattens the arguments into slots:
//! one column for each plain parameter, each feature and each option.

use arrow_gbm::query::feature_rules::COMPUTED_TARGET;
use arrow_gbm::query::{Arguments, Parameter};
use arrow_gbm::{Column, Options};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::{is_null, nullif, take};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::error::Result;

use crate::function::SqlFunction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A plain parameter, such as the target or the model.
    Value(Parameter),
    Feature,
    Option,
}

/// One column of the flattened arguments.
#[derive(Debug)]
pub struct Slot {
    pub name: String,
    pub role: Role,
    pub data_type: DataType,
}

impl Slot {
    /// Returns whether a constant column may be collapsed to one value.
    ///
    /// The other columns keep their full length, from which the core learns the number of rows.
    pub fn may_collapse(&self) -> bool {
        use Parameter::{Key, Prediction, Target, Time, Value};
        !matches!(self.role, Role::Feature | Role::Value(Target | Prediction | Key | Value | Time))
    }

    pub fn is_feature(&self) -> bool {
        self.role == Role::Feature
    }
}

#[derive(Debug)]
pub struct Layout {
    pub slots: Vec<Slot>,
    pub result_type: DataType,
    /// For each SQL argument, whether it is a struct whose fields are the slots.
    is_struct: Vec<bool>,
    /// The model that takes the place of the first argument, which is its name.
    named_model: Option<ArrayRef>,
}

impl Layout {
    /// Checks a call's arguments, and returns their layout.
    ///
    /// `is_column` returns whether a name is that of an input column, rather than one generated for an expression.
    pub fn new(function: &SqlFunction, arguments: &[FieldRef], is_column: impl Fn(&str) -> bool) -> Result<Self> {
        function.check_shape(arguments)?;
        let (mut slots, mut is_struct) = (Vec::new(), Vec::new());
        for (index, argument) in arguments.iter().enumerate() {
            let role = match function.core.parameters().get(index) {
                Some(Parameter::Features) => Role::Feature,
                Some(parameter) => Role::Value(*parameter),
                None => Role::Option,
            };
            let mut add = |name: &str, data_type: &DataType| {
                slots.push(Slot { name: name.into(), role, data_type: data_type.clone() });
            };
            match (role, argument.data_type()) {
                (Role::Value(Parameter::Model), _) if function.named_model.is_some() => {
                    add(Parameter::Model.name(), &DataType::BinaryView)
                }
                (Role::Value(_), data_type) if is_column(argument.name()) => add(argument.name(), data_type),
                (_, data_type) if function.training_target() == Some(index) && function.returns_model() => {
                    add(COMPUTED_TARGET, data_type)
                }
                (Role::Value(parameter), data_type) => add(parameter.name(), data_type),
                (_, DataType::Struct(fields)) => fields.iter().for_each(|field| add(field.name(), field.data_type())),
                _ => return Err(function.wrong_arguments_error()),
            }
            is_struct.push(!matches!(role, Role::Value(_)));
        }
        Ok(Self {
            slots,
            result_type: function.result_type(arguments),
            is_struct,
            named_model: function.named_model.clone(),
        })
    }

    /// Returns one array for each slot.
    pub fn flatten(&self, arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::with_capacity(self.slots.len());
        for (argument, &is_struct) in arguments.iter().zip(&self.is_struct) {
            if let Some(model) = self.named_model.as_ref().filter(|_| columns.is_empty()) {
                columns.push(take(model, &UInt32Array::from(vec![0; argument.len()]), None)?);
            } else if !is_struct {
                columns.push(argument.clone());
            } else if argument.null_count() == 0 {
                columns.extend_from_slice(argument.as_struct().columns());
            } else {
                // Where a struct is NULL, its fields may hold any value, so they must be set to NULL too.
                let null_mask = is_null(argument)?;
                for field in argument.as_struct().columns() {
                    columns.push(nullif(field, &null_mask)?);
                }
            }
        }
        Ok(columns)
    }

    /// Returns the core's arguments for one batch. A scalar that DataFusion has repeated is collapsed to one value.
    pub fn batch_arguments(&self, arguments: &[ArrayRef]) -> Result<Arguments> {
        let columns = self.flatten(arguments)?.into_iter().zip(&self.slots).map(|(column, slot)| {
            vec![if slot.may_collapse() && is_repeated(&column) { column.slice(0, 1) } else { column }]
        });
        Ok(self.arguments(columns))
    }

    /// Returns the core's arguments, given the chunks of each slot.
    pub fn arguments(&self, columns: impl IntoIterator<Item = Vec<ArrayRef>>) -> Arguments {
        core_arguments(self.slots.iter().zip(columns).map(|(slot, chunks)| (slot.role, slot.name.as_str(), chunks)))
    }
}

/// Builds the core's arguments from the role, the name and the chunks of each column.
pub fn core_arguments<'a>(columns: impl Iterator<Item = (Role, &'a str, Vec<ArrayRef>)>) -> Arguments {
    let (mut values, mut features, mut options) = (Vec::new(), Vec::new(), Options::new());
    for (role, name, chunks) in columns {
        let column = Column::chunked(name, chunks);
        match role {
            Role::Value(_) => values.push(column),
            Role::Feature => features.push(column),
            Role::Option => options = options.with_column(name, column),
        }
    }
    Arguments::new(values, features, options)
}

/// Returns whether an argument's name is that of an input column, rather than one generated for an expression.
pub fn is_column(name: &str, input: &Schema) -> bool {
    !name.starts_with("__") && input.column_with_name(name).is_some()
}

/// Returns a copy of an array's first row. A slice would keep the other rows' memory alive.
pub fn first_value(array: &dyn Array) -> Result<ArrayRef> {
    Ok(take(array, &UInt32Array::from(vec![0]), None)?)
}

/// Returns whether all rows of an array have the same value. Models are equal only if they are views of the same bytes.
pub fn is_repeated(array: &dyn Array) -> bool {
    let Some(n_pairs) = array.len().checked_sub(1) else { return false };
    match array.as_binary_view_opt() {
        _ if array.logical_null_count() == array.len() => true,
        Some(models) if models.null_count() == 0 && models.views()[1..] == models.views()[..n_pairs] => true,
        Some(models) => models.iter().all(|model| model.is_some_and(|model| std::ptr::eq(model, models.value(0)))),
        None => array.slice(1, n_pairs).to_data() == array.slice(0, n_pairs).to_data(),
    }
}
