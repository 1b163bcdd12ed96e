//! A small library that is preloaded into tests on Linux. Working below Python, it reaches C extensions and child
//! processes too, and leaves `datetime` and `os` as they are, so suites that fake those are not disturbed.
//!
//! `build.rs` compiles it and flakelab embeds it. A runner's own code calls the functions named `flakelab_*`.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(clippy::missing_safety_doc)] // Each function has the contract of the C function that it replaces.

use std::ffi::{c_char, c_void};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The function that ours stands in front of.
macro_rules! real {
    ($name:expr, fn($($argument:ty),*) -> $result:ty) => {{
        static REAL: std::sync::OnceLock<unsafe extern "C" fn($($argument),*) -> $result> = std::sync::OnceLock::new();
        const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
        #[allow(clippy::missing_transmute_annotations)]
        *REAL.get_or_init(|| std::mem::transmute(crate::dlsym(RTLD_NEXT, concat!($name, "\0").as_ptr().cast())))
    }};
}

mod clock;
mod connections;
mod file_times;
mod listener;
mod listings;
mod waits;
mod writes;
