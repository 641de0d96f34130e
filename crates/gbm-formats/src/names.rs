//! Matches columns by name, across files and against declared columns.

use std::collections::HashMap;

/// A list of column names. A name is looked up exactly first, and then ignoring case.
#[derive(Debug, Default)]
pub struct ColumnNames {
    names: Vec<String>,
    /// The position at which each name first appears.
    exact: HashMap<String, usize>,
    /// The position of each name in lower case, or `None` if several names have the same lower case.
    lowercase: HashMap<String, Option<usize>>,
}

impl<S: AsRef<str>> FromIterator<S> for ColumnNames {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut list = Self::default();
        for name in names {
            list.push(name.as_ref());
        }
        list
    }
}

impl ColumnNames {
    /// Returns the names in order.
    pub fn as_slice(&self) -> &[String] {
        &self.names
    }

    /// Appends those of `names` that are new, and returns the position of each of `names` in this list.
    pub fn merge(&mut self, names: &ColumnNames) -> Vec<usize> {
        let positions = self.positions_of(names).into_iter().zip(&names.names);
        positions.map(|(position, name)| position.unwrap_or_else(|| self.push(name))).collect()
    }

    /// Returns the position of each of `names` in this list. Case is ignored only if neither list has two names that
    /// then match.
    pub fn positions_of(&self, names: &ColumnNames) -> Vec<Option<usize>> {
        let position = |name: &String| {
            self.exact.get(name).copied().or_else(|| {
                let lowercase = name.to_lowercase();
                let is_unique = names.lowercase[&lowercase].is_some();
                self.lowercase.get(&lowercase)?.filter(|_| is_unique)
            })
        };
        names.names.iter().map(position).collect()
    }

    /// Returns a name that appears twice, if there is one.
    pub(crate) fn find_duplicate(&self) -> Option<&str> {
        self.names.iter().enumerate().find(|&(position, name)| self.exact[name] != position).map(|(_, name)| &**name)
    }

    fn push(&mut self, name: &str) -> usize {
        let position = self.names.len();
        self.names.push(name.into());
        self.exact.entry(name.into()).or_insert(position);
        self.lowercase.entry(name.to_lowercase()).and_modify(|first| *first = None).or_insert(Some(position));
        position
    }
}
