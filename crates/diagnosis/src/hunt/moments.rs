//! The moments at which date logic tends to break.

use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

/// The next few awkward moments, the most telling first. Each is awkward in several ways, to save trials.
pub fn awkward(now: &ZonedDateTime) -> Vec<Timestamp> {
    let local = now.time_zone();
    let moment = |is_day: fn(Date) -> bool, hour, minute, zone: &TimeZone| {
        let day = now.date().series(1.day()).skip(1).find(|&day| is_day(day))?;
        Some(day.at(hour, minute, 0, 0).to_zoned_datetime(zone.clone()).ok()?.timestamp())
    };
    [
        // The months on both sides of these are shorter.
        moment(
            |day| day.day() == 31 && matches!(day.month(), 3 | 5 | 10) && day.weekday() == Weekday::Sunday,
            23,
            59,
            local,
        ),
        moment(|day| (day.month(), day.day()) == (2, 29), 12, 0, local),
        moment(|day| (day.month(), day.day()) == (12, 31), 23, 59, &TimeZone::UTC),
        // Still in the last ISO week of the old year.
        moment(|day| day.day_of_year() == 1 && day.weekday() == Weekday::Saturday, 0, 0, local),
        moment(|day| (day.month(), day.day()) == (3, 1) && day.in_leap_year(), 0, 0, &TimeZone::UTC),
        moment(|day| day.day() == 13 && day.weekday() == Weekday::Friday, 17, 30, local),
        moment(|day| day.day() == 1 && day.weekday() == Weekday::Monday, 6, 0, local),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// An ordinary Tuesday noon soon after `moment`. A test that fails then too is broken by the move, or by a date
/// that has passed, and not by the kind of day.
pub fn placebo(moment: Timestamp) -> Timestamp {
    let is_ordinary = |day: &Date| {
        day.weekday() == Weekday::Tuesday && (10..=20).contains(&day.day()) && (4..=9).contains(&day.month())
    };
    let day = moment.to_zoned_datetime(TimeZone::UTC).date().series(1.day()).skip(1).find(is_ordinary);
    day.and_then(|day| day.at(12, 20, 0, 0).to_zoned_datetime(TimeZone::UTC).ok())
        .map_or(moment, |noon| noon.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_lie_ahead_and_placebos_after_them() {
        let now: ZonedDateTime = "2025-06-01T09:00[UTC]".parse().unwrap();
        let moments: Vec<_> = awkward(&now).iter().map(Timestamp::to_string).collect();
        assert_eq!(
            moments[..4],
            ["2026-05-31T23:59:00Z", "2028-02-29T12:00:00Z", "2025-12-31T23:59:00Z", "2028-01-01T00:00:00Z"]
        );
        assert_eq!(placebo(awkward(&now)[1]).to_string(), "2028-04-11T12:20:00Z");
    }
}
