//! The flags that stand for settings, read and written.

use clap::builder::RangedI64ValueParser;
use clap::{ArgAction, ArgGroup, Args, value_parser};
use flakelab_diagnosis::{Boundary, Conditions, Listing, RowOrder, Setting, Turns};
use flakelab_engine::is_zone;
use jiff::Timestamp;

use crate::settings::CONDITIONS;

#[derive(Args)]
#[command(next_help_heading = CONDITIONS, group(ArgGroup::new("event").args(["stall", "tick"]).requires("at")))]
pub struct SettingArgs {
    /// Remove this path from the private copy first, such as a saved failing example
    #[arg(long, value_name = "PATH")]
    without: Vec<String>,
    /// Such as Asia/Kolkata
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    timezone: Option<String>,
    /// Such as de_DE.UTF-8, which is built if it is not installed, or C for ASCII
    #[arg(long, value_name = "NAME")]
    locale: Option<String>,
    /// Set this environment variable. HOME= gives an empty folder
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
    /// Remove this environment variable
    #[arg(long, value_name = "NAME", value_parser = name)]
    unset: Vec<String>,
    /// Seeds the hashing of strings, and so the order of sets [default: 0]
    #[arg(long, value_name = "N")]
    hash_seed: Option<u32>,
    /// Seeds what tests draw from random, NumPy, uuid and os.urandom [default: 0]
    #[arg(long, value_name = "N")]
    random_seed: Option<u32>,
    /// Seeds what is drawn while test files are imported [default: 0]
    #[arg(long, value_name = "N")]
    import_seed: Option<u32>,
    /// Seeds the hashes of the project's objects that are hashed by address
    #[arg(long, value_name = "N")]
    address_seed: Option<u32>,
    /// Seeds the order of maps
    #[arg(long, value_name = "N")]
    map_seed: Option<u32>,
    /// Start the clock at this moment, such as 2028-02-29T12:00:00Z
    #[arg(long, value_name = "TIME")]
    clock: Option<Timestamp>,
    /// Let the clock reach this just after the read at --at: second, midnight or utc-midnight
    #[arg(long, value_name = "BOUNDARY")]
    tick: Option<Boundary>,
    /// Move the clock as --tick does, but keep it short of the boundary
    #[arg(long, requires = "tick")]
    near_miss: bool,
    /// Stand still this long at --at
    #[arg(long, value_name = "MS", value_parser = milliseconds())]
    stall: Option<u32>,
    /// The line that reads the clock, sets a timer or starts a worker, after any that call it: a.py:5,b.py:12
    #[arg(long, value_name = "LINES", requires = "event")]
    at: Option<String>,
    /// Give one time stamp to files that are written within this long
    #[arg(long, value_name = "MS", value_parser = milliseconds())]
    file_tick: Option<u32>,
    /// Return the rows that a query leaves unordered or tied in this order: stored or reversed
    #[arg(long, value_name = "ORDER")]
    row_order: Option<RowOrder>,
    /// List directories in this order: sorted, reversed or scrambled
    #[arg(long, value_name = "ORDER")]
    file_order: Option<Listing>,
    /// Start the test's threads, jobs and child processes this late
    #[arg(long, value_name = "MS", value_parser = milliseconds())]
    start_delay: Option<u32>,
    /// Delay only the Nth of them
    #[arg(long, value_name = "N", requires = "start_delay", value_parser = value_parser!(u32).range(1..))]
    late_worker: Option<u32>,
    /// Wake the test's threads this late
    #[arg(long, value_name = "MS", conflicts_with = "start_delay", value_parser = milliseconds())]
    wake_delay: Option<u32>,
    /// Whether threads that earlier tests have left asleep wake during the test
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    wake_left_threads: Option<bool>,
    /// Have parallel tests take turns at each file operation, led by the first or the last
    #[arg(long, value_name = "LEADER")]
    lockstep: Option<Turns>,
    /// Use the race detector
    #[arg(long)]
    pub race: bool,
    /// How many tests or tasks of one process run at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    procs: Option<u32>,
}

fn zone(name: &str) -> Result<String, &'static str> {
    if is_zone(name) { Ok(name.into()) } else { Err("this machine has no such time zone") }
}

