use std::collections::BTreeMap;

use super::{Mark, TestHistory};

/// Oldest first. A commit has as many columns as any row has runs of it.
pub struct Timeline<'a> {
    /// For each column.
    pub commits: Vec<&'a str>,
    /// By environment. The runs that are off the main line get a row of their own.
    pub rows: Vec<(&'a str, Vec<Option<Mark>>)>,
}

impl TestHistory {
    pub fn by_commit(&self, most_columns: usize) -> Timeline<'_> {
        let (mut commits, mut rows) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for runs in self
            .timeline
            .chunk_by(|one, next| one.commit == next.commit && (!one.commit.is_empty() || one.run == next.run))
        {
            let start = commits.len();
            for run in runs {
                let name = match run.environment.as_str() {
                    _ if !run.on_line => "other branches and edits",
                    "" => "untagged",
                    name => name,
                };
                let row = rows.entry((!run.on_line, name)).or_default();
                row.resize(row.len().max(start), None);
                row.push(Some(run.mark));
                commits.resize(commits.len().max(row.len()), run.commit.as_str());
            }
        }
        let hidden = commits.len().saturating_sub(most_columns);
        let shown = |((_, name), mut row): (_, Vec<_>)| {
            row.resize(commits.len(), None);
            Some((name, row.split_off(hidden))).filter(|(_, row)| row.iter().any(Option::is_some))
        };
        Timeline { rows: rows.into_iter().filter_map(shown).collect(), commits: commits.split_off(hidden) }
    }
}
