//! Reorders directory listings.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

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
        let entry = unsafe { real!("readdir64", fn(*mut c_void) -> *mut Entry)(directory) };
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
    let Some(order) = &*ORDER else { return unsafe { real!("readdir64", fn(*mut c_void) -> *mut Entry)(directory) } };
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
    unsafe { real!("rewinddir", fn(*mut c_void) -> ())(directory) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn closedir(directory: *mut c_void) -> c_int {
    forget(directory);
    unsafe { real!("closedir", fn(*mut c_void) -> c_int)(directory) }
}
