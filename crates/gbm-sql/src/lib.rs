//! The SQL dialect of the shell and the server. It takes text, returns logical plans, and runs nothing.
//!
//! The dialect is DataFusion's, with three kinds of change:
//!
//! - Additions, such as files as tables, `TABLESAMPLE`, temporary tables, and column names in any case.
//! - Rewrites that give Postgres' answer where DataFusion's differs: for joins by name, intervals and time zones.
//! - Errors for clauses that DataFusion would silently ignore.
//!
//! Call [`register`] once for a session. Then call [`parse_script`], and [`plan`] for each statement.

mod headings;
mod parse;
mod planner;
mod rewrites;

pub use crate::headings::headings;
pub use crate::parse::depth::{STACK_BYTES, build_runtime, check_depth};
pub use crate::parse::script::{Step, parse_script};
pub use crate::parse::syntax_tree::{SyntaxTree, unwrap_explain};
pub use crate::planner::paths::PathGuard;
pub use crate::planner::{TEMPORARY_SCHEMA, plan, register};
pub use crate::rewrites::functions;
pub use crate::rewrites::time_zones::{set_time_zone, time_zone_set_by};
