//! Counts connections and what is sent on them, those of C drivers included.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

static CONNECTIONS: AtomicI64 = AtomicI64::new(0);
static SENDS: AtomicI64 = AtomicI64::new(0);
/// By descriptor. Any higher one is taken to be connected.
static IS_CONNECTED: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; 4096];

#[unsafe(no_mangle)]
pub unsafe extern "C" fn connect(socket: c_int, address: *const c_void, length: u32) -> c_int {
    const EINPROGRESS: i32 = 115;
    let status = unsafe { real!("connect", fn(c_int, *const c_void, u32) -> c_int)(socket, address, length) };
    if status == 0 || std::io::Error::last_os_error().raw_os_error() == Some(EINPROGRESS) {
        CONNECTIONS.fetch_add(1, Relaxed);
        mark(socket, true);
    }
    status
}

pub fn mark(descriptor: c_int, is_connected: bool) {
    if let Some(mark) = IS_CONNECTED.get(descriptor as usize) {
        mark.store(is_connected, Relaxed);
    }
}

macro_rules! count {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(descriptor: c_int, $($argument: $type),*) -> isize {
            if IS_CONNECTED.get(descriptor as usize).is_none_or(|mark| mark.load(Relaxed)) {
                SENDS.fetch_add(1, Relaxed);
            }
            unsafe { real!(stringify!($name), fn(c_int, $($type),*) -> isize)(descriptor, $($argument),*) }
        }
    )*};
}

count! {
    send(data: *const c_void, length: usize, flags: c_int);
    sendmsg(message: *const c_void, flags: c_int);
    write(data: *const c_void, length: usize);
}

#[unsafe(no_mangle)]
pub extern "C" fn flakelab_connections() -> i64 {
    CONNECTIONS.load(Relaxed)
}

#[unsafe(no_mangle)]
pub extern "C" fn flakelab_sends() -> i64 {
    SENDS.load(Relaxed)
}
