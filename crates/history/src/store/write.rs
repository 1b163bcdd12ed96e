//! Recording runs and diagnoses.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use flakelab_reports::identity::key;
use flakelab_reports::{Attempt, Status};
use roaring::RoaringBitmap;

use super::database::{Database, values};
use super::{Store, packed};
use crate::ledger::{Failed, Origin};
use crate::views::Diagnosis;
use crate::{Context, Evidence, Receipt, TestResult, Upload, signature};
use flakelab_common::digest;

const MOST_ERRORS: usize = 20;

impl Store {
    /// All of it or none. A report that was recorded for this run before is left out.
    pub fn record(&self, project: &str, upload: &Upload) -> Result<Receipt> {
        self.with(|database| database.write(|database| record(database, project, upload)))
    }

    pub fn record_diagnoses(&self, project: &str, diagnoses: &[Diagnosis]) -> Result<()> {
        self.with(|database| {
            database.write(|database| {
                let mut tests = Tests::load(database, project)?;
                for diagnosis in diagnoses {
                    let row = values![project, tests.number(&diagnosis.test), diagnosis.by.command.as_str(), serde_json::to_string(diagnosis)?];
                    let sql = "INSERT INTO diagnoses VALUES ($1, $2, $3, $4) ON CONFLICT (project, test, command) DO UPDATE SET diagnosis = $4";
                    database.query(sql, &row)?;
                }
                tests.save(database, project)?;
                revise(database, project, 0).map(drop)
            })
        })
    }
}

fn record(database: &mut Database, project: &str, upload: &Upload) -> Result<Receipt> {
    let context = &upload.context;
    let mut receipt = Receipt::default();
    let mut fresh: Vec<&Evidence> = Vec::new();
    for report in &upload.reports {
        let identity = digest([&report.digest, &context.commit, &context.environment, &context.run_id, &context.shard]);
        let sql = "INSERT INTO reports VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING at";
        let mut is_known = false;
        for identity in
            report.file.iter().map(|file| digest([file, &context.environment, &context.run_id])).chain([identity])
        {
            is_known =
                is_known || database.query(sql, &values![project, identity, context.at.as_millisecond()])?.is_empty();
        }
        if is_known {
            receipt.duplicates += 1;
        } else {
            receipt += Receipt { reports: 1, duplicates: 0, results: report.results.len() };
            fresh.push(report);
        }
    }
    if fresh.is_empty() {
        return Ok(receipt);
    }

    let mut tests = Tests::load(database, project)?;
    let mut parts: BTreeMap<(Option<&str>, usize), Part> = BTreeMap::new();
    for (nth, report) in fresh.iter().enumerate() {
        let numbers: Vec<_> = report.results.iter().map(|result| tests.number(&result.test)).collect();
        let results = || report.results.iter().zip(numbers.iter().copied());
        // In CI, a report that has the tests of another is from another cell of a matrix. Elsewhere it is a repeat.
        let is_known = |(result, test): (&TestResult, u32)| {
            parts.get(&(result.environment.as_deref(), 0)).is_some_and(|part| part.places.contains_key(&test))
        };
        let cell = if !context.run_id.is_empty() && results().any(is_known) { nth } else { 0 };
        results().for_each(|(it, test)| parts.entry((it.environment.as_deref(), cell)).or_default().add(test, it));
    }
    for (test, owners) in &upload.owners {
        let sql = "INSERT INTO owners VALUES ($1, $2, $3) ON CONFLICT (project, test) DO UPDATE SET owners = $3";
        database.query(sql, &values![project, tests.number(test), serde_json::to_string(owners)?])?;
    }
    tests.save(database, project)?;
    let mut errors: Vec<_> = fresh.iter().flat_map(|report| &report.errors).take(MOST_ERRORS).cloned().collect();
    if parts.is_empty() && !errors.is_empty() {
        parts.insert((None, 0), Part::default());
    }
    let commits =
        upload.commits.iter().map(|it| values![project, it.id.as_str(), it.parents.join(" "), it.at.as_millisecond()]);
    database.insert("commits", commits.collect())?;

    // Without an id, the reports that came together are one run.
    let run_id = if context.run_id.is_empty() {
        digest(fresh.iter().map(|report| &report.digest))
    } else {
        context.run_id.clone()
    };
    for ((environment, _), part) in parts {
        let environment = context.environment_with(environment);
        let run_key = digest([&run_id, &context.commit, &environment]);
        let origin =
            Origin { context: Context { environment, ..context.clone() }, errors: std::mem::take(&mut errors) };
        part.save(database, project, &run_key, &origin)?;
    }
    Ok(receipt)
}

