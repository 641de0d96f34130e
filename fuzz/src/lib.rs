//! What the fuzz targets do with a model that loads: every function, on rows that fit it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, Float64Array, NullArray, StringArray};
use arrow_gbm::query::{Arguments, Parameter, function, functions};
use arrow_gbm::{Column, ErrorKind, Model, Options, Result, Value};

/// Enough rows for the block kernels.
const NUMBERS: [f64; 8] = [0.0, 1.0, 2.0, -0.5, 1e300, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
const TEXTS: [&str; 8] = ["a", "b", "c", "d", "", "é", "longer than a view holds", "a"];

/// Any error will do, except one that reports a fault in the library.
pub fn allowed<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

pub fn numbers(name: &str) -> Column {
    Column::new(name, Arc::new(Float64Array::from(NUMBERS.to_vec())))
}

pub fn texts(name: &str) -> Column {
    Column::new(name, Arc::new(StringArray::from(TEXTS.to_vec())))
}

/// Stores the model, reads it back, and calls every function that takes one.
pub fn exercise(model: &Model) {
    let bytes = model.to_bytes();
    assert_eq!(Model::from_bytes(&bytes).expect("a model that was stored loads").to_bytes(), bytes);
    let stored = Column::new("model", Arc::new(BinaryArray::from_iter_values([bytes])));
    let arguments = Arguments::new(vec![stored.clone()], vec![], Options::new());
    let summary = function("summary").unwrap().consume(arguments.clone(), &()).expect("every model has a summary");
    let listed = |field| names(summary.as_struct().column_by_name(field).unwrap());
    let features = fitting(model, &listed("features"));
    let label = listed("labels").pop();

    let row = listed("features").into_iter().map(|name| (name, Value::NULL));
    allowed(model.predict_row(row, &Options::new().with("label", label.clone())));

    for function in functions().iter().filter(|function| function.parameters()[0] == Parameter::Model) {
        let mut options = Options::new();
        for option in function.options() {
            options = match option.name() {
                "label" => options.with("label", label.clone()),
                "feature" => options.with("feature", listed("features").pop()),
                "offset" => options.with("offset", 0),
                "at" => options.with("at", 1),
                _ => options,
            };
        }
        let text = |text| Some(Column::new("text", Arc::new(StringArray::from(vec![text]))));
        let seconds = match function.parameters().get(1) {
            Some(Parameter::Format) => vec![text("sql"), text("lightgbm")],
            Some(Parameter::Target) => vec![Some(Column::new("y", Arc::new(Float64Array::from(vec![1.0]))))],
            _ => vec![None],
        };
        for second in seconds {
            let values: Vec<_> = [stored.clone()].into_iter().chain(second).collect();
            for options in [options.clone(), Options::new()] {
                if allowed(function.consume(Arguments::new(values.clone(), features.clone(), options), &())).is_some() {
                    break;
                }
            }
        }
    }
}

fn names(list: &ArrayRef) -> Vec<String> {
    list.as_list::<i64>().value(0).as_string_view().iter().flatten().map(String::from).collect()
}

/// Numbers or text for the first few features, whichever the model takes, and NULLs for the rest.
fn fitting(model: &Model, names: &[String]) -> Vec<Column> {
    let nulls = |name: &String| Column::new(name, Arc::new(NullArray::new(NUMBERS.len())));
    let mut columns: Vec<_> = names.iter().map(nulls).collect();
    for (index, name) in names.iter().enumerate().take(6) {
        for candidate in [numbers(name), texts(name), nulls(name)] {
            columns[index] = candidate;
            let outcome = model.predict(&columns, &Options::new().with("n_trees", 0));
            if !outcome.is_err_and(|error| error.kind() == ErrorKind::Data) {
                break;
            }
        }
    }
    columns
}
