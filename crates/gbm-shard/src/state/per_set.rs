//! The three sets of rows in a run of boosting, and a container with one value for each.

use std::ops::{Index, IndexMut};

use gbm_base::numeric::Merge;
use serde::{Deserialize, Serialize};

/// What a run does with a set of rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Trees are fitted to these rows.
    Train,
    /// The loss on these rows is measured after each round, for early stopping.
    Validation,
    /// These rows are predicted once, at the end, for cross-validation.
    Test,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];
}

/// One value for each set of rows. It can also be indexed by a [`Role`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PerSet<T> {
    pub train: T,
    pub validation: T,
    pub test: T,
}

impl<T> PerSet<T> {
    /// Calls `make` for each role, in the order of the fields.
    pub fn from_fn(mut make: impl FnMut(Role) -> T) -> Self {
        Self { train: make(Role::Train), validation: make(Role::Validation), test: make(Role::Test) }
    }

    /// Applies `convert` to each value, in the order of the fields.
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> PerSet<U> {
        PerSet { train: convert(self.train), validation: convert(self.validation), test: convert(self.test) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.train, &self.validation, &self.test].into_iter()
    }
}

impl<T> Index<Role> for PerSet<T> {
    type Output = T;

    fn index(&self, role: Role) -> &T {
        match role {
            Role::Train => &self.train,
            Role::Validation => &self.validation,
            Role::Test => &self.test,
        }
    }
}

impl<T> IndexMut<Role> for PerSet<T> {
    fn index_mut(&mut self, role: Role) -> &mut T {
        match role {
            Role::Train => &mut self.train,
            Role::Validation => &mut self.validation,
            Role::Test => &mut self.test,
        }
    }
}

impl<T: Merge> Merge for PerSet<T> {
    fn merge(&mut self, other: Self) {
        self.train.merge(other.train);
        self.validation.merge(other.validation);
        self.test.merge(other.test);
    }
}
