//! Tells a listener when one thread reads a clock.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A clock may be read where no interpreter can run, so the listener is called through one that waits until it can.
type Defer = unsafe extern "C" fn(extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int;
type Listener = unsafe extern "C" fn(is_time_of_day: c_int);

static DEFER: AtomicUsize = AtomicUsize::new(0);
static LISTENER: AtomicUsize = AtomicUsize::new(0);
static LISTENING_THREAD: AtomicUsize = AtomicUsize::new(0);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// Hears of this thread's reads from now on, or of none if `listener` is null.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_listen(listener: usize, defer: usize) {
    DEFER.store(defer, Relaxed);
    LISTENER.store(listener, Relaxed);
    LISTENING_THREAD.store(if listener == 0 { 0 } else { pthread_self() }, Relaxed);
}

pub fn notify(is_time_of_day: bool) {
    if LISTENING_THREAD.load(Relaxed) == pthread_self() && !IS_PENDING.swap(true, Relaxed) {
        let defer = unsafe { std::mem::transmute::<usize, Defer>(DEFER.load(Relaxed)) };
        if unsafe { defer(deliver, std::ptr::without_provenance_mut(is_time_of_day.into())) } != 0 {
            IS_PENDING.store(false, Relaxed);
        }
    }
}

extern "C" fn deliver(is_time_of_day: *mut c_void) -> c_int {
    if let Some(listener) = unsafe { std::mem::transmute::<usize, Option<Listener>>(LISTENER.load(Relaxed)) } {
        unsafe { listener(is_time_of_day.addr() as c_int) };
    }
    IS_PENDING.store(false, Relaxed);
    0
}

type Timer = unsafe extern "C" fn(usize, usize) -> usize;

static TIMERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

/// An interpreter reads the monotonic clock whenever it takes a lock, also to call the listener. So only those reads
/// count that go through its timer functions. This returns what is to stand in for the nth of them.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_follow_timer(nth: usize, timer: usize) -> Timer {
    TIMERS[nth].store(timer, Relaxed);
    [follow::<0>, follow::<1>, follow::<2>, follow::<3>][nth]
}

unsafe extern "C" fn follow<const NTH: usize>(module: usize, arguments: usize) -> usize {
    notify(false);
    unsafe { std::mem::transmute::<usize, Timer>(TIMERS[NTH].load(Relaxed))(module, arguments) }
}
