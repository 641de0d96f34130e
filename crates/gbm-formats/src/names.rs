//! Matches columns by name, across files and against declared columns.

use std::collections::HashMap;

/// A list of column names, in which a name is found exactly or else by ignoring case.
#[derive(Debug, Default)]
pub struct Names {
    names: Vec<String>,
    exact: HashMap<String, usize>,
    /// `None` where several names differ only in case.
    folded: HashMap<String, Option<usize>>,
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut list = Self::default();
        for name in names {
            list.push(name.as_ref());
        }
        list
    }
}

impl Names {
    /// Returns the names in order.
    pub fn as_slice(&self) -> &[String] {
        &self.names
    }

    /// Returns the position of each of one file's `names`, and adds those that are new.
    pub fn join(&mut self, names: &Names) -> Vec<usize> {
        let positions = self.positions_of(names).into_iter().zip(&names.names);
        positions.map(|(position, name)| position.unwrap_or_else(|| self.push(name))).collect()
    }

    /// Returns the position of each of `names`. Case is ignored only where both lists have one such name.
    pub fn positions_of(&self, names: &Names) -> Vec<Option<usize>> {
        let position = |name: &String| {
            self.exact.get(name).copied().or_else(|| {
                let folded = name.to_lowercase();
                names.folded[&folded].and(*self.folded.get(&folded)?)
            })
        };
        names.names.iter().map(position).collect()
    }

    /// Returns a name that stands in the list twice.
    pub(crate) fn repeated(&self) -> Option<&str> {
        self.names.iter().enumerate().find(|&(position, name)| self.exact[name] != position).map(|(_, name)| &**name)
    }

    fn push(&mut self, name: &str) -> usize {
        let position = self.names.len();
        self.names.push(name.into());
        self.exact.entry(name.into()).or_insert(position);
        self.folded.entry(name.to_lowercase()).and_modify(|first| *first = None).or_insert(Some(position));
        position
    }
}
