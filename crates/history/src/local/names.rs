//! Finds the test that someone means.

use flakelab_common::UserError;
use flakelab_reports::identity::key;

pub fn is_whole_id(query: &str) -> bool {
    query.split_once("::").is_some_and(|(place, name)| !place.is_empty() && !name.is_empty())
}

/// The ids that fit `query` best: the same test, else those that end with it, else those that hold it.
pub fn matching(ids: &[String], query: &str) -> Vec<usize> {
    let query = query.trim().trim_start_matches("./");
    let wanted = key(query);
    let ends = |id: &str, end: &str| id.strip_suffix(end).is_some_and(|rest| rest.ends_with([':', '/', '.', ' ']));
    // A whole id may name a class, but never a test whose name merely starts like it.
    let part = if is_whole_id(query) { format!("{query}::") } else { query.into() };
    let ways: [&dyn Fn(&str) -> bool; 5] = [
        &|id| id == query,
        &|id| key(id) == wanted,
        &|id| ends(id, query) || ends(&key(id), &wanted),
        &|id| ends(id.split('[').next().unwrap_or(id), query),
        &|id| !query.is_empty() && id.contains(&part),
    ];
    let by = |fits: &dyn Fn(&str) -> bool| (0..ids.len()).filter(|&place| fits(&ids[place])).collect::<Vec<_>>();
    ways.into_iter().map(by).find(|found| !found.is_empty()).unwrap_or_default()
}

pub fn find(ids: &[String], query: &str) -> Result<usize, UserError> {
    match &matching(ids, query)[..] {
        [only] => Ok(*only),
        [] => Err(UserError::new(
            format!("no recorded test matches {query}"),
            "Give the whole id. flakelab rank --all lists the tests.",
        )),
        several => {
            let some: String = several.iter().take(5).map(|&place| format!("\n  {}", ids[place])).collect();
            Err(UserError::new(
                format!("{query} matches {} tests, among them:{some}", several.len()),
                "Give the whole id.",
            ))
        }
    }
}

/// The id that an entry for `query` gets: that of one test, or of the function whose cases all fit.
pub fn for_quarantine(ids: &[String], query: &str) -> Result<String, UserError> {
    let matches = matching(ids, query);
    let function = |&test: &usize| ids[test].split('[').next().unwrap_or_default();
    Ok(match &matches[..] {
        // The history may be in CI while the quarantine is edited here.
        [] if is_whole_id(query) => query.trim().into(),
        [first, ..]
            if !query.contains('[')
                && matches.iter().all(|test| function(test) == function(first))
                && function(first).contains(".py::") =>
        {
            function(first).into()
        }
        _ => ids[find(ids, query)?].clone(),
    })
}
