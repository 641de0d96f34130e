//! Refuses a text target whose labels are untidy: blanks or `N/A` for missing values, or two spellings of one label.
//!
//! Such a target would train a model with extra classes, whose probabilities look plausible and are wrong.

use gbm_base::data::{is_missing_marker, normalise_spelling};
use gbm_base::error::shorten;
use gbm_base::{Result, error};

use super::misread::find_spelling_variants;

const YES_AND_NO: [&str; 10] = ["yes", "no", "y", "n", "true", "false", "t", "f", "1", "0"];
const OVERRIDE: &str = "If every value is a label of its own, list them in the option 'labels'.";

/// Returns an error if the distinct `labels` of the target `name` are untidy, or a note if they may be.
///
/// Any two labels are accepted: a blank beside `x` is a common way to write no and yes.
pub(super) fn check(name: &str, labels: &[String]) -> Result<Option<String>> {
    if labels.len() <= 2 {
        return Ok(None);
    }
    let is_yes_or_no = |label: &String| YES_AND_NO.contains(&normalise_spelling(label).as_str());
    let is_yes_no_target =
        labels.iter().any(is_yes_or_no) && labels.iter().all(|label| is_yes_or_no(label) || is_missing_marker(label));

    // Beside other labels, a word such as `None` or `Unknown` is often a real class. A blank is not.
    let means_missing = |label: &&String| label.trim().is_empty() || (is_yes_no_target && is_missing_marker(label));
    if let Some(label) = labels.iter().find(means_missing) {
        return Err(error!(
            Data,
            "target '{name}' holds '{}', which looks like a missing value. Make it NULL to skip those rows. {OVERRIDE}",
            shorten(label)
        ));
    }

    let Some((first, second)) = find_spelling_variants(labels) else { return Ok(None) };
    let message = format!(
        "target '{name}' holds both '{}' and '{}'. If they mean the same, spell them alike. {OVERRIDE}",
        shorten(first),
        shorten(second)
    );
    // Other labels may differ only in case on purpose, as letters and codes do.
    if is_yes_no_target { Err(error!(Data, "{message}")) } else { Ok(Some(format!("The {message}"))) }
}
