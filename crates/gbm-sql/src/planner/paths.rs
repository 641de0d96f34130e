//! Lets a statement use a file's path as the name of a table.

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast;

type CheckPath = dyn Fn(&str, &SessionState) -> Result<()> + Send + Sync;

/// An extension of a session's configuration that limits which paths and URLs a query may use as tables.
///
/// The function returns an error to refuse a path. A session without this extension may use any path.
pub struct PathGuard(pub Box<CheckPath>);

/// Returns a state in which a name that matches no table is looked up as a path.
pub fn with_paths_as_tables(state: &SessionState, statement: &Statement) -> SessionState {
    // DataFusion also looks up the table functions in `FROM`, and the table that a statement creates.
    let mut not_paths: Vec<String> = state.table_functions().keys().cloned().collect();
    if let Statement::Statement(statement) = statement
        && let ast::Statement::CreateTable(ast::CreateTable { name, .. })
        | ast::Statement::CreateView(ast::CreateView { name, .. }) = statement.as_ref()
    {
        let created = name.0.last().and_then(|part| part.as_ident()).cloned();
        not_paths.extend(created.map(|name| IdentNormalizer::new(true).normalize(name)));
    }
    let session = state.clone();
    gbm_files::with_paths_as_tables(state, move |name| {
        if not_paths.iter().any(|other| other == name) {
            return Ok(false);
        }
        if let Some(guard) = session.config().get_extension::<PathGuard>() {
            guard.0(name, &session)?;
        }
        Ok(true)
    })
}
