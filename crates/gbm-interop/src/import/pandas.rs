//! Finds the owners of LightGBM's lists of pandas categories.
//!
//! The file has a list for each column of the type `category`, in the order of the columns, but names none. Those
//! are usually the categorical features. Yet an ordered category trains as a number, and plain codes may have been
//! declared categorical, so the lists are placed only where that is certain, or where a slip could not go unseen.

use gbm_base::data::Categories;
use gbm_base::error::shortened;
use gbm_base::{Result, ensure, error};
use serde_json::Value;

use super::{ForeignFeature, listed_values};

/// Gives each list to a feature. The features that have values already have them from the option `categories`.
pub(super) fn place(lists: &[Value], features: &mut [ForeignFeature]) -> Result<()> {
    let mixed = || error!(Model, "a list of pandas categories in the LightGBM model mixes text and numbers.");
    let mut open: Vec<Categories> =
        lists.iter().map(|list| listed_values(list).ok_or_else(mixed)).collect::<Result<_>>()?;
    let owners: Vec<usize> =
        (0..features.len()).filter(|&at| features[at].is_categorical && features[at].values.is_none()).collect();

    let mut claim = |is_own: &dyn Fn(&Categories) -> bool| open.iter().position(is_own).map(|at| open.remove(at));
    let given = features.iter().filter_map(|feature| feature.values.as_ref());
    let renamed: Vec<_> = given.filter(|&own| claim(&|list| list == own).is_none()).collect();
    // Values that are in no list either stand for one under other names, or belong to plain codes.
    for own in renamed {
        if open.len() > owners.len()
            && let Some(at) = open.iter().position(|list| list.len() == own.len())
        {
            open.remove(at);
        }
    }
    if open.is_empty() {
        return Ok(());
    }

    let matches = open.len() == owners.len() && owners.iter().zip(&open).all(|(&at, list)| fits(&features[at], list));
    let rival =
        owners.iter().enumerate().filter(|_| matches).find_map(|(at, &owner)| rival(&open, at, owner, features));
    ensure!(
        matches && rival.is_none(),
        Model,
        "the LightGBM model lists the values of pandas categories, but not whose they are, as happens with ordered \
         ones: {}. Give each such feature's values, in the order of their codes, in the option 'categories'.",
        rival.unwrap_or_else(|| open.iter().take(5).map(shown).collect::<Vec<_>>().join(", "))
    );
    owners.into_iter().zip(open).for_each(|(owner, list)| features[owner].values = Some(list));
    Ok(())
}

fn fits(feature: &ForeignFeature, list: &Categories) -> bool {
    feature.codes.is_some_and(|codes| codes.end <= list.len())
}

/// Describes a numeric feature that suits a list as well as its supposed owner does, if a wrong choice would be silent.
/// Text on the wrong feature is an error at prediction, and the numbers 0, 1, 2 and so on are their own codes.
fn rival(lists: &[Categories], at: usize, owner: usize, features: &[ForeignFeature]) -> Option<String> {
    let list = &lists[at];
    let Categories::Numbers(values) = list else { return None };
    if values.iter().zip(0..).all(|(&value, code)| value == f64::from(code)) {
        return None;
    }
    let have_owners = |lists: &[Categories], features: &[ForeignFeature]| {
        let mut free = features.iter().filter(|feature| feature.values.is_none());
        lists.iter().all(|list| free.any(|feature| fits(feature, list)))
    };
    let seen = |feature: &ForeignFeature| feature.codes.map_or(0, |codes| codes.end);
    let is_rival = |&(place, feature): &(usize, &ForeignFeature)| {
        let is_free_number = !feature.is_categorical && feature.values.is_none();
        let suits = fits(feature, list) && seen(feature) >= seen(&features[owner]).max(2);
        is_free_number
            && suits
            && have_owners(&lists[..at], &features[..place])
            && have_owners(&lists[at + 1..], &features[place + 1..])
    };
    let (_, rival) = features.iter().enumerate().find(is_rival)?;
    Some(format!("{} may be those of '{}' or of '{}'", shown(list), features[owner].name, rival.name))
}

fn shown(list: &Categories) -> String {
    let values: Vec<String> = (0..list.len().min(20)).map(|code| list.text(code)).collect();
    format!("[{}]", shortened(&values.join(", ")))
}
