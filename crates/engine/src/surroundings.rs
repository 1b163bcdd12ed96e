//! Time zones, locales and variables that really take effect on this machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flakelab_common::shell;
use flakelab_diagnosis::{Conditions, Setting};
use jiff::tz::TimeZone;

use crate::workspace::Job;

/// Far east and far west, so that one of them is on another date than UTC at any hour; then half hours and DST.
const ZONES: [(&str, &str); 6] = [
    ("Pacific/Tongatapu", "<+13>-13"),
    ("Pacific/Pago_Pago", "SST11"),
    ("America/St_Johns", "NST3:30NDT,M3.2.0,M11.1.0"),
    ("Europe/Berlin", "CET-1CEST,M3.5.0,M10.5.0/3"),
    ("Asia/Kolkata", "IST-5:30"),
    ("Australia/Sydney", "AEST-10AEDT,M10.1.0,M4.1.0/3"),
];

/// ASCII; a decimal comma and other collation; one byte a character.
const LOCALES: [&str; 3] = ["C", "de_DE.UTF-8", "fr_FR.ISO-8859-1"];
const NEUTRAL_LOCALE: &str = "C.UTF-8";

/// How terminals really differ. An empty value stands for "unset".
const TERMINAL: [&str; 4] = ["COLUMNS", "NO_COLOR", "FORCE_COLOR", "TERM"];
const TERMINALS: [[&str; 4]; 3] = [["60", "1", "", "dumb"], ["200", "", "1", "xterm-256color"], ["", "", "", ""]];
/// These are set on CI machines only.
const CI: [&str; 2] = ["CI", "GITHUB_ACTIONS"];

/// For each other terminal, the variables in which it differs from this one.
pub fn terminals() -> Vec<Conditions> {
    let differing = |(name, value): (&str, &str)| {
        let value = (!value.is_empty()).then(|| value.to_owned());
        (value != variable(name)).then(|| Setting::Variable(name.into(), value))
    };
    TERMINALS.map(|values| TERMINAL.into_iter().zip(values).filter_map(differing).collect()).into()
}

/// A CI machine's if this is none, and the other way round. And a home folder with nothing in it.
pub fn other_machine() -> Vec<Setting> {
    let flipped = CI.map(|name| Setting::Variable(name.into(), variable(name).is_none().then(|| "true".into())));
    flipped.into_iter().chain([Setting::Variable("HOME".into(), Some(String::new()))]).collect()
}

pub fn variable_names() -> Vec<&'static str> {
    [&TERMINAL[..], &CI, &["HOME"]].concat()
}

/// The zone, the locale and the variables that flakelab was started with.
pub fn ambient() -> Conditions {
    let zone = TimeZone::system().iana_name().map(|name| name.replace("Etc/UTC", "UTC")).or_else(|| variable("TZ"));
    let locale =
        ["LC_ALL", "LANG"].into_iter().find_map(variable).filter(|name| !matches!(name.as_str(), "C" | "POSIX"));
    // Where the locale matters at all, the C locale is usually turned into C.UTF-8.
    let locale = Setting::Locale(locale.unwrap_or(NEUTRAL_LOCALE.into()));
    let variables = TERMINAL.into_iter().chain(CI).map(|name| Setting::Variable(name.into(), variable(name)));
    zone.map(Setting::Timezone).into_iter().chain([locale]).chain(variables).collect()
}

/// Gives a command the variables among `conditions`.
pub fn set_variables(command: &mut Command, conditions: &Conditions, job: &Job) -> std::io::Result<()> {
    for setting in conditions.iter() {
        match setting {
            Setting::Variable(name, _) if is_empty_home(setting) => {
                let home = job.folder.join("tmp/home");
                std::fs::create_dir_all(&home)?;
                command.env(name, home)
            }
            Setting::Variable(name, Some(value)) => command.env(name, value),
            Setting::Variable(name, None) => command.env_remove(name),
            _ => continue,
        };
    }
    Ok(())
}

