//! The [`Lab`] that runs real tests. It lives on the caller's thread, and gives each piece of work a thread and a job.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use anyhow::Result;
use flakelab_diagnosis::verify::Checks;
use flakelab_diagnosis::{
    Answer, Conditions, Cost, Event, Lab, Priority, Stop, TestId, Ticket, TimeoutPolicy, Trial, URGENT, Work,
};

use super::Engine;
use super::backstop::Backstop;
use super::journal::{Journal, Question};
use super::schedule::{Jobs, Running, Task};

type Report = (usize, std::thread::Result<Result<Answer>>);

pub struct WorkQueue<'a> {
    pub engine: &'a Engine<'a>,
    start: &'a dyn Fn(usize, Work),
    reports: Receiver<Report>,
    tickets: Ticket,
    waiting: BTreeMap<(Priority, Ticket), Entry>,
    /// By job.
    running: BTreeMap<usize, Started>,
    answered: VecDeque<(Ticket, Answer)>,
    /// The processes to start during the first run of the suite, each with its job.
    to_warm_up: VecDeque<(usize, Conditions)>,
    journal: Journal,
    backstop: Backstop,
    tests_run: usize,
    stop: Option<Stop>,
    error: Option<anyhow::Error>,
}

struct Entry {
    /// None if no one waits for the answer.
    question: Option<Question>,
    work: Work,
    task: Task,
}

struct Started {
    entry: Entry,
    cost: Cost,
    at: Instant,
}

impl Engine<'_> {
    /// Lends `work` a queue. Returns its result, and why the queue stopped if it did.
    pub fn serve<T>(&self, work: impl FnOnce(&mut WorkQueue) -> Result<T>) -> Result<(T, Option<Stop>)> {
        let (sender, reports) = channel();
        std::thread::scope(|scope| {
            let start = |job: usize, work: Work| {
                let sender = sender.clone();
                scope.spawn(move || {
                    sender.send((job, catch_unwind(AssertUnwindSafe(|| self.answer(job, &work))))).is_ok()
                });
            };
            let (tickets, waiting, running, answered, to_warm_up, journal, backstop, tests_run, stop, error) =
                Default::default();
            let mut queue = WorkQueue {
                engine: self,
                start: &start,
                reports,
                tickets,
                waiting,
                running,
                answered,
                to_warm_up,
                journal,
                backstop,
                tests_run,
                stop,
                error,
            };
            let result = work(&mut queue);
            // What is still running is of no use, but must not be cut off from tidying up outside its copy.
            if queue.running.values().all(|it| !it.entry.task.needs.service && !it.entry.task.needs.outside) {
                self.workspace.halt.abandon();
            }
            queue.error.map_or(result, Err).map(|result| (result, queue.stop))
        })
    }
}

