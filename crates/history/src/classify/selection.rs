use std::collections::HashSet;

use crate::Filter;
use crate::ledger::{Ledger, Part};

/// The parts that a filter selects.
pub struct Selection<'a> {
    pub ledger: &'a Ledger,
    pub(super) parts: Vec<Selected<'a>>,
    /// The positions of the commits along which regressions are looked for, whichever environment tested them.
    pub(super) line: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Selected<'a> {
    pub part: &'a Part,
    pub is_on_line: bool,
    /// It is the main branch's, and only shows what passed before the selected branch began.
    pub is_baseline: bool,
}

impl<'a> Selection<'a> {
    pub fn new(ledger: &'a Ledger, filter: &Filter) -> Self {
        let branch = filter.branch.as_ref().filter(|branch| **branch != ledger.trunk);
        let is_own = |part: &Part| branch.map_or(part.is_on_trunk, |branch| part.context.branch == *branch);
        let fork = branch.and_then(|_| ledger.parts.iter().find(|part| is_own(part))).map_or(0, |part| part.position);
        let select = |part: &'a Part| {
            let is_baseline = part.is_on_trunk && part.position < fork;
            let is_wanted = (filter.branch.is_none() || is_own(part) || is_baseline)
                && filter.since.is_none_or(|since| part.context.at >= since)
                && filter.until.is_none_or(|until| part.context.at <= until);
            let is_on_line = (is_own(part) || is_baseline) && part.speaks_for_its_commit();
            is_wanted.then_some(Selected { part, is_on_line, is_baseline })
        };
        let mut parts: Vec<_> = ledger.parts.iter().filter_map(select).collect();
        let mut line: Vec<_> = parts.iter().filter(|it| it.is_on_line).map(|it| it.part.position).collect();
        line.dedup();
        if let Some(name) = &filter.environment {
            let fits = |own: &str| format!("/{own}/").contains(&format!("/{name}/"));
            parts.retain(|it| fits(&it.part.context.environment));
        }
        Self { ledger, parts, line }
    }

    /// The main branch, as it was before the part with this id was recorded.
    pub fn of_trunk(ledger: &'a Ledger, before: i64) -> Self {
        let mut selection = Self::new(ledger, &Filter { branch: Some(ledger.trunk.clone()), ..Filter::default() });
        selection.parts.retain(|it| it.part.id < before);
        let tested: HashSet<_> = selection.parts.iter().map(|it| it.part.position).collect();
        selection.line.retain(|position| tested.contains(position));
        selection
    }

    pub fn parts(&self) -> impl Iterator<Item = &'a Part> + Clone {
        self.parts.iter().filter(|it| !it.is_baseline).map(|it| it.part)
    }

    pub fn has_line(&self) -> bool {
        !self.line.is_empty()
    }

    /// How many of the line's commits there are up to this position.
    pub(super) fn commits_up_to(&self, position: usize) -> usize {
        self.line.partition_point(|&own| own <= position)
    }
}
