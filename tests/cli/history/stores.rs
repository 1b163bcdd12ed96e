//! Reaching a store, moving it, and opening one that the first release wrote.

use serde_json::json;

use super::on_postgres;
use crate::project::{Project, repository};

#[test]
fn a_history_moves_into_postgresql_whole() {
    let project = on_postgres(Project::new(&[]));
    project.ingest("a=FP b=P", "--db local.db");
    project
        .sh("flakelab quarantine add Cart::a --db local.db && flakelab migrate --db local.db --to $FLAKELAB_DB")
        .expect(0);
    assert_eq!(
        project.sh("flakelab show --json Cart::a").json(),
        project.sh("flakelab show --json Cart::a --db local.db").json()
    );
    project.sh("flakelab migrate --db local.db --to $FLAKELAB_DB").expect(3).says("already has a project");
    project.ingest("a=P c=P", "");
    assert_eq!(project.ranked("--all").len(), 3);
}

#[test]
fn migrate_works_once_the_new_store_is_set_up_and_takes_no_address_for_a_file() {
    let project = on_postgres(Project::new(&[]));
    project.ingest("a=FP", "--db ''");
    project.sh("flakelab token create --project shop --scope admin").expect(0);
    for address in
        ["flakelab@db.example.com/flakelab", "db.example.com/flakelab", "localhost:5432", "flakes.example.com"]
    {
        project.sh(&format!("flakelab migrate --to {address}")).expect(3).says("has no scheme");
    }
    project.sh("flakelab migrate --to \"$FLAKELAB_DB\" --as shop").expect(0).says("Copied 1 run");
    assert_eq!(project.ranked("--project shop"), ["shop.Cart::a flaky"]);
}

#[test]
fn postgresql_takes_libpq_s_settings() {
    let project = on_postgres(Project::new(&[]));
    let rank = |prefix: &str, url: &str| {
        project.sh(&format!("CA=$SSL_CERT_FILE; SSL_CERT_FILE=/dev/null {prefix} flakelab rank --db \"{url}\""))
    };
    for mode in ["allow", "prefer", "require", "verify-ca", "verify-full"] {
        rank("", &format!("$FLAKELAB_DB?sslmode={mode}&application_name=a&sslrootcert=$CA")).expect(0);
        rank("", &format!("$FLAKELAB_DB?sslmode={mode}")).expect(3).says("certificate");
    }
    let by_address = "$(echo $FLAKELAB_DB | sed s/localhost/127.0.0.1/)";
    rank("PGSSLROOTCERT=$CA PGSSLMODE=verify-ca", by_address).expect(0);
    rank("PGSSLROOTCERT=$CA PGSSLMODE=verify-full", by_address).expect(3).says("not valid for name");
    rank("", "$FLAKELAB_DB?sslmode=requir").expect(3).says("is not an sslmode");

    project
        .sh("psql $FLAKELAB_DB -c \"DROP ROLE IF EXISTS guarded; CREATE ROLE guarded SUPERUSER LOGIN PASSWORD 'p@ss'\"")
        .expect(0);
    let guarded = "$(echo $FLAKELAB_DB | sed s/flakelab@/guarded@/)?sslrootcert=$CA";
    rank("", guarded).expect(3).says("password");
    rank("PGPASSWORD=p@ss", guarded).expect(0);
}

#[test]
fn a_history_of_format_1_opens_whole() {
    let dump = std::fs::read_to_string(repository().join("testdata/formats/1/history.sql")).unwrap();
    let schema = std::fs::read_to_string(repository().join("crates/history/migrations/001.sql")).unwrap();
    let script = format!("{schema}\nCREATE TABLE flakelab_migrations (version BIGINT PRIMARY KEY);\n{dump}");
    let sqlite = "python -c \"import sqlite3; sqlite3.connect('old.db').executescript(open('old.sql').read())\"";
    for (project, script, load) in [
        (Project::new(&[]).with("FLAKELAB_DB", "old.db"), script.clone(), sqlite),
        (
            on_postgres(Project::new(&[])),
            script.replace(",X'", ",'\\x"),
            "psql -q -v ON_ERROR_STOP=1 $FLAKELAB_DB -f old.sql",
        ),
    ] {
        project.write("old.sql", &script);
        project.sh(load).expect(0);
        assert_eq!(project.ranked("--all"), ["Cart::retried flaky", "Cart::broken regressed", "Cart::steady stable"]);
        // Only the signatures that the migration has added show that two failures of so flaky a test are no flakes.
        let broken = project.sh("flakelab show --json broken").json();
        assert_eq!(
            [&broken["since_commit"], &broken["flaky_runs"], &broken["runs"]],
            [&json!("c7"), &json!(3), &json!(8)]
        );
        project.sh("flakelab show retried").says("3x TimeoutError").says("In quarantine: slow");
        project.sh("flakelab show test_victim").says("DIAGNOSED").says("polluted by test_a.py::test_polluter");
        project.sh("flakelab token list").says("admin").says("Kim");
        project.ingest("new=P", "--commit c9");
        assert_eq!(project.sh("flakelab rank --json").json()["runs"], 9);
    }
}
