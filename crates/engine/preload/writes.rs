//! Refuses to change the checkout, and logs every other write outside the private copy for `workspace/writes.rs`.
//!
//! A record is five fields, each ended by a NUL: the event, the process, the test, the path, and its time and size.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

unsafe extern "C" {
    fn __errno_location() -> *mut c_int;
    fn getenv(name: *const c_char) -> *const c_char;
}

/// `AT_FDCWD`
const HERE: c_int = -100;
/// `O_WRONLY`, `O_RDWR`, `O_CREAT` and `O_TRUNC`
const WRITING: c_int = 0o1 | 0o2 | 0o100 | 0o1000;
const READ_ONLY_FILE_SYSTEM: c_int = 30;

struct Places {
    log: PathBuf,
    scratch: PathBuf,
    checkout: PathBuf,
}

static PLACES: LazyLock<Option<Places>> = LazyLock::new(|| {
    let place = |name| std::env::var_os(name).map(PathBuf::from);
    Some(Places {
        log: place("FLAKELAB_WRITES")?,
        scratch: place("FLAKELAB_SCRATCH")?,
        checkout: place("FLAKELAB_ORIGIN")?,
    })
});

/// A test may empty the environment before its first write.
#[used]
#[unsafe(link_section = ".init_array")]
static READ_THE_ENVIRONMENT: extern "C" fn() = {
    extern "C" fn read() {
        LazyLock::force(&PLACES);
    }
    read
};

/// By descriptor: whether closing it has to be logged.
static IS_LOGGED: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];

/// What a call does to a path.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Writes to it, creating it if need be.
    Open,
    /// Creates it, and fails if it exists.
    Create,
    /// Puts something else in its place.
    Replace,
    Remove,
    /// Changes its mode or length.
    Alter,
}

/// A path outside the copy, and what was there before the call.
struct Target {
    path: PathBuf,
    usage: Use,
    before: Option<Metadata>,
}

impl Target {
    /// None if it is in the copy, or if the call can only fail.
    unsafe fn of(places: &Places, folder: c_int, name: *const c_char, usage: Use) -> Option<Self> {
        let name = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name.as_ref()?) }.to_bytes()));
        let folder = if folder == HERE { ".".into() } else { format!("/proc/self/fd/{folder}") };
        let named = Path::new(&folder).join(name);
        let followed = matches!(usage, Use::Open | Use::Alter).then(|| named.canonicalize().ok()).flatten();
        let path = followed.or_else(|| Some(named.parent()?.canonicalize().ok()?.join(named.file_name()?)))?;
        if path.starts_with(&places.scratch) || ["/dev", "/proc", "/sys"].iter().any(|it| path.starts_with(it)) {
            return None;
        }
        let before = path.symlink_metadata().ok();
        let is_futile = match &before {
            Some(existing) => usage == Use::Create || usage == Use::Open && !existing.is_file(),
            None => matches!(usage, Use::Remove | Use::Alter),
        };
        let is_installed = |folder: &Path| ["pyvenv.cfg", "conda-meta"].iter().any(|it| folder.join(it).exists());
        let mut folders = path.ancestors().take_while(|&folder| folder != places.checkout);
        (!is_futile && !folders.any(is_installed)).then_some(Self { path, usage, before })
    }

    fn is_bytecode(&self) -> bool {
        self.path.iter().any(|name| name == "__pycache__")
    }
}

/// Makes `call` unless it would change the checkout. Returns its result, and whether that was logged.
unsafe fn guard<T: PartialEq>(uses: &[(c_int, *const c_char, Use)], failure: T, call: impl FnOnce() -> T) -> (T, bool) {
    let Some(places) = &*PLACES else { return (call(), false) };
    let errno = unsafe { __errno_location() };
    let errno_before = unsafe { *errno };
    let targets = uses.iter().filter_map(|&(folder, name, usage)| unsafe { Target::of(places, folder, name, usage) });
    let targets: Vec<_> = targets.collect();
    if let Some(target) = targets.iter().find(|target| target.path.starts_with(&places.checkout)) {
        // Python does without its cache when it cannot write it.
        if !target.is_bytecode() {
            log(places, "refused", &target.path, None);
        }
        unsafe { *errno = READ_ONLY_FILE_SYSTEM };
        return (failure, false);
    }
    unsafe { *errno = errno_before };
    let (result, mut is_logged) = (call(), false);
    for target in targets.iter().filter(|target| result != failure && !target.is_bytecode()) {
        let event = match (target.usage, &target.before) {
            (_, None) => "created",
            (Use::Remove, _) => "removed",
            (Use::Replace, _) => "replaced",
            _ => "opened",
        };
        log(places, event, &target.path, target.before.as_ref());
        is_logged = true;
    }
    (result, is_logged)
}

