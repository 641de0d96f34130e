//! Calls whose rows have different models.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::*;
use gbm_base::Column;
use gbm_model::Options;
use serde_json::json;

use super::tables::{fit, numbers, options, predict, texts};
use crate::Model;
use crate::query::{Arguments, function};

/// Returns random features of several types, with NULLs. Most are cut into two chunks, each at a different row.
fn features(n_rows: usize, random: &mut fastrand::Rng) -> Vec<Column> {
    let mut draws =
        || (0..n_rows).map(|_| Some(random.i32(..) % 50).filter(|&x| x < 40)).collect::<Vec<_>>().into_iter();
    let cents: Decimal128Array = draws().map(|x| x.map(i128::from)).collect();
    let times: TimestampMillisecondArray = draws().map(|x| x.map(i64::from)).collect();
    let columns: [(&str, ArrayRef); 5] = [
        ("float", Arc::new(draws().map(|x| x.map(|x| x as f32 / 3.0)).collect::<Float32Array>())),
        ("code", Arc::new(draws().map(|x| x.map(|x| x % 4)).collect::<Int32Array>())),
        ("flag", Arc::new(draws().map(|x| x.map(|x| x > 0)).collect::<BooleanArray>())),
        ("price", Arc::new(cents.with_precision_and_scale(9, 2).unwrap())),
        ("time", Arc::new(times.with_timezone("+02:00"))),
    ];
    let mut features = vec![texts("text", draws().map(|x| x.map(|x| (x % 3).to_string()))), numbers("same", [1.0])];
    for (name, array) in columns {
        let cut = random.usize(1..n_rows);
        features.push(Column::chunked(name, vec![array.slice(0, cut), array.slice(cut, n_rows - cut)]));
    }
    features
}

#[test]
fn each_shuffled_row_is_scored_by_its_own_model() {
    let mut random = fastrand::Rng::with_seed(3);
    let train_options = options(json!({"n_trees": 8, "max_leaves": 12, "categorical": ["code"]}));
    let mut train = |_| {
        let target = numbers("y", (0..400).map(|_| random.f64()));
        fit(&target, &features(400, &mut random), &train_options)
    };
    let models: Vec<Model> = (0..30).map(&mut train).collect();
    let stored = Arc::new(BinaryArray::from_iter_values(models.iter().map(Model::to_bytes)));
    // The last two cases have enough rows for the columns to be regrouped. A key of 30 or more becomes a NULL model.
    for (n_rows, n_keys) in [(500, 33), (70_000, 30), (80_000, 33)] {
        let keys: UInt8Array = (0..n_rows).map(|_| Some(random.u8(..n_keys)).filter(|&key| key < 30)).collect();
        let features = features(n_rows, &mut random);
        let offset = Options::new().with_column("offset", numbers("offset", (0..n_rows).map(|row| row as f64)));
        let predictions_by_model: Vec<_> = models.iter().map(|model| predict(model, &features, &offset)).collect();
        let expected: Float64Array =
            keys.iter().enumerate().map(|(row, key)| Some(predictions_by_model[key? as usize][row])).collect();

        let column = Column::new("model", Arc::new(DictionaryArray::new(keys, stored.clone())));
        let actual = function("predict").unwrap().consume(Arguments::new(vec![column], features, offset), &()).unwrap();
        assert!(actual.as_primitive::<Float64Type>() == &expected, "{n_rows} rows");
    }
}

/// The allocator is likely to give each copy the address of the previous one, unless that copy is still alive.
#[test]
fn a_model_is_never_mistaken_for_an_earlier_one_at_the_same_address() {
    let features = vec![numbers("x", [1.0, 2.0])];
    let call = |stored: &[u8]| {
        let column = Column::new("model", Arc::new(BinaryArray::from_iter_values([stored])));
        let arguments = Arguments::new(vec![column], features.clone(), Options::new());
        let [first, second] =
            [(); 2].map(|()| function("predict").unwrap().consume(arguments.clone(), &()).map_err(|e| e.to_string()));
        assert_eq!(first, second);
        first.map(|values| values.as_primitive::<Float64Type>().value(0))
    };
    for constant in (10..40).map(f64::from) {
        let mut stored = fit(&numbers("y", [constant; 2]), &features, &options(json!({"n_trees": 1}))).to_bytes();
        assert_eq!(call(&stored), Ok(constant));
        *stored.last_mut().unwrap() ^= 1;
        assert!(call(&stored).unwrap_err().contains("damaged"));
    }
}

#[test]
fn only_the_latest_model_columns_are_kept_alive() {
    let (stored, features) = (super::tables::small_model().to_bytes(), vec![numbers("x", [1.0])]);
    let call = |_| {
        let models: ArrayRef = Arc::new(BinaryArray::from_iter_values([&stored]));
        let arguments = Arguments::new(vec![Column::new("model", models.clone())], features.clone(), Options::new());
        function("predict").unwrap().consume(arguments.clone(), &()).unwrap();
        Arc::downgrade(&models)
    };
    let weak_arrays: Vec<_> = (0..30).map(call).collect();
    assert!(weak_arrays[..20].iter().all(|models| models.strong_count() == 0));
}
