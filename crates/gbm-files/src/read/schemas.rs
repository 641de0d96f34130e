//! The columns of several files as those of one table: matched by name, each with a type that holds all its values.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::type_coercion::binary::{binary_numeric_coercion, string_coercion};
use futures::{StreamExt, TryStreamExt, stream};
use gbm_formats::Names;

use super::profiles;
use super::table::FileSet;
use crate::listing::{ListedFile, concurrency, url_of};

pub(super) struct FileColumns {
    pub fields: Vec<FieldRef>,
    /// The names of those that no file lacks.
    pub in_every_file: HashSet<String>,
}

pub(super) async fn infer(files: &FileSet, listed: &[ListedFile], session: &dyn Session) -> Result<FileColumns> {
    if files.format.as_text().is_none() {
        return join(listed, &declared_schemas(files, listed, session).await?);
    }
    let table = profiles::join(files, listed, None, session).await?;
    if table.columns.is_empty() {
        return plan_err!("{} is empty, so it has no columns", listed[0].shown);
    }
    let in_every_file =
        table.columns.iter().filter(|column| !column.is_lacking).map(|column| column.field.name().clone());
    Ok(FileColumns {
        in_every_file: in_every_file.collect(),
        fields: table.columns.into_iter().map(|column| column.field.into()).collect(),
    })
}

/// Returns the schema of each Parquet, Arrow or Avro file.
async fn declared_schemas(files: &FileSet, listed: &[ListedFile], session: &dyn Session) -> Result<Vec<SchemaRef>> {
    let format = &files.format.in_engine(session, &files.options)?;
    let store = &session.runtime_env().object_store(url_of(&files.places[0])?)?;
    let schema = |file: ListedFile| async move {
        let schema = format.infer_schema(session, store, &[file.meta]).await;
        schema.map_err(|cause| match cause {
            DataFusionError::Internal(_) => {
                plan_datafusion_err!("{} is no {:?} file, or is damaged", file.shown, files.format)
            }
            cause => cause.context(format!("cannot read {}", file.shown)),
        })
    };
    stream::iter(listed.to_vec()).map(schema).buffered(concurrency(session)).try_collect().await
}

fn join(listed: &[ListedFile], schemas: &[SchemaRef]) -> Result<FileColumns> {
    // Each column, the first file that has it, and the number of files that do.
    let (mut names, mut columns) = (Names::default(), Vec::<(Field, &str, usize)>::new());
    for (file, schema) in listed.iter().zip(schemas) {
        let positions = names.join(&schema.fields().iter().map(|field| field.name()).collect());
        for (field, position) in schema.fields().iter().zip(positions) {
            let Some((known, first_file, n_files)) = columns.get_mut(position) else {
                columns.push((Field::clone(field), &file.shown, 1));
                continue;
            };
            let common = common_type(known.data_type(), field.data_type()).filter(|_| known.name() == field.name());
            let Some(common) = common else {
                return plan_err!(
                    "{first_file} has the column {} as {}, but {} has {} as {}. Read them apart, cast or rename the \
                     column, and join them with UNION ALL BY NAME",
                    known.name(),
                    known.data_type(),
                    file.shown,
                    field.name(),
                    field.data_type()
                );
            };
            known.set_data_type(common);
            known.set_nullable(known.is_nullable() || field.is_nullable());
            *n_files += 1;
        }
    }
    let in_every_file =
        columns.iter().filter(|(.., n_files)| *n_files == schemas.len()).map(|(field, ..)| field.name().clone());
    let in_every_file: HashSet<String> = in_every_file.collect();
    let with_nulls = |(field, ..): (Field, &str, usize)| {
        let is_nullable = field.is_nullable() || !in_every_file.contains(field.name());
        Arc::new(field.with_nullable(is_nullable))
    };
    Ok(FileColumns { fields: columns.into_iter().map(with_nulls).collect(), in_every_file })
}

