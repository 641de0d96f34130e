//! How a model finds and checks its features when it predicts.

use std::sync::Arc;

use arrow_array::BinaryArray;
use gbm_base::{Column, Message, Messages, Value};
use gbm_model::Options;
use serde_json::json;

use super::tables::{fit, numbers, options};
use crate::Model;
use crate::query::{Arguments, function};

fn model() -> Model {
    let values = || (0..200).map(|row| f64::from(row) / 7.0);
    fit(&numbers("y", values()), &[numbers("Size", values())], &options(json!({"n_trees": 20})))
}

#[test]
fn a_row_may_spell_a_feature_name_in_another_case() {
    let model = model();
    let predict = |row: &[(&str, f64)]| {
        model.predict_row(row.iter().map(|&(name, value)| (name, Value::from(value))), &Options::new())
    };
    let expected = predict(&[("Size", 3.0)]).unwrap();
    assert_eq!(predict(&[(" size", 3.0)]).unwrap(), expected);
    assert_eq!(predict(&[("size", 25.0), ("Size", 3.0), ("SIZE", 25.0)]).unwrap(), expected);
    assert!(predict(&[("size", 3.0), ("SIZE", 25.0)]).unwrap_err().to_string().contains("needs the feature 'Size'"));
}

#[test]
fn the_missing_value_warning_counts_the_rows_of_all_batches() {
    let stored = Column::new("model", Arc::new(BinaryArray::from_iter_values([model().to_bytes()])));
    let messages = Messages::default();
    let query = |batches: &[(f64, usize)]| {
        for &(value, n_rows) in batches {
            let arguments =
                Arguments::new(vec![stored.clone()], vec![numbers("Size", vec![value; n_rows])], Options::new());
            function("predict").unwrap().consume(arguments.clone(), &messages).unwrap();
        }
        messages.take()
    };
    assert_eq!(query(&[(f64::NAN, 1_000), (3.0, 1_000)]), []);
    assert_eq!(query(&[(f64::NAN, 99)]), []);
    let warnings = query(&[(f64::NAN, 60), (f64::NAN, 60), (3.0, 5)]);
    assert!(
        matches!(&warnings[..], [Message::Warning(text)] if text.contains("feature 'Size' is missing")),
        "{warnings:?}"
    );
}
