//! A small library that is preloaded into pytest on Linux. It moves the clock, reorders directory listings and
//! counts clock reads and connections. Working below Python, it reaches C extensions and child processes too, and
//! leaves `datetime` and `os` as they are, so suites that fake those are not disturbed.
//!
//! `build.rs` compiles it and flakelab embeds it. Python talks to it through made-up clock ids.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(clippy::missing_safety_doc)] // Each function has the contract of the C function that it replaces.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The function that ours stands in front of.
macro_rules! real {
    ($name:literal: fn($($argument:ty),*) -> $result:ty) => {{
        static REAL: OnceLock<unsafe extern "C" fn($($argument),*) -> $result> = OnceLock::new();
        const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
        #[allow(clippy::missing_transmute_annotations)]
        *REAL.get_or_init(|| std::mem::transmute(dlsym(RTLD_NEXT, $name.as_ptr())))
    }};
}

// The clock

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
const STAY_NEAR_THE_MOMENT: c_int = 0x464c_0003;

static CLOCK_READS: AtomicI64 = AtomicI64::new(0);
static CONNECTIONS: AtomicI64 = AtomicI64::new(0);
static MOMENT: LazyLock<Option<i64>> = LazyLock::new(|| std::env::var("FLAKELAB_MOMENT").ok()?.parse().ok());
static SHIFT: LazyLock<AtomicI64> = LazyLock::new(|| MOMENT.map_or(0, |moment| moment - real_seconds()).into());

fn real_seconds() -> i64 {
    let mut now = Time::default();
    unsafe { real!(c"clock_gettime": fn(c_int, *mut Time) -> c_int)(REALTIME, &mut now) };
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
            STAY_NEAR_THE_MOMENT => stay_near_the_moment(),
            _ => {
                let status = real!(c"clock_gettime": fn(c_int, *mut Time) -> c_int)(clock, time);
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
        let status = real!(c"gettimeofday": fn(*mut Time, *mut c_void) -> c_int)(time, zone);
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
        real!(c"sem_timedwait": fn(*mut c_void, *const Time) -> c_int)(semaphore, &deadline)
    }
}

// Connections

#[unsafe(no_mangle)]
pub unsafe extern "C" fn connect(socket: c_int, address: *const c_void, length: u32) -> c_int {
    const EINPROGRESS: i32 = 115;
    let status = unsafe { real!(c"connect": fn(c_int, *const c_void, u32) -> c_int)(socket, address, length) };
    if status == 0 || std::io::Error::last_os_error().raw_os_error() == Some(EINPROGRESS) {
        CONNECTIONS.fetch_add(1, Relaxed);
    }
    status
}

// Directory listings

#[repr(C)]
pub struct Entry {
    inode: u64,
    offset: i64,
    length: u16,
    kind: u8,
    name: [u8; 256],
}

impl Entry {
    fn name(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.name).unwrap_or_default()
    }
}

struct Listing {
    entries: Vec<Entry>,
    next: usize,
}

static ORDER: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("FLAKELAB_ENTRY_ORDER").ok());
static LISTINGS: Mutex<BTreeMap<usize, Listing>> = Mutex::new(BTreeMap::new());

/// Each order depends on the names alone, so a directory lists the same way twice.
unsafe fn read_all(directory: *mut c_void, order: &str) -> Listing {
    let mut entries = Vec::new();
    loop {
        let entry = unsafe { real!(c"readdir64": fn(*mut c_void) -> *mut Entry)(directory) };
        if entry.is_null() {
            break;
        }
        unsafe {
            // The C library's record is only as long as its name needs.
            let mut copy: Entry = std::mem::zeroed();
            let length = usize::from((&raw const (*entry).length).read()).min(size_of::<Entry>());
            std::ptr::copy_nonoverlapping(entry.cast::<u8>(), (&raw mut copy).cast::<u8>(), length);
            entries.push(copy);
        }
    }
    match order {
        "sorted" => entries.sort_by(|a, b| a.name().cmp(b.name())),
        "reversed" => entries.sort_by(|a, b| b.name().cmp(a.name())),
        _ => entries.sort_by_cached_key(|entry| {
            let mut hasher = DefaultHasher::new();
            entry.name().hash(&mut hasher);
            hasher.finish()
        }),
    }
    Listing { entries, next: 0 }
}

fn forget(directory: *mut c_void) {
    if ORDER.is_some() {
        LISTINGS.lock().unwrap_or_else(PoisonError::into_inner).remove(&directory.addr());
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn readdir64(directory: *mut c_void) -> *mut Entry {
    let Some(order) = &*ORDER else { return unsafe { real!(c"readdir64": fn(*mut c_void) -> *mut Entry)(directory) } };
    let mut listings = LISTINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let listing = listings.entry(directory.addr()).or_insert_with(|| unsafe { read_all(directory, order) });
    listing.next += 1;
    listing.entries.get_mut(listing.next - 1).map_or(std::ptr::null_mut(), std::ptr::from_mut)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn readdir(directory: *mut c_void) -> *mut Entry {
    unsafe { readdir64(directory) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rewinddir(directory: *mut c_void) {
    forget(directory);
    unsafe { real!(c"rewinddir": fn(*mut c_void) -> ())(directory) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn closedir(directory: *mut c_void) -> c_int {
    forget(directory);
    unsafe { real!(c"closedir": fn(*mut c_void) -> c_int)(directory) }
}
