//! Follows up one test's failures, as the scans bring them.

use std::collections::{BTreeMap, HashSet};

use tracing::debug;

use super::noise::{is_upset_by_watching, noise};
use super::{cofactors, establish, search};
use crate::hunt::case::{Case, Conclusion, Doubt, Factor, Suspicion, Want, is_provoked};
use crate::hunt::prober::Prober;
use crate::hunt::scan_results::ScanResult;
use crate::hunt::session::Session;
use crate::hunt::{describe, explain, prove, scan, screen, wording};
use crate::stats::Tally;
use crate::{Cause, Dimension, Event, Failure, FailureKind, Setting, TestId, Trial};

/// Control runs before anything is changed, so that noise is not blamed on a variable.
const CONTROL_RUNS: usize = 2;
/// How many of one test's results are looked into.
const MOST_EXAMINED: usize = 8;
/// For a failure that did not repeat at the first try.
const FURTHER_TRIES: u32 = 6;

/// All that is known about one candidate. It is taken up again whenever the scans have more on it.
pub struct Investigation<'s, 'a> {
    prober: Prober<'s, 'a>,
    /// Those too that commands did not bear out.
    pub cases: Vec<Case>,
    examined: HashSet<(u32, u32)>,
    has_had_last_look: bool,
    has_tried_orders: bool,
}

impl<'s, 'a> Investigation<'s, 'a> {
    pub fn new(session: &'s Session<'a>, test: TestId) -> Self {
        Self {
            prober: Prober::new(session, test),
            cases: Vec::new(),
            examined: HashSet::new(),
            has_had_last_look: false,
            has_tried_orders: false,
        }
    }

    pub fn test(&self) -> TestId {
        self.prober.test
    }

    /// Whether [`Self::go_on`] has anything to work with.
    pub fn has_leads(&self) -> bool {
        let session = self.prober.session;
        let has_passed = session.results.tally(self.test()).passes() > 0;
        if self.cases.is_empty() && session.progress.has_scanned.get() {
            return !self.has_had_last_look || has_passed && !session.conclusions.borrow().contains_key(&self.test());
        }
        has_passed && !self.fails_alone() && !self.leads().is_empty()
    }

    fn fails_alone(&self) -> bool {
        self.prober.alone.failures > 0 && self.prober.alone.passes() == 0
    }

    /// The failures that have not been looked into, the simplest first.
    fn leads(&self) -> Vec<ScanResult> {
        let session = self.prober.session;
        // If another test can do what its own first run does, that is the failure that users meet.
        let may_wait = !session.progress.has_scanned.get() && !session.effort.ends_when_explained;
        let is_open = |result: &ScanResult| {
            !(self.examined.contains(&result.id)
                || self.cases.iter().any(|case| case.accounts_for(result))
                || may_wait && result.follows(&[self.test()]))
        };
        let mut leads = simplest_first(session.results.failures(self.test()).filter(is_open), self.test());
        leads.truncate(MOST_EXAMINED.saturating_sub(self.examined.len()));
        leads
    }

    /// Looks into the leads. After the scans, it also concludes what it cannot explain.
    pub async fn go_on(&mut self) {
        let (session, test) = (self.prober.session, self.test());
        let is_last_look = session.progress.has_scanned.get();
        let baseline = session.results.failures(test).find(ScanResult::is_baseline);
        self.prober.real_failure = self.prober.real_failure.take().or_else(|| baseline?.outcome().failure().cloned());
        self.run_controls(is_last_look).await;
        let unexplained = match self.prober.noise.clone() {
            Some(failure) if self.fails_alone() && self.cases.is_empty() => {
                self.find_a_pass(failure, is_last_look).await
            }
            _ => self.find_the_failure(&self.leads(), is_last_look).await,
        };
        self.has_had_last_look |= is_last_look;
        session.conclusions.borrow_mut().extend(self.conclusion().or(unexplained).map(|found| (test, found)));
    }

    /// A pass counts wherever it ran. So does a failure in every run, for as long as it may still be explained.
    async fn run_controls(&mut self, is_last_look: bool) {
        let (base, prober) = (self.prober.base(), &mut self.prober);
        let count = if prober.session.results.tally(prober.test).passes() == 0 { 1 } else { CONTROL_RUNS };
        if prober.alone.runs == 0 && !(is_last_look && count == 1) {
            prober.count_alone(&base, count).await;
        }
        let is_in_doubt = prober.alone.failures > 0 && !prober.failed_undisturbed.contains(&base);
        if prober.alone.runs == 0 || is_in_doubt && (is_last_look || prober.alone.passes() > 0) {
            (prober.alone, prober.noise) = Default::default();
            prober.count_alone(&prober.undisturbed(&base), count).await;
        }
    }

