//! From a statement to its plan. This adds what DataFusion lacks, and refuses what it would silently leave out.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{Column, SchemaError, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::prelude::{Expr, lit, random};
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor, TableSample, TableSampleKind, TableSampleUnit,
    Visit, Visitor,
};

use crate::catalogs::TEMPORARY;

/// Plans a statement. A name that no column has stands for the one column that differs only in case or outer spaces.
pub async fn plan(state: &SessionState, statement: &Statement) -> Result<LogicalPlan> {
    if let ControlFlow::Break(refusal) = check(statement) {
        return plan_err!("{refusal}");
    }
    let (statement, mut renames) = (in_temporary_schema(statement.clone()), BTreeMap::new());
    loop {
        let mut state = state.clone();
        state.register_relation_planner(Arc::new(Relations { renames: renames.clone() }))?;
        let error = match state.statement_to_plan(statement.clone()).await {
            Ok(plan) => return with_sound_condition(plan, &state),
            Err(error) => error,
        };
        let known = renames.len();
        for (column, wanted) in error.iter().filter_map(respelling) {
            renames.entry(column).or_insert(wanted);
        }
        if renames.len() == known {
            return Err(with_header_advice(error));
        }
    }
}

/// DataFusion has no temporary tables or views, so they become plain ones in a schema of the session's own.
fn in_temporary_schema(mut statement: Statement) -> Statement {
    if let Statement::Statement(own) = &mut statement
        && let ast::Statement::CreateTable(ast::CreateTable { temporary, name, .. })
        | ast::Statement::CreateView(ast::CreateView { temporary, name, .. }) = own.as_mut()
        && *temporary
        && name.0.len() == 1
    {
        *temporary = false;
        name.0.insert(0, ast::ObjectNamePart::Identifier(TEMPORARY.into()));
    }
    statement
}

/// DataFusion hands a table only the plain filters of a `DELETE` or an `UPDATE`. With none left, every row is hit.
fn with_sound_condition(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    if !matches!(&plan, LogicalPlan::Dml(DmlStatement { op: WriteOp::Delete | WriteOp::Update, .. })) {
        return Ok(plan);
    }
    let optimized = state.optimize(&plan)?;
    let mut step = optimized.inputs()[0];
    loop {
        step = match step {
            LogicalPlan::TableScan(_) => return Ok(plan),
            LogicalPlan::EmptyRelation(_) => {
                return LogicalPlanBuilder::empty(true).project([lit(0_u64).alias("count")])?.build();
            }
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => step.inputs()[0],
            _ => return plan_err!("{PLAIN_CONDITIONS}"),
        };
    }
}

const PLAIN_CONDITIONS: &str = "DELETE and UPDATE take a plain WHERE, with no join, IN (SELECT ...), EXISTS, LIMIT or \
    sample. Write CREATE OR REPLACE TABLE t AS SELECT ... FROM t";

fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = error.as_ref() else { return None };
    Some((field, valid_fields))
}

/// The one column that a missing name may mean, and that name.
fn respelling(error: &DataFusionError) -> Option<(String, String)> {
    let (missing, columns) = missing_column(error)?;
    let folded = |column: &Column| column.name.trim().to_lowercase();
    let is_meant = |column: &&Column| {
        folded(column) == folded(missing)
            && missing.relation.iter().all(|table| column.relation.as_ref() == Some(table))
    };
    let mut names: BTreeSet<&String> = columns.iter().filter(is_meant).map(|column| &column.name).collect();
    names.pop_first().filter(|_| names.is_empty()).map(|name| (name.clone(), missing.name.clone()))
}

/// A title that a spreadsheet has padded with separators reads as a header with few names.
fn with_header_advice(error: DataFusionError) -> DataFusionError {
    let lacks_names = |columns: &[Column]| columns.len() == 1 || columns.iter().any(|column| column.name.is_empty());
    let is_repeated = matches!(
        error.find_root(),
        DataFusionError::SchemaError(error, _) if matches!(error.as_ref(), SchemaError::DuplicateQualifiedField { .. })
    );
    if !is_repeated && !missing_column(&error).is_some_and(|(_, columns)| lacks_names(columns)) {
        return error;
    }
    plan_datafusion_err!(
        "{}\nIf this is a CSV file with lines above its header or another separator, say so: \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (skip_rows 1, delimiter ';').",
        error.strip_backtrace()
    )
}

fn check(statement: &Statement) -> ControlFlow<&'static str> {
    match statement {
        Statement::Statement(statement) => statement.visit(&mut Unsupported),
        Statement::Explain(explain) => check(&explain.statement),
        Statement::CopyTo(copy) => match &copy.source {
            CopyToSource::Query(query) => query.visit(&mut Unsupported),
            CopyToSource::Relation(_) => ControlFlow::Continue(()),
        },
        _ => ControlFlow::Continue(()),
    }
}

