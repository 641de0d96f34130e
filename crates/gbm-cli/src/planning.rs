//! From a statement to its plan, with what DataFusion lacks: samples, temporary tables, and names in another case.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::common::{Column, SchemaError, plan_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, SessionContext, lit, random};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    self, TableFactor, TableSample, TableSampleKind, TableSampleUnit, VisitMut, VisitorMut,
};

use crate::catalogs::TEMPORARY;
use crate::refusals::{check, with_sound_condition};
use crate::root;
use crate::script::{SyntaxTree, explained};
use crate::sql::{self, joins, zones};

/// Teaches a session of the shell or of the server to read files, and mends its SQL.
pub fn register(ctx: &SessionContext) -> Result<()> {
    gbm_files::register_external_tables(&mut ctx.state_ref().write());
    sql::register(ctx)
}

/// Plans a statement. A name that no column has stands for the one column that differs only in case or outer spaces.
///
/// Such names, and the keys of natural joins, show only in planning. So a failed attempt that learns any is repeated.
pub async fn plan(state: &SessionState, statement: &Statement) -> Result<LogicalPlan> {
    let (mut statement, mut renames) = (in_temporary_schema(statement.clone()), BTreeMap::new());
    if let ControlFlow::Break(refusal) = check(&mut statement) {
        return plan_err!("{refusal}");
    }
    _ = SyntaxTree(&mut statement).visit(&mut AllColumns);
    _ = SyntaxTree(&mut statement).visit(&mut zones::AtTimeZone);
    if let Statement::CopyTo(copy) = explained(&mut statement) {
        gbm_files::prepare_copy(copy)?;
    }
    let with_paths = with_paths_as_tables(state, &statement);
    let join_names = Arc::new(joins::JoinNames::of(&mut SyntaxTree(&mut statement)));
    loop {
        let (mut state, mut statement) = (with_paths.clone(), statement.clone());
        let n_known = renames.len() + join_names.n_natural_joins();
        _ = SyntaxTree(&mut statement).visit(&mut joins::MarkJoins::new(&join_names));
        // With no zone, DataFusion would plan `TIMESTAMPTZ` as a plain timestamp.
        state.config_mut().options_mut().execution.time_zone.get_or_insert("UTC".into());
        state.register_relation_planner(Arc::new(Relations {
            renames: renames.clone(),
            join_names: join_names.clone(),
        }))?;
        let error = match state.statement_to_plan(statement).await {
            Ok(plan) => return with_sound_condition(gbm_files::plan_copy(plan, &with_paths)?, &with_paths),
            Err(error) => error,
        };
        for (column, wanted) in error.iter().filter_map(respelling) {
            renames.entry(column).or_insert(wanted);
        }
        if renames.len() + join_names.n_natural_joins() == n_known {
            return Err(with_header_advice(error));
        }
    }
}

/// Returns a state in which a name that no table has may be the path of files that the session may read.
fn with_paths_as_tables(state: &SessionState, statement: &Statement) -> SessionState {
    // DataFusion also looks up the table that a statement creates, and the functions in `FROM`.
    let mut not_paths: Vec<String> = state.table_functions().keys().cloned().collect();
    if let Statement::Statement(statement) = statement
        && let ast::Statement::CreateTable(ast::CreateTable { name, .. })
        | ast::Statement::CreateView(ast::CreateView { name, .. }) = statement.as_ref()
    {
        let created = name.0.last().and_then(|part| part.as_ident()).cloned();
        not_paths.extend(created.map(|name| IdentNormalizer::new(true).normalize(name)));
    }
    let session = state.clone();
    gbm_files::with_paths_as_tables(state, move |name| match not_paths.iter().any(|other| other == name) {
        true => Ok(false),
        false => root::check(name, &session).map(|()| true),
    })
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

/// `FROM t` alone means `SELECT * FROM t`. DataFusion would give it no columns.
struct AllColumns;

impl VisitorMut for AllColumns {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            select.flavor = ast::SelectFlavor::Standard;
            select.projection.push(ast::SelectItem::Wildcard(Default::default()));
        }
        ControlFlow::Continue(())
    }
}

fn missing_column(error: &DataFusionError) -> Option<(&Column, &[Column])> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = error.as_ref() else { return None };
    Some((field, valid_fields))
}

/// The one column that a missing name may mean, and that name.
fn respelling(error: &DataFusionError) -> Option<(String, String)> {
    let (missing, columns) = missing_column(error)?;
    let is_meant = |column: &&Column| {
        is_same_name(&column.name, &missing.name)
            && missing.relation.iter().all(|table| column.relation.as_ref().is_some_and(|own| own.resolved_eq(table)))
    };
    let mut names: BTreeSet<&String> = columns.iter().filter(is_meant).map(|column| &column.name).collect();
    names.pop_first().filter(|_| names.is_empty()).map(|name| (name.clone(), missing.name.clone()))
}

/// A CSV file with an unusual delimiter, or with a title that the reader could not tell, has one column or unnamed ones.
fn with_header_advice(error: DataFusionError) -> DataFusionError {
    let lacks_names = |columns: &[Column]| columns.len() == 1 || columns.iter().any(|column| column.name.is_empty());
    if !missing_column(&error).is_some_and(|(_, columns)| lacks_names(columns)) {
        return error;
    }
    plan_datafusion_err!(
        "{}\nIf this is a CSV file with lines above its header or another separator, say so: \
         CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '...' OPTIONS (skip_rows 1, delimiter ';').",
        error.strip_backtrace()
    )
}

/// Plans joins by name and samples of tables, and gives columns the names that the query uses for them.
#[derive(Debug)]
struct Relations {
    renames: BTreeMap<String, String>,
    join_names: Arc<joins::JoinNames>,
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = |plan| Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))));
        if let Some(join) = joins::plan(&table, &self.join_names, context)? {
            return planned(join);
        }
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