    /// For a test that passes alone. Returns what to conclude if there is no case.
    async fn find_the_failure(&mut self, leads: &[ScanResult], is_last_look: bool) -> Option<Conclusion> {
        self.examined.extend(leads.iter().map(|lead| lead.id));
        if self.prober.noise.is_some() {
            self.try_unpinned_orders().await;
        }
        self.follow(leads, 1).await;
        if is_last_look && self.cases.is_empty() {
            self.try_unpinned_orders().await;
        }
        if !is_last_look || !self.cases.is_empty() {
            return None;
        }
        let mut failures = simplest_first(self.prober.session.results.failures(self.test()), self.test());
        failures.truncate(MOST_EXAMINED);
        let may_be_noise = !failures.iter().all(|result| self.prober.is_upset_by(result.trial()));
        if let Some(noisy) = noise(&mut self.prober, may_be_noise).await {
            return Some(noisy);
        }
        self.follow(&failures, FURTHER_TRIES).await;
        let prober = &mut self.prober;
        if let Some(trial) = prober.failed_among_others.clone().filter(|_| self.cases.is_empty()) {
            prober.run(&vec![prober.undisturbed(&trial); 2]).await;
        }
        Some(match prober.real_failure.clone() {
            _ if !self.cases.is_empty() => return None,
            Some(failure) if is_upset_by_watching(prober, &failure).await => Conclusion::Cleared,
            Some(failure) => Conclusion::Unclear { failure, alone: prober.alone, why: Doubt::DidNotRepeat },
            None if !prober.failed_undisturbed.is_empty() || !prober.upset_by.is_empty() => Conclusion::Cleared,
            None => Conclusion::Unrepeated,
        })
    }

    /// For a failure that may come from an order which is left to chance.
    async fn try_unpinned_orders(&mut self) {
        let failure = self.prober.session.results.of(self.test()).find_map(|it| it.outcome().failure().cloned());
        if let Some(want) =
            failure.filter(|_| !std::mem::replace(&mut self.has_tried_orders, true)).as_ref().map(Want::like)
        {
            let variation = search::by_order_seed(&mut self.prober, &want).await;
            self.try_case(variation, &want).await;
        }
    }

    async fn follow(&mut self, leads: &[ScanResult], tries: u32) {
        for lead in leads {
            let Some(failure) = lead.outcome().failure() else { continue };
            let (trial, prober) = (lead.trial(), &mut self.prober);
            let is_the_noise = prober.noise.as_ref().is_some_and(|noise| noise.signature == failure.signature);
            let sways_chance = |it: &Setting| {
                use Cause::{AddressOrder, FileTime, MapOrder, Parallel, Race, Timing};
                matches!(it.cause(), Timing | Parallel | Race | AddressOrder | MapOrder | FileTime)
            };
            // Order leads, and workers add nothing to it.
            let is_polluted = self.cases.iter().any(|case| case.factor.cause() == Cause::Polluted);
            if prober.is_upset_by(trial)
                || trial.parallel.is_some() && is_polluted
                || is_the_noise && !trial.conditions.iter().any(sways_chance)
                || self.cases.iter().any(|case| case.accounts_for(lead))
            {
                continue;
            }
            let want = Want::like(failure);
            let variation = search::variation(prober, lead, &want, &self.cases, tries).await;
            if let Some(variation) = &variation
                && search::is_swayed_by_order(prober, variation, &want).await
            {
                let known = self.cases.len();
                self.try_unpinned_orders().await;
                if self.cases.len() > known {
                    continue;
                }
            }
            self.try_case(variation, &want).await;
        }
    }

