//! Moves the clock and counts its reads. Python asks for counts through made-up clock ids.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::connections::{CONNECTIONS, SENDS};

/// `timespec` or `timeval`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Time {
    seconds: i64,
    fraction: i64,
}

const REALTIME: c_int = 0;
const REALTIME_COARSE: c_int = 5;
const COUNT_CLOCK_READS: c_int = 0x464c_0001;
const COUNT_CONNECTIONS: c_int = 0x464c_0002;
const COUNT_SENDS: c_int = 0x464c_0004;
const STAY_NEAR_THE_MOMENT: c_int = 0x464c_0003;

static CLOCK_READS: AtomicI64 = AtomicI64::new(0);
static MOMENT: LazyLock<Option<i64>> = LazyLock::new(|| std::env::var("FLAKELAB_MOMENT").ok()?.parse().ok());
static SHIFT: LazyLock<AtomicI64> = LazyLock::new(|| MOMENT.map_or(0, |moment| moment - real_seconds()).into());

fn real_seconds() -> i64 {
    let mut now = Time::default();
    unsafe { real!("clock_gettime", fn(c_int, *mut Time) -> c_int)(REALTIME, &mut now) };
    now.seconds
}

fn shift_for_a_read() -> i64 {
    CLOCK_READS.fetch_add(1, Relaxed);
    SHIFT.load(Relaxed)
}

/// Winds the clock back before it leaves the minute that it was set to. Called between tests.
fn stay_near_the_moment() -> i64 {
    if let Some(moment) = *MOMENT
        && real_seconds() + SHIFT.load(Relaxed) > moment + 45
    {
        SHIFT.store(moment + 25 - real_seconds(), Relaxed);
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: *mut Time) -> c_int {
    unsafe {
        let answer = match clock {
            COUNT_CLOCK_READS => CLOCK_READS.load(Relaxed),
            COUNT_CONNECTIONS => CONNECTIONS.load(Relaxed),
            COUNT_SENDS => SENDS.load(Relaxed),
            STAY_NEAR_THE_MOMENT => stay_near_the_moment(),
            _ => {
                let status = real!("clock_gettime", fn(c_int, *mut Time) -> c_int)(clock, time);
                if status == 0 && matches!(clock, REALTIME | REALTIME_COARSE) {
                    (*time).seconds += shift_for_a_read();
                }
                return status;
            }
        };
        *time = Time { seconds: answer, fraction: 0 };
        0
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gettimeofday(time: *mut Time, zone: *mut c_void) -> c_int {
    unsafe {
        let status = real!("gettimeofday", fn(*mut Time, *mut c_void) -> c_int)(time, zone);
        if let Some(time) = time.as_mut() {
            time.seconds += shift_for_a_read();
        }
        status
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn time(out: *mut i64) -> i64 {
    let now = real_seconds() + shift_for_a_read();
    if let Some(out) = unsafe { out.as_mut() } {
        *out = now;
    }
    now
}

/// Locks in Python before 3.11 wait until a time of day, which the kernel reads from the real clock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sem_timedwait(semaphore: *mut c_void, deadline: *const Time) -> c_int {
    unsafe {
        let deadline = Time { seconds: (*deadline).seconds - SHIFT.load(Relaxed), ..*deadline };
        real!("sem_timedwait", fn(*mut c_void, *const Time) -> c_int)(semaphore, &deadline)
    }
}
