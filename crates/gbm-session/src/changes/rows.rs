//! Runs `INSERT`, `UPDATE`, `DELETE` and `TRUNCATE`.
//!
//! `UPDATE` and `DELETE` run their query on the table with each row's number added, so any `WHERE` works. Only the
//! segments that have a chosen row are written again, and the rows keep their order.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{filter_record_batch, interleave};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, not_impl_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WriteOp, col};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{TryStreamExt, stream};
use gbm_database::{Relation, RelationKind, Segment, SegmentWriter};
use gbm_postgres_types::strict_cast;

use super::change::wrong_kind;
use super::writer::Writer;
use crate::catalog::catalogs::Place;

const ROW_NUMBER: &str = "__gbm_row_number";

impl Writer<'_> {
    /// `input` is the part of DataFusion's plan that gives the new or the chosen rows. Returns their number.
    pub(super) async fn change_rows(&mut self, place: &Place, operation: WriteOp, input: LogicalPlan) -> Result<u64> {
        let table = self.existing(place)?;
        let database = self.transaction.of(place).database().clone();
        let (old_segments, mut writer) =
            (segments_of(table, place)?, database.segment_writer(table.columns.clone(), self.pool()));
        let (input, mut n_rows) = (with_rounding(input)?, 0);
        match operation {
            WriteOp::Insert(mode @ (InsertOp::Append | InsertOp::Overwrite)) => {
                old_segments
                    .iter()
                    .filter(|_| mode == InsertOp::Append)
                    .try_for_each(|segment| writer.keep(segment.clone()))?;
                let mut rows = self.start_query(input).await?;
                while let Some(batch) = rows.try_next().await? {
                    n_rows += batch.num_rows() as u64;
                    writer.write(&batch)?;
                }
            }
            WriteOp::Update | WriteOp::Delete => {
                let numbered = NumberedRows::of(&table.columns, old_segments)?;
                let query = chosen_rows(input, operation == WriteOp::Update, Arc::new(numbered))?;
                let mut chosen = ChosenRows { stream: self.start_query(query).await?, next: None, count: 0 };
                chosen.apply(&table.columns, old_segments, &mut writer).await?;
                n_rows = chosen.count;
            }
            other => return not_impl_err!("{other}. Write INSERT, UPDATE or DELETE"),
        }
        if n_rows > 0 || operation == WriteOp::Insert(InsertOp::Overwrite) {
            self.set_relation(place, with_segments(table, writer.finish()?));
        }
        Ok(n_rows)
    }

    pub(super) fn truncate(&mut self, places: &[Place]) -> Result<()> {
        let tables = places.iter().map(|place| self.existing(place)).collect::<Result<Vec<_>>>()?;
        tables.iter().zip(places).try_for_each(|(table, place)| segments_of(table, place).map(drop))?;
        tables.iter().zip(places).for_each(|(table, place)| self.set_relation(place, with_segments(table, Vec::new())));
        Ok(())
    }
}

/// Rounds the fractions that go into integer columns, as Postgres does. DataFusion's casts would drop them.
fn with_rounding(input: LogicalPlan) -> Result<LogicalPlan> {
    let round_casts = |plan: LogicalPlan| {
        let columns = plan.inputs().first().map_or_else(|| DFSchema::empty().into(), |input| input.schema().clone());
        plan.map_expressions(|value| round_cast(value, &columns))
    };
    let LogicalPlan::Projection(_) = input else { return Ok(input) };
    let with_values = input.map_children(|rows| match rows {
        LogicalPlan::Values(_) => round_casts(rows),
        _ => Ok(Transformed::no(rows)),
    });
    Ok(round_casts(with_values?.data)?.data)
}

fn round_cast(value: Expr, columns: &DFSchema) -> Result<Transformed<Expr>> {
    let has_fraction = |value: &Expr| value.get_type(columns).is_ok_and(|from| from.is_floating() || from.is_decimal());
    match &value {
        Expr::Alias(_) => value.map_children(|inner| round_cast(inner, columns)),
        Expr::Cast(cast) if cast.field.data_type().is_integer() && has_fraction(&cast.expr) => {
            value.map_children(|number| Ok(Transformed::yes(round(vec![number]))))
        }
        _ => Ok(Transformed::no(value)),
    }
}

fn segments_of<'a>(table: &'a Relation, place: &Place) -> Result<&'a [Arc<Segment>]> {
    match &table.kind {
        RelationKind::Table { segments, .. } => Ok(segments),
        _ => Err(wrong_kind(format!("{} is a view or an external table, which has no rows of its own", place.name()))),
    }
}

fn with_segments(table: &Relation, new_segments: Vec<Arc<Segment>>) -> Relation {
    let mut table = table.clone();
    if let RelationKind::Table { segments, .. } = &mut table.kind {
        *segments = new_segments;
    }
    table
}

/// Returns a query for the numbers of the chosen rows, in order. For an `UPDATE`, their new values come first.
fn chosen_rows(input: LogicalPlan, is_update: bool, table: Arc<NumberedRows>) -> Result<LogicalPlan> {
    let (mut columns, rows) = match &input {
        LogicalPlan::Projection(new_values) if is_update => (new_values.expr.clone(), new_values.input.as_ref()),
        _ => (Vec::new(), &input),
    };
    columns.push(col(ROW_NUMBER));
    let rows = LogicalPlanBuilder::from(with_numbered_scan(rows, table)?);
    rows.project(columns)?.sort([col(ROW_NUMBER).sort(true, false)])?.build()
}

