//! Reads a column of labels, and matches the labels of targets, models and predictions by their text.

use gbm_base::data::{ColumnReader, FeatureType, Rows, factorize, is_missing_marker, normalise_spelling};
use gbm_base::error::{quote_list, shorten};
use gbm_base::{Column, Result, ensure, error, limits};
use gbm_model::metric;
use gbm_model::options::CheckedOptions;
use gbm_model::options::declared::POSITIVE_LABEL;

/// The ways to spell false and true, in that order.
const BOOLEAN_SPELLING: [&str; 2] = ["false", "true"];
const NUMERIC_SPELLING: [&str; 2] = ["0", "1"];
const TRUTH_SPELLINGS: [[&str; 2]; 2] = [BOOLEAN_SPELLING, NUMERIC_SPELLING];

/// A column of labels, dictionary-encoded.
pub(crate) struct LabelColumn {
    /// The distinct labels as text, in ascending order.
    pub names: Vec<String>,
    /// Each row's index in `names`.
    pub codes: Vec<u32>,
    /// How the column spells false and true, or `None` if it is a text column.
    truth_spelling: Option<[&'static str; 2]>,
}

impl LabelColumn {
    /// Reads some rows of a column. `role` names the column's purpose in messages.
    pub fn read(column: &Column, role: &str, rows: &Rows) -> Result<Self> {
        let reader = ColumnReader::new(column, role)?;
        let (categories, codes) = factorize(&reader, rows);
        let (count, limit) = (categories.len(), limits::LABELS);
        ensure!(
            count <= limit,
            Limit,
            "{role} '{}' has {count} distinct values, past the limit of {limit} labels. Is it a label?",
            column.name()
        );
        let truth_spelling = match reader.feature_type {
            FeatureType::Text => None,
            _ if reader.is_boolean() => Some(BOOLEAN_SPELLING),
            _ => Some(NUMERIC_SPELLING),
        };
        let mut labels = Self { names: vec![], codes, truth_spelling };
        labels.names = (0..count).map(|code| labels.respell(&categories.text(code))).collect();
        Ok(labels)
    }

    /// Spells a label from elsewhere as this column would. Unless the column is text, `1` and `true` are one label.
    pub fn respell(&self, label: &str) -> String {
        let truth = TRUTH_SPELLINGS.iter().find_map(|spelling| spelling.iter().position(|word| *word == label));
        self.truth_spelling.zip(truth).map_or(label, |(spelling, truth)| spelling[truth]).into()
    }

    /// Returns the option `label`, in this column's spelling.
    pub fn label_option(&self, options: &CheckedOptions) -> Option<String> {
        options.text(POSITIVE_LABEL).map(|label| self.respell(label))
    }

    /// Returns the index in `labels` of each row's label. Labels that are not there yet are appended.
    pub fn encode(&self, labels: &mut Vec<String>) -> Vec<f64> {
        let indices: Vec<_> = self.names.iter().map(|name| find_or_append(name, labels) as f64).collect();
        self.codes.iter().map(|&code| indices[code as usize]).collect()
    }

    /// [Encodes](Self::encode) a target by the labels that have probabilities. A small group may hold only one label,
    /// which is new. But a target with several labels, all of them new, must be the wrong column.
    pub fn encode_as_target(&self, predicted_labels: &mut Vec<String>) -> Result<Vec<f64>> {
        ensure!(
            self.names.len() < 2 || self.names.iter().any(|name| predicted_labels.contains(name)),
            Data,
            "the target's labels are {}, but the predictions are for {}. Pass the target as it was in training.",
            quote_list(&self.names),
            quote_list(&*predicted_labels)
        );
        for label in self.names.iter().filter(|name| !predicted_labels.contains(name)) {
            check_new_label(label, predicted_labels)?;
        }
        Ok(self.encode(predicted_labels))
    }
}

/// Fails if a target's label that has no probability is a missing value in disguise, or a misspelling of a known label.
/// Its rows would count as certain mistakes, and make a good model look bad.
fn check_new_label(label: &str, predicted_labels: &[String]) -> Result<()> {
    let (shown, spelling) = (shorten(label), normalise_spelling(label));
    if let Some(known) = predicted_labels.iter().find(|known| normalise_spelling(known) == spelling) {
        let known = shorten(known);
        return Err(error!(
            Data,
            "the target holds '{shown}', but the predictions spell it '{known}'. Spell them alike."
        ));
    }
    ensure!(
        !is_missing_marker(label),
        Data,
        "the target holds '{shown}', which looks like a missing value and is not among the predicted labels {}. \
         Make it NULL to skip those rows. If it is a label, train with it in the option 'labels'.",
        quote_list(predicted_labels)
    );
    Ok(())
}

/// Returns a label's index in `labels`, after appending it if it is new.
pub(crate) fn find_or_append(label: &str, labels: &mut Vec<String>) -> usize {
    labels.iter().position(|other| other == label).unwrap_or_else(|| {
        labels.push(label.into());
        labels.len() - 1
    })
}

/// Returns `true` if every label is `false` or `true`, and `1` if every label is `0` or `1`.
pub(crate) fn implied_positive_label(labels: &[String]) -> Option<&'static str> {
    let spells_all = |spelling: &[&str; 2]| labels.iter().all(|label| spelling.contains(&label.as_str()));
    TRUTH_SPELLINGS.into_iter().find(spells_all).map(|[_, positive]| positive)
}

/// Returns the union of several lists of labels. If the lists are all equal, it keeps their order. Otherwise it sorts
/// the labels as training would.
pub(crate) fn merge_labels(mut lists: Vec<Vec<String>>) -> Vec<String> {
    lists.dedup();
    let mut labels = lists.concat();
    if lists.len() > 1 {
        let number = |label: &str| label.parse().unwrap_or(f64::NAN);
        labels.sort_by(|a, b| number(a).total_cmp(&number(b)).then_with(|| a.cmp(b)));
        labels.dedup();
    }
    labels
}

/// Returns the index of the positive label among the labels that have probabilities. The positive label is
/// `label_option`, or else the [implied one](implied_positive_label) if there is any.
pub(crate) fn positive_label_index(label_option: Option<String>, labels: &[String]) -> Result<Option<usize>> {
    let index_of = |label: &str| labels.iter().position(|other| other == label);
    match label_option {
        Some(label) => index_of(&label).map(Some).ok_or_else(|| {
            error!(Option, "there is no probability for the label '{label}'. The labels are {}.", quote_list(labels))
        }),
        None => Ok(implied_positive_label(labels).and_then(index_of)),
    }
}

/// Fails if there is a threshold and more than two labels, but no positive label for the threshold to apply to.
pub(crate) fn check_threshold(params: &metric::MetricParams, labels: &[String]) -> Result<()> {
    ensure!(
        params.threshold.is_none() || params.positive_label.is_some() || labels.len() <= 2,
        Option,
        "option 'threshold' needs the option 'label', to say which of {} it is for.",
        quote_list(labels)
    );
    Ok(())
}