/// Marks the project as changed, and returns the last of `new_parts` new ids.
pub(super) fn revise(database: &mut Database, project: &str, new_parts: u32) -> Result<i64> {
    let sql = "INSERT INTO projects VALUES ($1, $3, $2) ON CONFLICT (project)
               DO UPDATE SET revision = $3, last_part = projects.last_part + $2 RETURNING last_part";
    database.query(sql, &values![project, new_parts, new_revision()?])?[0].integer(0)
}

/// Random, so that a backup which is put in the store's place has another.
pub(super) fn new_revision() -> Result<i64> {
    Ok((getrandom::u64()? >> 1 | 1) as i64)
}

struct Tests {
    by_name: HashMap<String, u32>,
    /// Made only when a name is not known as it is written.
    by_key: Option<HashMap<String, u32>>,
    count: u32,
    new: Vec<(u32, String)>,
}

impl Tests {
    fn load(database: &mut Database, project: &str) -> Result<Self> {
        let by_name: HashMap<_, _> = super::read::names(database, project)?.into_iter().zip(0..).collect();
        let count = by_name.values().max().map_or(0, |last| last + 1);
        Ok(Self { by_name, by_key: None, count, new: Vec::new() })
    }

    fn number(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.by_name.get(name) {
            return number;
        }
        let by_key =
            self.by_key.get_or_insert_with(|| self.by_name.iter().map(|(name, &number)| (key(name), number)).collect());
        *by_key.entry(key(name)).or_insert_with(|| {
            self.new.push((self.count, name.into()));
            self.count += 1;
            self.count - 1
        })
    }

    fn save(self, database: &mut Database, project: &str) -> Result<()> {
        database.insert("tests", self.new.into_iter().map(|(number, name)| values![project, number, name]).collect())
    }
}

#[derive(Default)]
struct Part<'a> {
    /// In running order.
    results: Vec<(u32, Vec<&'a Attempt>)>,
    places: HashMap<u32, usize>,
    /// The tests that failed in a repeat.
    stay_failed: RoaringBitmap,
}

impl<'a> Part<'a> {
    fn add(&mut self, test: u32, result: &'a TestResult) {
        let attempts = &result.attempts;
        if result.every_attempt_counts && attempts.iter().any(|attempt| attempt.status == Status::Fail) {
            self.stay_failed.insert(test);
        }
        let place = *self.places.entry(test).or_insert(self.results.len());
        self.results.resize_with(self.results.len().max(place + 1), || (test, Vec::new()));
        self.results[place].1.extend(attempts);
    }

    fn save(self, database: &mut Database, project: &str, run_key: &str, origin: &Origin) -> Result<()> {
        let id = revise(database, project, 1)?;
        let (mut passed, mut skipped) = (RoaringBitmap::new(), RoaringBitmap::new());
        let (mut failed, mut timings, mut details) = (Vec::new(), Vec::new(), Vec::new());
        for (test, attempts) in self.results {
            let with = |status| attempts.iter().filter(move |attempt| attempt.status == status);
            let (failures, passes) = (with(Status::Fail).count() as u32, with(Status::Pass).count() as u32);
            if failures > 0 {
                let millis = with(Status::Fail).fold(0_u32, |sum, attempt| sum.saturating_add(attempt.millis));
                let passed_at_last =
                    attempts.last().is_some_and(|last| last.status == Status::Pass) && !self.stay_failed.contains(test);
                let signature = signature::of_attempts(attempts.iter().copied());
                failed.push(Failed { test, failures, passes, millis, passed_at_last, signature });
            } else {
                if passes > 0 { &mut passed } else { &mut skipped }.insert(test);
            }
            timings.push((test, attempts.last().map_or(0, |last| last.millis)));
            if failures > 0 || attempts.len() > 1 {
                details.push(values![project, test, id, serde_json::to_string(&attempts)?]);
            }
        }
        failed.sort_by_key(|failed| failed.test);
        let shards = database
            .query("SELECT run FROM parts WHERE project = $1 AND run_key = $2 LIMIT 1", &values![project, run_key])?;
        let run = shards.first().map_or(Ok(id), |shard| shard.integer(0))?;
        let (at, sets) = (origin.context.at.as_millisecond(), (packed::pack_set(passed)?, packed::pack_set(skipped)?));
        let row = values![
            project,
            id,
            run,
            run_key,
            at,
            serde_json::to_string(origin)?,
            sets.0,
            sets.1,
            packed::pack_failed(&failed)
        ];
        database.insert("parts", vec![row])?;
        database.insert("timings", vec![values![project, id, packed::pack_timings(&timings)]])?;
        database.insert("attempts", details)
    }
}
