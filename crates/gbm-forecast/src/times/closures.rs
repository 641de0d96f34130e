//! Finds the parts of a day, a week or a year in which a series is closed, rather than absent by chance.
//!
//! Time is divided into *cycles*, such as weeks, and each cycle into *slots*, such as weekdays. A *cell* is one slot of
//! one cycle. It is *seen* if the series has a value in it.

/// The accepted chance of closing some slot of a series whose rows are absent at random.
const SIGNIFICANCE: f64 = 0.01;
/// A slot that used to be seen must be missed in this many cycles running, because holidays cause shorter runs.
const MIN_RUN: u32 = 6;
/// A slot has only stray values if it is seen at most this fraction as often as the others.
const STRAY_FRACTION: f64 = 0.15;
/// It takes this many expected values to show that a slot has only stray ones.
const MIN_EXPECTED_FOR_STRAYS: f64 = 12.0;

/// One step of a series.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub cycle: i64,
    pub slot: usize,
    pub is_seen: bool,
}

/// The counts of one slot's cells.
#[derive(Clone, Copy, Default)]
struct Counts {
    cells: u32,
    seen: u32,
    /// The number of cells since the last that was seen.
    latest_misses: u32,
    /// The number of cells since the last that was missed.
    latest_hits: u32,
}

/// Returns whether each slot is closed. `steps` must be in order of time. With `may_drop_values`, a slot that has some
/// values may be closed too: one that has been given up, or that has only a few strays.
pub(super) fn closed_slots(steps: impl Iterator<Item = Cell>, n_slots: usize, may_drop_values: bool) -> Vec<bool> {
    let slots = count_cells(steps, n_slots);
    // The chance that a slot which is seen in one cycle is seen in another.
    let sum = |term: fn(&Counts) -> f64| slots.iter().map(term).sum::<f64>();
    let seen_pairs = sum(|slot| f64::from(slot.seen) * (f64::from(slot.seen) - 1.0));
    let rate = seen_pairs / (sum(|slot| f64::from(slot.seen) * (f64::from(slot.cells) - 1.0)) + 1.0);
    let is_unlikely = |n_misses: u32| libm::pow(1.0 - rate, n_misses.into()) * (n_slots as f64) < SIGNIFICANCE;

    let is_closed = |slot: &Counts| {
        if slot.seen == 0 {
            return slot.cells >= 2 && is_unlikely(slot.cells);
        }
        let expected = rate * f64::from(slot.cells);
        let is_given_up = slot.latest_misses >= MIN_RUN && rate > 0.8 && is_unlikely(slot.latest_misses);
        let has_only_strays = expected >= MIN_EXPECTED_FOR_STRAYS
            && f64::from(slot.seen) <= STRAY_FRACTION * expected
            && slot.latest_hits < 3;
        may_drop_values && (is_given_up || has_only_strays)
    };
    let mut closed: Vec<bool> = slots.iter().map(is_closed).collect();
    long_break(&slots).into_iter().for_each(|slot| closed[slot] = true);
    closed
}

/// Counts the cells of each slot. A cycle with no value at all is an outage, which says nothing about its slots.
fn count_cells(steps: impl Iterator<Item = Cell>, n_slots: usize) -> Vec<Counts> {
    let mut cells: Vec<Cell> = Vec::new();
    for step in steps {
        match cells.last_mut() {
            Some(cell) if (cell.cycle, cell.slot) == (step.cycle, step.slot) => cell.is_seen |= step.is_seen,
            _ => cells.push(step),
        }
    }
    let mut slots = vec![Counts::default(); n_slots];
    let cycles = cells.chunk_by(|a, b| a.cycle == b.cycle).filter(|cycle| cycle.iter().any(|cell| cell.is_seen));
    for cell in cycles.flatten() {
        let slot = &mut slots[cell.slot];
        slot.cells += 1;
        slot.seen += u32::from(cell.is_seen);
        (slot.latest_hits, slot.latest_misses) =
            if cell.is_seen { (slot.latest_hits + 1, 0) } else { (0, slot.latest_misses + 1) };
    }
    slots
}

/// Returns the slots of a night, a weekend or an off-season: a quarter of the cycle or more that is never seen, in a
/// series that is otherwise nearly complete. Such a break need only have occurred once.
fn long_break(slots: &[Counts]) -> Vec<usize> {
    let seen: Vec<usize> = (0..slots.len()).filter(|&slot| slots[slot].seen > 0).collect();
    if seen.len() < 4 {
        return Vec::new();
    }
    let next_seen = seen[1..].iter().copied().chain([seen[0] + slots.len()]);
    let longest = seen.iter().zip(next_seen).map(|(&slot, next)| slot + 1..next).max_by_key(|run| run.len());
    let run: Vec<usize> = longest.into_iter().flatten().map(|slot| slot % slots.len()).collect();
    let cells_in_run: u32 = run.iter().map(|&slot| slots[slot].cells).sum();
    let other_cells = slots.iter().map(|slot| slot.cells).sum::<u32>() - cells_in_run;
    let is_otherwise_complete = 10 * slots.iter().map(|slot| slot.seen).sum::<u32>() >= 9 * other_cells;
    let is_long = 4 * run.len() >= slots.len() && 2 * cells_in_run as usize >= run.len();
    if is_long && is_otherwise_complete { run } else { Vec::new() }
}
