//! Turns an error into the message and the advice that a user sees.

use std::error::Error;

use datafusion::error::DataFusionError;
use gbm_postgres_types::SqlError;

use super::secrets::redact_passwords;
use crate::stores::s3::redact_credentials;

/// The start of the context that an error gets if it arises in planning a view. The view's name follows.
pub(crate) const IN_VIEW: &str = "in the view";

/// An error as it is shown to a user.
pub struct ErrorDescription {
    /// The message, with passwords and credentials removed.
    pub message: String,
    /// How to fix the error in SQL or on the command line, if that is known.
    pub advice: Option<&'static str>,
}

/// Returns the message and the advice for an error.
pub fn describe_error(error: &DataFusionError) -> ErrorDescription {
    let message = match (SqlError::find_in(error), error.find_root()) {
        (Some(error), _) => error.to_string(),
        // DataFusion wraps these errors only in the name of the rule or stage that was running, which users do not
        // need.
        (_, DataFusionError::Plan(message) | DataFusionError::Execution(message)) => message.clone(),
        _ => error.strip_backtrace(),
    };
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let view = causes.find_map(|cause| match cause.downcast_ref()? {
        DataFusionError::Context(context, _) if context.starts_with(IN_VIEW) && !message.contains(context) => {
            Some(context)
        }
        _ => None,
    });
    let message = view.map_or(message.clone(), |view| format!("{view}: {message}"));
    let advice = ADVICE.iter().find(|(phrases, _)| phrases.iter().any(|phrase| message.contains(phrase)));
    ErrorDescription {
        message: redact_passwords(redact_credentials(&message)),
        advice: advice.map(|&(_, advice)| advice),
    }
}

/// Phrases in the errors of DataFusion or of the core, and the advice for an error that contains one of them.
const ADVICE: &[(&[&str], &str)] = &[
    (
        &["Resources exhausted"],
        "Raise --memory-limit, or add executors to a cluster. Training needs all of a group's rows in memory at once, \
         if only as bins: use fewer rows (WHERE id % 10 = 0), fewer features, or a GROUP BY that makes smaller groups.",
    ),
    (
        &["values look like numbers"],
        "The reader options null_values and decimal_mark say how a CSV file writes its numbers. In a query, \
         regexp_replace(x, '[^0-9.-]', '', 'g') takes out currencies and units, and try_cast(x AS DOUBLE) makes NULL \
         of what is still no number.",
    ),
    (
        &["values look like dates"],
        "The reader option date_format says how a CSV file writes its dates. In a query, to_date(x, '%d/%m/%Y') or \
         to_timestamp(x, '%m/%d/%Y %H:%M') reads them by a format.",
    ),
    (&["error parsing time"], "Write a time with its seconds, as in '2024-03-09 12:00:00'."),
    (
        &["BadScheme", "HTTP error: builder error"],
        "For an S3 server whose address begins with http://, set AWS_ALLOW_HTTP=true.",
    ),
    (&["whose categories have no order. Pass"], "For example: {size_rank: array_position(['S', 'M', 'L'], size)}."),
];
