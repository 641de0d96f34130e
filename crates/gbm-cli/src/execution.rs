//! Safeguards around the running of a plan, for the shell and the server alike.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;

/// Refuses to copy lists and structs to CSV before the query has run.
pub fn check_columns(plan: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Copy(copy) = plan else { return Ok(()) };
    match copy.input.schema().fields().iter().find(|field| field.data_type().is_nested()) {
        Some(field) if ["csv", "tsv", "txt"].contains(&copy.file_type.get_ext().as_str()) => plan_err!(
            "the column {} holds lists or structs, which CSV cannot. Select unnest(unnest(x)) for a list of structs, \
             or unnest(x) for a list or a struct; or copy to a .json or .parquet file",
            field.name()
        ),
        _ => Ok(()),
    }
}

/// The table that `CREATE OR REPLACE` drops before its query runs. It is put back unless a new one has its name.
pub struct Kept<'a>(&'a SessionContext, TableReference, Arc<dyn TableProvider>);

impl<'a> Kept<'a> {
    pub async fn new(ctx: &'a SessionContext, plan: &LogicalPlan) -> Option<Self> {
        let name = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) if create.or_replace => &create.name,
            LogicalPlan::Ddl(DdlStatement::CreateExternalTable(create)) if create.or_replace => &create.name,
            _ => return None,
        };
        ctx.table_exist(name.clone()).ok().filter(|&exists| exists)?;
        Some(Self(ctx, name.clone(), ctx.table_provider(name.clone()).await.ok()?))
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        // This fails, and changes nothing, if the name is taken.
        self.0.register_table(self.1.clone(), self.2.clone()).ok();
    }
}
