//! Runs `ATTACH` and `DETACH`, and remembers a session's attached databases.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::CatalogProvider;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast;
use gbm_attach::AttachedDatabase;
use parking_lot::Mutex;

use crate::catalog::catalogs::Catalogs;

const ATTACH_USAGE: &str = "write ATTACH 'file.sqlite' AS name, or ATTACH 'postgres://USER@HOST/DATABASE' AS name";

pub enum AttachCommand {
    Attach { name: String, location: String },
    Detach { name: String, if_exists: bool },
}

impl AttachCommand {
    /// Returns `None` for any other statement.
    pub fn from_syntax(statement: &ast::Statement) -> Result<Option<Self>> {
        let normalize = |name: &ast::Ident| IdentNormalizer::new(true).normalize(name.clone());
        Ok(Some(match statement {
            ast::Statement::AttachDatabase { schema_name, database_file_name: ast::Expr::Value(location), .. } => {
                let Some(location) = location.clone().into_string() else { return plan_err!("{ATTACH_USAGE}") };
                Self::Attach { name: normalize(schema_name), location }
            }
            ast::Statement::AttachDatabase { .. } | ast::Statement::AttachDuckDBDatabase { .. } => {
                return plan_err!("{ATTACH_USAGE}");
            }
            ast::Statement::DetachDuckDBDatabase { if_exists, database_alias, .. } => {
                Self::Detach { name: normalize(database_alias), if_exists: *if_exists }
            }
            _ => return Ok(None),
        }))
    }
}

/// The attached databases by their names.
#[derive(Default)]
pub struct Attachments(pub Mutex<BTreeMap<String, Arc<AttachedDatabase>>>);

impl Attachments {
    pub async fn run(&self, command: AttachCommand, catalogs: &Catalogs) -> Result<()> {
        match command {
            AttachCommand::Attach { name, location } => {
                if name == "information_schema"
                    || name.starts_with("pg_")
                    || name == catalogs.name
                    || catalogs.schema(&name).is_some()
                {
                    return plan_err!("the name {name} already exists. Choose another, or DETACH it first");
                }
                let attached = AttachedDatabase::open(&location).await?;
                self.0.lock().insert(name, attached);
            }
            AttachCommand::Detach { name, if_exists } => {
                if self.0.lock().remove(&name).is_none() && !if_exists {
                    return plan_err!("no database is attached as {name}");
                }
            }
        }
        Ok(())
    }
}
