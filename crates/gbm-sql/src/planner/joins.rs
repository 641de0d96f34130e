//! Gives `JOIN ... USING` and `NATURAL JOIN` one key column, which is filled from whichever side has the row.
//!
//! DataFusion keeps the key columns of both sides. It resolves an unqualified name to the left key, and `*` to the key
//! whose table comes first in the alphabet. So an outer join can show NULL for a key that one side has.
//!
//! [`MarkJoins`] puts each such join in brackets, under an alias such as `#join1`. [`plan`] then makes the merged key a
//! column of that alias. It keeps each side's key column only if the statement may refer to it, as in `t.key`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_gbm::query::feature_rules::is_same_name;
use datafusion::arrow::datatypes::Field;
use datafusion::common::{
    Column, DFSchema, JoinConstraint, JoinType, NullEquality, TableReference, plan_datafusion_err,
};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{EmptyRelation, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, JoinOperator, SelectItem, TableFactor, TableWithJoins,
    VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use parking_lot::Mutex;

use crate::parse::syntax_tree::visit_outside_subqueries;

/// This prefix sorts before any unquoted name, so `*` prefers the merged key to the tables' key columns.
const ALIAS_PREFIX: &str = "#join";

/// Returns the type and the keys of a `USING` or natural join. The keys of a natural join are `None`.
fn as_join_by_name(join: &ast::Join) -> Option<(JoinType, Option<Vec<&ast::Ident>>)> {
    let (join_type, constraint) = match &join.join_operator {
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinType::Inner, constraint),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinType::Left, constraint),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (JoinType::Right, constraint),
        JoinOperator::FullOuter(constraint) => (JoinType::Full, constraint),
        _ => return None,
    };
    let keys = match constraint {
        ast::JoinConstraint::Using(names) => {
            Some(names.iter().map(|name| name.0.last()?.as_ident()).collect::<Option<_>>()?)
        }
        ast::JoinConstraint::Natural => None,
        _ => return None,
    };
    let is_lateral = matches!(join.relation, TableFactor::Derived { lateral: true, .. } | TableFactor::UNNEST { .. });
    (!is_lateral).then_some((join_type, keys))
}

/// Maps each key, in lower case, to the alias of the join that has its merged column.
type Aliases = HashMap<String, ast::Ident>;

/// The facts about one statement's names that decide how its joins are planned.
#[derive(Debug, Default)]
pub struct JoinNames {
    /// The column names, in lower case, that the statement qualifies with a table name.
    qualified: HashSet<String>,
    has_qualified_wildcard: bool,
    /// Whether a `gbm_` function takes `*`, or a subquery follows `IN`. DataFusion plans `USING` wrongly in both cases.
    needs_merged_keys: bool,
    /// The keys of each natural join that [`plan`] has seen, by the join's alias.
    natural_keys: Mutex<HashMap<String, Vec<String>>>,
}

impl JoinNames {
    pub fn collect(statement: &mut impl VisitMut) -> Self {
        let mut names = Self::default();
        _ = statement.visit(&mut names);
        names
    }

    pub fn n_natural_joins(&self) -> usize {
        self.natural_keys.lock().len()
    }

    /// Returns whether the statement may refer to one side's key column, as `t.key` and `t.*` do.
    fn may_qualify(&self, key: &str) -> bool {
        self.has_qualified_wildcard || self.qualified.contains(&key.to_lowercase())
    }
}

impl VisitorMut for JoinNames {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        self.has_qualified_wildcard |=
            select.projection.iter().any(|item| matches!(item, SelectItem::QualifiedWildcard(..)));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<()> {
        match expr {
            ast::Expr::CompoundIdentifier(parts) => {
                self.qualified.extend(parts[1..].iter().map(|part| part.value.to_lowercase()))
            }
            // `t.key['field']` is parsed as a chain of accesses.
            ast::Expr::CompoundFieldAccess { root, .. } if matches!(**root, ast::Expr::Identifier(_)) => {
                self.has_qualified_wildcard = true
            }
            ast::Expr::QualifiedWildcard(..) => self.has_qualified_wildcard = true,
            ast::Expr::InSubquery { .. } => self.needs_merged_keys = true,
            ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) => {
                for argument in &list.args {
                    self.has_qualified_wildcard |=
                        matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_)));
                    self.needs_merged_keys |= matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Wildcard))
                        && name.to_string().to_lowercase().starts_with("gbm_");
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Marks the joins for [`plan`], and qualifies their keys in `WHERE` and `ON` so that they mean the merged columns.
pub struct MarkJoins<'a> {
    names: &'a JoinNames,
    n_marked: usize,
}

