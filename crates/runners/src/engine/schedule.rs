//! Shares a batch of tasks among the jobs.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Add, RangeInclusive};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// Time on a core, and time spent waiting.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub busy: Duration,
    pub idle: Duration,
}

impl Cost {
    pub fn of(total: Duration, idle_milliseconds: u32) -> Self {
        let idle = total.min(Duration::from_millis(idle_milliseconds.into()));
        Self { busy: total - idle, idle }
    }

    pub fn total(self) -> Duration {
        self.busy + self.idle
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { busy: self.busy + other.busy, idle: self.idle + other.idle }
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// What the scheduler has to know about a task.
#[derive(Clone, Default)]
pub struct Task {
    /// The jobs that could start on it at once.
    pub prepared: Vec<usize>,
    /// Whether it is better to wait for one of those than to prepare another job.
    pub should_wait: bool,
    /// Tasks with this set run one after another, all in one job.
    pub is_serial: bool,
    /// What a job that is not prepared has to do first.
    pub preparing: Cost,
    pub running: Cost,
}

/// How many jobs finish the tasks soonest. That is one for each core, unless the tasks spend their time waiting.
pub fn width(tasks: &[Task], jobs: RangeInclusive<usize>, time_to_open: impl Fn(usize) -> Duration) -> usize {
    let cores = *jobs.start();
    let shared = || tasks.iter().filter(|task| !task.is_serial);
    let work: Cost =
        shared().map(|it| if it.prepared.is_empty() { it.preparing + it.running } else { it.running }).sum();
    let (count, crowd) = (shared().count(), work.total().div_duration_f64(work.busy) * cores as f64);
    let to_join = |job: usize| {
        let lacks = shared().filter(|task| !task.prepared.is_empty() && !task.prepared.contains(&job));
        time_to_open(job) + lacks.map(|task| task.preparing.total()).max().unwrap_or_default()
    };
    let time = |&width: &usize| {
        let joining: Duration = (cores..width).map(to_join).sum();
        joining / cores as u32 + work.idle.mul_f64(count.div_ceil(width) as f64 / count as f64)
    };
    // With many more, tests would wait for a core, and the time limits would no longer fit.
    let most = count.min(*jobs.end()).min((crowd * 1.25) as usize);
    (cores..=most).min_by_key(time).unwrap_or(cores)
}

/// Where many tasks need one preparation that no job has yet, gives each such kind to as few jobs as keep all busy.
pub fn divide<K: PartialEq>(tasks: &mut [Task], jobs: usize, kind_of: impl Fn(usize) -> K) {
    let mut kinds: Vec<(K, Vec<usize>)> = Vec::new();
    for task in (0..tasks.len()).filter(|&task| tasks[task].should_wait && tasks[task].prepared.is_empty()) {
        let kind = kind_of(task);
        match kinds.iter_mut().rfind(|(known, _)| *known == kind) {
            Some((_, alike)) => alike.push(task),
            None => kinds.push((kind, vec![task])),
        }
    }
    kinds.retain(|(_, alike)| alike.len() > 4);
    let shares = kinds.len().min(jobs);
    for (nth, (_, alike)) in kinds.iter().enumerate().filter(|_| shares > 1) {
        alike.iter().for_each(|&task| tasks[task].prepared = (nth % shares..jobs).step_by(shares).collect());
    }
}

/// Calls `perform(job, task)` for every task, on `width` threads and on those of the jobs that tasks wait for.
/// Returns the results in the tasks' order.
pub fn share<T: Send>(tasks: &[Task], width: usize, perform: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
    let serial_job =
        tasks.iter().find(|task| task.is_serial).and_then(|task| task.prepared.first()).copied().unwrap_or(0);
    let may_take = |job: usize, task: &Task| match task {
        Task { is_serial: true, .. } => job == serial_job,
        Task { should_wait: true, prepared, .. } => prepared.is_empty() || prepared.contains(&job),
        _ => true,
    };
    if let [task] = tasks {
        return vec![perform(task.prepared.first().copied().unwrap_or(0), 0)];
    }
    let best_placed = |task: &Task| if task.is_serial { Some(serial_job) } else { task.prepared.first().copied() };
    let mut crew: BTreeSet<usize> = tasks.iter().filter_map(best_placed).collect();
    let may_help = |&job: &usize| tasks.iter().any(|task| may_take(job, task));
    let (able, others): (Vec<_>, Vec<_>) = (0..width).partition(may_help);
    for job in able.into_iter().chain(others) {
        crew.extend((crew.len() < tasks.len()).then_some(job));
    }

    let waiting = Mutex::new((0..tasks.len()).collect::<VecDeque<_>>());
    let take = |job: usize| {
        let mut waiting = waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let allowed = || waiting.iter().enumerate().filter(|&(_, &task)| may_take(job, &tasks[task]));
        // Work that no other job is better placed to do comes first.
        let own = allowed().find(|&(_, &task)| tasks[task].prepared.is_empty() || tasks[task].prepared.contains(&job));
        // Waiting for the prepared jobs stops paying once they have a long queue.
        let worth_preparing = || {
            let shared = || waiting.iter().enumerate().filter(|&(_, &task)| !tasks[task].is_serial);
            let queue: Duration = shared().map(|(_, &task)| tasks[task].running.total()).sum();
            shared().next_back().filter(|&(_, &task)| queue > tasks[task].preparing.total() * 2)
        };
        let (place, _) = own.or_else(|| allowed().next()).or_else(worth_preparing)?;
        waiting.remove(place)
    };
    let work = |job: usize| std::iter::from_fn(|| take(job)).map(|task| (task, perform(job, task))).collect::<Vec<_>>();
    let mut results: Vec<(usize, T)> = std::thread::scope(|scope| {
        let threads: Vec<_> = crew.iter().map(|&job| scope.spawn(move || work(job))).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|&(task, _)| task);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_and_only_where_it_may() {
        let task = |prepared: &[usize], should_wait, is_serial| Task {
            prepared: prepared.into(),
            should_wait,
            is_serial,
            ..Task::default()
        };
        let tasks = [task(&[3], true, false), task(&[], true, true), task(&[2], true, false), task(&[1], false, true)];
        assert_eq!(share(&tasks, 4, |job, task| (task, job)), [(0, 3), (1, 0), (2, 2), (3, 0)]);
        assert_eq!(share(&tasks[..1], 4, |job, _| job), [3]);
        assert_eq!(share(&vec![Task::default(); 100], 3, |_, task| task), (0..100).collect::<Vec<_>>());
    }

    #[test]
    fn jobs_are_added_only_for_waiting_that_outlasts_getting_them_ready() {
        let second = Duration::from_secs(1);
        let width_for = |idle_milliseconds, prepared: &[usize], is_serial| {
            let (preparing, running) = (Cost::of(second * 4, 0), Cost::of(second * 10, idle_milliseconds));
            let task = Task { prepared: prepared.into(), should_wait: false, is_serial, preparing, running };
            width(&vec![task; 8], 2..=12, |_| second / 10)
        };
        assert_eq!(width_for(100, &[], false), 2);
        assert_eq!(width_for(10_000, &[], false), 8);
        assert_eq!(width_for(10_000, &[], true), 2);
        assert_eq!(width_for(6_000, &[0, 1], false), 4);
    }
}
