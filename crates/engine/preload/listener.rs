//! Tells a listener when one thread reads a clock, or starts another.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// In the order that the listener knows them in.
pub enum Event {
    Timer,
    TimeOfDay,
    NewThread,
}

/// A clock may be read where no interpreter can run, so the listener is called through one that waits until it can.
type Defer = unsafe extern "C" fn(extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int;
type Listener = unsafe extern "C" fn(event: c_int);

static DEFER: AtomicUsize = AtomicUsize::new(0);
static LISTENER: AtomicUsize = AtomicUsize::new(0);
static LISTENING_THREAD: AtomicUsize = AtomicUsize::new(0);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// Hears of this thread's events from now on, or of none if `listener` is null.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_listen(listener: usize, defer: usize) {
    DEFER.store(defer, Relaxed);
    LISTENER.store(listener, Relaxed);
    LISTENING_THREAD.store(if listener == 0 { 0 } else { pthread_self() }, Relaxed);
}

pub fn notify(event: Event) {
    if LISTENING_THREAD.load(Relaxed) == pthread_self() && !IS_PENDING.swap(true, Relaxed) {
        let defer = unsafe { std::mem::transmute::<usize, Defer>(DEFER.load(Relaxed)) };
        if unsafe { defer(deliver, std::ptr::without_provenance_mut(event as usize)) } != 0 {
            IS_PENDING.store(false, Relaxed);
        }
    }
}

extern "C" fn deliver(event: *mut c_void) -> c_int {
    if let Some(listener) = unsafe { std::mem::transmute::<usize, Option<Listener>>(LISTENER.load(Relaxed)) } {
        unsafe { listener(event.addr() as c_int) };
    }
    IS_PENDING.store(false, Relaxed);
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(thread: usize, attributes: usize, start: usize, argument: usize) -> c_int {
    notify(Event::NewThread);
    unsafe { real!("pthread_create", fn(usize, usize, usize, usize) -> c_int)(thread, attributes, start, argument) }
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
    notify(Event::Timer);
    unsafe { std::mem::transmute::<usize, Timer>(TIMERS[NTH].load(Relaxed))(module, arguments) }
}
