//! Safeguards around the running of a plan, for the shell and the server alike.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;

/// Refuses `PRIMARY KEY` and `UNIQUE`. DataFusion never checks them, but relies on them to skip `DISTINCT` and `GROUP BY`.
pub fn refuse_keys(plan: &LogicalPlan) -> Result<()> {
    let has_key = match plan {
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => !create.constraints.is_empty(),
        LogicalPlan::Ddl(DdlStatement::CreateExternalTable(create)) => !create.constraints.is_empty(),
        _ => false,
    };
    if has_key {
        return not_impl_err!(
            "PRIMARY KEY and UNIQUE, which would not be enforced. Leave them out. To find repeated keys: \
             SELECT id FROM t GROUP BY id HAVING count(*) > 1"
        );
    }
    Ok(())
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
