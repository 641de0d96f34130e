//! Reports what a reader has assumed about a file, such as its encoding.

use std::sync::Arc;

use arrow_gbm::Monitor;
use datafusion::catalog::Session;

/// An extension of a session's configuration. Its monitor receives the warnings about the files that the session reads.
pub struct Warnings(pub Arc<dyn Monitor + Send>);

pub(crate) fn warn(session: &dyn Session, warning: &str) {
    if let Some(warnings) = session.config().get_extension::<Warnings>() {
        warnings.0.warning(warning);
    }
}