    /// For a test that fails alone. Returns what to conclude if there is no case.
    async fn find_a_pass(&mut self, failure: Failure, is_last_look: bool) -> Option<Conclusion> {
        let (session, test) = (self.prober.session, self.test());
        let passes = simplest_first(session.results.of(test).filter(|result| result.outcome().passed()), test);
        if failure.kind == FailureKind::Hang && passes.is_empty() {
            return Some(Conclusion::Unclear { failure, alone: self.prober.alone, why: Doubt::NeverFinished });
        }
        self.try_unpinned_orders().await;
        if !self.cases.is_empty() {
            return None;
        }
        let mut variation = search::by_seed(&mut self.prober).await;
        if variation.is_none()
            && session.tries(Dimension::Order, Cause::Import)
            && let Some(case) = search::by_import(&mut self.prober, &failure).await
        {
            self.prove(case).await;
            return None;
        }
        if variation.is_none() {
            variation = search::by_any_setting(&mut self.prober, &passes).await;
        }
        self.try_case(variation, &Want::Pass).await;
        for pass in passes.iter().take(MOST_EXAMINED) {
            if self.cases.is_empty() {
                let variation = search::variation(&mut self.prober, pass, &Want::Pass, &[], 1).await;
                self.try_case(variation, &Want::Pass).await;
            }
        }
        if !is_last_look || !self.cases.is_empty() {
            return None;
        }
        let (prober, has_passed) = (&mut self.prober, !passes.is_empty());
        let noisy = noise(prober, has_passed || prober.passes_by_itself).await;
        let (alone, why) =
            (prober.alone, if prober.passes_by_itself { Doubt::PassesByItself } else { Doubt::StoppedPassing });
        Some(noisy.unwrap_or(match has_passed || prober.passes_by_itself {
            true => Conclusion::Unclear { failure, alone, why },
            false => Conclusion::AlwaysFails { failure, alone, tried: Vec::new() },
        }))
    }

    async fn try_case(&mut self, variation: Option<Trial>, want: &Want) {
        let Some(variation) = variation else { return };
        let (session, test) = (self.prober.session, self.test());
        debug!("{}: {want:?} {}", session.suite.tests[test].name, wording::describe(session, &variation));
        let suspicion = Suspicion { variation: variation.clone(), want: want.clone(), others: BTreeMap::new() };
        session.suspicions.borrow_mut().insert(test, suspicion);
        // Triage may now release the tests that wait for this one.
        session.news.borrow_mut().insert(test);
        session.wake();
        match establish::case(&mut self.prober, variation, want).await {
            Some(found) if self.cases.iter().all(|case| case.factor.cause() != found.factor.cause()) => {
                self.prove(found).await
            }
            Some(_) => {}
            None => debug!("{}: new trials did not bear that out", session.suite.tests[test].name),
        }
    }

    /// The user hears of a cause as soon as its commands hold. What takes further processes comes after that.
    async fn prove(&mut self, mut case: Case) {
        let (prober, mut announced) = (&mut self.prober, None);
        if prober.session.forks {
            prove::run_commands(prober.session, &mut case).await;
            announce(prober.session, &case, &mut announced);
        }
        prober.priority = crate::SOON;
        cofactors::among_pinned(prober, &mut case).await;
        prove::settle(prober, &mut case).await;
        announce(prober.session, &case, &mut announced);
        if case.is_proven() {
            case.leak = explain::leak(prober, &case).await;
            case.details = describe::details(prober, &case).await;
        }
        if screen::can_share(&case) {
            scan::after_culprits(prober.session, &case).await;
        }
        self.cases.push(case);
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let (mut proven, unproven): (Vec<_>, Vec<_>) = self.cases.iter().cloned().partition(Case::is_proven);
        // If draws alone can fail it, tests that merely use some up before it are not to blame.
        if proven.iter().any(|case| case.causes() == [Cause::Random]) {
            proven.retain(|case| case.causes() == [Cause::Random] || !case.causes().contains(&Cause::Random));
        }
        proven.sort_by_key(Case::causes);
        if !proven.is_empty() || unproven.is_empty() {
            return (!proven.is_empty()).then_some(Conclusion::Explained(proven));
        }
        let failed_unprovoked = self.prober.session.results.failures(self.test()).any(|it| !is_provoked(it.trial()));
        // A hang that ends when given more time was only slow.
        Some(match unproven.into_iter().find(|case| case.failure.kind != FailureKind::Hang) {
            Some(case) if failed_unprovoked || !is_provoked(&case.trigger.trial) => {
                let why = Doubt::CommandsDisagree(case.factor.cause());
                Conclusion::Unclear { failure: case.failure, alone: Tally::default(), why }
            }
            _ => Conclusion::Cleared,
        })
    }
}

fn announce(session: &Session, case: &Case, announced: &mut Option<(Factor, Vec<Cause>)>) {
    let now = Some((case.factor.clone(), case.causes()));
    if case.is_proven() && std::mem::replace(announced, now.clone()) != now {
        let finding =
            wording::finding(session, case.trigger.trial.subject(), &Conclusion::Explained(vec![case.clone()]));
        finding.into_iter().for_each(|finding| session.queue.lab().announce(Event::Proven(finding.into())));
    }
}

fn simplest_first(results: impl Iterator<Item = ScanResult>, test: TestId) -> Vec<ScanResult> {
    let mut results: Vec<_> = results.collect();
    results.sort_by_cached_key(|it| {
        (it.follows(&[test]), it.trial().parallel.is_some(), it.trial().conditions.at_start().len(), it.id.1)
    });
    results
}
