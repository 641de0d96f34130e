//! The rules on which columns may be features. Only an engine sees a query's expressions, so each engine applies them.
//!
//! This serves the adapters of this workspace. It is not part of the public interface, and any release may change it.

use arrow_schema::DataType;
use gbm_base::data::{FeatureType, folded};
use gbm_train::misread;

/// A regular expression for the names under which pandas and Dask write a frame's index to a file. An index follows
/// the order of the rows, which often gives the target away, so a wildcard leaves it out in training.
pub const ROW_INDEX_NAMES: &str = r"^(__index_level_[0-9]+__|__null_dask_index__|Unnamed: 0(\.[0-9]+)*)$";

/// The per-row options whose every column a wildcard leaves out in training. They scale the target or its loss. The
/// other per-row options only divide the rows, and lose a column to the wildcard only if they are that column itself.
pub const OPTIONS_THAT_RESERVE_COLUMNS: [&str; 4] = ["weight", "offset", "exposure", "event"];

/// Whether prediction would take a column with one of these names for a feature with the other.
pub fn is_same_name(first: &str, second: &str) -> bool {
    folded(first) == folded(second)
}

/// Whether a feature that is a cast of a column may keep the column's name. It may if prediction from the plain column
/// gives the same result, or an error. It may not if the cast rounds, as that of a float to an integer does.
pub fn may_cast_keep_name(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Dictionary(_, values), _) => may_cast_keep_name(values, to),
        (_, Dictionary(_, values)) => may_cast_keep_name(from, values),
        _ if from == to
            || FeatureType::of(from) != Some(FeatureType::Number)
                && FeatureType::of(from) != Some(FeatureType::Timestamp) =>
        {
            true
        }
        _ if FeatureType::of(from) != FeatureType::of(to) => true,
        (Timestamp(..), Date32 | Date64) => false,
        (Null | Boolean, _) => true,
        (_, Boolean) => false,
        _ => from.is_integer() || from.is_temporal() || to.is_floating(),
    }
}

/// The error for a computed feature that has the name of a column which it reads.
pub fn shadowing_error(feature: &str) -> String {
    format!(
        "the computed feature '{feature}' has the name of a column that it reads. A model keeps only the name, so \
         prediction would take the plain column for it. Give the feature a name of its own."
    )
}

/// Whether training would take these categories for numbers or dates that a file's reader left as text.
pub fn look_misread(categories: &[String]) -> bool {
    !matches!(misread::check("feature", "", categories, ""), Ok(None))
}
