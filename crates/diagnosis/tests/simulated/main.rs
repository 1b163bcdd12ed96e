//! Hunts on simulated suites, whose true faults are known.
#![allow(clippy::unwrap_used)]

mod suite;

use std::time::Duration;

use flakelab_diagnosis::Cause;
use flakelab_diagnosis::report::merge::merge;
use flakelab_diagnosis::report::{Finding, Report, Verdict};
use flakelab_diagnosis::shard::{Label, Part, Shard};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use suite::{Rule, Simulation, name};

const SIZE: usize = 40;

fn suite_with(faults: impl IntoIterator<Item = (usize, Rule)>) -> Vec<Rule> {
    let mut rules = vec![Rule::Passes; SIZE];
    faults.into_iter().for_each(|(test, rule)| rules[test] = rule);
    rules
}

fn polluted(culprits: &[usize], cleaner: Option<usize>, rate: f64) -> Rule {
    Rule::Polluted { culprits: culprits.into(), cleaner, rate }
}

fn diagnoses(report: &Report) -> Vec<(String, Verdict, Vec<Cause>, Vec<String>)> {
    let diagnosis = |it: &Finding| {
        (it.test.clone(), it.verdict, it.explanation.causes.clone(), sorted(it.explanation.culprits.clone()))
    };
    sorted(report.findings.iter().map(diagnosis).collect())
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

fn distinct_tests(count: usize) -> impl Strategy<Value = Vec<usize>> {
    subsequence((0..SIZE).collect::<Vec<_>>(), count).prop_shuffle()
}

fn an_order() -> impl Strategy<Value = Vec<usize>> {
    distinct_tests(SIZE)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn verdicts_do_not_depend_on_the_order_of_the_evidence(
        t in distinct_tests(6),
        (leads, reordered) in prop::collection::vec(an_order(), 4).prop_flat_map(|leads| (Just(leads.clone()), Just(leads).prop_shuffle())),
        seeds: (u64, u64),
    ) {
        let rules = suite_with([(t[0], polluted(&[t[1]], None, 1.0)), (t[2], Rule::Needs(t[3])), (t[4], Rule::FailsInZone("West")), (t[5], Rule::Fails)]);
        let expected = sorted(vec![
            (name(t[0]), Verdict::Flaky, vec![Cause::Polluted], vec![name(t[1])]),
            (name(t[2]), Verdict::Flaky, vec![Cause::NeedsSetup], vec![name(t[3])]),
            (name(t[4]), Verdict::EnvironmentDependent, vec![Cause::Timezone], vec![]),
            (name(t[5]), Verdict::DeterministicFail, vec![], vec![]),
        ]);
        prop_assert_eq!(&diagnoses(&Simulation::new(rules.clone(), 0).hunt(seeds.0, leads)), &expected);
        prop_assert_eq!(&diagnoses(&Simulation::new(rules, 0).hunt(seeds.1, reordered)), &expected);
    }

    #[test]
    fn culprit_sets_are_minimal(t in distinct_tests(6), count in 1..=4_usize, has_cleaner: bool, seed: u64) {
        let (victim, cleaner, culprits) = (t[0], has_cleaner.then_some(t[1]), &t[2..2 + count]);
        let mut lead: Vec<_> = (0..SIZE).filter(|&test| test != victim && test != t[1]).collect();
        lead.insert(0, t[1]);
        lead.push(victim);
        let report = Simulation::new(suite_with([(victim, polluted(culprits, cleaner, 1.0))]), 0).hunt(seed, vec![lead]);
        let culprits = sorted(culprits.iter().copied().map(name).collect());
        prop_assert_eq!(diagnoses(&report), [(name(victim), Verdict::Flaky, vec![Cause::Polluted], culprits)]);
    }

    #[test]
    fn merged_shards_find_what_one_hunt_finds(t in distinct_tests(8), count in prop::sample::select(vec![2, 3, 4, 7, SIZE as u32 + 1]), seed: u64) {
        let rules = suite_with([
            (t[0], polluted(&[t[1]], None, 1.0)),
            (t[2], Rule::Needs(t[3])),
            (t[4], Rule::FailsInZone("West")),
            (t[5], Rule::Fails),
            (t[6], polluted(&[t[1], t[7]], None, 1.0)),
        ]);
        let part = |index| {
            let (shard, mut lab) = (Shard { index, count }, Simulation::new(rules.clone(), 0));
            lab.shard = Some(shard);
            let label = Label { shard, version: String::new(), code: String::new(), selection: String::new() };
            Part { source: String::new(), label, seed, report: lab.hunt(seed, Vec::new()) }
        };
        let merged = merge((1..=count).rev().map(part).collect()).unwrap();
        let whole = Simulation::new(rules, 0).hunt(seed, Vec::new());
        prop_assert_eq!(whole.findings.len(), 5);
        prop_assert_eq!(diagnoses(&merged), diagnoses(&whole));
        prop_assert_eq!((merged.verdicts, merged.unscanned, merged.complete), (whole.verdicts, 0, true));
    }

    #[test]
    fn the_same_seed_gives_the_same_plan(t in distinct_tests(3), seed: u64) {
        let rules = suite_with([(t[0], polluted(&[t[1]], None, 1.0)), (t[2], Rule::FailsForOddHashSeeds)]);
        let plan = |seed| {
            let mut lab = Simulation::new(rules.clone(), 0);
            lab.hunt(seed, Vec::new());
            lab.trials
        };
        prop_assert_eq!(plan(seed), plan(seed));
        prop_assert_ne!(plan(seed), plan(seed.wrapping_add(1)));
    }

    #[test]
    fn a_hunt_that_is_cut_short_says_so_and_accuses_no_one_wrongly(t in distinct_tests(2), budget in 1..60_usize) {
        let mut lab = Simulation::new(suite_with([(t[0], polluted(&[t[1]], None, 1.0))]), 0);
        lab.budget = budget;
        let report = lab.hunt(1, Vec::new());
        prop_assert!(!report.complete);
        for (test, verdict, causes, _) in diagnoses(&report) {
            prop_assert_eq!(test, name(t[0]));
            prop_assert!(matches!((verdict, &causes[..]), (Verdict::Inconclusive, []) | (Verdict::Flaky, [Cause::Polluted])));
        }
    }

    #[test]
    fn neither_the_jobs_nor_naming_the_tests_change_a_diagnosis(t in distinct_tests(10), jobs in 1..20_usize, names_them: bool, seed: u64) {
        let rules = suite_with([
            (t[0], polluted(&[t[1]], None, 1.0)),
            (t[2], polluted(&[t[1]], None, 1.0)),
            (t[3], Rule::Needs(t[4])),
            (t[5], Rule::Needs(t[4])),
            (t[6], Rule::ClashesWith(t[7])),
            (t[8], Rule::FailsInZone("West")),
            (t[9], Rule::FailsWhenBusy),
        ]);
        let flaky = |test: usize, cause, culprit: usize| (name(t[test]), Verdict::Flaky, vec![cause], vec![name(t[culprit])]);
        let expected = sorted(vec![
            flaky(0, Cause::Polluted, 1),
            flaky(2, Cause::Polluted, 1),
            flaky(3, Cause::NeedsSetup, 4),
            flaky(5, Cause::NeedsSetup, 4),
            flaky(6, Cause::Parallel, 7),
            (name(t[8]), Verdict::EnvironmentDependent, vec![Cause::Timezone], vec![]),
        ]);
        let mut lab = Simulation::new(rules, 0);
        (lab.jobs, lab.only) = (jobs, names_them.then(|| sorted([0, 2, 3, 5, 6, 8, 9].map(|nth| t[nth]).into())));
        let report = lab.hunt(seed, Vec::new());
        prop_assert_eq!(diagnoses(&report), expected);
        prop_assert_eq!(sorted(report.root_causes.iter().map(|it| it.tests.len()).collect()), [1, 1, 2, 2]);
    }

    #[test]
    fn a_victim_is_not_given_the_culprits_of_another(t in distinct_tests(7), seed: u64) {
        let (one, other) = (t[0], t[1]);
        // The last of them cleans up for the one before it.
        let victims = [(t[2], vec![one, other]), (t[3], vec![one]), (t[4], vec![other]), (t[5], vec![one]), (t[6], vec![one])];
        let rules = suite_with(victims.clone().map(|(test, culprits)| (test, polluted(&culprits, (test == t[5]).then_some(t[6]), 1.0))));
        let expected = victims.map(|(test, culprits)| (name(test), Verdict::Flaky, vec![Cause::Polluted], sorted(culprits.into_iter().map(name).collect())));
        prop_assert_eq!(diagnoses(&Simulation::new(rules, 0).hunt(seed, vec![t])), sorted(expected.into()));
    }
}

#[test]
fn tests_that_fail_at_random_are_not_blamed_on_a_dimension() {
    let (mut blamed, mut called_unknown) = (0, 0);
    for round in 0..100 {
        let rate = |nth: usize| [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 0.95][nth];
        let rules = suite_with((0..10).map(|nth| (nth * 4, Rule::Noisy(rate(nth)))));
        for finding in Simulation::new(rules, round).hunt(round, Vec::new()).findings {
            match finding.explanation.causes[..] {
                [] => {}
                [Cause::Unknown] => called_unknown += 1,
                _ => blamed += 1,
            }
        }
    }
    println!("of 1,000: {blamed} blamed, {called_unknown} called flaky with cause unknown");
    assert!(blamed <= 10, "{blamed} of 1,000 were blamed");
    assert!(called_unknown >= 700, "only {called_unknown} of 1,000 were found");
}

#[test]
fn pollution_that_shows_only_most_of_the_time_is_traced() {
    let (mut right, mut wrong) = (0, 0);
    for round in 0..200 {
        let report = Simulation::new(suite_with([(7, polluted(&[23], None, 0.7))]), round).hunt(round, Vec::new());
        for (_, _, causes, culprits) in diagnoses(&report) {
            match (&causes[..], &culprits[..]) {
                ([Cause::Polluted], [culprit]) if *culprit == name(23) => right += 1,
                ([], _) => {}
                _ => wrong += 1,
            }
        }
    }
    println!("of 200: {right} right, {wrong} wrong");
    assert!(right >= 190 && wrong == 0, "{right} right and {wrong} wrong of 200");
}

#[test]
fn a_thousand_victims_are_one_root_cause_and_cost_few_trials() {
    let mut lab = Simulation::new([vec![polluted(&[1000], None, 1.0); 1000], vec![Rule::Passes]].concat(), 0);
    let report = lab.hunt(1, Vec::new());
    assert_eq!(
        Vec::from_iter(report.root_causes.iter().map(|it| (it.culprits.clone(), it.tests.len()))),
        [(vec![name(1000)], 1000)]
    );
    for (finding, test) in report.findings.iter().map(|it| (&it.explanation, it.test.rsplit('t').next().unwrap())) {
        assert_eq!(finding.repro, Some(format!("[1000] {test}")));
        assert!(
            finding.evidence[0].failures >= 5 && finding.evidence[1].runs >= 5 && finding.evidence[1].failures == 0
        );
    }
    assert!(lab.trials.len() < 300 && lab.now < lab.plain_run() * 12, "{} trials, {:?}", lab.trials.len(), lab.now);
}

#[test]
fn separate_root_causes_are_isolated_side_by_side_and_told_at_once() {
    let faults = (0..10).map(|nth| (nth * 10, polluted(&[nth * 10 + 5], None, 1.0)));
    let mut rules = vec![Rule::Passes; 100];
    faults.for_each(|(test, rule)| rules[test] = rule);
    let mut lab = Simulation::new(rules, 0);
    (lab.jobs, lab.duration) = (16, Duration::from_millis(100));
    assert_eq!(lab.hunt(1, Vec::new()).root_causes.len(), 10);
    assert_eq!(lab.proofs.len(), 10);
    assert!(lab.proofs[0] < lab.plain_run() * 2 && lab.now < lab.plain_run() * 3, "{:?} {:?}", lab.proofs, lab.now);
}

#[test]
fn victims_that_a_cleaner_or_a_sample_has_spared_are_found_once_the_polluter_is_known() {
    let mut rules = vec![Rule::Passes; 400];
    let victims: Vec<_> = (0..300).step_by(10).chain([398]).collect();
    victims.iter().for_each(|&test| rules[test] = polluted(&[399], Some(397), 1.0));
    let mut lab = Simulation::new(rules, 0);
    lab.duration = Duration::from_millis(100);
    assert_eq!(Vec::from_iter(lab.hunt(1, Vec::new()).root_causes.iter().map(|it| it.tests.len())), [victims.len()]);
}
