//! Which of the things that a culprit changed matter to this test. Putting a thing back is the proof.

use super::case::{Case, Factor};
use super::isolate::{Prober, Want};
use crate::report::merge::add_new;
use crate::shrink::shrink;
use crate::{Change, Depth, Probe, Stop, Trial};

/// How many changes are listed when none could be proven.
const GUESSES: usize = 3;
/// How many changes are put back one at a time, before they are all put back together.
const SINGLES: usize = 2;
const MORE_SINGLES: usize = 12;

pub fn leaked_state(prober: &mut Prober, case: &Case) -> Result<Vec<Change>, Stop> {
    let fails = Want::Failure(case.failure.signature.clone());
    // `kept` is the outcome with the culprits' changes in place, and `undone` the outcome without.
    let (trial, kept, undone) = match case.factor {
        Factor::After(_) | Factor::SecondTime | Factor::SecondRun => (&case.trigger.trial, fails, Want::Pass),
        Factor::NotAfter(_) => (&case.control.trial, Want::Pass, fails),
        _ => return Ok(Vec::new()),
    };
    // A pass proves nothing if the test passes now and then anyway.
    let tries = case.trigger.tally.attempts_to_fail().min(8);
    let first = if trial.earlier.is_empty() { trial.before() } else { &trial.earlier };
    let culprits = Trial { tests: first.to_vec(), earlier: Vec::new(), ..trial.clone() };
    let files = if case.leaves_files { prober.run(&[culprits])?.remove(0).files_left } else { Vec::new() };
    let across_processes = Trial { tests: vec![prober.test], earlier: first.to_vec(), ..trial.clone() };
    if !files.is_empty() && (case.factor == Factor::SecondRun || prober.shows(&across_processes, &kept, tries)?) {
        let mut proof = Proof { prober, trial: across_processes, depth: Depth::Project, undone, tries };
        return Ok(proof.prove(&files)?.unwrap_or_else(|| files.into_iter().take(GUESSES).collect()));
    }
    if !prober.session.suite.watchable {
        return Ok(Vec::new());
    }

    let mut guesses = Vec::new();
    for depth in [Depth::Project, Depth::Libraries] {
        let mut proof = Proof { prober, trial: trial.clone(), depth, undone: undone.clone(), tries };
        let changes = proof.changes()?;
        if let Some(proven) = proof.prove(&changes)? {
            return Ok(proven);
        }
        if guesses.is_empty() {
            guesses = changes.into_iter().take(GUESSES).collect();
        }
    }
    Ok(guesses)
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
        self.trial.probing(Probe::Explain { depth: self.depth, restore })
    }

    /// Empty if merely looking changes the outcome, since putting things back would then seem to work.
    fn changes(&mut self) -> Result<Vec<Change>, Stop> {
        for _ in 0..self.tries {
            let run = self.prober.run(&[self.restoring(&[])])?.remove(0);
            if !self.undone.is_met_by(run.outcome(self.prober.test)) {
                return Ok(run.changes);
            }
        }
        Ok(Vec::new())
    }

    /// For each guess, whether putting it back turns the outcome around every time.
    fn undo(&mut self, guesses: &[Vec<Change>]) -> Result<Vec<bool>, Stop> {
        let tries = self.tries as usize;
        let trials: Vec<_> = guesses.iter().flat_map(|guess| vec![self.restoring(guess); tries]).collect();
        Ok(self.prober.judge(&trials, &self.undone)?.chunks(tries).map(|runs| !runs.contains(&false)).collect())
    }

    fn prove(&mut self, changes: &[Change]) -> Result<Option<Vec<Change>>, Stop> {
        let Some(mut proven) = self.find(changes)? else { return Ok(None) };
        proven.iter_mut().for_each(|change| change.proven = true);
        let names = proven.iter().map(|change| change.name.clone()).collect();
        let known = &mut self.prober.session.known_state;
        known.retain(|known| *known != names);
        known.push(names);
        Ok(Some(proven))
    }

    /// Tries what explained other victims, then the likeliest changes, then all together, then a few more singly.
    fn find(&mut self, changes: &[Change]) -> Result<Option<Vec<Change>>, Stop> {
        let named = |names: &Vec<String>| {
            names.iter().map(|name| changes.iter().find(|it| it.name == *name).cloned()).collect()
        };
        let mut guesses: Vec<Vec<Change>> =
            self.prober.session.known_state.iter().rev().filter_map(named).take(SINGLES).collect();
        let mut singles = changes.iter().take(MORE_SINGLES).map(|change| vec![change.clone()]);
        guesses.extend(singles.by_ref().take(SINGLES));
        // Shrinking favours later items, and the likeliest change comes first.
        guesses.extend((changes.len() > 1).then(|| changes.iter().rev().cloned().collect()));
        guesses.extend(singles);
        let mut distinct = Vec::new();
        add_new(&mut distinct, guesses);
        for batch in distinct.chunks(self.prober.session.options.jobs) {
            if let Some(hit) = self.undo(batch)?.iter().position(|&undone| undone) {
                let mut needed = shrink(&batch[hit], 1, |lists| self.undo(&lists))?;
                needed.sort_by_key(|change| changes.iter().position(|ranked| ranked == change));
                return Ok(Some(needed));
            }
        }
        Ok(None)
    }
}
