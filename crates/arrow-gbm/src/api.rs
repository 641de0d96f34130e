//! What a Rust program calls: [`train`], [`train_with_loss`] and the methods of [`Model`].

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, Float64Array};
use gbm_base::{Column, Monitor, Result, Value, ensure};
use gbm_interop::{export, import};
use gbm_model::Options;
use gbm_model::predict::Records;
use gbm_tree::Loss;

use crate::query::functions::predict::PREDICT;
use crate::query::functions::train::train_columns;
use crate::query::single_model::{score_columns, score_records};

/// Trains a model, as the query function `train` does. Returns `None` if no row is usable.
pub fn train(target: &Column, features: &[Column], options: &Options, monitor: &dyn Monitor) -> Result<Option<Model>> {
    Ok(train_columns(target, features, None, options, monitor)?.map(|inner| Model { inner }))
}

/// Trains a model that minimises a loss of your own. Its predictions are raw scores.
pub fn train_with_loss(
    target: &Column,
    features: &[Column],
    loss: &dyn Loss,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<Option<Model>> {
    Ok(train_columns(target, features, Some(loss), options, monitor)?.map(|inner| Model { inner }))
}

/// A trained or imported model. It is self-contained, always valid, and can be shared between threads.
#[derive(Debug)]
pub struct Model {
    pub(crate) inner: gbm_model::Model,
}

impl Model {
    /// Returns whether the bytes begin as a stored model does. [`Model::from_bytes`] checks the rest.
    pub fn is_model(bytes: &[u8]) -> bool {
        gbm_model::Model::is_model(bytes)
    }

    /// Reads and checks a stored model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { inner: gbm_model::Model::from_bytes(bytes)? })
    }

    /// Returns the stored form, which every later release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.inner.to_bytes()
    }

    /// Reads a LightGBM text model.
    ///
    /// The options supply what the file lacks: `features` (their names, in the model's order), `labels`
    /// (in the order of the classes), `categories` (for each feature's name, its values in the order
    /// of their codes) and `offset` (true if training had an `init_score` or a `base_margin`).
    pub fn from_lightgbm(file: &[u8], options: &Options) -> Result<Self> {
        Ok(Self { inner: import::from_lightgbm(file, options)? })
    }

    /// Reads an XGBoost model in JSON or UBJSON. The options are those of [`Model::from_lightgbm`].
    pub fn from_xgboost(file: &[u8], options: &Options) -> Result<Self> {
        Ok(Self { inner: import::from_xgboost(file, options)? })
    }

    /// Returns the model as an ONNX file, or an error that says what ONNX cannot express.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        export::to_onnx(&self.inner.data)
    }

    /// Returns the warnings from training or import, such as a feature that leaks the target. A sound model has none.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.inner.notes()
    }

    /// Predicts each row, as the query function `predict` does.
    pub fn predict(&self, features: &[Column], options: &Options) -> Result<Float64Array> {
        Ok(score_columns(&PREDICT, &self.inner, features, options, &())?.as_primitive().clone())
    }

    /// Predicts one row on the calling thread. The result is the same, bit for bit, as that of [`Self::predict`].
    ///
    /// The row must name each of the model's features, and other names are ignored. If no name matches a feature
    /// exactly, a name that differs only in case or surrounding spaces is used. A field of a struct is named
    /// `address.city`.
    pub fn predict_row<Name: AsRef<str>>(
        &self,
        row: impl IntoIterator<Item = (Name, Value)>,
        options: &Options,
    ) -> Result<f64> {
        let (mut records, mut unmatched) = (Records::new(&self.inner, 1), Vec::new());
        for (name, value) in row {
            match records.slot(name.as_ref()) {
                Some(slot) => records.put(name.as_ref(), slot, value, false)?,
                None if value == Value::NULL && records.has_fields(name.as_ref()) => {
                    records.put_null_struct(name.as_ref())
                }
                None => unmatched.push((name, value)),
            }
        }
        // If a feature is still missing, the unmatched names are tried again in the model's spelling.
        if records.begin_respelling() {
            for (name, value) in unmatched {
                let name = records.model_spelling(name.as_ref());
                match records.slot(name) {
                    Some(slot) => records.put(name, slot, value, false)?,
                    None if value == Value::NULL => records.put_null_struct(name),
                    None => {}
                }
            }
        }
        records.end_row()?;
        let predictions = score_records(&PREDICT, &self.inner, &records, options, &())?;
        ensure!(predictions.is_valid(0), Option, "the row has no prediction, since its offset or exposure is null.");
        Ok(predictions.as_primitive::<Float64Type>().value(0))
    }
}

/// Shows one line, such as `gbm model: log_loss, 100 rounds, 10 features`.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
