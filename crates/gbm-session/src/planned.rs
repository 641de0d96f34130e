//! Plans a statement, and decides what kind of work it is. Planning changes nothing.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue, exec_err, not_impl_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    DdlStatement, Execute, Expr, LogicalPlan, LogicalPlanBuilder, Prepare, Statement as PlanStatement, WriteOp,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use gbm_attach::AttachedWrite;
use gbm_files::Destination;
use gbm_postgres_types::{SqlState, sql_error};
use gbm_sql::{ParsedStatement, TEMPORARY_SCHEMA};

use crate::attachments::AttachCommand;
use crate::catalog::catalogs::Place;
use crate::catalog::open::Scope;
use crate::changes::change::Change;
use crate::transaction::command::TransactionCommand;

/// The name of the temporary table in which a statement finds [`Request::rows`].
pub const SENT_ROWS: &str = "__gbm_sent_rows";

/// A statement, with all that its caller sends along.
#[derive(Clone)]
pub struct Request {
    pub statement: ParsedStatement,
    /// The values of `$1`, `$2` and so on. Without them, the plan keeps its placeholders.
    pub values: Vec<ScalarValue>,
    pub rows: Option<Arc<dyn TableProvider>>,
}

impl From<ParsedStatement> for Request {
    fn from(statement: ParsedStatement) -> Self {
        Self { statement, values: Vec::new(), rows: None }
    }
}

pub(crate) enum Work {
    Query,
    /// `COPY`, or `INSERT` into an external table.
    WriteFiles,
    WriteAttached(Box<AttachedWrite>),
    Change(Change),
    Transaction(TransactionCommand),
    Attach(AttachCommand),
    /// `SET` or `RESET` of one of DataFusion's settings.
    Setting,
    SetTimeZone(Option<String>),
    Prepare(String),
    Deallocate(String),
}

/// A statement that is ready for [`Session::execute`](crate::Session::execute).
pub struct PlannedStatement {
    pub plan: LogicalPlan,
    pub(crate) work: Work,
    pub(crate) request: Request,
    pub(crate) scope: Scope,
}

/// The statements that SQL's `PREPARE` has made, by their names.
pub(crate) type PreparedStatements = HashMap<String, ParsedStatement>;

impl PlannedStatement {
    pub(crate) async fn plan(request: Request, mut scope: Scope, prepared: &PreparedStatements) -> Result<Self> {
        let statement = &request.statement;
        if let Some(work) = work_without_plan(&statement.syntax, &scope)? {
            return Ok(Self { plan: LogicalPlanBuilder::empty(false).build()?, work, request, scope });
        }
        scope
            .catalogs
            .opened
            .extend(request.rows.clone().map(|rows| (Place::of_table(TEMPORARY_SCHEMA, SENT_ROWS), rows)));
        scope.views.extend(created_view(&statement.syntax, &scope));
        let mut plan = scope.plan(&statement.syntax).await?;
        if matches!(&plan, LogicalPlan::Ddl(DdlStatement::CreateView(view)) if !view.input.get_parameter_names()?.is_empty())
        {
            return plan_err!(
                "a view keeps its SQL, so it cannot have parameters. Write their values in the statement"
            );
        }
        if !request.values.is_empty() {
            plan = plan.with_param_values(request.values.clone())?;
        }
        if let LogicalPlan::Statement(PlanStatement::Execute(execute)) = plan {
            plan = plan_execute(execute, prepared, &mut scope).await?;
        }
        if !matches!(plan, LogicalPlan::Ddl(DdlStatement::CreateView(_))) {
            plan = scope.resolve_model_names(plan)?;
        }
        Ok(Self { work: work_of_plan(&plan, statement, &scope)?, plan, request, scope })
    }

    /// Returns whether the statement gives rows, other than the number of rows that it has changed.
    pub fn is_query(&self) -> bool {
        matches!(self.work, Work::Query) || self.is_description()
    }

    /// Returns whether the statement is `EXPLAIN` or `DESCRIBE`.
    pub fn is_description(&self) -> bool {
        let is_model_change = self.request.statement.model_change.is_some();
        !is_model_change
            && matches!(self.plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_))
    }

    pub fn state(&self) -> &SessionState {
        &self.scope.state
    }

    /// Returns Postgres' command tag for the statement, without the number of rows that ends it.
    pub fn tag(&self) -> &'static str {
        match (&self.work, &self.plan) {
            _ if self.is_query() => "SELECT",
            (Work::Change(change), _) => change.tag(),
            (_, plan) if Destination::of_copy(plan).is_some() => "COPY",
            (_, LogicalPlan::Dml(change)) if matches!(change.op, WriteOp::Insert(_)) => "INSERT 0",
            (_, LogicalPlan::Ddl(DdlStatement::DropTable(_))) => "DROP TABLE",
            (_, LogicalPlan::Ddl(_)) => "CREATE TABLE",
            (Work::Prepare(_), _) => "PREPARE",
            (Work::Deallocate(_), _) => "DEALLOCATE",
            _ => "SET",
        }
    }
}

