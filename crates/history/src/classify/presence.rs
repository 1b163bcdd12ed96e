//! Whether the main line still has a test. It may have been deleted, renamed or skipped, or its environment retired.
//! But a run may also hold only some of the tests, and some jobs run only at night.

use std::collections::HashSet;

use super::{Seen, Selection};
use crate::views::Mark;

/// A test has to be away for so many times its longest absence,
const ABSENCES: usize = 3;
/// and for so many commits at which the tests around it ran without it,
const WITNESSES: usize = 3;
/// or for so many more of any kind.
const PATIENCE: usize = 10;
/// Of the tests that ran with it last time.
const NEIGHBOURS: f64 = 0.75;
/// Its absences are looked for among so many of its latest commits.
const LATEST: usize = 50;

/// `seen` is the test's results in one environment, or in all.
pub fn is_gone<'s>(selection: &Selection, seen: impl DoubleEndedIterator<Item = &'s Seen<'s>> + Clone) -> bool {
    let ran = seen.rev().filter(|it| it.mark != Mark::Skip);
    // An old branch may go on running what the main one has dropped.
    let Some(last) = ran.clone().find(|it| it.is_on_line).or_else(|| ran.clone().next()) else { return false };
    let away = selection.line.len() - selection.commits_up_to(last.part.position);
    if away < WITNESSES {
        return false;
    }
    let mut commits: Vec<_> =
        ran.filter(|it| it.is_on_line).map(|it| selection.commits_up_to(it.part.position)).collect();
    commits.dedup();
    let longest_absence = commits.windows(2).take(LATEST).map(|pair| pair[0] - pair[1] - 1).max();
    let Some(overdue) = away.checked_sub(ABSENCES * longest_absence.unwrap_or(0)) else { return false };
    overdue >= PATIENCE || longest_absence.is_some() && witnesses(selection, last) >= WITNESSES
}

fn witnesses(selection: &Selection, last: &Seen) -> usize {
    let neighbours = last.part.ran();
    let enough = (NEIGHBOURS * (neighbours.len() - 1) as f64).max(1.0);
    let later = selection.parts.iter().rev().take_while(|it| it.part.position > last.part.position);
    let alike = later.filter(|it| it.is_on_line && it.part.environment == last.part.environment).map(|it| it.part);
    let witnesses = alike.filter(|part| neighbours.intersection_len(&(part.ran() | &part.skipped)) as f64 >= enough);
    witnesses.map(|part| part.position).collect::<HashSet<_>>().len()
}