impl VisitorMut for MarkJoins<'_> {
    type Break = ();

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
        for table in &mut select.from {
            // A join that DataFusion plans correctly stays unmarked, because DataFusion also lets `GROUP BY t.key`
            // stand for the unqualified key.
            let mut is_needed = has_wildcard;
            let (mut marked, mut selection) = (table.clone(), select.selection.clone());
            let aliases = self.mark(&mut marked, &mut is_needed);
            is_needed |= self.names.needs_merged_keys && !aliases.keys().any(|key| self.names.may_qualify(key));
            if qualify_keys(&mut selection, &aliases) || is_needed {
                (*table, select.selection) = (marked, selection);
            }
        }
        ControlFlow::Continue(())
    }
}

impl<'a> MarkJoins<'a> {
    pub fn new(names: &'a JoinNames) -> Self {
        Self { names, n_marked: 0 }
    }

    /// Marks each join by name in `table`. Sets `is_needed` if DataFusion would plan the joins wrongly or refuse them.
    fn mark(&mut self, table: &mut TableWithJoins, is_needed: &mut bool) -> Aliases {
        let mut aliases = self.mark_nested(&mut table.relation, is_needed);
        for mut join in std::mem::take(&mut table.joins) {
            aliases.extend(self.mark_nested(&mut join.relation, is_needed));
            let Some((join_type, keys)) = as_join_by_name(&join) else {
                *is_needed |= qualify_keys(&mut join.join_operator, &aliases);
                table.joins.push(join);
                continue;
            };
            *is_needed |=
                matches!(join_type, JoinType::Right | JoinType::Full) || !aliases.is_empty() || keys.is_none();
            self.n_marked += 1;
            let name = ast::Ident::with_quote('"', format!("{ALIAS_PREFIX}{}", self.n_marked));
            let keys = match keys {
                Some(keys) => keys.into_iter().map(|key| key.value.clone()).collect(),
                None => self.names.natural_keys.lock().get(&name.value).cloned().unwrap_or_default(),
            };
            aliases.extend(keys.into_iter().map(|key| (key.to_lowercase(), name.clone())));
            let left = match table.joins.is_empty() {
                true => table.relation.clone(),
                false => TableFactor::NestedJoin { table_with_joins: Box::new(table.clone()), alias: None },
            };
            let alias = Some(ast::TableAlias { explicit: true, name, columns: Vec::new(), at: None });
            let table_with_joins = Box::new(TableWithJoins { relation: left, joins: vec![join] });
            *table =
                TableWithJoins { relation: TableFactor::NestedJoin { table_with_joins, alias }, joins: Vec::new() };
        }
        aliases
    }

    /// Does the same as [`Self::mark`] for joins in brackets.
    fn mark_nested(&mut self, factor: &mut TableFactor, is_needed: &mut bool) -> Aliases {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => self.mark(table_with_joins, is_needed),
            // An alias on the brackets would expose each side's key as a column too, so the join becomes a subquery.
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let n_marked_before = self.n_marked;
                self.mark(table_with_joins, is_needed);
                if self.n_marked > n_marked_before {
                    *is_needed = true;
                    let subquery = select_all_from((**table_with_joins).clone());
                    *factor = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
                }
                Aliases::new()
            }
            _ => Aliases::new(),
        }
    }
}

fn select_all_from(table: TableWithJoins) -> Box<ast::Query> {
    let query =
        Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t").and_then(|mut parser| parser.parse_query());
    let mut query = query.expect("the query is valid");
    if let ast::SetExpr::Select(select) = query.body.as_mut() {
        select.from = vec![table];
    }
    query
}

/// Qualifies each unqualified key outside subqueries with its join's alias. Returns whether anything changed.
fn qualify_keys(tree: &mut impl VisitMut, aliases: &Aliases) -> bool {
    let mut has_changed = false;
    visit_outside_subqueries(tree, |expr| {
        if let ast::Expr::Identifier(name) = &expr
            && let Some(alias) = aliases.get(&name.value.to_lowercase())
        {
            *expr = ast::Expr::CompoundIdentifier(vec![alias.clone(), name.clone()]);
            has_changed = true;
        }
    });
    has_changed
}