impl WorkQueue<'_> {
    /// From now on, asks the journal before it runs anything, and tells it afterwards.
    pub fn keep(&mut self, journal: Journal) {
        self.journal = journal;
    }

    fn may_go_on(&mut self) -> bool {
        let (halt, suite) = (&self.engine.workspace.halt, self.engine.suite);
        let is_spent =
            self.engine.limits.max_runs.is_some_and(|runs| self.tests_run as f64 >= runs * suite.tests.len() as f64);
        if halt.is_interrupted() {
            self.stop = Some(Stop::Interrupted);
        } else if halt.is_due() || is_spent && !self.waiting.is_empty() {
            self.stop.get_or_insert(Stop::BudgetSpent);
        }
        self.stop.is_none()
    }

    fn fail(&mut self, error: anyhow::Error) {
        self.error.get_or_insert(error);
        self.stop.get_or_insert(Stop::Broken);
    }

    fn recall(&mut self) -> Option<(Ticket, Answer)> {
        let (question, answer): (_, Answer) = self.journal.take(self.waiting.values().filter_map(|it| it.question))?;
        let (_, entry) = self.waiting.extract_if(.., |key, _| key.1 == question.ticket).next()?;
        self.engine.stats.learn(entry.work.trial(), &answer.run);
        self.to_warm_up.clear();
        Some((question.ticket, answer))
    }

    fn start_all(&mut self) {
        let engine = self.engine;
        if self.running.is_empty() {
            // What has changed between trials was not their doing.
            engine.workspace.edits();
        }
        while self.may_go_on() {
            let running = self.running.iter().map(|(&job, it)| Running {
                job,
                task: &it.entry.task,
                cost: it.cost,
                elapsed: it.at.elapsed(),
            });
            let (usual, most) = (engine.workspace.jobs(), engine.most_jobs());
            let jobs = Jobs {
                usual,
                most,
                running: running.collect(),
                time_to_open: &|job| engine.workspace.time_to_open(job),
            };
            let picked = jobs.pick(self.waiting.iter().map(|(key, it)| (key, &it.task)), |job, key| {
                self.is_prepared(job, &self.waiting[key])
            });
            let Some((entry, job)) =
                picked.map(|(&key, job)| (key, job)).and_then(|(key, job)| Some((self.waiting.remove(&key)?, job)))
            else {
                return self.warm_up();
            };
            self.tests_run += entry.work.trial().involved().count();
            self.start_on(job, entry);
        }
        self.waiting.clear();
    }

    fn is_prepared(&self, job: usize, entry: &Entry) -> bool {
        entry.task.process.is_some() && self.engine.runner.is_prepared(job, entry.work.trial())
    }

    fn start_on(&mut self, job: usize, entry: Entry) {
        let Task { preparing, running, .. } = entry.task;
        let cost = if self.is_prepared(job, &entry) { running } else { preparing + running };
        (self.start)(job, entry.work.clone());
        self.running.insert(job, Started { entry, cost, at: Instant::now() });
    }

    /// No other test may run beside the first run of the suite, but the other jobs can get ready meanwhile.
    fn warm_up(&mut self) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        while self.running.values().any(|it| it.entry.work.trial().timeout == TimeoutPolicy::First)
            && self.running.len() < cores.max(2)
            && let Some(place) = self.to_warm_up.iter().position(|(job, _)| !self.running.contains_key(job))
            && let Some((job, conditions)) = self.to_warm_up.remove(place)
        {
            let work = Work::Trial(Trial { conditions, ..Trial::default() });
            self.start_on(job, Entry { question: None, task: self.engine.task(&work, false), work });
        }
    }

    /// Waits for one running piece of work. Returns it if it ran tests.
    fn receive(&mut self) -> Option<(Entry, Answer)> {
        let (job, answer) = self.reports.recv().ok()?;
        let (entry, answer) = (self.running.remove(&job)?.entry, answer.unwrap_or_else(|panic| resume_unwind(panic)));
        // The trial that needs a process meets any error in starting it again.
        entry.work.trial().tests.first()?;
        let answer = match answer {
            _ if self.engine.workspace.halt.is_due() => {
                self.may_go_on();
                answer.unwrap_or_default()
            }
            Ok(answer) => {
                entry.question.inspect(|&question| self.journal.record(question, &answer));
                answer
            }
            Err(error) => {
                self.fail(error);
                Answer::default()
            }
        };
        self.engine.stats.learn(entry.work.trial(), &answer.run);
        Some((entry, answer))
    }

    fn finish_one(&mut self) {
        let mut finished = Vec::from_iter(self.receive());
        let edits = self.backstop.news(self.engine.workspace);
        if !edits.is_empty() {
            while !self.running.is_empty() {
                finished.extend(self.receive());
            }
            let runs: Vec<_> = finished.iter().map(|(entry, answer)| (entry.work.trial(), &answer.run)).collect();
            self.backstop.check(self.engine, &edits, &runs).unwrap_or_else(|error| self.fail(error));
        }
        self.answered.extend(finished.into_iter().filter_map(|(entry, answer)| Some((entry.question?.ticket, answer))));
    }
}

impl Lab for WorkQueue<'_> {
    fn submit(&mut self, work: Work, priority: Priority) -> Ticket {
        self.tickets += 1;
        let question = Some(Question::new(self.tickets, &work));
        let work =
            if let Work::Trial(trial) = &work { Work::Trial(self.engine.with_early_fixtures(trial)) } else { work };
        let task = self.engine.task(&work, priority == URGENT);
        self.waiting.insert((priority, self.tickets), Entry { question, work, task });
        self.tickets
    }

    fn withdraw(&mut self, ticket: Ticket) {
        self.waiting.retain(|key, _| key.1 != ticket);
    }

    fn next_answer(&mut self) -> Option<(Ticket, Answer)> {
        loop {
            if let Some(answer) = self.answered.pop_front().or_else(|| self.recall()) {
                return Some(answer);
            }
            self.start_all();
            self.running.values().find(|it| it.entry.question.is_some() || !self.waiting.is_empty())?;
            self.finish_one();
        }
    }

    fn stopped(&self) -> Option<Stop> {
        self.stop
    }

    fn expect(&mut self, conditions: Vec<Conditions>) {
        // The first job has the process that listed the tests, so the first run goes there.
        let (engine, others) = (self.engine, 1..self.engine.workspace.jobs());
        if engine.suite.capabilities.forks && engine.limits.reset.is_none() {
            let mut pinned = others.clone().map(|job| (job, Conditions::default()));
            let first = pinned.next();
            self.to_warm_up = first.into_iter().chain(others.cycle().zip(conditions)).chain(pinned).collect();
        }
    }

    fn leftovers(&self, resources: &[String]) -> Vec<String> {
        self.engine.leftovers(resources)
    }

    fn checks(&self, test: TestId) -> Option<Checks> {
        self.engine.checks(test)
    }

    fn line_with(&self, test: TestId, word: &str) -> Option<String> {
        self.engine.line_with(test, word)
    }

    fn announce(&mut self, event: Event) {
        self.engine.progress.event(event);
    }
}
