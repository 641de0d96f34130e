//! Matches the lists of pandas categories in a LightGBM file to the features that they belong to.
//!
//! The file has one list for each column of the type `category`, in column order, but it does not name the columns.
//! They are usually the categorical features. However, LightGBM trains on an ordered category as a number, and the user
//! may have declared a column of plain integer codes as categorical. So a list is assigned only if its feature is
//! certain, or if a wrong assignment could not go unnoticed.

use gbm_base::data::Categories;
use gbm_base::error::shorten;
use gbm_base::{Error, Result, error};
use serde_json::Value;

use super::json;
use super::parsed::ParsedFeature;

const MAX_LISTS_IN_ERROR: usize = 5;
const MAX_CATEGORIES_IN_ERROR: usize = 20;

/// Assigns each list to a feature, or fails if the assignment is ambiguous.
///
/// A feature that already has categories got them from the option `categories`, and keeps them.
pub(super) fn assign_categories(lists: &[Value], features: &mut [ParsedFeature]) -> Result<()> {
    let mixed_types = || error!(Model, "a list of pandas categories in the LightGBM model mixes text and numbers.");
    let mut lists: Vec<Categories> =
        lists.iter().map(|list| json::to_categories(list).ok_or_else(mixed_types)).collect::<Result<_>>()?;
    let needs_list = |&index: &usize| features[index].is_categorical && features[index].categories.is_none();
    let owners: Vec<usize> = (0..features.len()).filter(needs_list).collect();

    remove_overridden_lists(&mut lists, features, owners.len());
    if lists.is_empty() {
        return Ok(());
    }

    let is_consistent = lists.len() == owners.len()
        && owners.iter().zip(&lists).all(|(&owner, list)| covers_codes(list, &features[owner]));
    if !is_consistent {
        let examples: Vec<_> = lists.iter().take(MAX_LISTS_IN_ERROR).map(format_list).collect();
        return Err(ambiguous(&examples.join(", ")));
    }
    for (list_index, &owner) in owners.iter().enumerate() {
        if let Some(alternative) = find_alternative_owner(&lists, list_index, owner, features) {
            let (list, owner) = (format_list(&lists[list_index]), &features[owner].name);
            return Err(ambiguous(&format!("{list} may be those of '{owner}' or of '{}'", alternative.name)));
        }
    }
    owners.into_iter().zip(lists).for_each(|(owner, list)| features[owner].categories = Some(list));
    Ok(())
}

/// Removes the lists of the features whose categories the option `categories` gives.
/// `lists_needed` is the number of categorical features that the option does not cover.
fn remove_overridden_lists(lists: &mut Vec<Categories>, features: &[ParsedFeature], lists_needed: usize) {
    let mut unmatched = Vec::new();
    for categories in features.iter().filter_map(|feature| feature.categories.as_ref()) {
        match lists.iter().position(|list| list == categories) {
            Some(index) => _ = lists.remove(index),
            None => unmatched.push(categories),
        }
    }
    // Categories that equal no list either rename the values of a list, or describe a column of plain codes. They are
    // taken to rename a list of the same length if there is a list to spare.
    for categories in unmatched {
        if lists.len() > lists_needed
            && let Some(index) = lists.iter().position(|list| list.len() == categories.len())
        {
            lists.remove(index);
        }
    }
}

/// Returns whether `list` has a category for every code that training saw in `feature`.
fn covers_codes(list: &Categories, feature: &ParsedFeature) -> bool {
    feature.code_count.is_some_and(|count| count <= list.len())
}

/// Returns a numeric feature that matches a list at least as well as its presumed `owner` does.
///
/// Only lists that could be assigned wrongly without notice are checked. A list of text on the wrong feature causes an
/// error at prediction, and the list 0, 1, 2, ... is harmless because each value equals its code.
fn find_alternative_owner<'a>(
    lists: &[Categories],
    list_index: usize,
    owner: usize,
    features: &'a [ParsedFeature],
) -> Option<&'a ParsedFeature> {
    let list = &lists[list_index];
    let Categories::Numbers(values) = list else { return None };
    if values.iter().zip(0..).all(|(&value, code)| value == f64::from(code)) {
        return None;
    }
    let code_count = |feature: &ParsedFeature| feature.code_count.unwrap_or(0);
    let min_code_count = code_count(&features[owner]).max(2);
    let is_alternative = |&(index, feature): &(usize, &ParsedFeature)| {
        let is_plain_number = !feature.is_categorical && feature.categories.is_none();
        is_plain_number
            && covers_codes(list, feature)
            && code_count(feature) >= min_code_count
            && can_assign_in_order(&lists[..list_index], &features[..index])
            && can_assign_in_order(&lists[list_index + 1..], &features[index + 1..])
    };
    features.iter().enumerate().find(is_alternative).map(|(_, feature)| feature)
}

/// Returns whether each list can be assigned to a different one of `features`, keeping the order of both.
fn can_assign_in_order(lists: &[Categories], features: &[ParsedFeature]) -> bool {
    let mut candidates = features.iter().filter(|feature| feature.categories.is_none());
    lists.iter().all(|list| candidates.any(|feature| covers_codes(list, feature)))
}

fn ambiguous(details: &str) -> Error {
    error!(
        Model,
        "the LightGBM model lists the values of pandas categories, but not whose they are, as happens with ordered \
         ones: {details}. Give each such feature's values, in the order of their codes, in the option 'categories'."
    )
}

fn format_list(list: &Categories) -> String {
    let values: Vec<String> = (0..list.len().min(MAX_CATEGORIES_IN_ERROR)).map(|code| list.text(code)).collect();
    format!("[{}]", shorten(&values.join(", ")))
}
