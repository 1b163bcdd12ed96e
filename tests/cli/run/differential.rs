//! Generated suites, each run twice: by `run`, and plainly with the muted tests' bodies made to pass. `run` is green
//! only if the plain command is. `ROUNDS=10` tries ten times as many suites.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{project, two_at_a_time};
use crate::project::Project;

pub struct Runner<'a> {
    pub command: &'a str,
    pub files: &'a [(&'a str, &'a str)],
    /// The path and the first lines of the file with the generated tests.
    pub test_file: (&'a str, &'a str),
    /// Ways to write a test, with `NAME` and `BODY`, each with the test's id. They leave nothing else to fail.
    pub shapes: &'a [(&'a str, &'a str)],
    /// A statement that fails, and one that fails unless `HEALED` is set.
    pub failures: (&'a str, &'a str),
    pub troubles: &'a [Trouble<'a>],
    pub prepare: &'a (dyn Fn(Project) -> Project + Sync),
}

/// Something beside a muted failure, which may or may not fail the run.
#[derive(Clone, Copy)]
pub enum Trouble<'a> {
    Flags(&'a str),
    File(&'a str, &'a str),
    /// Another shape for the muted test.
    Shape(&'a str, &'a str),
    /// The same, where `run` cannot tell what would have happened, and so stays red.
    Fatal(&'a str, &'a str),
}

pub fn check(runner: &Runner) {
    let rounds = std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (count, green) = (runner.troubles.len() * rounds, AtomicUsize::new(0));
    two_at_a_time(0..count, |seed| {
        green.fetch_add(usize::from(is_green(runner, seed)), Relaxed);
    });
    assert!((1..count).contains(&green.into_inner()), "the suites must have both outcomes");
}

fn is_green(runner: &Runner, seed: usize) -> bool {
    let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
    // The first round has each trouble alone, so that nothing else can hide what it does.
    let is_mixed = seed >= runner.troubles.len();
    let mut troubles = vec![runner.troubles[seed % runner.troubles.len()]];
    troubles.extend(runner.troubles.choose(&mut random).filter(|_| is_mixed));
    let (mut source, mut muted, mut is_fatal) = (runner.test_file.1.to_owned(), Vec::new(), false);
    let known = random.random_range(0..3);
    for nth in 0..4 {
        let mut shape = *runner.shapes.choose(&mut random).unwrap();
        if let (Trouble::Shape(text, id) | Trouble::Fatal(text, id), true) = (troubles[0], nth == known) {
            (shape, is_fatal) = ((text, id), matches!(troubles[0], Trouble::Fatal(..)));
        }
        let is_muted = nth == known || random.random_bool(0.3);
        let fails = nth == known || random.random_bool(if is_muted { 0.5 } else { 0.1 * f64::from(is_mixed) });
        let body = match (fails, is_muted) {
            (false, _) => "",
            (true, false) => runner.failures.0,
            (true, true) => runner.failures.1,
        };
        source += &(shape.0.replace("NAME", &format!("n{nth}")).replace("BODY", body) + "\n");
        muted.extend(is_muted.then(|| shape.1.replace("NAME", &format!("n{nth}"))));
    }

    let project = (runner.prepare)(project(runner.files, &muted.iter().map(String::as_str).collect::<Vec<_>>()));
    project.write(runner.test_file.0, &source);
    let (mut command, mut flags) = (runner.command.to_owned(), None);
    for trouble in troubles {
        match trouble {
            Trouble::Flags(words) => flags = flags.or(Some(words)),
            Trouble::File(path, text) => project.write(path, text),
            _ => {}
        }
    }
    command = format!("{command} {}", flags.unwrap_or_default());
    let plain = project.sh(&format!("HEALED=1 {command}"));
    let run = project.sh(&format!("flakelab run --retries {} -- {command}", random.random_range(0..2)));
    let story = format!(
        "seed {seed}: {command}\n{source}\n{}{}\nplainly:\n{}{}",
        run.stdout, run.stderr, plain.stdout, plain.stderr
    );
    assert!(run.code != 0 || plain.code == 0, "a false green, {story}");
    assert!(run.code == 0 || plain.code != 0 || is_fatal, "a false red, {story}");
    assert!(
        run.code != 0 || run.stderr.contains("muted by the quarantine") || flags.is_some(),
        "no word of it, {story}"
    );
    run.code == 0
}
