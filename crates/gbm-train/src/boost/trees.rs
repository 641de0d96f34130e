//! Holds the trees of a run, and checks them against the memory limit and the limit on a model's size as they are
//! added.

use gbm_base::memory::{Purpose, Reservation};
use gbm_base::{Monitor, Result, ensure, limits};
use gbm_model::model::{Decision, Leaf, Split, Tree};

/// Memory is reserved for this many copies, because the model and its stored form are made while the trees are held.
const COPIES: usize = 3;
/// Memory is reserved in steps of this many bytes.
const RESERVATION_STEP: usize = 1 << 16;
/// About the most bytes that a leaf and its split take in a stored model, apart from the categories that it lists.
const STORED_LEAF_BYTES: usize = 32;
/// The bytes that the allocator adds to each allocation.
const ALLOCATION_OVERHEAD: usize = 16;

pub(crate) struct Trees<'a> {
    /// The trees, round by round. A round has one tree for each output.
    pub list: Vec<Tree>,
    /// Whether any tree in the list has a split.
    pub has_split: bool,
    /// An estimate of the memory that the trees take.
    memory_bytes: usize,
    /// An estimate of the size of the trees in a stored model.
    stored_bytes: usize,
    reservation: Reservation<'a>,
    monitor: &'a dyn Monitor,
}

impl<'a> Trees<'a> {
    pub fn new(monitor: &'a dyn Monitor) -> Self {
        Self {
            list: Vec::new(),
            has_split: false,
            memory_bytes: 0,
            stored_bytes: 0,
            reservation: Reservation::new(monitor),
            monitor,
        }
    }

    /// Adds `trees`. Fails if the memory limit or the limit on a model's size is passed.
    pub fn extend(&mut self, trees: Vec<Tree>) -> Result<()> {
        let reserved_bytes = self.memory_bytes.next_multiple_of(RESERVATION_STEP);
        for mut tree in trees {
            tree.splits.shrink_to_fit();
            self.has_split |= !tree.splits.is_empty();
            // A tree's entry in the history, and the allocator's headers, each take about as much as its struct.
            self.memory_bytes += 3 * size_of::<Tree>() + tree.leaves.len() * (size_of::<Leaf>() + size_of::<Split>());
            self.stored_bytes += STORED_LEAF_BYTES * tree.leaves.len();
            for split in &tree.splits {
                if let Decision::Categorical(codes) = &split.decision {
                    self.memory_bytes += ALLOCATION_OVERHEAD + size_of::<u32>() * codes.len();
                    // A stored category takes at least one byte.
                    self.stored_bytes += codes.len();
                }
            }
            self.list.push(tree);
        }
        let limit = limits::MODEL_BYTES;
        ensure!(
            self.stored_bytes <= limit,
            Limit,
            "after {} trees the model is past the limit of {limit} bytes. Use fewer trees or leaves.",
            self.list.len()
        );
        match self.memory_bytes.next_multiple_of(RESERVATION_STEP) - reserved_bytes {
            0 => Ok(()),
            extra_bytes => self.reservation.grow(COPIES * extra_bytes, Purpose::Trees),
        }
    }

    /// Keeps the first `count` trees. The memory of the others stays reserved.
    pub fn truncate(&mut self, count: usize) {
        self.list.truncate(count);
        self.has_split = self.list.iter().any(|tree| !tree.splits.is_empty());
    }

    /// Drops the trees, and releases their memory.
    pub fn clear(&mut self) {
        *self = Self::new(self.monitor);
    }
}