/// Finds clauses that DataFusion parses, and then ignores or refuses with a dump of its syntax tree.
struct Unsupported;

impl Visitor for Unsupported {
    type Break = &'static str;

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Self::Break> {
        let ast::Statement::Delete(delete) = statement else { return ControlFlow::Continue(()) };
        let (ast::FromTable::WithFromKeyword(tables) | ast::FromTable::WithoutKeyword(tables)) = &delete.from;
        match tables.iter().any(|table| matches!(table.relation, TableFactor::Table { sample: Some(_), .. })) {
            true => ControlFlow::Break(PLAIN_CONDITIONS),
            false => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Self::Break> {
        match select {
            ast::Select { prewhere: Some(_), .. } => ControlFlow::Break("PREWHERE is not supported. Write WHERE"),
            ast::Select { connect_by, .. } if !connect_by.is_empty() => {
                ControlFlow::Break("CONNECT BY is not supported. Write WITH RECURSIVE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { version, partitions, .. } if version.is_some() || !partitions.is_empty() => {
                ControlFlow::Break("a table's versions and partitions cannot be named. Choose rows with WHERE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Self::Break> {
        let ast::Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) = expr else {
            return ControlFlow::Continue(());
        };
        match list.args.iter().any(|arg| matches!(arg, FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(_)))) {
            true => ControlFlow::Break(EXCEPT_IN_A_CALL),
            false => ControlFlow::Continue(()),
        }
    }
}

const EXCEPT_IN_A_CALL: &str = "EXCEPT, EXCLUDE and REPLACE cannot follow a * inside a call. Put them in a subquery: \
    SELECT gbm_train(y, t.*) FROM (SELECT * EXCEPT (id) FROM sales) t";

/// Plans samples of tables, and gives columns the names that the query uses for them.
#[derive(Debug)]
struct Relations {
    renames: BTreeMap<String, String>,
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = |plan| Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))));
        if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = &mut table
            && let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
                sample.take()
        {
            return planned(sampled(context.plan(table)?, &sample)?);
        }
        // Planning the table calls this method again. A hint, which DataFusion ignores, marks that second call.
        let mark = ast::Expr::Identifier(ast::Ident::new("renaming"));
        if let TableFactor::Table { with_hints, .. } = &mut table
            && !self.renames.is_empty()
            && !with_hints.contains(&mark)
        {
            with_hints.push(mark);
            return planned(self.renamed(context.plan(table)?)?);
        }
        Ok(RelationPlanning::Original(Box::new(table)))
    }
}

impl Relations {
    fn renamed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let schema = plan.schema().clone();
        let new_name = |column: &Column| {
            self.renames.get(&column.name).filter(|new| !schema.has_column_with_unqualified_name(new))
        };
        let columns = schema.columns();
        if !columns.iter().any(|column| new_name(column).is_some()) {
            return Ok(plan);
        }
        let columns = columns.iter().map(|column| match new_name(column) {
            Some(name) => Expr::Column(column.clone()).alias_qualified(column.relation.clone(), name),
            None => Expr::Column(column.clone()),
        });
        LogicalPlanBuilder::from(plan).project(columns)?.build()
    }
}

/// Each row has the same chance, whichever method is named.
fn sampled(plan: LogicalPlan, sample: &TableSample) -> Result<LogicalPlan> {
    let is_plain = sample.seed.is_none() && sample.bucket.is_none() && sample.offset.is_none();
    let quantity = sample.quantity.as_ref().filter(|_| is_plain);
    let size = quantity.and_then(|quantity| Some((quantity.value.to_string().parse::<f64>().ok()?, quantity.unit)));
    let rows = LogicalPlanBuilder::from(plan);
    match size {
        Some((count @ 0.0.., Some(TableSampleUnit::Rows))) => {
            rows.sort([random().sort(true, false)])?.limit(0, Some(count as usize))?.build()
        }
        // Engines disagree on what a bare `SAMPLE 10` counts.
        Some((percent @ 0.0..=100.0, unit))
            if unit.is_some() || sample.modifier == ast::TableSampleModifier::TableSample =>
        {
            rows.filter(random().lt(lit(percent / 100.0)))?.build()
        }
        _ => plan_err!(
            "a sample is written TABLESAMPLE BERNOULLI (10) for a percentage, or TABLESAMPLE (1000 ROWS), with no seed. \
             For the same rows every time, filter by a key: WHERE md5(id::TEXT) < '2' keeps an eighth"
        ),
    }
}
