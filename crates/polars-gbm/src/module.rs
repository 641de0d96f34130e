//! The Python module `polars_gbm._native`, which calls the core outside a query. The core's errors become `ValueError`.

use std::fs::File;
use std::path::PathBuf;

use arrow_gbm::query::{direct, feature_rules};
use arrow_gbm::{Model, Options};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3_polars::PySeries;

use crate::bridge;
use crate::call::{Call, find_function};
use crate::errors::value_error;
use crate::{model_file, threads};

/// Returns the core's declaration of a function and its options, as `Declaration` in `_native.pyi` describes it.
#[pyfunction]
fn declaration<'py>(py: Python<'py>, function: &str) -> PyResult<Bound<'py, PyDict>> {
    let function = find_function(function).map_err(value_error)?;
    let options = PyDict::new(py);
    for spec in function.options() {
        let option = PyDict::new(py);
        option.set_item("group", spec.group())?;
        option.set_item("kind", spec.kind())?;
        option.set_item("value_type", spec.value_type())?;
        option.set_item("choices", spec.choices())?;
        option.set_item("default", spec.default())?;
        option.set_item("description", spec.description())?;
        option.set_item("per_row", spec.is_per_row())?;
        options.set_item(spec.name(), option)?;
    }
    let declared = PyDict::new(py);
    declared.set_item("aggregate", function.is_aggregate())?;
    declared.set_item("parameters", function.parameters().iter().map(|p| p.name()).collect::<Vec<_>>())?;
    declared.set_item("options", options)?;
    Ok(declared)
}

/// Returns the names of the core's functions.
#[pyfunction]
fn functions() -> Vec<&'static str> {
    arrow_gbm::query::functions().iter().map(|function| function.name()).collect()
}

/// Checks the parts of a call that need no rows: option names, constant values, and a literal metric name or format.
#[pyfunction]
fn check(call: &str, text: Option<&str>) -> PyResult<()> {
    Call::parse(call).and_then(|call| call.check(text)).map_err(value_error)
}

/// Returns the error message for a computed feature that has the name of a column that it reads.
#[pyfunction]
fn shadowing_error(feature: &str) -> String {
    feature_rules::shadowing_error(feature)
}

/// Returns whether training would take these categories for numbers or dates that were misread as text.
#[pyfunction]
fn look_misread(categories: Vec<String>) -> bool {
    feature_rules::look_misread(&categories)
}

/// Runs a function whose only argument is a model, such as `summary`, without a query.
#[pyfunction]
fn of_models(py: Python<'_>, call: &str, models: PySeries) -> PyResult<PySeries> {
    let run = || bridge::to_series(&Call::parse(call)?.run(vec![models.0.chunks().clone()], &())?);
    py.detach(run).map(PySeries).map_err(value_error)
}

/// Returns the bytes of the one model in a Parquet file. Errors call the file `shown_path`.
#[pyfunction]
fn read_model(py: Python<'_>, path: PathBuf, shown_path: &str) -> PyResult<Vec<u8>> {
    let file = File::open(&path).map_err(|error| match error.raw_os_error() {
        Some(code) => PyOSError::new_err((code, error.kind().to_string(), path.clone().into_os_string())),
        None => error.into(),
    })?;
    py.detach(|| model_file::read(file)).map_err(|reason| value_error(format!("'{shown_path}' {reason}")))
}

fn import(
    py: Python<'_>,
    read: fn(&[u8], &Options) -> arrow_gbm::Result<Model>,
    file: &[u8],
    options: &str,
    has_text_labels: bool,
) -> PyResult<Vec<u8>> {
    threads::follow_polars();
    let with_label_type = |model| if has_text_labels { direct::with_text_labels(model) } else { model };
    py.detach(|| read(file, &Options::from_json(options)?).map(|model| with_label_type(model).to_bytes()))
        .map_err(value_error)
}

/// Converts a LightGBM text model.
#[pyfunction]
fn from_lightgbm(py: Python<'_>, file: &[u8], options: &str, has_text_labels: bool) -> PyResult<Vec<u8>> {
    import(py, Model::from_lightgbm, file, options, has_text_labels)
}

/// Converts an XGBoost JSON or UBJSON model.
#[pyfunction]
fn from_xgboost(py: Python<'_>, file: &[u8], options: &str, has_text_labels: bool) -> PyResult<Vec<u8>> {
    import(py, Model::from_xgboost, file, options, has_text_labels)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        check, declaration, from_lightgbm, from_xgboost, functions, look_misread, of_models, read_model,
        shadowing_error,
    };
    #[pymodule_export]
    use crate::fit::{train, train_in_scans};
    #[pymodule_export]
    use crate::fork::refuse_queries;
    #[pymodule_export]
    use crate::scorer::Scorer;
    #[pymodule_export]
    use crate::sparse::sparse_rows;
    #[pymodule_export]
    use gbm_python_warnings::{set_warning_category, warn};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const PLACEHOLDER: &str = crate::call::PLACEHOLDER;
    #[pymodule_export]
    const COMPUTED_TARGET: &str = super::feature_rules::COMPUTED_TARGET;
    #[pymodule_export]
    const ROW_INDEX_NAMES: &str = super::feature_rules::ROW_INDEX_NAMES;
    #[pymodule_export]
    const OPTIONS_THAT_RESERVE_COLUMNS: [&str; 4] = super::feature_rules::OPTIONS_THAT_RESERVE_COLUMNS;
}
