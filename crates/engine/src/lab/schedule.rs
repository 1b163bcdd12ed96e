//! Chooses the next task, and the job for it.

use std::collections::HashMap;
use std::time::Duration;

use flakelab_diagnosis::Cost;

/// How many waiting tasks are looked at for each choice.
const LOOK_AHEAD: usize = 512;

/// What the scheduler has to know about a piece of work.
#[derive(Clone, Default)]
pub struct Task {
    pub is_urgent: bool,
    /// The same for tasks that can use one prepared process. None if it starts a process of its own.
    pub process: Option<u64>,
    /// Most tasks use its process, so every usual job should have one sooner or later.
    pub is_common: bool,
    /// What a job that is not prepared has to do first.
    pub preparing: Cost,
    pub running: Cost,
    pub needs: Needs,
}

/// What a task cannot share.
#[derive(Clone, Default)]
pub struct Needs {
    pub exclusive: bool,
    pub service: bool,
    /// It uses a fixed port or path.
    pub outside: bool,
    /// It waits for its turn at those, test by test.
    pub takes_turns: bool,
    /// What must not run twice at once.
    pub units: Vec<String>,
}

impl Needs {
    fn clash_with(&self, other: &Self) -> bool {
        self.exclusive
            || other.exclusive
            || self.service && other.service
            || self.outside && other.outside && !(self.takes_turns && other.takes_turns)
            || self.units.iter().any(|unit| other.units.contains(unit))
    }
}

pub struct Running<'t> {
    pub job: usize,
    pub task: &'t Task,
    /// With preparing, if the job had to.
    pub cost: Cost,
    pub elapsed: Duration,
}

impl Running<'_> {
    fn left(&self) -> Duration {
        self.cost.total().saturating_sub(self.elapsed)
    }

    /// The share of a core that it uses.
    fn load(&self) -> f64 {
        1.0 - self.cost.idle.div_duration_f64(self.cost.total().max(Duration::from_nanos(1)))
    }
}

pub struct Jobs<'j> {
    /// So many always work. The spare ones join while these mostly wait.
    pub usual: usize,
    pub most: usize,
    pub running: Vec<Running<'j>>,
    /// What it takes before a free job has its copy of the project.
    pub time_to_open: &'j dyn Fn(usize) -> Duration,
}

