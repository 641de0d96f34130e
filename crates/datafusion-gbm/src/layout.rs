//! Between SQL's arguments and the core's. In between stands a flat list of columns: one for each plain parameter,
//! each feature and each option.

use arrow_gbm::query::{Arguments, Parameter};
use arrow_gbm::{Column, Options};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::error::Result;

use crate::function::SqlFunction;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Value(Parameter),
    Feature,
    Option,
}

/// One column of the flat list.
#[derive(Debug)]
pub struct Slot {
    pub name: String,
    role: Role,
    pub data_type: DataType,
}

impl Slot {
    /// Whether one value may stand for all rows. The other columns keep their length, which tells the number of rows.
    pub fn may_collapse(&self) -> bool {
        use Parameter::{Key, Prediction, Target, Time, Value};
        !matches!(self.role, Role::Feature | Role::Value(Target | Prediction | Key | Value | Time))
    }

    pub fn is_feature(&self) -> bool {
        self.role == Role::Feature
    }

    pub fn is_option(&self) -> bool {
        self.role == Role::Option
    }
}

#[derive(Debug)]
pub struct Layout {
    pub slots: Vec<Slot>,
    pub result_type: DataType,
    /// For each argument, whether it is a struct whose fields are the columns.
    spread: Vec<bool>,
}

impl Layout {
    /// `is_column` tells the names of the input's columns from those that the planner makes up for expressions.
    pub fn new(function: &SqlFunction, arguments: &[FieldRef], is_column: impl Fn(&str) -> bool) -> Result<Self> {
        function.check_shape(arguments)?;
        let (mut slots, mut spread) = (Vec::new(), Vec::new());
        for (place, argument) in arguments.iter().enumerate() {
            let role = match function.core.parameters().get(place) {
                Some(Parameter::Features) => Role::Feature,
                Some(parameter) => Role::Value(*parameter),
                None => Role::Option,
            };
            let mut add = |name: &str, data_type: &DataType| {
                slots.push(Slot { name: name.into(), role, data_type: data_type.clone() });
            };
            match (role, argument.data_type()) {
                (Role::Value(_), data_type) if is_column(argument.name()) => add(argument.name(), data_type),
                (Role::Value(parameter), data_type) => add(parameter.name(), data_type),
                (_, DataType::Struct(fields)) => fields.iter().for_each(|field| add(field.name(), field.data_type())),
                _ => return Err(function.wrong_arguments()),
            }
            spread.push(!matches!(role, Role::Value(_)));
        }
        Ok(Self { slots, result_type: function.result_type(arguments), spread })
    }

    /// One array for each slot.
    pub fn flatten(&self, arguments: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::with_capacity(self.slots.len());
        for (argument, &spread) in arguments.iter().zip(&self.spread) {
            if !spread {
                columns.push(argument.clone());
            } else if argument.null_count() == 0 {
                columns.extend_from_slice(argument.as_struct().columns());
            } else {
                // The fields of a NULL struct may hold anything.
                let absent = is_null(argument)?;
                for field in argument.as_struct().columns() {
                    columns.push(nullif(field, &absent)?);
                }
            }
        }
        Ok(columns)
    }

    /// The core's arguments for one batch. Whatever DataFusion has repeated for every row becomes one value again.
    pub fn of_batch(&self, arguments: &[ArrayRef]) -> Result<Arguments> {
        let columns = self.flatten(arguments)?.into_iter().zip(&self.slots).map(|(column, slot)| {
            vec![if slot.may_collapse() && is_repeated(&column) { column.slice(0, 1) } else { column }]
        });
        Ok(self.arguments(columns))
    }

    /// The core's arguments, from the chunks of each slot.
    pub fn arguments(&self, columns: impl IntoIterator<Item = Vec<ArrayRef>>) -> Arguments {
        let (mut values, mut features, mut options) = (Vec::new(), Vec::new(), Options::new());
        for (slot, chunks) in self.slots.iter().zip(columns) {
            let column = Column::chunked(&slot.name, chunks);
            match slot.role {
                Role::Value(_) => values.push(column),
                Role::Feature => features.push(column),
                Role::Option => options = options.with_column(&slot.name, column),
            }
        }
        Arguments::new(values, features, options)
    }
}

/// Whether an argument is one of the input's columns, rather than an expression whose name the planner made up.
pub fn is_column(name: &str, input: &Schema) -> bool {
    !name.starts_with("__") && input.column_with_name(name).is_some()
}

/// Whether an array is one value, repeated. Models count as equal only as views of the same bytes.
pub fn is_repeated(array: &dyn Array) -> bool {
    let Some(pairs) = array.len().checked_sub(1) else { return false };
    match array.as_binary_view_opt() {
        _ if array.logical_null_count() == array.len() => true,
        Some(models) if models.null_count() == 0 && models.views()[1..] == models.views()[..pairs] => true,
        Some(models) => models.iter().all(|model| model.is_some_and(|model| std::ptr::eq(model, models.value(0)))),
        None => array.slice(1, pairs).to_data() == array.slice(0, pairs).to_data(),
    }
}
