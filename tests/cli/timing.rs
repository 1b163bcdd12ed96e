//! Tests that count on something being quick. Each leaves far more time than it needs, but less than 250 ms.

use serde_json::json;

use crate::project::{Project, causes, details, finding};

const LATE: &str = r#"import asyncio, subprocess, threading, time
from concurrent.futures import ThreadPoolExecutor
def test_loop():
    async def main(): await asyncio.wait_for(asyncio.sleep(0.001), 0.17)
    asyncio.run(main())
def test_stopwatch():
    began = time.perf_counter()
    assert time.perf_counter() - began < 0.17
def test_child():
    child = subprocess.Popen(["sleep", "0.04"])
    time.sleep(0.17)
    assert child.poll() == 0
def test_nap():
    ready, done = threading.Event(), []
    threading.Thread(target=lambda: (ready.set(), time.sleep(0.005), done.append(1))).start()
    ready.wait()
    time.sleep(0.17)
    assert done
def test_pool():
    seen = []
    with ThreadPoolExecutor(2) as pool: list(pool.map(lambda n: (time.sleep(n), seen.append(n)), [0, 0.1]))
    assert seen == [0, 0.1]
def test_pending():
    thread = threading.Thread(target=time.sleep, args=[0.17])
    thread.start()
    assert thread.is_alive()
def test_patient():
    async def main(): await asyncio.wait_for(asyncio.to_thread(subprocess.run, ["true"]), 20) if hasattr(asyncio, "to_thread") else 0
    began, done = time.time(), threading.Event()
    threading.Thread(target=done.set).start()
    asyncio.run(main())
    assert done.wait(20) and time.time() - began < 20
"#;

#[test]
fn each_kind_of_lateness_is_traced_to_the_line_that_waits() {
    for python in ["oldest", "newest"] {
        let project = Project::new(&[("test_a.py", LATE)]).using(python);
        let report = project.hunt("--dimensions timing");
        let tests = ["test_child", "test_loop", "test_nap", "test_pending", "test_pool", "test_stopwatch"];
        assert_eq!(causes(&report), tests.map(|test| format!("{test} timing")), "{report:#}");
        for (test, line) in [("test_loop", 4), ("test_stopwatch", 7), ("test_child", 11), ("test_nap", 17)] {
            assert_eq!(finding(&report, test)["location"], format!("test_a.py:{line}"), "{python} {test}");
            // A busy machine adds to the delay.
            assert!(details(&report, test, "delay")[0].ends_with("0 ms is enough to break it"));
        }
        project.check_commands(finding(&report, "test_loop"));
    }
}

#[test]
fn a_thread_that_was_left_asleep_is_woken_in_a_later_test() {
    let source = r#"import threading, time
BEATS = []
def beat():
    while True: time.sleep(4); BEATS.append(1)
def test_starts(): threading.Thread(target=beat, daemon=True).start()
def test_counts():
    before = len(BEATS)
    assert len(BEATS) == before
"#;
    for python in ["oldest", "newest"] {
        let report = Project::new(&[("test_a.py", source)]).using(python).hunt("--dimensions timing");
        assert_eq!(causes(&report), ["test_counts polluted+timing"]);
        let found = finding(&report, "test_counts");
        assert_eq!(
            [&found["culprits"], &found["leaked_state"][0]["name"]],
            [&json!(["test_a.py::test_starts"]), &json!("thread beat")]
        );
    }
}

#[test]
fn a_librarys_default_deadline_is_one_root_cause() {
    let source = r#"import pytest
from hypothesis import given, settings, strategies
@settings(max_examples=3, deadline=180, derandomize=False)
@given(strategies.integers())
@pytest.mark.parametrize("case", range(3))
def test_property(case, n): assert n == n
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions timing");
    let [cause] = &report["root_causes"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((&cause["location"], cause["tests"].as_array().unwrap().len()), (&json!("hypothesis"), 3));
}
