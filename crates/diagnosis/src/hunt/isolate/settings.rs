//! Which of the variables that a scan moved matter, and what to compare them with.

use crate::hunt::case::Want;
use crate::hunt::moments;
use crate::hunt::prober::Prober;
use crate::hunt::variables::lockstep;
use crate::shrink::shrink;
use crate::{Boundary, Setting, Trial, Turns};

/// `context` under as few of `settings` as give what is wanted. All of them together are known to.
pub async fn fewest_settings(
    prober: &mut Prober<'_, '_>,
    context: &Trial,
    settings: &[Setting],
    want: &Want,
    tries: u32,
) -> Trial {
    if settings.len() == 1 {
        return context.under(settings);
    }
    let mut likeliest = settings.to_vec();
    likeliest.sort_by_cached_key(|setting| doubt(prober, setting, want));
    // Most settings take a new process, so they are tried singly, not by halves.
    for alike in likeliest.chunk_by(|one, other| one.is_read_at_start() == other.is_read_at_start()) {
        let singles: Vec<_> = alike.chunks(1).map(|setting| context.under(setting)).collect();
        for _ in 0..tries {
            if let Some(single) = prober.first_showing(&singles, want).await {
                return single;
            }
        }
    }
    let under = |lists: Vec<Vec<Setting>>| lists.iter().map(|list| context.under(list)).collect::<Vec<_>>();
    context.under(&shrink(settings, 2, tries, async |lists| prober.judge(&under(lists), want).await).await)
}

/// Lower for a setting that is cheaper to try, or that fits the scans and what the test was seen to do.
fn doubt(prober: &Prober, setting: &Setting, want: &Want) -> u8 {
    let seen = prober.session.observed(prober.test);
    let mut alike = prober.session.results.of(prober.test).filter(|result| want.is_met_by(result.outcome()));
    match setting {
        _ if !setting.is_read_at_start() => 0,
        Setting::HashSeed(_) => 4,
        _ if !alike.all(|result| result.trial().conditions.moves(setting)) => 5,
        Setting::Clock(_) if seen.reads_clock => 1,
        Setting::Variable(name, _) if seen.reads_variables.contains(name) => 1,
        Setting::Listing(_) if seen.lists_directories => 1,
        Setting::Timezone(_) | Setting::Race | Setting::Procs(_) => 2,
        Setting::Locale(_) => 3,
        _ => 5,
    }
}

/// A test that a new second breaks fails far more often than one that needs midnight. And parallel tests that met by
/// chance meet every time in lockstep.
pub async fn clearest(prober: &mut Prober<'_, '_>, trial: Trial, want: &Want) -> Trial {
    let second = |setting: &Setting| match setting.clone() {
        Setting::Tick { at, passes, .. } => {
            Some(trial.under(&[Setting::Tick { boundary: Boundary::Second, at, passes }]))
        }
        _ => None,
    };
    let mut clearer = Vec::from_iter(trial.conditions.iter().find_map(second));
    if prober.runs_beside(trial.before()) && *want != Want::Pass && !trial.conditions.moves(&Turns::SETTINGS[0]) {
        clearer.extend(lockstep(prober.session).chunks(1).map(|it| trial.under(it)));
    }
    prober.first_showing(&clearer, want).await.unwrap_or(trial)
}

/// `trial` with one setting at its harmless value. Where flakelab itself provokes, that is a placebo: the same
/// machinery at work, to no purpose.
pub async fn neutralised(prober: &mut Prober<'_, '_>, trial: &Trial, setting: &Setting, want: &Want) -> Trial {
    let neutral = match setting {
        Setting::Clock(_) if *want == Want::Pass => Some(Setting::Clock(prober.session.options.now.timestamp())),
        Setting::Clock(moment) => Some(Setting::Clock(moments::placebo(*moment))),
        _ => {
            let mut peers = setting.peers();
            peers.retain(|peer| peer != setting);
            for other in peers.into_iter().map(|peer| trial.under(&[peer])) {
                if !prober.shows(&other, want, 1).await {
                    return other;
                }
            }
            setting.placebo().or_else(|| setting.pinned())
        }
    };
    neutral.map_or_else(|| trial.without(setting), |neutral| trial.under(&[neutral]))
}
