//! What a polluter is said to have left behind.

use serde_json::json;

use crate::project::{Project, causes, finding};

#[test]
fn leaked_state_of_every_kind_is_named_and_proven() {
    let project = Project::new(&[(
        "test_state.py",
        r#"
import os, string, sys, time, pytest
from unittest import mock

CONFIG = {"db": {"pool": [1]}}

class Hostile:
    def __repr__(self): raise SystemExit("repr was called")
    def __eq__(self, other): raise SystemExit("eq was called")
    __hash__ = object.__hash__
    @property
    def __dict__(self): raise SystemExit("a property was called")

CURRENT = None

@pytest.fixture(scope="session")
def basket(): return []

def test_reads_nested(): assert CONFIG["db"]["pool"] == [1]
def test_reads_directory(): assert os.path.exists("test_state.py")
def test_reads_path(): assert "/plugins" not in sys.path
def test_reads_modules(): assert "fake_driver" not in sys.modules
def test_reads_clock(): assert time.ctime(0).endswith("1970")
def test_reads_library(): assert len(string.digits) == 10
def test_reads_fixture(basket): assert not basket
def test_reads_object():
    is_unset = CURRENT is None  # pytest itself would call repr to explain the comparison.
    assert is_unset

def test_nested(): CONFIG["db"]["pool"].append(2)
def test_directory(): os.chdir("/")
def test_path(): sys.path.append("/plugins")
def test_modules(): sys.modules["fake_driver"] = mock.Mock()
def test_clock(): mock.patch("time.ctime", return_value="soon").start()
def test_library(): string.digits = "01"
def test_fixture(basket): basket.append("egg")
def test_object(): globals()["CURRENT"] = Hostile()
"#,
    )]);
    let report = project.hunt("--dimensions order");
    for (kind, state, after) in [
        ("nested", "test_state.CONFIG['db']['pool']", "[1, 2]"),
        ("directory", "os.getcwd()", "'/'"),
        ("path", "sys.path", "[..., '/plugins']"),
        ("modules", "sys.modules['fake_driver']", "<Mock object>"),
        ("clock", "time.ctime", "<MagicMock object>"),
        ("library", "string.digits", "'01'"),
        ("fixture", "fixture basket", "['egg']"),
        ("object", "test_state.CURRENT", "<Hostile object>"),
    ] {
        let found = finding(&report, &format!("test_reads_{kind}"));
        assert_eq!(found["culprits"], json!([format!("test_state.py::test_{kind}")]));
        let leaked = &found["leaked_state"][0];
        assert_eq!(
            [&leaked["name"], &leaked["after"], &leaked["proven"]],
            [&json!(state), &json!(after), &json!(true)]
        );
    }
    assert_eq!(report["verdicts"]["deterministic_pass"], 8);
}

#[test]
fn state_has_the_name_that_its_users_know_and_the_line_that_changed_it() {
    let source = r#"import contextvars, random, threading
from django.conf import settings
from django.core.cache import cache
from django.utils import translation
USER, LOCAL, DICE = contextvars.ContextVar("user", default=None), threading.local(), random.Random(1)
def log_in(): USER.set("ann")
def test_reads_setting(): assert not hasattr(settings, "STRICT")
def test_reads_cache(): assert cache.get("rate") is None
def test_reads_language(): assert translation.get_language() == "en-us"
def test_reads_context(): assert USER.get() is None
def test_reads_local(): assert not hasattr(LOCAL, "tenant")
def test_reads_dice(): assert DICE.getstate() == random.Random(1).getstate()
def test_setting(): settings.STRICT = True
def test_cache(): cache.set("rate", 2)
def test_language(): translation.activate("de")
def test_context(): log_in()
def test_local(): LOCAL.tenant = 7
def test_dice(): DICE.random()
"#;
    let ini = "[pytest]\npythonpath = .\nDJANGO_SETTINGS_MODULE = site_settings";
    let files = [("test_a.py", source), ("site_settings.py", "USE_TZ = True"), ("pytest.ini", ini)];
    let report = Project::new(&files).using("django").hunt("--dimensions order");
    for (kind, name, line, advice) in [
        ("setting", "django.conf.settings.STRICT", 13, "override_settings"),
        ("cache", "django.core.cache", 14, "cache.clear()"),
        ("language", "django.utils.translation.get_language()", 15, "override("),
        ("context", "test_a.USER.get()", 6, "reset"),
        ("local", "test_a.LOCAL.tenant", 17, "delete"),
        ("dice", "test_a.DICE", 18, "of its own"),
    ] {
        let found = finding(&report, &format!("test_reads_{kind}"));
        let [leaked] = &found["leaked_state"].as_array().unwrap()[..] else { panic!("{found:#}") };
        assert!(leaked["name"].as_str().unwrap().starts_with(name) && leaked["proven"] == true, "{found:#}");
        assert_eq!(leaked["location"], format!("test_a.py:{line}"), "{found:#}");
        assert!(found["hint"].as_str().unwrap().contains(advice), "{found:#}");
    }
    let traceback = &finding(&report, "test_reads_local")["traceback"];
    assert_eq!(*traceback, json!(["test_a.py:11: def test_reads_local(): assert not hasattr(LOCAL, \"tenant\")"]));
}

#[test]
fn garbage_an_import_and_a_leak_that_needs_a_rare_draw() {
    let source = r#"import decimal, gc, random
ROWS = []
def test_collects(): gc.collect()
def test_rows(): assert not ROWS
def test_digits(): assert decimal.getcontext().prec > 9
def test_seldom_leaks():
    if random.randrange(16) == 3: ROWS.append(1)
"#;
    let garbage =
        "import gc\ndef test_opens():\n    gc.disable()\n    cycle = [open(__file__)]\n    cycle.append(cycle)\n";
    let import = "import decimal\ndecimal.getcontext().prec = 4\ndef test_nothing(): assert decimal\n";
    let ini = ("pytest.ini", "[pytest]\nfilterwarnings = error");
    let report = Project::new(&[("test_a.py", source), ("test_b.py", garbage), ("test_c.py", import), ini])
        .hunt("--dimensions order,seed");
    assert_eq!(causes(&report), ["test_collects polluted", "test_digits import", "test_rows polluted"], "{report:#}");
    let leaked = |test, key: &str| finding(&report, test)["leaked_state"][0][key].clone();
    assert_eq!(
        [leaked("test_collects", "name"), leaked("test_collects", "location")],
        ["unclosed test_b.py", "test_b.py:4"]
    );
    assert_eq!(
        [leaked("test_digits", "name"), leaked("test_digits", "code")],
        ["decimal.getcontext().prec", "decimal.getcontext().prec = 4"]
    );
}
