//! `Model::predict_row`, with each conversion from a Rust type to a `Value`.

use std::sync::Arc;

use arrow_gbm::{Column, ErrorKind, Options, Value, train};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, DurationSecondArray, Float32Array, Int64Array, ListArray, StringArray,
    Time32SecondArray,
};
use datafusion::arrow::datatypes::Int32Type;

const SECOND: i128 = 1_000_000_000;

#[test]
fn a_single_row_gets_the_same_prediction_as_in_a_column() {
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>((0..40).map(|row| Some([Some(row / 20)])));
    let halves = || (0..40).map(|row| row / 20);
    let cases: [(ArrayRef, Vec<Value>); 8] = [
        (Arc::new(Int64Array::from_iter_values(halves().map(i64::from))), vec![1.into(), 1_i64.into(), 1_u32.into()]),
        (Arc::new(Float32Array::from_iter_values(halves().map(|x| x as f32))), vec![1_f32.into(), Some(1.0).into()]),
        (Arc::new(halves().map(|x| Some(x == 1)).collect::<BooleanArray>()), vec![true.into(), 1_u64.into()]),
        (
            Arc::new(StringArray::from_iter_values(halves().map(|x| x.to_string()))),
            vec!["1".into(), 1.to_string().into()],
        ),
        (Arc::new(Date32Array::from_iter_values(halves())), vec![Value::timestamp(86_400 * SECOND)]),
        (Arc::new(Time32SecondArray::from_iter_values(halves())), vec![Value::time(SECOND)]),
        (Arc::new(DurationSecondArray::from_iter_values(halves().map(i64::from))), vec![Value::duration(SECOND)]),
        (Arc::new(lists), vec![vec![1].into(), vec!["1", "1"].into()]),
    ];
    let (target, no_options) = (Column::new("y", cases[0].0.clone()), Options::new());
    for (array, values) in cases {
        let features = [Column::new("x", array)];
        let model = train(&target, &features, &Options::new().with("n_trees", 50), &()).unwrap().unwrap();
        let expected = model.predict(&features, &no_options).unwrap().value(39);
        assert!(expected > 0.8, "{features:?}");
        for value in values {
            assert_eq!(
                model.predict_row([("other", Value::NULL), ("x", value.clone())], &no_options).unwrap(),
                expected
            );
        }
        assert!(model.predict_row([(String::from("x"), None::<f64>.into())], &no_options).unwrap().is_finite());
        let error = model.predict_row([("z", Value::NULL)], &no_options).unwrap_err();
        assert!(error.kind() == ErrorKind::Data && error.to_string().contains("'x'"));
    }
}
