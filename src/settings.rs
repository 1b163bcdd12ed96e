//! Settings come from flags, then `FLAKELAB_*` variables, then `flakelab.toml` or `pyproject.toml`. A setting is
//! named as its flag is, so the command line's definition is the only list of them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use flakelab_common::UserError;
use toml::{Table, Value};

/// Flags under this heading describe one trial, and make no sense as standing settings.
pub const CONDITIONS: &str = "Conditions";
const PREFIX: &str = "FLAKELAB_";

pub fn parse(mut cli: Command, arguments: Vec<OsString>) -> Result<ArgMatches> {
    check_variables(&cli)?;
    let file = SettingsFile::find()?;
    if let Some(file) = &file {
        file.check(&cli)?;
    }
    let names: Vec<_> = cli.get_subcommands().map(|command| command.get_name().to_owned()).collect();
    for name in names {
        let with_sources = |arg: Arg| {
            let Some(setting) = setting_name(&arg).map(str::to_owned) else { return arg };
            let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
            let arg = if is_switch { arg.value_parser(BoolishValueParser::new()) } else { arg };
            let arg = arg.env(variable(&setting)).hide_env(true);
            match file.as_ref().and_then(|file| file.value(&name, &setting)) {
                Some(Value::Array(values)) => arg.default_values(values.iter().map(plain)),
                Some(value) => arg.default_value(plain(value)),
                None => arg,
            }
        };
        cli = cli.mut_subcommand(&name, |command| command.mut_args(with_sources));
    }
    Ok(cli.try_get_matches_from(arguments)?)
}

/// `90s`, `5m`, `1h30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds =
        text.trim().parse::<f64>().or_else(|_| text.trim().parse::<jiff::SignedDuration>().map(|it| it.as_secs_f64()));
    let seconds = seconds.ok().filter(|seconds| *seconds > 0.0 && *seconds < 1e8);
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "expected a time such as 90s, 5m or 1h30m".into())
}

fn setting_name(arg: &Arg) -> Option<&str> {
    arg.get_long().filter(|_| arg.get_help_heading() != Some(CONDITIONS))
}

fn settings_of<'a>(commands: impl IntoIterator<Item = &'a Command>) -> BTreeSet<&'a str> {
    commands.into_iter().flat_map(Command::get_arguments).filter_map(setting_name).collect()
}

fn variable(setting: &str) -> String {
    format!("{PREFIX}{}", setting.to_uppercase().replace('-', "_"))
}

fn spelt_as_a_flag(key: &str) -> String {
    key.to_lowercase().replace('_', "-")
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn nearest<'a>(key: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    let distance = |name: &&str| strsim::osa_distance(key, name);
    known.iter().copied().min_by_key(distance).filter(|name| distance(name) <= 1 + key.len() / 6)
}

/// Other programs may use the prefix, so only a near miss is taken for a mistake.
fn check_variables(cli: &Command) -> Result<(), UserError> {
    let known = settings_of(cli.get_subcommands());
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let Some(key) = name.strip_prefix(PREFIX).map(spelt_as_a_flag) else { continue };
        // flakelab gives FLAKELAB_JOB to the tests that it runs.
        if let Some(meant) = nearest(&key, &known).filter(|&meant| meant != key && key != "job") {
            return Err(UserError::new(
                format!("{name} is not a setting"),
                format!("Did you mean {}?", variable(meant)),
            ));
        }
    }
    Ok(())
}

struct SettingsFile {
    path: PathBuf,
    table: Table,
}

impl SettingsFile {
    /// The nearest one, from the working directory up to the root of the repository.
    fn find() -> Result<Option<Self>> {
        for folder in std::env::current_dir()?.ancestors() {
            for name in ["flakelab.toml", "pyproject.toml"] {
                let path = folder.join(name);
                let Ok(bytes) = std::fs::read(&path) else { continue };
                let text = String::from_utf8_lossy(&bytes);
                let is_own = name == "flakelab.toml";
                if !is_own && !text.contains("flakelab") {
                    continue;
                }
                let mut table: Table = text.parse().map_err(|error| {
                    UserError::new(
                        format!("{} is not valid TOML: {}", path.display(), format!("{error}").trim_end()),
                        "Fix the file; it must be saved as UTF-8.",
                    )
                })?;
                match table.get_mut("tool").and_then(|tool| tool.as_table_mut()?.remove("flakelab")) {
                    Some(Value::Table(table)) => return Ok(Some(Self { path, table })),
                    _ if is_own => return Ok(Some(Self { path, table })),
                    _ => {}
                }
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        Ok(None)
    }

    /// A command's own table wins over the keys at the top, which apply to every command that has the flag.
    fn value(&self, command: &str, setting: &str) -> Option<&Value> {
        fn find<'t>(table: &'t Table, name: &str) -> Option<&'t Value> {
            table.iter().find(|(key, _)| spelt_as_a_flag(key) == name).map(|(_, value)| value)
        }
        let own = find(&self.table, command).and_then(|own| find(own.as_table()?, setting));
        own.or_else(|| find(&self.table, setting).filter(|value| !value.is_table()))
    }

    fn check(&self, cli: &Command) -> Result<(), UserError> {
        let check_key = |key: &str, known: &BTreeSet<&str>| {
            if known.contains(spelt_as_a_flag(key).as_str()) {
                return Ok(());
            }
            let next_step = match nearest(&spelt_as_a_flag(key), known) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None => "Settings are named as the flags are; see flakelab help.".into(),
            };
            Err(UserError::new(format!("`{key}` in {} is not a setting", self.path.display()), next_step))
        };
        for (key, value) in &self.table {
            match (value.as_table(), cli.find_subcommand(spelt_as_a_flag(key))) {
                (Some(table), Some(command)) => {
                    table.keys().try_for_each(|key| check_key(key, &settings_of([command])))?
                }
                (Some(_), None) => check_key(key, &cli.get_subcommands().map(Command::get_name).collect())?,
                (None, _) => check_key(key, &settings_of(cli.get_subcommands()))?,
            }
        }
        Ok(())
    }
}