fn log(places: &Places, event: &str, path: &Path, state: Option<&Metadata>) {
    let test = unsafe { getenv(c"PYTEST_CURRENT_TEST".as_ptr()).as_ref() };
    let test = test.map(|test| unsafe { CStr::from_ptr(test) }.to_string_lossy()).unwrap_or_default();
    // pytest adds the phase, as in ` (call)`.
    let test = test.rsplit_once(" (").map_or(&*test, |(test, _)| test);
    let stamp = state.map(|it| format!("{} {} {}", it.mtime(), it.mtime_nsec(), it.len())).unwrap_or_default();
    let (start, end) = (format!("{event}\0{}\0{test}\0", std::process::id()), format!("\0{stamp}\0"));
    let record = [start.as_bytes(), path.as_os_str().as_bytes(), end.as_bytes()].concat();
    let _ = File::options().append(true).open(&places.log).and_then(|mut log| log.write(&record));
}

unsafe fn open_at(folder: c_int, name: *const c_char, flags: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if flags & WRITING == 0 {
        return call();
    }
    let (descriptor, is_logged) = unsafe { guard(&[(folder, name, Use::Open)], -1, call) };
    IS_LOGGED.get(descriptor as usize).inspect(|it| it.store(is_logged, Relaxed));
    descriptor
}

unsafe fn open_stream(name: *const c_char, mode: *const c_char, call: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if !unsafe { CStr::from_ptr(mode) }.to_bytes().iter().any(|letter| b"wa+".contains(letter)) {
        return call();
    }
    let (stream, _) = unsafe { guard(&[(HERE, name, Use::Open)], std::ptr::null_mut(), call) };
    stream
}

/// Notes what the file is like as the trial leaves it, so that a later write by another program can be told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn close(descriptor: c_int) -> c_int {
    if IS_LOGGED.get(descriptor as usize).is_some_and(|it| it.swap(false, Relaxed))
        && let (Some(places), Ok(path)) = (&*PLACES, fs::read_link(format!("/proc/self/fd/{descriptor}")))
    {
        log(places, "closed", &path, path.symlink_metadata().ok().as_ref());
    }
    crate::connections::mark(descriptor, false);
    unsafe { real!("close", fn(c_int) -> c_int)(descriptor) }
}

/// Defines each function as its body, in which `$call` is a closure that calls the C library's own.
macro_rules! replace {
    ($([$($name:ident)+] $arguments:tt -> $result:ty = |$call:ident| $body:expr;)*) => {
        $($(replace!(@one $name $arguments $result, $call, $body);)+)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $call:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            unsafe {
                let $call = || real!(stringify!($name), fn($($type),*) -> $result)($($argument),*);
                $body
            }
        }
    };
}

type Name = *const c_char;
use Use::{Alter, Create, Remove, Replace};

replace! {
    [open open64] (name: Name, flags: c_int, mode: c_uint) -> c_int = |call| open_at(HERE, name, flags, call);
    [openat openat64] (at: c_int, name: Name, flags: c_int, mode: c_uint) -> c_int = |call| open_at(at, name, flags, call);
    [creat creat64] (name: Name, mode: c_uint) -> c_int = |call| open_at(HERE, name, WRITING, call);
    [fopen fopen64] (name: Name, mode: Name) -> *mut c_void = |call| open_stream(name, mode, call);
    [mkdir] (name: Name, mode: c_uint) -> c_int = |call| guard(&[(HERE, name, Create)], -1, call).0;
    [mkdirat] (at: c_int, name: Name, mode: c_uint) -> c_int = |call| guard(&[(at, name, Create)], -1, call).0;
    [link symlink] (old: Name, new: Name) -> c_int = |call| guard(&[(HERE, new, Create)], -1, call).0;
    [symlinkat] (old: Name, at: c_int, new: Name) -> c_int = |call| guard(&[(at, new, Create)], -1, call).0;
    [unlink rmdir remove] (name: Name) -> c_int = |call| guard(&[(HERE, name, Remove)], -1, call).0;
    [unlinkat] (at: c_int, name: Name, flags: c_int) -> c_int = |call| guard(&[(at, name, Remove)], -1, call).0;
    [rename] (old: Name, new: Name) -> c_int = |call| guard(&[(HERE, old, Remove), (HERE, new, Replace)], -1, call).0;
    [renameat] (from: c_int, old: Name, to: c_int, new: Name) -> c_int =
        |call| guard(&[(from, old, Remove), (to, new, Replace)], -1, call).0;
    [renameat2] (from: c_int, old: Name, to: c_int, new: Name, flags: c_uint) -> c_int =
        |call| guard(&[(from, old, Remove), (to, new, Replace)], -1, call).0;
    [truncate truncate64] (name: Name, length: i64) -> c_int = |call| guard(&[(HERE, name, Alter)], -1, call).0;
    [chmod] (name: Name, mode: c_uint) -> c_int = |call| guard(&[(HERE, name, Alter)], -1, call).0;
    [fchmodat] (at: c_int, name: Name, mode: c_uint, flags: c_int) -> c_int = |call| guard(&[(at, name, Alter)], -1, call).0;
}
