//! Hive-style partitions: a folder such as `month=1` gives a column's value for all the files in it.

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::object_store::path::PathPart;
use percent_encoding::percent_decode_str;

use crate::listing::ListedFile;

/// What Hive, Spark and Polars write for NULL.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What DuckDB writes for NULL. In a text column, it is read as the text `NULL`.
const NULL_WORD: &str = "NULL";

/// Returns the name of the folder for one value of a column, with percent-encoding.
pub(crate) fn folder_name(column: &str, value: Option<&str>) -> String {
    let escape = |text: &str| PathPart::from(text).as_ref().replace('=', "%3D");
    let value = match value {
        None => NULL.into(),
        // A text that happens to equal the marker for NULL is escaped, so that it is read back as text.
        Some(NULL) => NULL.replacen('_', "%5F", 1),
        Some(value) => escape(value),
    };
    format!("{}={value}", escape(column))
}

/// Returns the column and the value in each partition folder above a file.
fn partition_keys(file: &ListedFile) -> impl Iterator<Item = (String, Option<String>)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let pairs = file.folders.iter().filter_map(|folder| folder.split_once('='));
    pairs.map(move |(column, value)| (unescape(column), (value != NULL).then(|| unescape(value))))
}

/// Returns the columns that the files' folders name, in the order in which they first appear.
pub(crate) fn column_names(files: &[ListedFile]) -> Vec<String> {
    let mut names = Vec::new();
    for (name, _) in files.iter().flat_map(partition_keys) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Returns a file's value in a column, as text. It is NULL if no folder names that column.
pub(crate) fn value(file: &ListedFile, column: &Field) -> Option<String> {
    let (_, value) = partition_keys(file).filter(|(name, _)| name.eq_ignore_ascii_case(column.name())).last()?;
    value.filter(|value| column.data_type().is_string() || !(value == NULL_WORD || value.is_empty()))
}

/// Infers a partition column's type: the first type in which every value is formatted back to the same text.
///
/// So `01` and `1.10` stay text.
pub(crate) fn infer_field(files: &[ListedFile], name: &str) -> Field {
    let types = [
        DataType::Int64,
        DataType::Float64,
        DataType::Boolean,
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, None),
    ];
    let fits = |field: &Field| {
        let texts: StringArray = files.iter().map(|file| value(file, field)).collect();
        let round_tripped: Option<ArrayRef> =
            cast(&texts, field.data_type()).and_then(|values| cast(&values, &DataType::Utf8)).ok();
        // A whole number in a column of floats comes back with `.0`.
        let is_same = |(before, after): (Option<&str>, Option<&str>)| {
            before == after || before == after.and_then(|after| after.strip_suffix(".0")).or(Some(""))
        };
        texts.iter().any(|text| text.is_some())
            && round_tripped.is_some_and(|after| texts.iter().zip(after.as_string::<i32>()).all(is_same))
    };
    let mut fields = types.into_iter().map(|data_type| Field::new(name, data_type, true));
    fields.find(fits).unwrap_or_else(|| Field::new(name, DataType::Utf8, true))
}