/// Replaces the scan of the changed table, which is the first in the plan.
fn with_numbered_scan(plan: &LogicalPlan, table: Arc<NumberedRows>) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            let source = provider_as_source(Arc::new(StreamingTable::try_new(table.schema.clone(), vec![table])?));
            LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build()
        }
        LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::SubqueryAlias(_) => {
            plan.with_new_exprs(plan.expressions(), vec![with_numbered_scan(plan.inputs()[0], table)?])
        }
        _ => not_impl_err!(
            "a join in UPDATE or DELETE. Use WHERE with IN or EXISTS, and spell each name there exactly as its column"
        ),
    }
}

/// A table's rows, each followed by its number.
#[derive(Debug)]
struct NumberedRows {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl NumberedRows {
    fn of(columns: &SchemaRef, segments: &[Arc<Segment>]) -> Result<Self> {
        let number = Arc::new(Field::new(ROW_NUMBER, DataType::UInt64, false));
        let schema = Arc::new(Schema::new([&columns.fields()[..], &[number]].concat()));
        Ok(Self { schema, batches: Segment::all_batches(segments, columns)? })
    }
}

impl PartitionStream for NumberedRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, mut n_rows) = (self.schema.clone(), 0);
        let numbered = self.batches.clone().into_iter().map(move |batch| {
            let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values((n_rows..).take(batch.num_rows())));
            n_rows += batch.num_rows() as u64;
            Ok(RecordBatch::try_new(schema.clone(), [batch.columns(), &[numbers]].concat())?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream::iter(numbered)))
    }
}

/// The result of [`chosen_rows`].
struct ChosenRows {
    stream: SendableRecordBatchStream,
    /// The rest of the latest batch.
    next: Option<RecordBatch>,
    count: u64,
}

fn row_numbers(chosen: &RecordBatch) -> &[u64] {
    chosen.column(chosen.num_columns() - 1).as_primitive::<UInt64Type>().values()
}

impl ChosenRows {
    /// Writes the table with its chosen rows changed or left out.
    async fn apply(
        &mut self,
        columns: &SchemaRef,
        segments: &[Arc<Segment>],
        writer: &mut SegmentWriter<'_>,
    ) -> Result<()> {
        let mut first_row = 0;
        for segment in segments {
            if !self.has_row_below(first_row + segment.rows as u64).await? {
                writer.keep(segment.clone())?;
                first_row += segment.rows as u64;
                continue;
            }
            for batch in segment.batches(columns)? {
                let end = first_row + batch.num_rows() as u64;
                writer.write(&changed_batch(batch, first_row, &self.take_below(end).await?)?)?;
                first_row = end;
            }
        }
        Ok(())
    }

    async fn has_row_below(&mut self, end: u64) -> Result<bool> {
        while self.next.as_ref().is_none_or(|batch| batch.num_rows() == 0) {
            let Some(batch) = self.stream.try_next().await? else {
                // A stream that has ended must not be asked again.
                self.stream = Box::pin(RecordBatchStreamAdapter::new(self.stream.schema(), stream::empty()));
                return Ok(false);
            };
            self.next = Some(batch);
        }
        Ok(self.next.as_ref().is_some_and(|batch| row_numbers(batch)[0] < end))
    }

    /// Removes and returns the rows whose numbers are below `end`.
    async fn take_below(&mut self, end: u64) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        while self.has_row_below(end).await?
            && let Some(batch) = self.next.take()
        {
            let length = row_numbers(&batch).partition_point(|&number| number < end);
            taken.push(batch.slice(0, length));
            self.next = Some(batch.slice(length, batch.num_rows() - length));
            self.count += length as u64;
        }
        Ok(taken)
    }
}

/// Returns a batch with the `chosen` rows' new values, or without those rows if they have only numbers.
fn changed_batch(batch: &RecordBatch, first_row: u64, chosen: &[RecordBatch]) -> Result<RecordBatch> {
    let Some(is_update) = chosen.first().map(|rows| rows.num_columns() > 1) else { return Ok(batch.clone()) };
    // Each row's source is a batch and an index in it. Batch 0 is the old one.
    let mut sources = Vec::from_iter((0..batch.num_rows()).map(|row| (0, row)));
    for (source, rows) in (1..).zip(chosen) {
        row_numbers(rows)
            .iter()
            .enumerate()
            .for_each(|(index, number)| sources[(number - first_row) as usize] = (source, index));
    }
    if !is_update {
        return Ok(filter_record_batch(
            batch,
            &BooleanArray::from(Vec::from_iter(sources.iter().map(|&(source, _)| source == 0))),
        )?);
    }
    let updated = batch.columns().iter().enumerate().map(|(position, old)| {
        let new = chosen
            .iter()
            .map(|rows| strict_cast(rows.column(position), old.data_type()))
            .collect::<Result<Vec<_>>>()?;
        let arrays = Vec::from_iter([old].into_iter().chain(&new).map(AsRef::as_ref));
        Ok((position.to_string(), interleave(&arrays, &sources)?))
    });
    Ok(RecordBatch::try_from_iter(updated.collect::<Result<Vec<_>>>()?)?)
}
