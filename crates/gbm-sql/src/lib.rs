//! The SQL dialect of the shell and the server. It turns text into logical plans, and starts queries that can be
//! cancelled. It changes no table.
//!
//! The dialect is DataFusion's, with three kinds of change:
//!
//! - Additions, such as files as tables, `TABLESAMPLE`, temporary tables, named models, and column names in any case.
//! - Rewrites that give Postgres' answer where DataFusion's differs: for joins by name, intervals and time zones.
//! - Errors for clauses that DataFusion would silently ignore.
//!
//! Call [`register`] once for a session. Then call [`parse_script`], and [`plan`] for each statement.

mod computed_features;
mod execute;
mod parse;
mod planner;
mod rewrites;

pub use crate::computed_features::{depends_on_time_zone, find_computed_features, plan_expression};
pub use crate::execute::{Cancellation, execute_query};
pub use crate::parse::depth::{STACK_BYTES, build_runtime, check_depth};
pub use crate::parse::models::{ModelAction, ModelChange};
pub use crate::parse::script::{ParsedStatement, Step, parse_script, parse_stored};
pub use crate::parse::syntax_tree::{SyntaxTree, query_statement, unwrap_explain};
pub use crate::planner::paths::PathGuard;
pub use crate::planner::{TEMPORARY_SCHEMA, plan, register};
pub use crate::rewrites::functions;
pub use crate::rewrites::time_zones::{parse_zone, set_time_zone, time_zone_set_by};
