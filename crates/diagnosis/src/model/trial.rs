use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Conditions, Setting, TestId};

/// Tests to run, in this order, under these conditions, starting from the project's own files.
///
/// `T` is how a test is referred to: by id while the suite is at hand, and by name once stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial<T = TestId> {
    pub tests: Vec<T>,
    pub conditions: Conditions,
    pub collect: Collect,
    /// Tests that run first, in a process of their own, so that only their files reach `tests`.
    pub earlier: Vec<T>,
    pub parallel: Option<Parallel<T>>,
    /// Empty, or one more setting for each of `tests`. Such a trial only finds suspects, so the runner may skip the
    /// clock ahead where it would wait.
    #[serde(skip)]
    pub each: Vec<Setting>,
    #[serde(skip)]
    pub probe: Probe,
    /// Keep the whole output of each failure.
    #[serde(skip)]
    pub keeps_output: bool,
    /// The last test also comes up earlier, and the trial may end as soon as it fails.
    #[serde(skip)]
    pub ends_at_failure: bool,
    /// Use a new process, not a prepared one.
    #[serde(skip)]
    pub fresh: bool,
    /// No other trial may run meanwhile.
    #[serde(skip)]
    pub exclusive: bool,
    /// Keep every core busy meanwhile, as on a CI machine.
    #[serde(skip)]
    pub under_load: bool,
    #[serde(skip)]
    pub timeout: TimeoutPolicy,
    /// The first test's fixtures that its prepared process has built already. The lab fills this in.
    #[serde(skip)]
    pub early_fixtures: Vec<String>,
}

/// How long a test may run before that counts as a hang.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeoutPolicy {
    /// A multiple of how long it took before. Enough to nominate and to search.
    #[default]
    Usual,
    /// Several seconds on top of that. Enough to accuse.
    Long,
    /// Enough for most tests, on the first run of the suite.
    First,
    /// The whole time-out.
    Full,
    Exactly(Duration),
}

/// Which test files are imported before the tests run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collect {
    #[default]
    Suite,
    /// The tests' own files, and these.
    Also(Vec<String>),
    /// Either of the above, whichever is quicker.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parallel<T = TestId> {
    /// Spread the tests over this many workers, as the runner sees fit. Unless the trial is fresh, forks pose as them.
    Workers(u32),
    /// Run `other` in a second worker while the test runs. Only uses of `over` count for the pause, if it has any.
    Beside { other: T, pause: Pause, over: Vec<String> },
}

/// Which of two overlapping tests stands still while the other runs, and at which step. Step 1 is just after its
/// first use of a port or path, step 2 just before the next, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Neither,
    Other(u32),
    Own(u32),
}

impl Pause {
    /// The interleavings worth trying, the likeliest to clash first. The last leaves it to chance.
    pub const SCHEDULES: [Self; 11] = {
        use Pause::{Neither, Other, Own};
        [Other(1), Own(1), Own(2), Other(3), Own(3), Other(2), Own(4), Other(5), Own(5), Own(7), Neither]
    };
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Neither => write!(f, "neither"),
            Self::Other(step) => write!(f, "other:{step}"),
            Self::Own(step) => write!(f, "own:{step}"),
        }
    }
}

impl FromStr for Pause {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').map(|(who, step)| (who, step.parse())) {
            Some(("other", Ok(step @ 1..))) => Ok(Self::Other(step)),
            Some(("own", Ok(step @ 1..))) => Ok(Self::Own(step)),
            None if text == "neither" => Ok(Self::Neither),
            _ => Err("expected other:STEP, own:STEP or neither"),
        }
    }
}

/// What to do beyond running the tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    #[default]
    None,
    /// Note each test's [`Observations`](crate::Observations).
    Watch,
    /// Add one to the random seed each time a test comes up again, and end if it then draws nothing.
    Reseed,
    /// Note the [`Detail`](crate::Detail)s of what the settings do to each test.
    Describe,
    /// Import some files and run the first so many tests, and then deal with what they changed.
    Explain { imports: Vec<String>, after: usize, depth: Depth, action: Action },
}

/// What to do with changed state, which is given by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    List,
    Restore(Vec<String>),
    /// List these, with the lines that made them.
    Locate(Vec<String>),
}

/// Whose state to look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Project,
    Libraries,
}

impl Trial {
    pub fn of(tests: impl IntoIterator<Item = TestId>) -> Self {
        Self { tests: tests.into_iter().collect(), ..Self::default() }
    }

    /// This trial with more variables moved.
    pub fn under(&self, settings: &[Setting]) -> Self {
        let mut trial = self.clone();
        trial.conditions.extend(settings.iter().cloned());
        if trial.collect == Collect::Suite && trial.conditions.at_start() != self.conditions.at_start() {
            trial.collect = Collect::Any;
        }
        trial
    }

    /// This trial with `before` running first.
    pub fn after(&self, before: &[TestId]) -> Self {
        Self { tests: [before, &self.tests].concat(), ..self.clone() }
    }

    /// This trial's test after each of the stretches, all in one process.
    pub fn checking_after(&self, stretches: &[&[TestId]]) -> Self {
        Self {
            tests: stretches.iter().flat_map(|stretch| [stretch, &self.tests[..]].concat()).collect(),
            ..self.clone()
        }
    }

    pub fn without(&self, setting: &Setting) -> Self {
        Self { conditions: self.conditions.filter(|own| !own.same_variable(setting)), ..self.clone() }
    }

    pub fn importing(&self, units: &[String]) -> Self {
        Self { collect: Collect::Also(units.to_vec()), ..self.clone() }
    }

    pub fn afresh(&self) -> Self {
        Self { fresh: true, ..self.clone() }
    }

    /// This trial with `subjects` in place of its last test.
    pub fn about(&self, subjects: &[TestId]) -> Self {
        Self { tests: [self.before(), subjects].concat(), ..self.clone() }
    }

    /// The test that it is about.
    pub fn subject(&self) -> TestId {
        self.tests[self.tests.len() - 1]
    }

    pub fn probing(&self, probe: Probe) -> Self {
        Self { probe, ..self.clone() }
    }
}

impl<T> Trial<T> {
    /// The tests that run before the last one, in its process.
    pub fn before(&self) -> &[T] {
        self.tests.split_last().map_or(&[], |(_, before)| before)
    }

    pub fn other(&self) -> Option<&T> {
        match &self.parallel {
            Some(Parallel::Beside { other, .. }) => Some(other),
            _ => None,
        }
    }

    /// Every test that runs, in whichever process.
    pub fn involved(&self) -> impl Iterator<Item = &T> {
        self.earlier.iter().chain(self.other()).chain(&self.tests)
    }

    /// The same trial with its tests referred to another way.
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Trial<U> {
        Trial {
            tests: self.tests.iter().map(&convert).collect(),
            conditions: self.conditions.clone(),
            collect: self.collect.clone(),
            earlier: self.earlier.iter().map(&convert).collect(),
            parallel: self.parallel.as_ref().map(|parallel| match parallel {
                Parallel::Workers(count) => Parallel::Workers(*count),
                Parallel::Beside { other, pause, over } => {
                    Parallel::Beside { other: convert(other), pause: *pause, over: over.clone() }
                }
            }),
            each: self.each.clone(),
            probe: self.probe.clone(),
            keeps_output: self.keeps_output,
            ends_at_failure: self.ends_at_failure,
            fresh: self.fresh,
            exclusive: self.exclusive,
            under_load: self.under_load,
            timeout: self.timeout,
            early_fixtures: self.early_fixtures.clone(),
        }
    }
}
