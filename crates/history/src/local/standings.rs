//! How the tests in quarantine are doing.

use std::collections::BTreeSet;

use flakelab_reports::identity::key;

use super::{Local, ranking};
use crate::classify::{Selection, Streak};
use crate::quarantine::Entry;
use crate::views::{Standing, Status};

pub fn of(history: &Local, selection: &Selection, entries: Vec<Entry>) -> Vec<Standing> {
    let ids = &selection.ledger.tests;
    let mut by_key: Vec<_> = ids.iter().map(|id| key(id)).zip(0_u32..).collect();
    by_key.sort_unstable();
    let standing = |entry: Entry| {
        let own = key(&entry.test);
        let alike =
            by_key[by_key.partition_point(|(key, _)| *key < own)..].iter().take_while(|(key, _)| key.starts_with(&own));
        let covered = alike.map(|&(_, test)| (&ids[test as usize], test)).filter(|(id, _)| entry.covers(id));
        let owners: BTreeSet<_> =
            covered.clone().flat_map(|(id, test)| history.owners_of(selection.ledger, id, Some(test))).collect();
        let judged = covered.map(|(id, test)| (id, selection.judge(test)));
        let (gone, present): (Vec<_>, Vec<_>) = judged.partition(|(_, judged)| judged.is_gone);
        let each = || present.iter().map(|(_, judged)| judged);

        let with_runs = each().filter(|judged| judged.seen.iter().any(|seen| seen.counts()));
        let streak = Streak::furthest_from_done(with_runs.map(|judged| judged.streak(selection.has_line())));
        let regression = each().find_map(|judged| judged.regressions.first());
        let status = each().map(|judged| judged.status()).min().unwrap_or(Status::Stable);
        Standing {
            expired: entry.has_expired(),
            ready: streak.passes >= streak.needed && !entry.has_expired(),
            streak: streak.passes,
            streak_needed: streak.needed,
            status: regression.map_or(status, |_| Status::Regressed),
            since: regression.map(|it| ranking::since(selection, it)).unwrap_or_default(),
            covers: present.iter().map(|(id, _)| id.to_string()).collect(),
            owners: owners.into_iter().collect(),
            gone: present.is_empty() && !gone.is_empty(),
            entry,
        }
    };
    entries.into_iter().map(standing).collect()
}
