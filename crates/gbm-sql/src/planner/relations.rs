//! Plans the items of `FROM` that DataFusion does not: joins by name, samples, and tables with renamed columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Column, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{Expr, lit, random};
use datafusion::sql::sqlparser::ast::{self, TableFactor, TableSample, TableSampleKind, TableSampleUnit};

use super::joins::{self, JoinNames};
use super::unnest;

#[derive(Debug)]
pub struct Relations {
    /// Maps a column's name to the spelling that the query uses for it.
    pub renames: BTreeMap<String, String>,
    pub join_names: Arc<JoinNames>,
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = |plan| Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))));
        if unnest::take_marker(&mut table) {
            return planned(unnest::with_field_names(context.plan(table)?)?);
        }
        if let Some(join) = joins::plan(&table, &self.join_names, context)? {
            return planned(join);
        }
        if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = &mut table
            && let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
                sample.take()
        {
            return planned(plan_sample(context.plan(table)?, &sample)?);
        }
        // Planning the table calls this method again. A table hint, which DataFusion ignores, marks the second call.
        let marker = ast::Expr::Identifier(ast::Ident::new("renaming"));
        if let TableFactor::Table { with_hints, .. } = &mut table
            && !self.renames.is_empty()
            && !with_hints.contains(&marker)
        {
            with_hints.push(marker);
            return planned(self.rename_columns(context.plan(table)?)?);
        }
        Ok(RelationPlanning::Original(Box::new(table)))
    }
}

impl Relations {
    fn rename_columns(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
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

/// Plans `TABLESAMPLE`. Every row has the same chance of being sampled, whichever method the statement names.
fn plan_sample(plan: LogicalPlan, sample: &TableSample) -> Result<LogicalPlan> {
    let is_plain = sample.seed.is_none() && sample.bucket.is_none() && sample.offset.is_none();
    let quantity = sample.quantity.as_ref().filter(|_| is_plain);
    let size = quantity.and_then(|quantity| Some((quantity.value.to_string().parse::<f64>().ok()?, quantity.unit)));
    let rows = LogicalPlanBuilder::from(plan);
    match size {
        Some((count @ 0.0.., Some(TableSampleUnit::Rows))) => {
            rows.sort([random().sort(true, false)])?.limit(0, Some(count as usize))?.build()
        }
        // A bare `SAMPLE 10` is refused, because engines disagree on whether it means rows or a percentage.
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
