//! Waits with a time limit. The kernel has to be given its own time, and a thread can be woken before it is up.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use crate::clock::{self, MONOTONIC, REALTIME, SECOND, Timespec};

unsafe extern "C" {
    fn __errno_location() -> *mut c_int;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn pthread_kill(thread: usize, number: c_int) -> c_int;
}

const TIMER_ABSTIME: c_int = 1;
const ETIMEDOUT: c_int = 110;
/// A real-time signal that programs seldom use.
const WAKE: c_int = 59;
/// A longer wait would not end during a short suite.
const LONGEST_WAIT: i64 = 5 * SECOND;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running = 1,
    Waiting,
    Woken,
}

thread_local!(static STATE: Cell<State> = const { Cell::new(State::Running) });
/// The state in which the last signal left its thread, or 0 until it has arrived.
static ANSWER: AtomicU8 = AtomicU8::new(0);

extern "C" fn on_signal(_: c_int) {
    if STATE.get() == State::Waiting {
        STATE.set(State::Woken);
    }
    ANSWER.store(STATE.get() as u8, SeqCst);
}

/// Ends the thread's wait as if its time were up. Returns whether it was in one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakelab_wake(thread: usize) -> i64 {
    ANSWER.store(0, SeqCst);
    unsafe {
        signal(WAKE, on_signal);
        pthread_kill(thread, WAKE);
    }
    let give_up = clock::real(MONOTONIC) + SECOND / 20;
    while ANSWER.load(SeqCst) == 0 && clock::real(MONOTONIC) < give_up {
        std::thread::yield_now();
    }
    (ANSWER.load(SeqCst) == State::Woken as u8).into()
}

/// None if it was woken.
fn wait(length: i64, call: impl FnOnce() -> c_int) -> Option<c_int> {
    STATE.set(if length <= LONGEST_WAIT { State::Waiting } else { State::Running });
    let status = call();
    Some(status).filter(|_| STATE.replace(State::Running) != State::Woken || status == 0)
}

unsafe fn until(clock: c_int, deadline: *const Timespec, call: impl FnOnce(&Timespec) -> c_int) -> Option<c_int> {
    let (given, lead) = (unsafe { *deadline }, clock::lead(clock));
    let deadline = if lead == 0 { given } else { Timespec::of(given.total().saturating_sub(lead).max(0)) };
    wait(deadline.total().saturating_sub(clock::real(clock)), || call(&deadline))
}

fn timed_out() -> c_int {
    unsafe { *__errno_location() = ETIMEDOUT };
    -1
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sem_timedwait(semaphore: *mut c_void, deadline: *const Timespec) -> c_int {
    unsafe {
        let real = real!("sem_timedwait", fn(*mut c_void, *const Timespec) -> c_int);
        until(REALTIME, deadline, |deadline| real(semaphore, deadline)).unwrap_or_else(timed_out)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sem_clockwait(semaphore: *mut c_void, clock: c_int, deadline: *const Timespec) -> c_int {
    unsafe {
        let real = real!("sem_clockwait", fn(*mut c_void, c_int, *const Timespec) -> c_int);
        until(clock, deadline, |deadline| real(semaphore, clock, deadline)).unwrap_or_else(timed_out)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_nanosleep(
    clock: c_int,
    flags: c_int,
    time: *const Timespec,
    left: *mut Timespec,
) -> c_int {
    unsafe {
        let real = real!("clock_nanosleep", fn(c_int, c_int, *const Timespec, *mut Timespec) -> c_int);
        if flags & TIMER_ABSTIME == 0 || time.is_null() {
            return real(clock, flags, time, left);
        }
        until(clock, time, |deadline| real(clock, flags, deadline, left)).unwrap_or(0)
    }
}

type Set = *mut c_void;

/// Python sleeps with this before 3.11. Its time is in seconds and microseconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn select(count: c_int, read: Set, write: Set, error: Set, time: *mut [i64; 2]) -> c_int {
    unsafe {
        let call =
            || real!("select", fn(c_int, Set, Set, Set, *mut [i64; 2]) -> c_int)(count, read, write, error, time);
        if count > 0 || time.is_null() { call() } else { wait((*time)[0].saturating_mul(SECOND), call).unwrap_or(0) }
    }
}
