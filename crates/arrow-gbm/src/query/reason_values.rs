//! The value that a reason shows for its feature.

use gbm_base::Result;
use gbm_base::data::{MISSING, Rows, as_written};
use gbm_base::monitor::check_cancelled;
use gbm_base::numeric::tasks;
use gbm_model::explain::{Explainer, TermExplainer};
use gbm_model::model::ModelData;
use gbm_model::model::describe::text_of;
use gbm_model::predict::{Inputs, chosen_output, prefix};

use super::scalar::Batch;

/// The words and tags that counted on each row of a batch.
pub(super) struct CountedTerms {
    /// Those of free text and tags.
    features: Vec<usize>,
    /// Row after row, one for each of those.
    codes: Vec<Option<Vec<u32>>>,
}

impl CountedTerms {
    pub fn new(batch: &Batch, inputs: &Inputs) -> Result<Self> {
        let (data, rows) = (&batch.model.data, &batch.rows);
        let features: Vec<usize> = (0..data.features.len()).filter(|&at| data.features[at].is_bag()).collect();
        if features.is_empty() {
            return Ok(Self { features, codes: Vec::new() });
        }
        let output = chosen_output(data, batch.settings)?.min(data.outputs() - 1);
        let explainer = TermExplainer::new(data, output, prefix(data, batch.settings).layers)?;
        let blocks = tasks::map(0..rows.len().div_ceil(Explainer::BLOCK), usize::MAX, |index| {
            check_cancelled(batch.monitor)
                .map(|()| explainer.explain(inputs, &rows.block(index, Explainer::BLOCK), &features))
        });
        let codes = blocks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        Ok(Self { features, codes })
    }

    /// For the batch's `index`th row. It is empty where only what the row lacks counted, or its length.
    pub fn text(&self, data: &ModelData, feature: usize, index: usize) -> Option<String> {
        let codes = self.codes[index * self.features.len() + self.features.binary_search(&feature).ok()?].as_ref()?;
        let (terms, is_free_text) = (data.features[feature].categories.as_ref()?, data.features[feature].is_free_text);
        let texts = codes.iter().map(|&code| terms.text(code as usize));
        Some(texts.map(|term| if is_free_text { as_written(&term) } else { term }).collect::<Vec<_>>().join(", "))
    }
}

/// A row's value. One that training never saw is marked, since its contribution is that of a missing value.
pub(super) fn reason_text(inputs: &Inputs, feature: usize, row: usize) -> Option<String> {
    let text = text_of(&inputs.input(feature).value(row))?;
    let mut code = [0];
    if inputs.model.data.features[feature].lists_all_seen {
        inputs.fill_codes(feature, &Rows::Range(row..row + 1), &mut code);
    }
    Some(if code == [MISSING] { format!("{text} (unseen)") } else { text })
}