/// Refuses Parquet, Arrow or Avro files whose columns the table's `fields` would misread.
pub(super) async fn check_fit(
    files: &FileSet,
    listed: &[ListedFile],
    fields: &[FieldRef],
    is_declared: bool,
    session: &dyn Session,
) -> Result<()> {
    let names: Names = fields.iter().map(|field| field.name()).collect();
    for (file, schema) in listed.iter().zip(declared_schemas(files, listed, session).await?) {
        let positions = names.positions_of(&schema.fields().iter().map(|field| field.name()).collect());
        let mut as_floats = Vec::new();
        for (found, field) in
            schema.fields().iter().zip(positions).filter_map(|(found, at)| Some((found, &fields[at?])))
        {
            if found.name() != field.name() {
                let (file, found, name) = (&file.shown, found.name(), field.name());
                return plan_err!("{file} spells the column {name} as {found}. Declare it so, in quotes: \"{found}\"");
            }
            if !is_declared && !holds(field.data_type(), found.data_type()) {
                return Err(changed_type(field, found.data_type()));
            }
            if !is_declared
                && field.data_type().is_floating()
                && matches!(found.data_type(), DataType::Int64 | DataType::UInt64)
            {
                as_floats.push(found.clone());
            }
        }
        if !as_floats.is_empty() {
            check_exact_as_floats(files, file, Schema::new(as_floats).into(), session).await?;
        }
    }
    Ok(())
}

/// Refuses columns of whole numbers that another file has as floats, unless the file's statistics show that none is rounded.
async fn check_exact_as_floats(
    files: &FileSet,
    file: &ListedFile,
    columns: SchemaRef,
    session: &dyn Session,
) -> Result<()> {
    const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let (format, store) = (
        files.format.in_engine(session, &files.options)?,
        session.runtime_env().object_store(url_of(&files.places[0])?)?,
    );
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
                file.shown,
                field.name()
            );
        }
    }
    Ok(())
}

pub(super) fn changed_type(field: &Field, found: &DataType) -> DataFusionError {
    let (name, data_type) = (field.name(), field.data_type());
    plan_datafusion_err!(
        "the files have changed: the column {name} was {data_type}, and now holds {found}. Create the table or view again"
    )
}

/// Whether a column of the type `wanted` can hold values that were `found` to be of another type.
pub(super) fn holds(wanted: &DataType, found: &DataType) -> bool {
    match (wanted, found) {
        (DataType::List(wanted), DataType::List(found)) => holds(wanted.data_type(), found.data_type()),
        // A field that is new is left out, as a new column is.
        (DataType::Struct(wanted), DataType::Struct(found)) => wanted
            .iter()
            .all(|field| found.find(field.name()).is_none_or(|(_, found)| holds(field.data_type(), found.data_type()))),
        _ => (wanted.is_string() && !found.is_nested()) || common_type(wanted, found).as_ref() == Some(wanted),
    }
}

/// Returns the narrowest type for the values of both. Unlike SQL's rules, it never makes text of a number.
fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Dictionary, Float64, LargeList, List, Null, Struct, Timestamp};
    let item = |a: &FieldRef, b: &FieldRef| {
        Some(Arc::new(Field::new(a.name(), common_type(a.data_type(), b.data_type())?, true)))
    };
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => common_type(values, other),
        (List(a), List(b)) => item(a, b).map(List),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => item(a, b).map(LargeList),
        (Struct(a), Struct(b)) => {
            let merged = |field: &FieldRef| item(field, b.find(field.name()).map_or(field, |(_, other)| other));
            let new = b.iter().filter(|field| a.find(field.name()).is_none());
            a.iter().chain(new).map(merged).collect::<Option<Fields>>().map(Struct)
        }
        (Date32, timestamp @ Timestamp(_, None)) | (timestamp @ Timestamp(_, None), Date32) => Some(timestamp.clone()),
        (Timestamp(a_unit, zone), Timestamp(b_unit, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Some(Timestamp(*a_unit.max(b_unit), zone.clone()))
        }
        _ if (a.is_decimal() && b.is_floating()) || (a.is_floating() && b.is_decimal()) => None,
        // SQL's rules would give Float32 for it and Int64.
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Some(Float64),
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b),
        _ if a.is_string() && b.is_string() => string_coercion(a, b),
        _ if a.is_binary() && b.is_binary() => Some(DataType::BinaryView),
        _ => None,
    }
}