fn milliseconds() -> RangedI64ValueParser<u32> {
    value_parser!(u32).range(..=60_000)
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_valid { Ok(text.into()) } else { Err("a variable's name has only letters, digits and _") }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (variable, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name(variable)?, value.into()))
}

impl SettingArgs {
    pub fn conditions(&self) -> Conditions {
        let at = || self.at.clone().unwrap_or_default();
        let set = self.env.iter().map(|(name, value)| Setting::Variable(name.clone(), Some(value.clone())));
        [
            (!self.without.is_empty()).then(|| Setting::Without(self.without.clone())),
            self.timezone.clone().map(Setting::Timezone),
            self.locale.clone().map(Setting::Locale),
            self.hash_seed.map(Setting::HashSeed),
            self.random_seed.map(Setting::RandomSeed),
            self.import_seed.map(Setting::ImportSeed),
            self.clock.map(Setting::Clock),
            self.file_order.map(Setting::Listing),
            self.address_seed.map(Setting::AddressSeed),
            self.map_seed.map(Setting::MapSeed),
            self.tick.map(|boundary| Setting::Tick { boundary, at: at(), passes: !self.near_miss }),
            self.stall.map(|millis| Setting::Stall { at: at(), millis }),
            self.file_tick.map(Setting::FileTick),
            self.row_order.map(Setting::Rows),
            self.wake_left_threads.map(Setting::LeftThreads),
            self.start_delay.map(|millis| match self.late_worker {
                Some(nth) => Setting::WorkerDelay { nth, millis },
                None => Setting::StartDelay(millis),
            }),
            self.wake_delay.map(Setting::WakeDelay),
            self.lockstep.map(Setting::Lockstep),
            self.race.then_some(Setting::Race),
            self.procs.map(Setting::Procs),
        ]
        .into_iter()
        .flatten()
        .chain(set)
        .chain(self.unset.iter().map(|name| Setting::Variable(name.clone(), None)))
        .collect()
    }
}

pub fn flag(setting: &Setting) -> Vec<String> {
    let (name, value) = match setting {
        Setting::Timezone(zone) => ("--timezone", zone.to_string()),
        Setting::Locale(name) => ("--locale", name.to_string()),
        Setting::HashSeed(seed) => ("--hash-seed", seed.to_string()),
        Setting::RandomSeed(seed) => ("--random-seed", seed.to_string()),
        Setting::ImportSeed(seed) => ("--import-seed", seed.to_string()),
        Setting::Clock(moment) => ("--clock", format!("{moment:.0}")),
        Setting::Listing(order) => ("--file-order", order.to_string()),
        Setting::StartDelay(millis) => ("--start-delay", millis.to_string()),
        Setting::WakeDelay(millis) => ("--wake-delay", millis.to_string()),
        Setting::Variable(name, Some(value)) => ("--env", format!("{name}={value}")),
        Setting::Variable(name, None) => ("--unset", name.clone()),
        Setting::AddressSeed(seed) => ("--address-seed", seed.to_string()),
        Setting::MapSeed(seed) => ("--map-seed", seed.to_string()),
        Setting::FileTick(millis) => ("--file-tick", millis.to_string()),
        Setting::Rows(order) => ("--row-order", order.to_string()),
        Setting::LeftThreads(wakes) => ("--wake-left-threads", wakes.to_string()),
        Setting::Lockstep(leader) => ("--lockstep", leader.to_string()),
        Setting::WorkerDelay { nth, millis } => {
            return vec!["--start-delay".into(), millis.to_string(), "--late-worker".into(), nth.to_string()];
        }
        Setting::Stall { at, millis } => return vec!["--stall".into(), millis.to_string(), "--at".into(), at.clone()],
        Setting::Tick { boundary, at, passes } => {
            let words = ["--tick".into(), boundary.to_string(), "--at".into(), at.clone()];
            return words.into_iter().chain((!passes).then(|| "--near-miss".into())).collect();
        }
        Setting::Procs(count) => ("--procs", count.to_string()),
        Setting::Without(paths) => return paths.iter().flat_map(|path| ["--without".into(), path.clone()]).collect(),
        Setting::Race => return vec!["--race".into()],
    };
    vec![name.into(), value]
}
