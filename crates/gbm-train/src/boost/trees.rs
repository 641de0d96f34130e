//! The trees of a run, held to the memory limit and to the size of a stored model as they come.

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result, ensure, limits};
use gbm_model::model::{Decision, Leaf, Split, Tree};

/// The model and its stored form are each made while the trees are still held.
const COPIES: usize = 3;
/// Memory is reserved for this many bytes at a time.
const STEP: usize = 1 << 16;

pub(crate) struct Trees<'a> {
    pub all: Vec<Tree>,
    pub has_split: bool,
    /// What they take in memory, and the least that they take in a stored model.
    bytes: usize,
    stored_bytes: usize,
    reservation: Reservation<'a>,
    monitor: &'a dyn Monitor,
}

impl<'a> Trees<'a> {
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self {
            all: Vec::new(),
            has_split: false,
            bytes: 0,
            stored_bytes: 0,
            reservation: Reservation::new(monitor),
            monitor,
        }
    }

    pub fn extend(&mut self, trees: Vec<Tree>) -> Result<()> {
        let reserved = self.bytes.next_multiple_of(STEP);
        for mut tree in trees {
            tree.splits.shrink_to_fit();
            self.has_split |= !tree.splits.is_empty();
            // The history and the allocator's own headers come to about as much as the tree's struct.
            self.bytes += 3 * size_of::<Tree>() + tree.leaves.len() * (size_of::<Leaf>() + size_of::<Split>());
            self.stored_bytes += 16 * tree.leaves.len() + 9 * tree.splits.len();
            for split in &tree.splits {
                let codes = if let Decision::Categorical(codes) = &split.test { Some(codes.len()) } else { None };
                self.bytes += codes.map_or(0, |codes| 16 + 4 * codes);
                self.stored_bytes += codes.unwrap_or(8);
            }
            self.all.push(tree);
        }
        let limit = limits::MODEL_BYTES;
        ensure!(
            self.stored_bytes <= limit,
            Limit,
            "after {} trees the model is past the limit of {limit} bytes. Use fewer trees or leaves.",
            self.all.len()
        );
        match self.bytes.next_multiple_of(STEP) - reserved {
            0 => Ok(()),
            more => self.reservation.grow(COPIES * more, Purpose::Trees),
        }
    }

    pub fn truncate(&mut self, count: usize) {
        self.all.truncate(count);
        self.has_split = self.all.iter().any(|tree| !tree.splits.is_empty());
    }

    /// Lets the trees and their memory go.
    pub fn clear(&mut self) {
        *self = Self::new(self.monitor);
    }
}
