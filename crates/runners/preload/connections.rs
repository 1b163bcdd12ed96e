//! Counts connections, those of C drivers included.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub static CONNECTIONS: AtomicI64 = AtomicI64::new(0);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn connect(socket: c_int, address: *const c_void, length: u32) -> c_int {
    const EINPROGRESS: i32 = 115;
    let status = unsafe { real!("connect", fn(c_int, *const c_void, u32) -> c_int)(socket, address, length) };
    if status == 0 || std::io::Error::last_os_error().raw_os_error() == Some(EINPROGRESS) {
        CONNECTIONS.fetch_add(1, Relaxed);
    }
    status
}
