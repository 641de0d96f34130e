//! Imports of model files that are small enough to read. `tests/interop` imports models that the real libraries made.

use std::sync::Arc;

use arrow_array::{Float64Array, StringArray};
use gbm_base::{Column, ErrorKind};
use gbm_model::Options;
use serde_json::json;

use crate::Model;

/// This tree predicts 1 if x <= 1.5. Otherwise it predicts 2 for the codes 0 and 2 of c, and 3 for any other.
const LIGHTGBM: &str = "tree
num_tree_per_iteration=1
max_feature_idx=1
objective=regression
feature_names=x c
feature_infos=[0:9] 0:1:2

Tree=0
num_leaves=3
num_cat=1
split_feature=0 1
split_gain=2 1
threshold=1.5 0
decision_type=0 1
left_child=-1 -2
right_child=1 -3
leaf_value=1 2 3
leaf_count=5 3 2
cat_boundaries=0 1
cat_threshold=5

end of trees

pandas_categorical:[[\"z\", \"y\", \"x\"]]
";

/// Returns a DART model in an old XGBoost format, with one split that sends the category `code` right.
fn xgboost(code: u32) -> Vec<u8> {
    let tree = json!({
        "left_children": [1, -1, -1], "right_children": [2, -1, -1], "split_indices": [0, 0, 0],
        "split_conditions": [null, 1.0, 2.0], "loss_changes": [1, 0, 0], "sum_hessian": [2, 1, 1],
        "default_left": [false, false, false], "split_type": [1, 0, 0],
        "categories": [code], "categories_nodes": [0], "categories_sizes": [1],
    });
    let learner = json!({
        "gradient_booster": {"name": "dart", "weight_drop": [0.5], "gbtree": {"model": {"trees": [tree], "tree_info": [0]}}},
        "learner_model_param": {"base_score": "1E1", "num_class": "0", "num_feature": "1"},
        "objective": {"name": "reg:linear"},
    });
    json!({"learner": learner}).to_string().replace("null", "NaN").into()
}

fn numbers(name: &str, values: &[f64]) -> Column {
    Column::new(name, Arc::new(Float64Array::from(values.to_vec())))
}

#[test]
fn lightgbm_codes_become_values_and_missing_numbers_are_zero() {
    for file in [LIGHTGBM.into(), LIGHTGBM.replace('\n', "\r\n")] {
        let model = Model::from_lightgbm(file.as_bytes(), &Options::new()).unwrap();
        let c = Column::new("c", Arc::new(StringArray::from(vec!["z", "z", "z", "y", "x", "new"])));
        let features = [numbers("x", &[f64::NAN, 1.5, 2.0, 2.0, 2.0, 2.0]), c];
        assert_eq!(model.predict(&features, &Options::new()).unwrap().values(), &[1.0, 1.0, 2.0, 3.0, 2.0, 3.0]);
    }
}

#[test]
fn an_old_xgboost_file_reads_with_its_dart_weights_and_unnamed_codes() {
    let model = Model::from_xgboost(&xgboost(1), &Options::new()).unwrap();
    let predictions = model.predict(&[numbers("f0", &[0.0, 1.0, 7.0, f64::NAN])], &Options::new()).unwrap();
    assert_eq!(predictions.values(), &[10.5, 11.0, 10.5, 11.0]);
}

#[test]
fn a_huge_category_code_in_a_small_file_is_refused() {
    assert_eq!(Model::from_xgboost(&xgboost(u32::MAX), &Options::new()).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn damaged_trees_are_refused() {
    let edits = [
        ("right_child=1 -3", "right_child=0 -3"),
        ("right_child=1 -3", "right_child=1 -9"),
        ("right_child=1 -3", "right_child=2 -3"),
        ("num_leaves=3", "num_leaves=4000000000"),
        ("split_feature=0 1", "split_feature=0 2"),
        ("threshold=1.5 0", "threshold=1.5 1"),
        ("leaf_value=1 2 3", "leaf_value=1 2 nan"),
        ("end of trees", ""),
    ];
    for (old, new) in edits {
        let error = Model::from_lightgbm(LIGHTGBM.replace(old, new).as_bytes(), &Options::new()).unwrap_err();
        assert!(error.to_string().contains("damaged"), "{new}: {error}");
    }
}

#[test]
fn malformed_ubjson_lengths_and_nesting_are_refused() {
    let nested = [b"{i\x01a".as_slice(), &[b'['; 100_000]].concat();
    for file in [b"{i\x01a[$Z#i\x01}".as_slice(), b"{i\x01a[$d#L\x7f\xff\xff\xff\xff\xff\xff\xff}", &nested] {
        assert!(Model::from_xgboost(file, &Options::new()).unwrap_err().to_string().contains("damaged"));
    }
}
