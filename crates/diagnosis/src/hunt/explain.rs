//! Which of the things that a culprit changed matter to this test. Putting a thing back is the proof.

use super::case::{Case, Factor, Leak, Want};
use super::prober::Prober;
use crate::shrink::shrink;
use crate::{Change, Depth, Probe, Trial};
use flakelab_common::add_new;

/// How many changes are listed when none could be proven.
const GUESSES: usize = 3;
/// How many changes are put back one at a time, before they are all put back together.
const SINGLES: usize = 2;
const MORE_SINGLES: usize = 12;

pub async fn leak(prober: &mut Prober<'_, '_>, case: &Case) -> Leak {
    let Some((trial, kept, undone)) = with_culprits(case) else { return Leak::default() };
    // A pass proves nothing if the test passes now and then anyway.
    let tries = case.trigger.tally.attempts_to_fail().min(8);
    let first = if trial.earlier.is_empty() { trial.before() } else { &trial.earlier };
    let culprits = Trial { tests: first.to_vec(), earlier: Vec::new(), ..trial.clone() };
    let files = if case.leaves_files { prober.session.run(&culprits).await.files_left } else { Vec::new() };
    let across_processes = Trial { tests: vec![prober.test], earlier: first.to_vec(), ..trial.clone() };
    if !files.is_empty() && (case.factor == Factor::SecondRun || prober.shows(&across_processes, &kept, tries).await) {
        let mut proof = Proof { prober, trial: across_processes, depth: Depth::Project, undone, tries };
        return proof.prove(&files).await.unwrap_or_else(|| guess(files));
    }
    let mut guessed = Leak::default();
    for depth in [Depth::Project, Depth::Libraries]
        .into_iter()
        .filter(|_| prober.session.suite.capabilities.observes)
        .collect::<Vec<_>>()
    {
        let mut proof = Proof { prober, trial: trial.clone(), depth, undone: undone.clone(), tries };
        let changes = proof.changes().await;
        if let Some(proven) = proof.prove(&changes).await {
            return proven;
        }
        if guessed.changes.is_empty() {
            guessed = guess(changes);
        }
    }
    guessed
}

/// The trial that has the culprits, its outcome with their changes in place, and its outcome without.
pub fn with_culprits(case: &Case) -> Option<(&Trial, Want, Want)> {
    let fails = Want::like(&case.failure);
    match case.factor {
        Factor::After(_) | Factor::SecondTime | Factor::SecondRun => Some((&case.trigger.trial, fails, Want::Pass)),
        Factor::NotAfter(_) => Some((&case.control.trial, Want::Pass, fails)),
        _ => None,
    }
}

fn guess(changes: Vec<Change>) -> Leak {
    Leak { changes: changes.into_iter().take(GUESSES).collect(), proof: None }
}

struct Proof<'p, 's, 'a> {
    prober: &'p mut Prober<'s, 'a>,
    trial: Trial,
    depth: Depth,
    undone: Want,
    tries: u32,
}

impl Proof<'_, '_, '_> {
    fn restoring(&self, changes: &[Change]) -> Trial {
        let restore = changes.iter().map(|change| change.name.clone()).collect();
        self.trial.probing(Probe::Explain { after: self.trial.before().len(), depth: self.depth, restore })
    }

    /// Empty if merely looking changes the outcome, since putting things back would then seem to work.
    async fn changes(&mut self) -> Vec<Change> {
        for _ in 0..self.tries {
            let run = self.prober.session.run(&self.restoring(&[])).await;
            if !self.undone.is_met_by(run.outcome(self.prober.test)) {
                return run.changes;
            }
        }
        Vec::new()
    }

    /// For each guess, whether putting it back turns the outcome around every time.
    async fn undo(&mut self, guesses: &[Vec<Change>]) -> Vec<bool> {
        let tries = self.tries as usize;
        let trials: Vec<_> = guesses.iter().flat_map(|guess| vec![self.restoring(guess); tries]).collect();
        self.prober.judge(&trials, &self.undone).await.chunks(tries).map(|runs| !runs.contains(&false)).collect()
    }

    async fn prove(&mut self, changes: &[Change]) -> Option<Leak> {
        let mut changes = self.find(changes).await?;
        for change in &mut changes {
            let line = |&test| self.prober.session.queue.lab().line_with(test, &change.target);
            change.location = self.trial.earlier.iter().chain(self.trial.before()).rev().find_map(line);
            change.proven = true;
        }
        let names = changes.iter().map(|change| change.name.clone()).collect();
        let mut known = self.prober.session.known_state.borrow_mut();
        known.retain(|known| *known != names);
        known.push(names);
        Some(Leak { proof: Some(self.restoring(&changes)), changes })
    }

    /// Tries what explained other victims, then the likeliest changes, then all together, then a few more singly.
    async fn find(&mut self, changes: &[Change]) -> Option<Vec<Change>> {
        let (session, jobs) = (self.prober.session, self.prober.session.options.jobs);
        let named = |names: &Vec<String>| {
            names.iter().map(|name| changes.iter().find(|it| it.name == *name).cloned()).collect()
        };
        let mut guesses: Vec<Vec<Change>> =
            session.known_state.borrow().iter().rev().filter_map(named).take(SINGLES).collect();
        let mut singles = changes.iter().take(MORE_SINGLES).map(|change| vec![change.clone()]);
        guesses.extend(singles.by_ref().take(SINGLES));
        // Shrinking favours later items, and the likeliest change comes first.
        guesses.extend((changes.len() > 1).then(|| changes.iter().rev().cloned().collect()));
        guesses.extend(singles);
        let mut distinct = Vec::new();
        add_new(&mut distinct, guesses);
        let (first, others) = distinct.split_at(distinct.len().min(1));
        for batch in std::iter::once(first).chain(others.chunks(jobs)) {
            if let Some(hit) = self.undo(batch).await.iter().position(|&undone| undone) {
                let mut needed = shrink(&batch[hit], jobs, 1, async |lists| self.undo(&lists).await).await;
                needed.sort_by_key(|change| changes.iter().position(|ranked| ranked == change));
                return Some(needed);
            }
        }
        None
    }
}
