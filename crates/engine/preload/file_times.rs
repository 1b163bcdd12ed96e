//! Gives one time stamp to files that are written in quick succession, as a kernel with a coarse clock does.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::clock::{self, REALTIME, Timespec};

/// `struct stat`, which has these at the same offsets on x86-64 and on ARM.
#[repr(C)]
pub struct Status {
    device: u64,
    inode: u64,
    others: [u8; 72],
    modified: Timespec,
    changed: Timespec,
}

static TICK: AtomicI64 = AtomicI64::new(0);
/// Older files keep their times.
static SINCE: AtomicI64 = AtomicI64::new(0);
static SHOWN: Mutex<Shown> =
    Mutex::new(Shown { seen: BTreeMap::new(), ticks: BTreeMap::new(), files: BTreeMap::new() });

/// The stamps that are shown.
struct Shown {
    /// By the real one.
    seen: BTreeMap<i64, i64>,
    /// By the time of the write that began a tick.
    ticks: BTreeMap<i64, i64>,
    /// By inode, after the time of the write.
    files: BTreeMap<u64, (i64, i64)>,
}

/// In nanoseconds. 0 turns it off.
#[unsafe(no_mangle)]
pub extern "C" fn flakelab_file_tick(tick: i64) {
    SINCE.store(clock::real(REALTIME) - tick, Relaxed);
    TICK.store(if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) { tick } else { 0 }, Relaxed);
}

unsafe fn coarsen(status: *mut Status, result: c_int) -> c_int {
    let tick = TICK.load(Relaxed);
    // After a fork, the lock may be held by a thread that is gone.
    if let (0, 1.., Some(Ok(mut shown))) = (result, tick, (tick > 0).then(|| SHOWN.try_lock())) {
        let (status, Shown { seen, ticks, files }) = (unsafe { &mut *status }, &mut *shown);
        // A time that a program has set differs from that of the change.
        let stamp = status.modified.total();
        if stamp >= SINCE.load(Relaxed) && stamp == status.changed.total() {
            let coarse = *seen.entry(stamp).or_insert_with(|| {
                // A stamp may lag by the kernel's own tick, so for a fresh one the present is the better guess.
                let now = clock::real(REALTIME);
                let written = if now - stamp <= tick { now } else { stamp };
                // Whatever else began a tick, two quick writes of one file fall within it.
                let own = files.get(&status.inode).filter(|(first, _)| (written - first).abs() < tick);
                own.map(|&(_, shown)| shown).unwrap_or_else(|| {
                    let near = ticks.range(written - tick + 1..written + tick).next().map(|(_, &shown)| shown);
                    let shown = near.unwrap_or_else(|| *ticks.entry(written).or_insert(stamp));
                    files.insert(status.inode, (written, shown));
                    shown
                })
            });
            (status.modified, status.changed) = (Timespec::of(coarse), Timespec::of(coarse));
        }
    }
    result
}

macro_rules! replace {
    ($([$($name:ident)+] $before:tt $after:tt;)*) => { $($(replace!(@one $name $before $after);)+)* };
    (@one $name:ident ($($before:ident: $first:ty),*) ($($after:ident: $last:ty),*)) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($before: $first,)* status: *mut Status $(, $after: $last)*) -> c_int {
            unsafe {
                let real = real!(stringify!($name), fn($($first,)* *mut Status $(, $last)*) -> c_int);
                coarsen(status, real($($before,)* status $(, $after)*))
            }
        }
    };
}

type Name = *const c_char;

replace! {
    [stat stat64 lstat lstat64] (name: Name) ();
    [fstat fstat64] (descriptor: c_int) ();
    [fstatat fstatat64] (at: c_int, name: Name) (flags: c_int);
}