/// What does the same in front of a shell command. None if it takes flakelab.
pub fn variables_in_a_shell(conditions: &Conditions) -> Option<String> {
    let (mut unset, mut set) = (String::new(), Vec::new());
    for setting in conditions.iter() {
        match setting {
            _ if is_empty_home(setting) => return None,
            Setting::Variable(name, Some(value)) => set.push((name.as_str(), value.clone())),
            Setting::Variable(name, None) => unset += &format!("-u {} ", shell::quote(name)),
            _ => {}
        }
    }
    Some(format!("{}{unset}{}", if unset.is_empty() { "" } else { "env " }, shell::assignments(&set)))
}

fn is_empty_home(setting: &Setting) -> bool {
    matches!(setting, Setting::Variable(name, Some(value)) if name == "HOME" && value.is_empty())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Without a zone database, the C library still takes the rules themselves.
pub fn zones() -> Vec<String> {
    with_utc(ZONES.map(|(name, rules)| if has_zone(name) { name } else { rules }.into()).into())
}

pub fn zone_names() -> Vec<String> {
    with_utc(ZONES.map(|(name, _)| name.into()).into())
}

/// CI runs in UTC, even if this machine does not.
fn with_utc(mut zones: Vec<String>) -> Vec<String> {
    if !ambient().contains(&Setting::Timezone("UTC".into())) {
        zones.insert(2, "UTC".into());
    }
    zones
}

/// The C library takes a zone that it does not know for UTC, without a word.
pub fn is_zone(name: &str) -> bool {
    name == "UTC" || has_zone(name) || TimeZone::posix(name).is_ok()
}

fn has_zone(name: &str) -> bool {
    Path::new(&variable("TZDIR").unwrap_or("/usr/share/zoneinfo".into())).join(name).is_file()
}

/// The locales that can be had, and those that cannot.
pub fn locales() -> (Vec<String>, Vec<String>) {
    let usable = std::thread::scope(|scope| {
        let builds = LOCALES.map(|name| scope.spawn(|| Locale::find(name).is_some()));
        builds.map(|build| build.join().unwrap_or(false))
    });
    let named = |wanted: bool| {
        LOCALES.iter().zip(usable).filter(|&(_, is)| is == wanted).map(|(name, _)| name.to_string()).collect()
    };
    (named(true), named(false))
}

pub enum Locale {
    Installed,
    /// In this folder, for `LOCPATH`.
    Built(PathBuf),
}

impl Locale {
    /// The C library silently ignores a locale that is not installed, so one that is missing is built and cached.
    pub fn find(name: &str) -> Option<Self> {
        static INSTALLED: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            let listing = Command::new("locale").arg("-a").output().map(|output| output.stdout).unwrap_or_default();
            String::from_utf8_lossy(&listing).into()
        });
        let plain = |name: &str| name.to_lowercase().replace('-', "");
        if name == "C" || INSTALLED.lines().any(|installed| plain(installed) == plain(name)) {
            return Some(Self::Installed);
        }
        let (language, charset) = name.split_once('.').filter(|_| !name.contains('/'))?;
        let cache =
            variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
        let folder = cache.join("flakelab/locales");
        if !folder.join(name).is_dir() {
            std::fs::create_dir_all(&folder).ok()?;
            // Built aside and renamed, so that another flakelab never sees half of it.
            let aside = tempfile::tempdir_in(&folder).ok()?;
            let mut localedef = Command::new("localedef");
            localedef.args(["-i", language, "-f", charset]).arg(aside.path().join(name));
            localedef.stdout(Stdio::null()).stderr(Stdio::null()).status().ok().filter(|status| status.success())?;
            let _ = std::fs::rename(aside.path().join(name), folder.join(name));
        }
        folder.join(name).is_dir().then_some(Self::Built(folder))
    }
}
