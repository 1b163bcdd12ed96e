//! Hooks in Go's standard library, put there with `-overlay`. A part that does not fit this version is left out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use flakelab_diagnosis::{Cause, Dimension};
use regex::Regex;

/// Files to add, by where they go below `src`.
const ADDED: [(&str, &str); 4] = [
    ("time/flakelab_left.go", include_str!("overlay/left_goroutines.go")),
    ("runtime/flakelab_lockstep.go", include_str!("overlay/lockstep.go")),
    ("runtime/flakelab.go", include_str!("overlay/runtime.go")),
    ("time/flakelab.go", include_str!("overlay/time.go")),
];

/// In which files, a pattern that at least one of them has, and what to put in its place. No line is added, so that
/// stack traces stay right.
type Edit = (&'static str, &'static str, &'static str);

pub struct Part {
    pub causes: &'static [Cause],
    pub dimension: Dimension,
    pub what: &'static str,
    edits: &'static [Edit],
}

const AFTER_WAITING: &str = "$0 if FlakelabWoke != nil { defer flakelabWaited(nanotime()) };";

/// The first is needed by the second.
pub const PARTS: [Part; 2] = [
    Part {
        causes: &[Cause::Timing, Cause::Clock, Cause::Variable],
        dimension: Dimension::Timing,
        what: "delaying goroutines, moving the clock and varying the environment",
        edits: &[
            ("testing/testing.go", r"func tRunner\(t \*T, .*\{", "$0 time.FlakelabBegin(t.name);"),
            (
                "runtime/proc.go",
                r"func newproc\(fn \*funcval\) \{",
                "$0 fn, then := flakelabStarting(fn); if then != nil { defer then() };",
            ),
            ("time/sleep.go", r"func (NewTimer|AfterFunc)\(d Duration.*\{", "$0 defer flakelabTimerIsSet(d);"),
            (
                "testing/testing.go",
                r"func \(t \*T\) Parallel\(\) \{",
                "$0 defer runtime.FlakelabResume(runtime.FlakelabPause());",
            ),
            ("os/stat.go", r"testlog\.Stat\(name\)", "$0; flakelabYield()"),
            (
                "os/file_posix.go",
                r"func \(f \*File\) checkValid.*\{",
                "func flakelabYield() { runtime.FlakelabYield() }; $0 flakelabYield();",
            ),
            ("testing/testing.go", r"(?m)^\tfn\(t\)", "$0; time.FlakelabEnd()"),
            (
                "runtime/debug.go",
                r"func NumGoroutine\(\) int \{",
                "$0 if FlakelabCounted != nil { defer FlakelabCounted() };",
            ),
            ("runtime/chan.go", r"func chanrecv\(.*\{", AFTER_WAITING),
            ("runtime/time.go", r"func timeSleep\(.*\{", AFTER_WAITING),
            ("runtime/select.go", r"func selectgo\(.*\{", AFTER_WAITING),
            ("runtime/select.go", r"func selectgo\(.*;", "$0 first := flakelabSelecting(nsends + nrecvs);"),
            (
                "runtime/select.go",
                r"j := \w+\(uint32\(norder \+ 1\)\)",
                "$0; if i == first { j = 0 } else if first >= 0 { j = uint32(norder) }",
            ),
            (
                "time/time.go",
                r"func Now\(\) Time \{(\n\tsec, nsec, mono := (\w+)\(\))",
                "func flakelabNow() (int64, int32, int64) { return $2() }; func Now() Time {$1; sec, nsec = flakelabRead(sec, nsec, mono)",
            ),
            (
                "syscall/env_unix.go",
                r"func Getenv\(key string\).*\{",
                "$0 if runtime.FlakelabGetenv != nil { runtime.FlakelabGetenv(key) };",
            ),
        ],
    },
    Part {
        causes: &[Cause::MapOrder],
        dimension: Dimension::Seed,
        what: "pinning the order of maps",
        edits: &[
            (
                "runtime/alg.go",
                r"func alginit\(\) \{",
                "$0 flakelabReadMapSeed(); flakelabPinMaps(flakelabMapSeed != 0);",
            ),
            ("runtime/alg.go", r"bootstrapRand\(\)", "flakelabHashKey($0)"),
            (
                "runtime/rand.go",
                r"func maps_rand\(\) uint64 \{",
                "$0 if flakelabMapSeed != 0 { return flakelabMapDraw() };",
            ),
            (
                "runtime/map*",
                r"func mapIterStart\(t \*abi\.\w+, m \*maps\.Map.*\{",
                "func flakelabPinMaps(is bool) { if is { maps.FlakelabUnseeded = ^uintptr(0) } }; $0 if m != nil && m.Used() > 1 { flakelabRanging() };",
            ),
            ("internal/runtime/maps/*", r", m\.seed\)", ", m.seed&^FlakelabUnseeded)"),
            ("internal/runtime/maps/map.go", r"\z", "var FlakelabUnseeded uintptr"),
        ],
    },
];

/// The new text of each file, by its path, with the first so many parts. None if one of those does not fit.
pub fn files(root: &Path, parts: usize) -> Option<BTreeMap<PathBuf, String>> {
    let source = root.join("src");
    let mut files: BTreeMap<_, _> = ADDED.iter().map(|(path, text)| (source.join(path), text.to_string())).collect();
    for (paths, pattern, replacement) in PARTS[..parts].iter().flat_map(|part| part.edits) {
        let (pattern, mut fits) = (Regex::new(pattern).ok()?, false);
        for path in matching(&source.join(paths)) {
            let text = files.get(&path).cloned().or_else(|| fs::read_to_string(&path).ok())?;
            if pattern.is_match(&text) {
                files.insert(path, pattern.replace_all(&text, *replacement).into());
                fits = true;
            }
        }
        fits.then_some(())?;
    }
    Some(files)
}

/// A name may end in `*`.
fn matching(path: &Path) -> Vec<PathBuf> {
    let Some(start) = path.to_str().and_then(|path| path.strip_suffix('*')) else { return vec![path.into()] };
    let entries = path.parent().into_iter().flat_map(Path::read_dir).flatten().flatten().map(|entry| entry.path());
    entries.filter(|it| it.to_str().is_some_and(|it| it.starts_with(start) && it.ends_with(".go"))).collect()
}
