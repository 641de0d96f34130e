//! Writes a model as text for other tools. What a format cannot express is refused by name.

mod lightgbm;
mod sql;

pub(crate) use lightgbm::lightgbm;
pub(crate) use sql::sql;

use crate::Result;
use crate::error::ensure;
use crate::model::{ModelData, ObjectiveKind};

/// The longest text. A split on a large feature stores one number, and is written as thousands of categories.
const MOST_BYTES: usize = 1 << 28;

fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, Limit, "the exported text is past the limit of {MOST_BYTES} bytes. Use fewer trees.");
    Ok(())
}

/// No format can sort a row's scores, as a model of several quantiles does.
pub(crate) fn check_single_quantile(data: &ModelData, format: &str) -> Result<()> {
    ensure!(
        data.outputs() == 1 || !matches!(data.objective, ObjectiveKind::Quantile { .. }),
        Model,
        "the format '{format}' cannot express a model of several quantiles. Train a model for each."
    );
    Ok(())
}
