//! Shares a batch of tasks among the jobs.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

/// What the scheduler has to know about a task.
#[derive(Clone, Default)]
pub struct Task {
    /// The jobs that could start on it at once.
    pub prepared: Vec<usize>,
    /// Whether it is better to wait for one of those than to prepare another job.
    pub should_wait: bool,
    /// Tasks with this set run one after another, all in one job.
    pub is_serial: bool,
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

/// Calls `perform(job, task)` for every task, on up to `jobs` threads. Returns the results in the tasks' order.
pub fn share<T: Send>(tasks: &[Task], jobs: usize, perform: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
    let serial_job =
        tasks.iter().find(|task| task.is_serial).and_then(|task| task.prepared.first()).copied().unwrap_or(0);
    let may_take = |job: usize, task: &Task| match task {
        Task { is_serial: true, .. } => job == serial_job,
        Task { should_wait: true, prepared, .. } => prepared.is_empty() || prepared.contains(&job),
        _ => true,
    };
    let mut crew: Vec<usize> = (0..jobs).collect();
    let is_needed = |job: usize| {
        tasks.iter().any(|task| task.is_serial && job == serial_job || task.prepared.first() == Some(&job))
    };
    crew.sort_by_key(|&job| !is_needed(job));
    crew.truncate(tasks.len().max(crew.iter().filter(|&&job| is_needed(job)).count()));
    crew.retain(|&job| tasks.iter().any(|task| may_take(job, task)));
    if let [task] = tasks {
        return vec![perform(task.prepared.first().copied().unwrap_or(0), 0)];
    }

    let waiting = Mutex::new((0..tasks.len()).collect::<VecDeque<_>>());
    let take = |job: usize| {
        let mut waiting = waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let allowed = || waiting.iter().enumerate().filter(|&(_, &task)| may_take(job, &tasks[task]));
        // Work that no other job is better placed to do comes first.
        let own = allowed().find(|&(_, &task)| tasks[task].prepared.is_empty() || tasks[task].prepared.contains(&job));
        let (place, _) = own.or_else(|| allowed().next())?;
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
        let task =
            |prepared: &[usize], should_wait, is_serial| Task { prepared: prepared.into(), should_wait, is_serial };
        let tasks = [task(&[3], true, false), task(&[], true, true), task(&[2], true, false), task(&[1], false, true)];
        assert_eq!(share(&tasks, 4, |job, task| (task, job)), [(0, 3), (1, 0), (2, 2), (3, 0)]);
        assert_eq!(share(&tasks[..1], 4, |job, _| job), [3]);
        assert_eq!(share(&vec![Task::default(); 100], 3, |_, task| task), (0..100).collect::<Vec<_>>());
    }
}
