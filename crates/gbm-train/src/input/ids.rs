//! Recognises the names that ids have.

/// A feature that is named as an id is treated as one if it has this many values, with this many rows for each.
pub(crate) const MIN_IDS: usize = 10;
pub(crate) const MIN_ROWS_PER_ID: f64 = 1.5;
/// The last word of a name such as `customer_id`.
const ID_WORDS: [&str; 4] = ["id", "key", "nr", "uuid"];
/// These words make an id only after the name of an entity, as in `account_number`.
const NUMBER_WORDS: [&str; 6] = ["", "id", "no", "num", "number", "code"];
const ENTITIES: &str = "account borrower branch client company contract country county cust customer device district \
    employee firm household loan machine member merchant patient person policy product school shop site sku state store \
    student subject user";

/// Whether a column's name says that it identifies something, as `id`, `userId` and `customer` do.
pub(crate) fn is_named_as_id(name: &str) -> bool {
    let words = split_words(name.rsplit('.').next().unwrap_or(name));
    let ends_with_id = words.last().is_some_and(|last| ID_WORDS.contains(&last.as_str()));
    let starts_with_id = words.first().is_some_and(|first| first == "id");
    let joined = words.concat();
    let names_entity = |entity: &str| joined.strip_prefix(entity).is_some_and(|rest| NUMBER_WORDS.contains(&rest));
    ends_with_id || starts_with_id || ENTITIES.split(' ').any(names_entity)
}

/// Returns a name's words in lower case. A word ends at punctuation, or where a capital follows a small letter.
pub(super) fn split_words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_small_letter) = (String::new(), false);
    for character in name.chars() {
        if follows_small_letter && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
        follows_small_letter = character.is_lowercase();
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

#[test]
fn ids_are_told_from_quantities() {
    for name in ["id", "userId", "CUSTOMER_ID", "Customer", "customerid", "account no", "id_client", "loan.key"] {
        assert!(is_named_as_id(name), "{name}");
    }
    for name in ["paid", "bid", "customers", "user_age", "visit_number", "idle", "loan_amount"] {
        assert!(!is_named_as_id(name), "{name}");
    }
}
