//! Tells apart the cells of a build matrix that share an environment's name.
//!
//! A run that has a test several times, and not as a retry, has so many cells. Nothing says which is which, so they are
//! numbered with the failing ones first: cell 0 fails if any does, cell 1 if two do. A test that always fails in one
//! of three jobs then always fails in cell 0, and never in the others.

use std::collections::HashMap;

use super::Seen;
use crate::ledger::Part;

/// For each result, its cell among those of its run that have the same `kind`. A retry has that of its first try.
pub fn number(seen: &[Seen], kind: impl Fn(&Part) -> usize) -> Vec<usize> {
    let is_a_cell = |it: &&Seen| it.part.has_siblings && it.part.first_try == it.part.id && it.counts();
    let place = |it: &Seen| {
        let health = it.failed.map_or(2, |failed| u8::from(failed.passes > 0));
        ((it.part.run, kind(it.part)), health, it.part.id)
    };
    let mut places: Vec<_> = seen.iter().filter(is_a_cell).map(place).collect();
    places.sort_unstable();
    let runs = places.chunk_by(|one, next| one.0 == next.0);
    let cells: HashMap<_, _> = runs.flat_map(|run| run.iter().map(|place| place.2).zip(0..).skip(1)).collect();
    seen.iter().map(|it| cells.get(&it.part.first_try).copied().unwrap_or_default()).collect()
}
