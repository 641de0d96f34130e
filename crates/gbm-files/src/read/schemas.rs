//! Merges the columns of several files into one schema. Columns match by name, and each gets a type that holds its
//! values in every file.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use gbm_formats::ColumnNames;

use super::file_set::FileSet;
use super::profiles;
use super::types::{can_hold, changed_type_error, common_type};
use crate::listing::ListedFile;
use crate::tasks::max_metadata_requests;

pub(super) struct FileColumns {
    pub fields: Vec<FieldRef>,
    /// The names of the columns that every file has.
    pub in_every_file: HashSet<String>,
}

/// Returns the columns of the listed files.
pub(super) async fn infer(files: &FileSet, listed: &[ListedFile], session: &dyn Session) -> Result<FileColumns> {
    if files.format.as_text().is_none() {
        return merge_schemas(listed, &stored_schemas(files, listed, session).await?);
    }
    let table = profiles::profile_table(files, listed, None, session).await?;
    if table.columns.is_empty() {
        return plan_err!("{} is empty, so it has no columns", listed[0].display_path);
    }
    let in_every_file =
        table.columns.iter().filter(|column| !column.is_missing_in_some_file).map(|column| column.field.name().clone());
    Ok(FileColumns {
        in_every_file: in_every_file.collect(),
        fields: table.columns.into_iter().map(|column| column.field.into()).collect(),
    })
}

/// Returns the schema that is stored in each Parquet, Arrow or Avro file.
async fn stored_schemas(files: &FileSet, listed: &[ListedFile], session: &dyn Session) -> Result<Vec<SchemaRef>> {
    let format = &files.format.datafusion_format(session, &files.options)?;
    let store = &session.runtime_env().object_store(files.store_url()?)?;
    let schema = |file: ListedFile| async move {
        let schema = format.infer_schema(session, store, &[file.meta]).await;
        schema.map_err(|cause| match cause {
            DataFusionError::Internal(_) => {
                plan_datafusion_err!("{} is no {:?} file, or is damaged", file.display_path, files.format)
            }
            cause => cause.context(format!("cannot read {}", file.display_path)),
        })
    };
    stream::iter(listed.to_vec()).map(schema).buffered(max_metadata_requests(session)).try_collect().await
}

/// One column, as the files so far have it.
struct MergedColumn<'a> {
    field: Field,
    /// The first file that has the column.
    first_file: &'a str,
    /// The number of files that have the column.
    n_files: usize,
}

fn merge_schemas(listed: &[ListedFile], schemas: &[SchemaRef]) -> Result<FileColumns> {
    let (mut names, mut columns) = (ColumnNames::default(), Vec::new());
    for (file, schema) in listed.iter().zip(schemas) {
        let positions = names.merge(&schema.fields().iter().map(|field| field.name()).collect());
        for (field, position) in schema.fields().iter().zip(positions) {
            let Some(MergedColumn { field: merged, first_file, n_files }) = columns.get_mut(position) else {
                columns.push(MergedColumn { field: Field::clone(field), first_file: &file.display_path, n_files: 1 });
                continue;
            };
            let common = common_type(merged.data_type(), field.data_type()).filter(|_| merged.name() == field.name());
            let Some(common) = common else {
                return plan_err!(
                    "{first_file} has the column {} as {}, but {} has {} as {}. Read them apart, cast or rename the \
                     column, and join them with UNION ALL BY NAME",
                    merged.name(),
                    merged.data_type(),
                    file.display_path,
                    field.name(),
                    field.data_type()
                );
            };
            merged.set_data_type(common);
            merged.set_nullable(merged.is_nullable() || field.is_nullable());
            *n_files += 1;
        }
    }
    let in_every_file = columns.iter().filter(|column| column.n_files == schemas.len());
    let in_every_file: HashSet<String> = in_every_file.map(|column| column.field.name().clone()).collect();
    let with_nulls = |MergedColumn { field, .. }| {
        let is_nullable = field.is_nullable() || !in_every_file.contains(field.name());
        Arc::new(field.with_nullable(is_nullable))
    };
    Ok(FileColumns { fields: columns.into_iter().map(with_nulls).collect(), in_every_file })
}

/// Fails if reading Parquet, Arrow or Avro files with the table's `fields` would lose or change values.
pub(super) async fn check_stored_schemas(
    files: &FileSet,
    listed: &[ListedFile],
    fields: &[FieldRef],
    is_declared: bool,
    session: &dyn Session,
) -> Result<()> {
    let names: ColumnNames = fields.iter().map(|field| field.name()).collect();
    for (file, schema) in listed.iter().zip(stored_schemas(files, listed, session).await?) {
        let positions = names.positions_of(&schema.fields().iter().map(|field| field.name()).collect());
        let mut integers_read_as_floats = Vec::new();
        for (stored, position) in schema.fields().iter().zip(positions) {
            let Some(field) = position.map(|position| &fields[position]) else { continue };
            if stored.name() != field.name() {
                let (file, spelling, name) = (&file.display_path, stored.name(), field.name());
                return plan_err!(
                    "{file} spells the column {name} as {spelling}. Declare it so, in quotes: \"{spelling}\""
                );
            }
            if is_declared {
                continue;
            }
            if !can_hold(field.data_type(), stored.data_type()) {
                return Err(changed_type_error(field, stored.data_type()));
            }
            if field.data_type().is_floating() && matches!(stored.data_type(), DataType::Int64 | DataType::UInt64) {
                integers_read_as_floats.push(stored.clone());
            }
        }
        if !integers_read_as_floats.is_empty() {
            check_exact_as_floats(files, file, Schema::new(integers_read_as_floats).into(), session).await?;
        }
    }
    Ok(())
}

/// Fails unless a file's statistics show that the integers in `columns` can be read as floats without rounding.
async fn check_exact_as_floats(
    files: &FileSet,
    file: &ListedFile,
    columns: SchemaRef,
    session: &dyn Session,
) -> Result<()> {
    const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let format = files.format.datafusion_format(session, &files.options)?;
    let store = session.runtime_env().object_store(files.store_url()?)?;
    let statistics = format.infer_stats(session, &store, columns.clone(), &file.meta).await?;
    for (field, column) in columns.fields().iter().zip(&statistics.column_statistics) {
        let is_exact = |bound: &Precision<ScalarValue>| {
            let bound = bound.get_value().and_then(|bound| bound.cast_to(&DataType::Float64).ok());
            matches!(bound, Some(ScalarValue::Float64(bound)) if bound.is_none_or(|bound| bound.abs() < MAX_EXACT))
        };
        let has_no_values =
            column.null_count.get_value().is_some_and(|n_nulls| Some(n_nulls) == statistics.num_rows.get_value());
        if !(has_no_values || (is_exact(&column.min_value) && is_exact(&column.max_value))) {
            return plan_err!(
                "{} has whole numbers in the column {}, which another file has as floats, and a float might round them. \
                 Read the files apart, cast the column, and join them with UNION ALL BY NAME",
                file.display_path,
                field.name()
            );
        }
    }
    Ok(())
}
