//! Runs a change.

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use gbm_sql::ParsedStatement;

use super::change::Change;
pub use super::writer::Writer;

impl Writer<'_> {
    /// Returns the number of rows that an `INSERT`, an `UPDATE` or a `DELETE` has changed.
    pub async fn run(mut self, change: Change, plan: LogicalPlan, statement: &ParsedStatement) -> Result<Option<u64>> {
        match change {
            Change::Rows(place, operation) => {
                return self.change_rows(&place, operation, plan.inputs()[0].clone()).await.map(Some);
            }
            Change::Create { place, if_exists, what } => self.create(&place, if_exists, what, plan).await?,
            Change::Truncate(places) => self.truncate(&places)?,
            Change::Drop { places, are_views, if_exists } => self.drop_relations(&places, are_views, if_exists)?,
            Change::Rename { from, to, if_exists } => self.rename(&from, &to, if_exists)?,
            Change::CreateSchema { name, if_not_exists } => self.create_schema(name, if_not_exists)?,
            Change::DropSchema { name, tables, if_exists } => self.drop_schema(name, &tables, if_exists)?,
            Change::Model(name, action) => self.change_model(name, action, plan, statement).await?,
        }
        Ok(None)
    }
}