/// Plans a join that [`MarkJoins`] has marked. Returns `None` for any other table.
pub fn plan(
    table: &TableFactor,
    names: &JoinNames,
    context: &mut dyn RelationPlannerContext,
) -> Result<Option<LogicalPlan>> {
    let TableFactor::NestedJoin { table_with_joins, alias: Some(alias) } = table else { return Ok(None) };
    let ([join], true) = (&table_with_joins.joins[..], alias.name.value.starts_with(ALIAS_PREFIX)) else {
        return Ok(None);
    };
    let (join_type, keys) =
        as_join_by_name(join).ok_or_else(|| plan_datafusion_err!("the alias {} is reserved", alias.name))?;
    let (left, right) = (context.plan(table_with_joins.relation.clone())?, context.plan(join.relation.clone())?);
    let mut keys: Vec<String> = match keys {
        Some(keys) => keys.into_iter().map(|key| context.normalize_ident(key.clone())).collect(),
        None => {
            let keys = shared_names(left.schema(), right.schema());
            names.natural_keys.lock().insert(alias.name.value.clone(), keys.clone());
            keys
        }
    };
    keys.sort();
    keys.dedup();

    // A natural join of tables that share no column name is a cross join.
    let mut conditions = if keys.is_empty() { vec![lit(true)] } else { Vec::new() };
    let mut merged = HashMap::new();
    for key in &keys {
        let resolve = |side| normalize_col(Expr::Column(Column::new_unqualified(key)), side);
        let (left_key, right_key) = (resolve(&left)?, resolve(&right)?);
        conditions.push(left_key.clone().eq(right_key.clone()));
        let value = match join_type {
            JoinType::Full => coalesce(vec![left_key, right_key]),
            JoinType::Right => right_key,
            _ => left_key,
        };
        merged.insert(key, value.alias_qualified(Some(TableReference::bare(alias.name.value.as_str())), key));
    }
    let joined = LogicalPlanBuilder::from(left).join_on(right, join_type, conditions)?;
    // The merged key goes just before the first column with its name, and replaces the merged key of an earlier join.
    let mut columns = Vec::new();
    for column in joined.schema().columns() {
        columns.extend(merged.remove(&column.name));
        let is_merged = column.relation.as_ref().is_some_and(|table| table.table().starts_with(ALIAS_PREFIX));
        if !keys.contains(&column.name) || (!is_merged && names.may_qualify(&column.name)) {
            columns.push(Expr::Column(column));
        }
    }
    unify_key_columns(joined.project(columns)?.build()?, &keys).map(Some)
}

/// Returns the keys of a natural join, as the left side spells them. The right side may spell one in another case.
fn shared_names(left: &DFSchema, right: &DFSchema) -> Vec<String> {
    let only_right: Vec<_> =
        right.fields().iter().filter(|field| !left.has_column_with_unqualified_name(field.name())).collect();
    let is_shared = |name: &String| {
        right.has_column_with_unqualified_name(name) || only_right.iter().any(|field| is_same_name(field.name(), name))
    };
    left.fields().iter().map(|field| field.name().clone()).filter(is_shared).collect()
}

/// Tells DataFusion to treat all the columns with a key's name as one column, both in `*` and for the unqualified name.
///
/// DataFusion does that only for the keys of a `USING` join. So this adds a `USING` anti-join with an empty table,
/// which changes no row and which the optimizer removes.
fn unify_key_columns(plan: LogicalPlan, keys: &[String]) -> Result<LogicalPlan> {
    let (mut pairs, mut fields) = (Vec::new(), Vec::new());
    for column in plan.schema().columns().into_iter().filter(|column| keys.contains(&column.name)).map(Expr::Column) {
        let name = format!("{ALIAS_PREFIX} key {}", fields.len());
        fields.push(Field::new(&name, column.get_type(plan.schema())?, true));
        pairs.push((column, Expr::Column(Column::new_unqualified(name))));
    }
    let schema = Arc::new(DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?);
    let no_rows = Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema }));
    let (anti, using, nulls) = (JoinType::LeftAnti, JoinConstraint::Using, NullEquality::NullEqualsNothing);
    Ok(LogicalPlan::Join(Join::try_new(Arc::new(plan), no_rows, pairs, None, anti, using, nulls, false)?))
}
