//! Which of the things that a culprit changed matter to this test. Putting a thing back is the proof.

use super::case::{Case, Factor, Leak, Want};
use super::prober::Prober;
use crate::shrink::shrink;
use crate::{Action, Change, Depth, Probe, Run, Trial};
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
    let imports = if let Factor::Importing(units) = &case.factor { units.clone() } else { Vec::new() };
    let culprits = Trial { tests: first.to_vec(), earlier: Vec::new(), ..trial.clone() };
    let files = if case.leaves_files && imports.is_empty() {
        prober.session.run(&culprits).await.files_left
    } else {
        Vec::new()
    };
    let across_processes = Trial { tests: vec![prober.test], earlier: first.to_vec(), ..trial.clone() };
    if !files.is_empty() && (case.factor == Factor::SecondRun || prober.shows(&across_processes, &kept, tries).await) {
        let mut proof = Proof { prober, trial: across_processes, imports, depth: Depth::Project, undone, tries };
        return proof.prove(&files).await.unwrap_or_else(|| guess(files));
    }
    let mut guessed = Leak::default();
    for depth in [Depth::Project, Depth::Libraries]
        .into_iter()
        .filter(|_| prober.session.suite.capabilities.observes)
        .collect::<Vec<_>>()
    {
        let mut proof =
            Proof { prober, trial: trial.clone(), imports: imports.clone(), depth, undone: undone.clone(), tries };
        let Run { mut changes, likely_changes, .. } = proof.changes().await;
        if let Some(proven) = proof.prove(&changes).await {
            return proven;
        }
        if guessed.changes.is_empty() {
            changes.truncate(likely_changes);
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
        // The probe does the importing.
        Factor::Importing(_) => Some((&case.control.trial, fails, Want::Pass)),
        Factor::NotAfter(_) => Some((&case.control.trial, Want::Pass, fails)),
        _ => None,
    }
}

fn names(changes: &[Change]) -> Vec<String> {
    changes.iter().map(|change| change.name.clone()).collect()
}

fn guess(changes: Vec<Change>) -> Leak {
    Leak { changes: changes.into_iter().filter(|it| it.before != it.after).take(GUESSES).collect(), proof: None }
}

struct Proof<'p, 's, 'a> {
    prober: &'p mut Prober<'s, 'a>,
    trial: Trial,
    imports: Vec<String>,
    depth: Depth,
    undone: Want,
    tries: u32,
}

impl Proof<'_, '_, '_> {
    fn restoring(&self, changes: &[Change]) -> Trial {
        self.probing(Action::Restore(names(changes)))
    }

    fn probing(&self, action: Action) -> Trial {
        let (imports, after) = (self.imports.clone(), self.trial.before().len());
        self.trial.probing(Probe::Explain { imports, after, depth: self.depth, action })
    }

    /// Empty if merely looking changes the outcome, since putting things back would then seem to work.
    async fn changes(&mut self) -> Run {
        for _ in 0..self.tries {
            let run = self.prober.session.run(&self.probing(Action::List)).await;
            if !self.undone.is_met_by(run.outcome(self.prober.test)) {
                return run;
            }
        }
        Run::default()
    }

    /// For each guess, whether putting it back turns the outcome around every time.
    async fn undo(&mut self, guesses: &[Vec<Change>]) -> Vec<bool> {
        let tries = self.tries as usize;
        let trials: Vec<_> = guesses.iter().flat_map(|guess| vec![self.restoring(guess); tries]).collect();
        self.prober.judge(&trials, &self.undone).await.chunks(tries).map(|runs| !runs.contains(&false)).collect()
    }

    async fn prove(&mut self, changes: &[Change]) -> Option<Leak> {
        let mut changes = self.find(changes).await?;
        let is_in_memory = self.trial.earlier.is_empty();
        let located = if is_in_memory {
            self.prober.session.run(&self.probing(Action::Locate(names(&changes)))).await
        } else {
            Run::default()
        };
        for change in &mut changes {
            let line = |&test| self.prober.session.queue.lab().line_with(test, &change.target);
            match located.changes.iter().find(|it| it.name == change.name && it.location.is_some()) {
                Some(seen) => (change.location, change.code) = (seen.location.clone(), seen.code.clone()),
                None => change.location = self.trial.earlier.iter().chain(self.trial.before()).rev().find_map(line),
            }
            change.proven = true;
        }
        let names = names(&changes);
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
