//! `arrow-gbm`.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex};

use arrow_gbm::query::{self, Arguments, Function, OptionSpec, Parameter};
use arrow_gbm::{Column, Error, ErrorKind, Loss, Model, Monitor, Options, Progress, Result, train, train_with_loss};
use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, Float64Array, StringArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};

fn numbers(values: &[f64]) -> ArrayRef {
    Arc::new(Float64Array::from(values.to_vec()))
}

/// Three salaries, of which one tree by hand predicts 59, 61 and 60.
fn people() -> (Column, [Column; 2], Options) {
    let degree = Column::new("degree", Arc::new(StringArray::from(vec!["BE", "Masters", "PhD"])));
    let experience = Column::chunked(String::from("experience"), vec![numbers(&[2.0]), numbers(&[3.0, 4.0])]);
    let options = Options::from_json(r#"{"row_sample": 1, "feature_sample": 1, "l2": 0, "min_leaf_rows": 1}"#).unwrap();
    let options = options.with("learning_rate", 0.1).with("max_leaves", 3).with(String::from("n_trees"), 1);
    (Column::new("salary", numbers(&[50.0, 70.0, 60.0])), [degree, experience], options)
}

fn assert_by_hand(predictions: &Float64Array) {
    assert_eq!(predictions.values().iter().map(|p| (p * 1e4).round() / 1e4).collect::<Vec<_>>(), [59.0, 61.0, 60.0]);
}

#[test]
fn a_model_trains_stores_and_predicts() -> Result<()> {
    let (salary, features, options) = people();
    let model: Option<Model> =
        train(&salary, &features, &options.with_column("weight", Column::new("w", numbers(&[1.0]))), &())?;
    let bytes: Vec<u8> = model.unwrap().to_bytes();
    assert!(Model::is_model(&bytes) && !Model::is_model(b"text"));
    let model = Model::from_bytes(&bytes)?;
    assert_eq!(model.to_string(), "gbm model: squared_error, 1 round, 2 features");
    assert_by_hand(&model.predict(&features, &Options::new())?);
    assert!(train(&Column::new("y", numbers(&[f64::NAN; 3])), &features, &Options::default(), &())?.is_none());
    Ok(())
}

#[test]
fn a_loss_of_ones_own() {
    struct Squared;
    impl Loss for Squared {
        fn name(&self) -> &str {
            "mine"
        }
        fn evaluate(&self, target: f64, score: f64) -> (f64, f64, f64) {
            ((score - target).powi(2) / 2.0, score - target, 1.0)
        }
        fn accepts(&self, target: f64) -> bool {
            target > 0.0
        }
    }
    let (salary, features, options) = people();
    let model = train_with_loss(&salary, &features, &Squared, &options, &()).unwrap().unwrap();
    assert_by_hand(&model.predict(&features, &Options::new()).unwrap());
    let debts = Column::new("y", numbers(&[-1.0; 3]));
    assert_eq!(train_with_loss(&debts, &features, &Squared, &options, &()).unwrap_err().kind(), ErrorKind::Data);
}

#[test]
fn a_monitor_watches_and_stops() {
    struct Watch(Mutex<Vec<Progress>>);
    impl Monitor for Watch {
        fn progress(&self, progress: &Progress) {
            self.0.lock().unwrap().push(progress.clone());
        }
        fn cancelled(&self) -> bool {
            self.0.lock().unwrap().len() >= 2
        }
    }
    let ((salary, features, options), watch) = (people(), Watch(Mutex::default()));
    let error: Error = train(&salary, &features, &options.with("n_trees", 9), &watch).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    let Progress { round, rounds, train_loss, validation_loss, refitting, .. } = watch.0.lock().unwrap()[0].clone();
    assert_eq!((round, rounds, validation_loss, refitting), (1_usize, Some(9_usize), None::<f64>, false));
    assert!((train_loss - 54.0_f64).abs() < 1e-3);
}

#[test]
fn errors_have_kinds() {
    let (salary, features, options) = people();
    let quantiles: Vec<f64> = (1..2000).map(|level| f64::from(level) / 2000.0).collect();
    let many = options.clone().with("objective", "quantile").with("quantile", quantiles);
    let kinds = [
        train(&salary, &features, &options.with("max_dept", 3), &()).err(),
        Model::from_bytes(b"ARROWGBM").err(),
        Model::from_xgboost(b"{}", &Options::new()).err(),
        train(&salary, &features, &many, &()).err(),
    ];
    let expected = [ErrorKind::Option, ErrorKind::Model, ErrorKind::Model, ErrorKind::Limit];
    assert_eq!(kinds.map(|error| error.unwrap().kind()), expected);
    assert_eq!(format!("{:?}", ErrorKind::Internal), "Internal");
}

#[test]
fn a_lightgbm_model_comes_in() {
    let file = "tree\nnum_tree_per_iteration=1\nmax_feature_idx=0\nobjective=regression\nfeature_names=x\n\
        feature_infos=[0:9]\n\nTree=0\nnum_leaves=1\nnum_cat=0\nleaf_value=7\n\nend of trees\n";
    let model = Model::from_lightgbm(file.as_bytes(), &Options::new().with("features", vec!["z"])).unwrap();
    assert_eq!(model.predict(&[Column::new("z", numbers(&[1.0]))], &Options::new()).unwrap().values(), &[7.0]);
}

#[test]
fn the_functions_describe_themselves_and_run() {
    let names = "train predict classify predict_proba predict_interval explain reasons metric evaluate cross_validate \
        summary history importance trees export";
    assert!(names.split(' ').all(|name| query::functions().iter().any(|function| function.name() == name)));
    let [train, predict, metric, export]: [&'static Function; 4] =
        ["train", "predict", "metric", "export"].map(|name| query::function(name).unwrap());
    assert!(query::function("nothing").is_none() && train.is_aggregate() && !predict.is_aggregate());
    assert!(!train.description().is_empty() && train.working_bytes(1_000_000, 10) > train.working_bytes(10, 10));
    assert_eq!([train.result_type(), predict.result_type()], [DataType::BinaryView, DataType::Float64]);
    assert_eq!(train.parameters(), [Parameter::Target, Parameter::Features]);
    assert_eq!(metric.parameters(), [Parameter::Name, Parameter::Target, Parameter::Prediction]);
    assert_eq!(export.parameters(), [Parameter::Model, Parameter::Format]);
    assert_eq!(Parameter::Prediction.name(), "prediction");
    assert!(metric.check_text("rmse").is_ok() && export.check_text("onnx").is_err());
    assert!(train.check(&Options::new().with("l2", 1)).is_ok() && train.check(&Options::new().with("l2", -1)).is_err());

    let options: Vec<&'static OptionSpec> = train.options();
    let weight = options.iter().find(|option| option.name() == "weight").unwrap();
    assert_eq!((weight.group(), weight.default(), weight.is_per_row()), ("Per row", "1", true));
    assert!(weight.kind().starts_with("a column") && !weight.description().is_empty());

    let (salary, features, options) = people();
    let model = train.call(&Arguments::new(vec![salary], features.to_vec(), options), &()).unwrap();
    let model = Column::new("model", Arc::new(BinaryArray::from(vec![model.as_binary_view().value(0)])));
    let predictions = predict.call(&Arguments::new(vec![model], features.to_vec(), Options::new()), &()).unwrap();
    assert_by_hand(predictions.as_primitive::<Float64Type>());
}

/// This fails by not compiling.
const _: fn() = || {
    fn shared<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    fn cloned<T: Clone + Send + Sync + Unpin + std::fmt::Debug + 'static>() {}
    fn copied<T: Copy + Eq + std::fmt::Debug>() {}
    fn error<T: std::error::Error + Clone + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    let _ = (shared::<Model>, shared::<Function>, shared::<OptionSpec>, error::<Error>);
    let _ = (cloned::<Column>, cloned::<Options>, cloned::<Arguments>, cloned::<Progress>);
    let _ = (copied::<ErrorKind>, copied::<Parameter>, |result: Result<u8, String>| result);
};
