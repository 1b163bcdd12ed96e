//! Moves the clocks. All times are in nanoseconds.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::listener::{Event, notify};

pub const SECOND: i64 = 1_000_000_000;
pub const REALTIME: c_int = 0;
pub const MONOTONIC: c_int = 1;
const REALTIME_COARSE: c_int = 5;
/// How far short of a boundary the clock starts, and for how long it may be kept from reaching it.
const RUN_UP: i64 = SECOND / 5;
const LONGEST_HOLD: i64 = 2 * SECOND;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Timespec {
    seconds: i64,
    nanoseconds: i64,
}

impl Timespec {
    pub fn total(self) -> i64 {
        self.seconds.saturating_mul(SECOND).saturating_add(self.nanoseconds)
    }

    pub fn of(total: i64) -> Self {
        Self { seconds: total.div_euclid(SECOND), nanoseconds: total.rem_euclid(SECOND) }
    }
}

static READS: AtomicI64 = AtomicI64::new(0);
static MOMENT: LazyLock<Option<i64>> =
    LazyLock::new(|| std::env::var("FLAKELAB_MOMENT").ok()?.parse::<i64>().ok()?.checked_mul(SECOND));
/// Of the time of day: for the whole process, and on top of that for one test.
static SHIFT: LazyLock<AtomicI64> = LazyLock::new(|| MOMENT.map_or(0, |moment| moment - real(REALTIME)).into());
static TESTS_SHIFT: AtomicI64 = AtomicI64::new(0);
/// Of every clock.
static SKIPPED: AtomicI64 = AtomicI64::new(0);
/// The time of day stays below the first until the real clock reaches the second.
static CEILING: AtomicI64 = AtomicI64::new(0);
static CEILING_ENDS: AtomicI64 = AtomicI64::new(0);

pub fn real(clock: c_int) -> i64 {
    let mut now = Timespec::default();
    unsafe { real!("clock_gettime", fn(c_int, *mut Timespec) -> c_int)(clock, &mut now) };
    now.total()
}

/// How far ahead of the kernel's this clock is.
pub fn lead(clock: c_int) -> i64 {
    match clock {
        REALTIME | REALTIME_COARSE => SHIFT.load(Relaxed) + TESTS_SHIFT.load(Relaxed) + SKIPPED.load(Relaxed),
        MONOTONIC => SKIPPED.load(Relaxed),
        _ => 0,
    }
}

fn read(clock: c_int, real: i64) -> i64 {
    if matches!(clock, REALTIME | REALTIME_COARSE) {
        READS.fetch_add(1, Relaxed);
        notify(Event::TimeOfDay);
        if real < CEILING_ENDS.load(Relaxed) {
            // It creeps on, so that no two reads are equal.
            let ceiling = CEILING.fetch_add(1_000, Relaxed);
            TESTS_SHIFT.fetch_sub((real + lead(clock) - ceiling).max(0), Relaxed);
        }
    }
    real + lead(clock)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int {
    unsafe {
        let status = real!("clock_gettime", fn(c_int, *mut Timespec) -> c_int)(clock, time);
        if status == 0 {
            *time = Timespec::of(read(clock, (*time).total()));
        }
        status
    }
}

/// A `timeval` is a `timespec` in microseconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gettimeofday(time: *mut Timespec, zone: *mut c_void) -> c_int {
    unsafe {
        let status = real!("gettimeofday", fn(*mut Timespec, *mut c_void) -> c_int)(time, zone);
        if let Some(time) = time.as_mut() {
            *time = Timespec::of(read(REALTIME, real(REALTIME)));
            time.nanoseconds /= 1_000;
        }
        status
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn time(out: *mut i64) -> i64 {
    let now = read(REALTIME, real(REALTIME)).div_euclid(SECOND);
    if let Some(out) = unsafe { out.as_mut() } {
        *out = now;
    }
    now
}

#[unsafe(no_mangle)]
pub extern "C" fn flakelab_clock_reads() -> i64 {
    READS.load(Relaxed)
}

/// Undoes what was done for one test, and winds the clock back before it leaves the minute that it was set to.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_reset_clock() {
    [&TESTS_SHIFT, &SKIPPED, &CEILING_ENDS].iter().for_each(|it| it.store(0, Relaxed));
    if let Some(moment) = *MOMENT
        && real(REALTIME) + SHIFT.load(Relaxed) > moment + 45 * SECOND
    {
        SHIFT.store(moment + 25 * SECOND - real(REALTIME), Relaxed);
    }
}

/// As if the whole process had stood still this long.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_skip(time: i64) {
    SKIPPED.fetch_add(time, Relaxed);
}

/// Sets the time of day to just before `boundary`, and keeps it there.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_approach(boundary: i64) {
    let now = real(REALTIME);
    TESTS_SHIFT.fetch_add(boundary - RUN_UP - now - lead(REALTIME), Relaxed);
    CEILING.store(boundary - RUN_UP / 10, Relaxed);
    CEILING_ENDS.store(now + LONGEST_HOLD, Relaxed);
}

/// Lets it go on from there.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_reach(boundary: i64) {
    CEILING_ENDS.store(0, Relaxed);
    TESTS_SHIFT.fetch_add((boundary - real(REALTIME) - lead(REALTIME)).max(0), Relaxed);
}