impl Jobs<'_> {
    /// `waiting` is in the order of priority. Returns one of its keys, and a job.
    pub fn pick<'t, K: Copy>(
        &self,
        waiting: impl Iterator<Item = (K, &'t Task)>,
        is_prepared: impl Fn(usize, K) -> bool,
    ) -> Option<(K, usize)> {
        let load: f64 = self.running.iter().map(Running::load).sum();
        if self.running.len() >= self.usual && load > self.usual as f64 - 0.5 {
            return None;
        }
        let free: Vec<_> = (0..self.most).filter(|&job| self.running.iter().all(|it| it.job != job)).collect();
        let any = *free.iter().min_by_key(|&&job| (self.time_to_open)(job))?;
        let longest_left = self.running.iter().map(Running::left).max().unwrap_or_default();
        // A spare job is no help if the others are done by the time it is ready.
        let may_open = any < self.usual || (self.time_to_open)(any) <= longest_left;
        let (mut blocked, mut backlogs, mut second_best) = (Vec::<&Needs>::new(), HashMap::new(), None);
        for (key, task) in waiting.take(LOOK_AHEAD) {
            let clashes = |needs: &Needs| task.needs.clash_with(needs);
            // It must not keep an earlier task waiting any longer than the running ones do.
            let overtakes = blocked.iter().any(|needs| clashes(needs));
            if self.running.iter().any(|it| clashes(&it.task.needs))
                || overtakes && task.running.total() >= longest_left
            {
                blocked.extend((!overtakes).then_some(&task.needs));
                continue;
            }
            if let Some(&job) = free.iter().find(|&&job| is_prepared(job, key)) {
                return Some((key, job));
            }
            if !may_open || overtakes && (task.preparing + task.running).total() >= longest_left {
                continue;
            }
            let has_it =
                |it: &&Running| task.process.is_some() && it.task.process == task.process || is_prepared(it.job, key);
            let holders: Vec<_> = self.running.iter().filter(has_it).map(Running::left).collect();
            let Some(&soonest) = holders.iter().min() else { return Some((key, any)) };
            let backlog = backlogs.entry(task.process).or_insert(Duration::ZERO);
            let (wait, preparing) = (soonest + *backlog / holders.len() as u32, task.preparing.total());
            *backlog += task.running.total();
            if task.is_urgent && wait > preparing {
                return Some((key, any));
            }
            if task.is_common && any < self.usual || wait > preparing.mul_f64(1.5) {
                second_best.get_or_insert((key, any));
            }
        }
        second_best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(process: u64, busy: u64, idle: u64) -> Task {
        let [busy, idle] = [busy, idle].map(Duration::from_secs);
        let preparing = Cost::of(Duration::from_secs(2), 0);
        Task { process: Some(process), preparing, running: Cost { busy, idle }, ..Task::default() }
    }

    /// Each job has the process of its own number.
    fn pick(running: &[Task], waiting: &[Task]) -> Option<(usize, usize)> {
        let at_work = |(job, task)| Running { job, task, cost: task.running, elapsed: Duration::ZERO };
        let running = running.iter().enumerate().map(at_work).collect();
        let jobs = Jobs { usual: 2, most: 4, running, time_to_open: &|_| Duration::ZERO };
        jobs.pick(waiting.iter().enumerate(), |job, nth| waiting[nth].process == Some(job as u64))
    }

    #[test]
    fn a_task_waits_for_the_job_that_has_its_process_unless_that_takes_too_long() {
        assert_eq!(pick(&[], &[task(1, 1, 0)]), Some((0, 1)));
        assert_eq!(pick(&[task(0, 1, 0)], &[task(0, 1, 0)]), None);
        assert_eq!(pick(&[task(0, 9, 0)], &[task(0, 1, 0)]), Some((0, 1)));
        assert_eq!(pick(&[task(0, 9, 0)], &[task(0, 1, 0), task(7, 1, 0)]), Some((1, 1)));
        assert_eq!(pick(&[task(0, 9, 0)], &[Task { is_urgent: true, ..task(0, 1, 0) }, task(7, 1, 0)]), Some((0, 1)));
    }

    #[test]
    fn spare_jobs_work_only_while_the_others_wait() {
        assert_eq!(pick(&[task(0, 9, 0), task(1, 9, 1)], &[task(7, 1, 0)]), None);
        assert_eq!(pick(&[task(0, 9, 0), task(1, 1, 9)], &[task(7, 1, 0)]), Some((0, 2)));
    }

    #[test]
    fn an_exclusive_task_runs_alone_and_is_overtaken_only_by_what_does_not_delay_it() {
        let exclusive = Task { needs: Needs { exclusive: true, ..Needs::default() }, ..task(0, 1, 0) };
        assert_eq!(pick(std::slice::from_ref(&exclusive), &[task(1, 0, 0)]), None);
        assert_eq!(pick(&[task(0, 5, 0)], &[exclusive.clone(), task(1, 9, 0)]), None);
        assert_eq!(pick(&[task(0, 5, 0)], &[exclusive, task(1, 9, 0), task(1, 3, 0)]), Some((2, 1)));
    }

    #[test]
    fn tasks_with_one_service_or_unit_take_turns() {
        for needs in
            [Needs { service: true, ..Needs::default() }, Needs { units: vec!["a".into()], ..Needs::default() }]
        {
            let needy = Task { needs, ..task(1, 1, 0) };
            assert_eq!(pick(std::slice::from_ref(&needy), &[needy.clone(), task(1, 1, 0)]), Some((1, 1)));
        }
    }
}
