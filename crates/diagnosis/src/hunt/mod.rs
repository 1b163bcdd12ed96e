//! A hunt: scans find tests that fail, and meanwhile each root cause is isolated, confirmed and proven with commands.

mod allowance;
mod case;
mod describe;
mod explain;
mod hints;
mod isolate;
mod likelihood;
mod moments;
mod options;
mod outcome;
mod prober;
mod prove;
mod scan;
mod scan_results;
mod screen;
mod session;
mod triage;
mod variables;
mod wording;

use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use tracing::debug;

use self::case::Conclusion;
pub use self::options::{Options, ReportedRun};
use self::session::Session;
use self::triage::Triage;
use crate::report::Report;
use crate::{Event, Lab, Suite, TestId};

pub fn hunt(lab: &mut dyn Lab, suite: &Suite, options: &Options) -> Report {
    let mut forks = suite.capabilities.forks;
    loop {
        let session = Session::new(lab, suite, options, forks);
        let ending = session.queue.drive(search(&session), || announce_outlook(&session));
        if ending != Some(Ending::ForksDisagree) {
            return outcome::report(&session, ending.is_some());
        }
        debug!("a fork and a fresh process disagree, so the hunt starts again without forks");
        forks = false;
    }
}

#[derive(PartialEq)]
enum Ending {
    Done,
    ForksDisagree,
}

async fn search(session: &Session<'_>) -> Ending {
    if session.judged.is_empty() {
        return Ending::Done;
    }
    scan::baseline(session).await;
    let mut triage = Triage::new(session);
    let scans = async {
        scan::run(session).await;
        std::future::pending::<()>().await
    };
    select(pin!(triage.run()), pin!(scans)).await;
    prove::check_broken(session).await;

    // No test is called broken before this has failed to make it pass.
    let mut broken = concluded(session, |found| matches!(found, Conclusion::AlwaysFails { .. }));
    broken.retain(|&test| session.is_judged(test));
    let mut still_broken = scan::look_harder(session, broken).await;
    session.conclusions.borrow_mut().retain(|test, found| match found {
        Conclusion::AlwaysFails { tried, .. } if session.is_judged(*test) => {
            still_broken.remove(test).map(|more| *tried = more).is_some()
        }
        _ => true,
    });
    triage.run().await;

    let mut doubted = concluded(session, Conclusion::may_be_the_forks_doing);
    doubted.retain(|&test| session.is_judged(test));
    if session.forks && scan::forks_disagree(session, doubted).await { Ending::ForksDisagree } else { Ending::Done }
}

fn concluded(session: &Session, is_wanted: impl Fn(&Conclusion) -> bool) -> Vec<TestId> {
    session.conclusions.borrow().iter().filter(|(_, found)| is_wanted(found)).map(|(&test, _)| test).collect()
}

fn announce_outlook(session: &Session) {
    let progress = &session.progress;
    // Two commands, and about as much again to find what they are.
    let each_search = session.suite.start_up * 3 + session.plain_run() / 4;
    let left = progress.scans_left.borrow().values().sum::<Duration>() + each_search * progress.searches.get() as u32;
    if !left.is_zero() {
        let (spent, unexplained) = (progress.spent.get(), progress.unexplained.get());
        session.queue.lab().announce(Event::Outlook { spent, left, jobs: session.options.jobs, unexplained });
    }
}
