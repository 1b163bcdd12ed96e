//! How a trial's conditions reach pytest.

use flakelab_common::UserError;
use flakelab_diagnosis::{Conditions, Setting};

use flakelab_engine::surroundings::Locale;

/// What a process is started with. The plugin applies the other settings.
#[derive(Default)]
pub struct Applied {
    pub variables: Vec<(&'static str, String)>,
    pub import_seed: u32,
    /// Whether the variables alone do not do it, on a machine without flakelab.
    pub needs_flakelab: bool,
}

pub fn apply(conditions: &Conditions) -> Result<Applied, UserError> {
    let mut applied = Applied::default();
    for setting in conditions.iter() {
        let variables = &mut applied.variables;
        applied.needs_flakelab |= !matches!(
            setting,
            Setting::Timezone(_) | Setting::Locale(_) | Setting::HashSeed(_) | Setting::Variable(..)
        );
        match setting {
            Setting::Timezone(zone) => variables.push(("TZ", zone.clone())),
            Setting::HashSeed(seed) => variables.push(("PYTHONHASHSEED", seed.to_string())),
            Setting::Locale(name) => {
                variables.push(("LC_ALL", name.clone()));
                // Python would otherwise use UTF-8 in the C locale.
                variables.extend(matches!(name.as_str(), "C" | "POSIX").then(|| ("PYTHONUTF8", "0".into())));
                match Locale::find(name) {
                    Some(Locale::Installed) => {}
                    Some(Locale::Built(folder)) => {
                        let path = format!("{}:/usr/lib/locale", folder.display());
                        variables.extend([("LOCPATH", path), ("FLAKELAB_BUILT_LOCALE", "1".into())]);
                        applied.needs_flakelab = true;
                    }
                    None => {
                        let next_step = "Check the name, such as de_DE.UTF-8, and install the `locales` package.";
                        return Err(UserError::new(
                            format!("the locale {name} is not installed and could not be built"),
                            next_step,
                        ));
                    }
                }
            }
            Setting::Clock(moment) => variables.push(("FLAKELAB_MOMENT", moment.as_second().to_string())),
            Setting::Listing(order) => variables.push(("FLAKELAB_ENTRY_ORDER", order.to_string())),
            Setting::ImportSeed(seed) => applied.import_seed = *seed,
            Setting::Race | Setting::Procs(_) | Setting::MapSeed(_) | Setting::Lockstep(_) => {
                return Err(UserError::new(format!("{setting} applies to Go tests only"), "Leave that flag out."));
            }
            _ => {}
        }
    }
    Ok(applied)
}
