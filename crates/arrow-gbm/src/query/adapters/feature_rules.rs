//! The rules for which columns may be features. Only an engine sees a query's expressions, so each engine applies them.

use std::collections::HashSet;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use gbm_base::Column;
use gbm_base::data::{FeatureType, trim_and_lowercase};
pub use gbm_train::COMPUTED_TARGET;
use gbm_train::misread;

use crate::query::models::ModelColumn;

/// A regular expression for the names under which pandas and Dask write a frame's index to a file. An index follows
/// the order of the rows, which often gives the target away, so a wildcard leaves it out in training.
pub const ROW_INDEX_NAMES: &str = r"^(__index_level_[0-9]+__|__null_dask_index__|Unnamed: 0(\.[0-9]+)*)$";

/// The per-row options that scale the target or its loss. In training, a wildcard leaves out every column that their
/// expressions read. For the other per-row options, which only divide the rows, a wildcard leaves a column out only if
/// the option is exactly that column.
pub const OPTIONS_THAT_RESERVE_COLUMNS: [&str; 4] = ["weight", "offset", "exposure", "event"];

/// Returns whether two names differ at most in the ways that prediction ignores when it looks for a feature.
pub fn is_same_name(first: &str, second: &str) -> bool {
    trim_and_lowercase(first) == trim_and_lowercase(second)
}

/// Returns whether each of some columns may supply a feature of the one model in an array. Returns `None` if that is no
/// model, or if no column supplies one of its features.
pub fn needed_columns(model: &ArrayRef, columns: &[&str]) -> Option<Vec<bool>> {
    let model = ModelColumn::read(&Column::new("model", model.clone())).ok()?.distinct.pop()?;
    let folded: Vec<String> = columns.iter().map(|name| trim_and_lowercase(name)).collect();
    let (given, mut needed) = (HashSet::<_>::from_iter(folded.iter().map(String::as_str)), HashSet::new());
    for feature in &model.data.features {
        // A feature may also be a field of a struct, or a position of an embedding.
        let name = trim_and_lowercase(&feature.name);
        let parents = name.match_indices(['.', '[']).map(|(end, _)| name[..end].trim());
        let mut sources = parents.chain([name.as_str()]).filter_map(|source| given.get(source).copied()).peekable();
        sources.peek()?;
        needed.extend(sources);
    }
    (!needed.is_empty()).then(|| folded.iter().map(|name| needed.contains(name.as_str())).collect())
}

/// Returns whether a feature that is a cast of a column may keep the column's name. It may if prediction from the
/// uncast column gives the same result, or an error. It may not if the cast rounds, as one from float to integer does.
pub fn may_cast_keep_name(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let may_be_rounded = matches!(FeatureType::of(from), Some(FeatureType::Number | FeatureType::Timestamp));
    match (from, to) {
        (Dictionary(_, values), _) => may_cast_keep_name(values, to),
        (_, Dictionary(_, values)) => may_cast_keep_name(from, values),
        _ if from == to || !may_be_rounded => true,
        _ if FeatureType::of(from) != FeatureType::of(to) => true,
        (Timestamp(..), Date32 | Date64) => false,
        (Null | Boolean, _) => true,
        (_, Boolean) => false,
        _ => from.is_integer() || from.is_temporal() || to.is_floating(),
    }
}

/// Returns the error message for a computed feature that has the name of a column which it reads.
pub fn shadowing_error(feature: &str) -> String {
    format!(
        "the computed feature '{feature}' has the name of a column that it reads. A model keeps only the name, so \
         prediction would take the plain column for it. Give the feature a name of its own."
    )
}

/// Returns whether training would take these categories for numbers or dates that a file's reader left as text.
pub fn look_misread(categories: &[String]) -> bool {
    !matches!(misread::check_text_values("feature", "", categories, ""), Ok(None))
}
