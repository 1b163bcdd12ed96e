//! One machine's share of a hunt or a stress run, and the check that shares belong together.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Suite, Test, TestId};
use flakelab_common::UserError;

const MOST_SHARDS: u32 = 10_000;
/// The order of a function's cases may differ between machines, as when they come from a directory listing. So a
/// function is kept in one shard, unless it has more cases than this.
const MOST_CASES: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// From 1 to `count`.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };

    pub fn new(index: u32, count: u32) -> Option<Self> {
        ((1..=count).contains(&index) && count <= MOST_SHARDS).then_some(Self { index, count })
    }

    /// Its part of `total` things, in one piece.
    pub fn range(self, total: usize) -> Range<usize> {
        let edge = |index: u32| (total * index as usize).div_ceil(self.count as usize);
        edge(self.index - 1)..edge(self.index)
    }

    /// Its part of the suite, in one piece.
    pub fn stretch(self, suite: &Suite) -> Range<TestId> {
        let total = suite.tests.len();
        let Range { start, end } = self.range(total);
        // In one process, a baseline runs every earlier test too, with nothing beside it. So later shards get less.
        let later = |edge: usize| {
            edge + if suite.capabilities.isolates_units { 0 } else { edge * (total - edge) / (4 * total).max(1) }
        };
        let [start, end] = [start, end].map(later).map(|edge| {
            let is_alike = |test: &&Test| edge > 0 && test.function() == suite.tests[edge - 1].function();
            let before = suite.tests[..edge].iter().rev().take_while(is_alike).take(MOST_CASES + 1).count();
            let after = suite.tests[edge..].iter().take_while(is_alike).take(MOST_CASES + 1).count();
            if before + after > MOST_CASES { edge } else { edge + after }
        });
        start..end
    }

    /// Its part of `items`, dealt in the order of a key that every machine agrees on. They keep their own order.
    pub fn deal_by<T, K: Ord>(self, items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().enumerate().collect();
        items.sort_by_cached_key(|(_, item)| key(item));
        let own: BTreeMap<_, _> =
            items.into_iter().skip(self.index as usize - 1).step_by(self.count as usize).collect();
        own.into_values().collect()
    }
}

/// What has to be the same on two machines for their stretches of the suite to fit together.
pub fn layout(suite: &Suite) -> impl Iterator<Item = &str> {
    let functions = suite.tests.chunk_by(|one, other| one.function() == other.function());
    functions.flat_map(|cases| cases.iter().map(|it| if cases.len() > MOST_CASES { &it.name } else { it.function() }))
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shard = |(index, count): (&str, &str)| Self::new(index.trim().parse().ok()?, count.trim().parse().ok()?);
        let expected = || format!("expected K/N, such as 1/4, with K from 1 to N and N at most {MOST_SHARDS}");
        text.split_once('/').and_then(shard).ok_or_else(expected)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// What a shard's report says about itself. All but the index is the same in every shard of one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    #[serde(flatten)]
    pub shard: Shard,
    pub version: String,
    /// A digest of the project's files.
    pub code: String,
    /// A digest of the options and of the tests that they select.
    pub selection: String,
}

/// One shard's report, and where it came from.
pub struct Part<R> {
    pub source: String,
    pub label: Label,
    pub seed: u64,
    pub report: R,
}

/// Puts the parts in order, and returns the numbers of the shards that are missing.
pub fn line_up<R>(parts: &mut [Part<R>]) -> Result<Vec<u32>, UserError> {
    parts.sort_by_key(|part| part.label.shard.index);
    for (one, other) in parts.iter().zip(parts.iter().skip(1)) {
        let (a, b) = (&one.label, &other.label);
        let differences = [
            (a.shard.count != b.shard.count, format!("are shards {} and {}", a.shard, b.shard)),
            (a.version != b.version, format!("come from flakelab {} and {}", a.version, b.version)),
            (a.code != b.code, "ran on different code".into()),
            (a.selection != b.selection, "had different options or tests".into()),
            (one.seed != other.seed, format!("had the seeds {} and {}", one.seed, other.seed)),
        ];
        let (problem, next_step) = match differences.into_iter().find(|(differs, _)| *differs) {
            Some((_, problem)) => (problem, "Run every shard on one commit, with the same command but for K."),
            None if a.shard == b.shard => (format!("are both shard {}", a.shard), "Give each shard's report once."),
            None => continue,
        };
        return Err(UserError::new(format!("{} and {} {problem}", one.source, other.source), next_step));
    }
    let count = parts.first().map_or(0, |part| part.label.shard.count);
    Ok((1..=count).filter(|index| parts.binary_search_by_key(index, |part| part.label.shard.index).is_err()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_everything_once() {
        for (total, count) in (0..30).flat_map(|total| (1..8).map(move |count| (total, count))) {
            let (all, shards): (Vec<_>, _) = ((0..total).collect(), (1..=count).map(|index| Shard { index, count }));
            assert_eq!(shards.clone().flat_map(|shard| shard.range(total)).collect::<Vec<_>>(), all);
            let mut dealt: Vec<_> = shards.flat_map(|shard| shard.deal_by(all.clone(), |&item| item % 3)).collect();
            dealt.sort_unstable();
            assert_eq!(dealt, all);
        }
    }

    #[test]
    fn only_a_function_with_many_cases_is_cut() {
        let stretches = |cases: [usize; 2]| {
            let case = |function, nth| Test {
                name: format!("f{function} {nth}"),
                parts: crate::Parts { ends: vec![2], title: 0 },
                ..Test::default()
            };
            let tests = (0..2).flat_map(|function| (0..cases[function]).map(move |nth| case(function, nth))).collect();
            let mut suite = Suite { tests, ..Suite::default() };
            suite.capabilities.isolates_units = true;
            [1, 2].map(|index| Shard { index, count: 2 }.stretch(&suite))
        };
        assert_eq!(stretches([50, 10]), [0..50, 50..60]);
        assert_eq!(stretches([51, 9]), [0..30, 30..60]);
    }

    #[test]
    fn later_shards_get_less_where_their_baselines_are_longer() {
        let tests = (0..64).map(|nth| Test { name: format!("f{nth}"), ..Test::default() }).collect();
        let suite = Suite { tests, ..Suite::default() };
        assert_eq!(
            [1, 2, 3, 4].map(|index| Shard { index, count: 4 }.stretch(&suite)),
            [0..19, 19..36, 36..51, 51..64]
        );
    }

    #[test]
    fn only_k_of_n_is_a_shard() {
        assert_eq!(" 2 / 4".parse(), Ok(Shard { index: 2, count: 4 }));
        for text in ["0/4", "5/4", "1/0", "2", "-1/4", "1/4/5", "1/99999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
