//! Checks and guards for running a plan, which the shell and the server both use.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;

/// Refuses `PRIMARY KEY` and `UNIQUE`.
///
/// DataFusion never enforces these constraints, but it relies on them to skip `DISTINCT` and `GROUP BY`.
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

/// Restores the old table if `CREATE OR REPLACE TABLE` fails. DataFusion drops that table before it runs the query.
///
/// Dropping the backup registers the old table again, unless a new table has taken its name.
pub struct TableBackup<'a> {
    ctx: &'a SessionContext,
    name: TableReference,
    table: Arc<dyn TableProvider>,
}

impl<'a> TableBackup<'a> {
    /// Backs up the table that a plan replaces. Returns `None` if the plan replaces no table.
    pub async fn take(ctx: &'a SessionContext, plan: &LogicalPlan) -> Option<Self> {
        let name = match plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) if create.or_replace => &create.name,
            LogicalPlan::Ddl(DdlStatement::CreateExternalTable(create)) if create.or_replace => &create.name,
            _ => return None,
        };
        if !ctx.table_exist(name.clone()).ok()? {
            return None;
        }
        let table = ctx.table_provider(name.clone()).await.ok()?;
        Some(Self { ctx, name: name.clone(), table })
    }
}

impl Drop for TableBackup<'_> {
    fn drop(&mut self) {
        // This fails, and changes nothing, if the name is taken.
        self.ctx.register_table(self.name.clone(), self.table.clone()).ok();
    }
}
