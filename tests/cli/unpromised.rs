//! Orders that nobody has promised, and rare draws.

use serde_json::json;

use crate::project::{Project, causes, details, finding};

#[test]
fn rows_without_an_order_are_reversed_in_each_driver() {
    let source = r#"import os, sqlite3, psycopg, psycopg2, pytest, sqlalchemy
URL = os.environ["TEST_POSTGRES"] + "/postgres"
CONNECT = {"sqlite": lambda: sqlite3.connect(":memory:"), "psycopg": lambda: psycopg.connect(URL), "psycopg2": lambda: psycopg2.connect(URL)}
def names(cursor, query):
    cursor.execute("create temporary table shelf (id integer, name text)")
    cursor.execute("insert into shelf values (1, 'low'), (2, 'top')")
    cursor.execute(query)
    return [row[0] for row in cursor.fetchall()]
@pytest.mark.parametrize("driver", CONNECT)
def test_unordered(driver): assert names(CONNECT[driver]().cursor(), "select name from shelf;") == ["low", "top"]
@pytest.mark.parametrize("driver", CONNECT)
def test_ordered(driver): assert names(CONNECT[driver]().cursor(), "select name from shelf order by id") == ["low", "top"]
@pytest.mark.parametrize("driver", ["sqlite", "psycopg2"])
def test_tied(driver): assert names(CONNECT[driver]().cursor(), "select name from shelf order by length(name) limit 1") == ["low"]
def test_orm():
    with sqlalchemy.create_engine(URL.replace("postgres:", "postgresql+psycopg:")).connect() as db:
        assert db.scalars(sqlalchemy.text("select * from generate_series(1, :last)"), {"last": 2}).all() == [1, 2]
"#;
    let project = Project::new(&[("test_a.py", source)]).using("django");
    let report = project.hunt("--dimensions rows");
    let cases = ["tied[psycopg2]", "tied[sqlite]", "unordered[psycopg2]", "unordered[psycopg]", "unordered[sqlite]"];
    let tests = ["orm"].iter().chain(&cases);
    assert_eq!(causes(&report), Vec::from_iter(tests.map(|test| format!("test_{test} row-order"))), "{report:#}");
    assert_eq!(details(&report, "unordered[sqlite]", "query"), ["test_a.py:7 select name from shelf; (SQLite)"]);
    assert_eq!(["[sqlite]", "[psycopg]"].map(|test| &finding(&report, test)["likelihood"]), ["unlikely", "possible"]);
    project.check_commands(finding(&report, "test_orm"));
}

#[test]
fn a_set_of_objects_is_not_blamed_on_the_hash_seed_or_on_other_tests() {
    let source = r#"class Worker:
    def __init__(self, name): self.name = name
class Tagged: pass
class Name(Tagged, str): pass
ON_DUTY = {BOSS := Worker("boss")}
def test_first_free(): assert list({Worker(name) for name in "abcd"})[0].name != "a"
def test_sound(): assert BOSS in ON_DUTY and len({Worker("a"), Worker("a"), BOSS}) == 3 and Name("a") in {"a"}
CREW = [Worker(name) for name in "abcd"]
def test_crew(): assert list(set(CREW))[0].name != "a"
def test_allocates(): assert [Worker("x") for _ in range(5)]
"#;
    let project = Project::new(&[("test_a.py", source)]);
    let report = project.hunt("--dimensions order,seed");
    assert_eq!(causes(&report), ["test_crew address-order", "test_first_free address-order"], "{report:#}");
    assert_eq!(finding(&report, "test_first_free")["also"], json!([]));
    assert_eq!(details(&report, "test_first_free", "unordered"), ["test_a.py:6 Worker objects are hashed by address"]);
    project.check_commands(finding(&report, "test_first_free"));
}

#[test]
fn a_rare_draw_and_a_rare_hash_seed_get_enough_tries() {
    let source = r#"import random
def test_ticket():
    ticket = random.randrange(200)
    assert ticket != 7
def test_tags(): assert list({"a", "b", "c", "d", "e"})[0] != "e"
"#;
    let report = Project::new(&[("test_a.py", source)]).hunt("--dimensions seed");
    assert_eq!(causes(&report), ["test_tags hash-seed", "test_ticket random"]);
    assert_eq!(details(&report, "test_ticket", "drew"), ["test_a.py:3 7"]);
    assert!(!finding(&report, "test_ticket")["hint"].as_str().unwrap().contains("seed"));
}
