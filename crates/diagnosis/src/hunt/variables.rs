//! The values that sweeps go through.

use rand::RngExt;

use super::moments;
use super::session::{Purpose, Session};
use crate::{Conditions, Dimension, Listing, RowOrder, Setting, Turns};

/// The first sweep moves only seeds, the next ones surroundings, and those from this one on the clock.
const FIRST_WITH_CLOCK: usize = 4;

/// For each sweep: a new value of every seed, and some other variables moved.
pub fn for_sweeps(session: &Session) -> Vec<Conditions> {
    let surroundings = surroundings(session);
    let clocks = tried(session, moments::awkward(&session.options.now).into_iter().map(Setting::Clock));
    let mut rng = session.rng(Purpose::Conditions);
    let of_sweep = |index: usize| {
        let [hash, random, import] = [(); 3].map(|()| rng.random_range(1..10_000));
        let mut settings = vec![Setting::HashSeed(hash), Setting::RandomSeed(random)];
        settings.extend(session.suite.draws_at_import.then_some(Setting::ImportSeed(import)));
        settings.retain(|seed| session.tries(Dimension::Seed, seed.cause()));
        // The reversed run stays clear of other variables, so that none of them can hide what order does.
        if (1..FIRST_WITH_CLOCK).contains(&index) {
            settings.extend(surroundings.iter().filter_map(|values| values.get(index - 1)).cloned());
            settings.extend(terminals(session).into_iter().nth(index - 1).unwrap_or_default());
        }
        settings.extend(index.checked_sub(FIRST_WITH_CLOCK).and_then(|nth| clocks.get(nth)).cloned());
        settings.into_iter().collect()
    };
    (0..session.effort.sweeps).map(of_sweep).collect()
}

/// For each variable in which machines differ, its values.
pub fn surroundings(session: &Session) -> [Vec<Setting>; 5] {
    [
        tried(session, session.suite.zones.iter().cloned().map(Setting::Timezone)),
        tried(session, session.suite.locales.iter().cloned().map(Setting::Locale)),
        tried(session, [Listing::Reversed, Listing::Sorted, Listing::Scrambled].map(Setting::Listing)),
        tried(session, [Setting::Rows(RowOrder::Reversed)]),
        // The longest tick of a Linux kernel's clock. On a busy machine, one try may miss it.
        tried(session, vec![Setting::FileTick(10); 3]),
    ]
}

pub fn terminals(session: &Session) -> Vec<Vec<Setting>> {
    session.suite.terminals.iter().map(|variables| tried(session, variables.to_vec())).collect()
}

pub fn schedules(session: &Session) -> Vec<Setting> {
    tried(session, session.suite.schedules.iter().cloned())
}

pub fn lockstep(session: &Session) -> Vec<Setting> {
    tried(session, Turns::SETTINGS.into_iter().filter(|_| session.suite.capabilities.has_lockstep))
}

pub fn tried(session: &Session, values: impl IntoIterator<Item = Setting>) -> Vec<Setting> {
    values.into_iter().filter(|value| session.tries(value.dimension(), value.cause())).collect()
}