fn work_without_plan(statement: &Statement, scope: &Scope) -> Result<Option<Work>> {
    let Statement::Statement(inner) = statement else { return Ok(None) };
    if let ast::Statement::Copy { .. } = inner.as_ref() {
        return plan_err!(
            "STDIN and STDOUT are for a server's clients. Here, write COPY t TO 'FILE', or INSERT INTO t FROM 'FILE'"
        );
    }
    Ok(None
        .or(TransactionCommand::from_syntax(inner)?.map(Work::Transaction))
        .or(AttachCommand::from_syntax(inner)?.map(Work::Attach))
        .or(Change::from_syntax(inner, scope)?.map(Work::Change))
        .or(gbm_sql::time_zone_set_by(statement).map(Work::SetTimeZone)))
}

fn work_of_plan(plan: &LogicalPlan, statement: &ParsedStatement, scope: &Scope) -> Result<Work> {
    if let Some(write) = AttachedWrite::from_plan(plan, &statement.syntax, &scope.catalogs, &scope.state)? {
        return Ok(Work::WriteAttached(Box::new(write)));
    }
    if let Some(change) = Change::from_plan(plan, statement, scope)? {
        return Ok(Work::Change(change));
    }
    Ok(match plan {
        LogicalPlan::Statement(PlanStatement::Prepare(prepare)) => Work::Prepare(prepare.name.clone()),
        LogicalPlan::Statement(PlanStatement::Deallocate(deallocate)) => Work::Deallocate(deallocate.name.clone()),
        LogicalPlan::Statement(_) => Work::Setting,
        LogicalPlan::Analyze(analyze) if Change::from_plan(&analyze.input, statement, scope)?.is_some() => {
            return not_impl_err!("EXPLAIN ANALYZE of a change to a table. Explain its query");
        }
        LogicalPlan::Explain(_) => Work::Query,
        _ if plan.exists(|node| Ok(matches!(node, LogicalPlan::Dml(_))))? => Work::WriteFiles,
        _ => Work::Query,
    })
}

/// Returns the place of the view that a statement creates. The view must not read what is there now.
fn created_view(statement: &Statement, scope: &Scope) -> Option<Place> {
    let Statement::Statement(statement) = statement else { return None };
    let ast::Statement::CreateView(view) = statement.as_ref() else { return None };
    let name = object_name_to_table_reference(view.name.clone(), true).ok()?;
    if view.temporary {
        Some(Place::of_table(TEMPORARY_SCHEMA, name.table()))
    } else {
        scope.catalogs.place_for_new(&name).ok()
    }
}

/// Plans the statement that an `EXECUTE` names, on the tables as they are now.
async fn plan_execute(execute: Execute, prepared: &PreparedStatements, scope: &mut Scope) -> Result<LogicalPlan> {
    let Execute { name, parameters } = execute;
    let statement = prepared.get(&name).ok_or_else(|| no_prepared_statement(&name))?;
    let LogicalPlan::Statement(PlanStatement::Prepare(Prepare { fields, input, .. })) =
        scope.plan(&statement.syntax).await?
    else {
        return exec_err!("{name} is no prepared statement");
    };
    if !fields.is_empty() && fields.len() != parameters.len() {
        return exec_err!("the statement {name} takes {} parameters, but it got {}", fields.len(), parameters.len());
    }
    let no_columns = Arc::new(DFSchema::empty());
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(no_columns.clone()).build());
    let evaluate =
        |(index, parameter): (usize, Expr)| match simplifier.simplify(simplifier.coerce(parameter, &no_columns)?)? {
            Expr::Literal(value, _) => {
                fields.get(index).map_or(Ok(value.clone()), |field| value.cast_to(field.data_type()))
            }
            other => plan_err!("the parameter {other} is no constant"),
        };
    let values = parameters.into_iter().enumerate().map(evaluate).collect::<Result<Vec<_>>>()?;
    Arc::unwrap_or_clone(input).with_param_values(values)
}

pub(crate) fn no_prepared_statement(name: &str) -> DataFusionError {
    sql_error(SqlState::INVALID_SQL_STATEMENT_NAME, format!("there is no prepared statement '{name}'"))
}
