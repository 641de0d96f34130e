//! Chooses the column names that a result is shown or stored with.

use datafusion::arrow::datatypes::Schema;

/// Returns the heading of each column.
///
/// `unnest` of a struct names each column after the whole expression, as in `UNNEST(...).gain`. The heading of such a
/// column is the field's name alone, unless another column would have the same heading.
pub fn headings(schema: &Schema) -> impl Iterator<Item = &str> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    names().map(move |name| {
        let short = shorten(name);
        let is_ambiguous = short != name && names().filter(|other| shorten(other) == short).count() > 1;
        if is_ambiguous { name } else { short }
    })
}

fn shorten(name: &str) -> &str {
    let is_unnested = ["UNNEST(", "__unnest_placeholder(", "gbm_"].iter().any(|prefix| name.starts_with(prefix));
    name.rsplit_once(").").filter(|_| is_unnested).map_or(name, |(_, field)| field)
}
