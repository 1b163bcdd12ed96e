#![allow(clippy::unwrap_used)]

use flakelab_secrets::{Kind, Part, Secrets, parts};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const URL: &str = "postgres://app:p%40ss-w0rd@db/app";

fn secrets() -> Secrets {
    let variables = [
        ("API_TOKEN", "tok-long-enough-to-be-cut"),
        ("DEPLOY_TOKEN", "swordfish"),
        ("DATABASE_URL", URL),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SSH_AUTH_SOCK", "agent.1234"),
        ("STAGE", "production"),
        ("PWD", "project-folder"),
    ];
    Secrets::new(variables.map(|(name, value)| (name.into(), value.into())))
}

#[test]
fn secrets_are_masked_in_messages() {
    for (text, masked) in [
        ("refused: tok-long-enough-to-be-cut!", "refused: <masked>!"),
        ("assert 'tok-long...o-be-cut' == ''", "assert '<masked>...<masked>' == ''"),
        ("login swordfish failed", "login <masked> failed"),
        ("bad password p@ss-w0rd", "bad password <masked>"),
        ("redis://:hunter2@cache:6379/0", "redis://:<masked>@cache:6379/0"),
        ("dial app:hunter2@tcp(db:3306)/app", "dial app:<masked>@tcp(db:3306)/app"),
        ("connect(password='letmein')", "connect(password='<masked>')"),
        ("PGPASSWORD=letmein psql", "PGPASSWORD=<masked> psql"),
        (r#"{"api_key": "9f86d081884c7d65"}"#, r#"{"api_key": "<masked>"}"#),
        ("GET /?access_token=a1b2c3d4e5&page=2", "GET /?access_token=<masked>&page=2"),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer <masked>"),
        ("mysql -uroot -pletmein app", "mysql -uroot -p<masked> app"),
        ("got ghp_abcdefghijklmnopqrstuvwxyz", "got <masked>"),
        ("got Zk3pQ9vX2mLw8RtY5bNc7HdJ", "got <masked>"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY----- is bad", "<masked> is bad"),
    ] {
        assert_eq!(secrets().masked(text, Kind::Message).as_deref(), Some(masked));
        assert_eq!(secrets().masked(masked, Kind::Message), None);
    }
}

#[test]
fn what_is_plainly_harmless_is_not() {
    let mut secrets = secrets();
    for value in ["staging", "eu-west-1", "Europe/Berlin", "1700000000"] {
        secrets.learn_from_test("SETTING", value);
    }
    for text in [
        "assert 'staging' == 'production'",
        "eu-west-1 Europe/Berlin 1700000000 agent.1234 project-folder",
        "could not reach postgres in test_swordfish_soup",
        "commit 2fd4e1c67a2d28fced849ee1bb76e7391b93eb12 and 123e4567-e89b-12d3-a456-426614174000",
        "parseISO8601DateTimeString failed in TestHTTP2SETTINGS64Frames at 0x000000c000012345678901",
        "token = make_token(user); Token(token='NAME'); sort_key='name'; password=os.environ['X']",
        "invalid password: too short",
        "http://localhost:8080/users/a@b.c and postgres://app:{password}@db",
    ] {
        assert_eq!(secrets.masked(text, Kind::Message), None, "{text}");
    }
}

#[test]
fn ids_lose_only_what_is_surely_secret() {
    let masked = |id| secrets().masked(id, Kind::Id);
    assert_eq!(masked("a.py::test[amqp://app:hunter2@mq]").unwrap(), "a.py::test[amqp://app:<masked>@mq]");
    assert_eq!(masked("a.py::test[swordfish]").unwrap(), "a.py::test[<masked>]");
    for id in ["a.py::test[http://user:pass@host]", "a.py::test[Zk3pQ9vX2mLw8RtY5bNc7HdJ]", "a.py::t[password=abc]"] {
        assert_eq!(masked(id), None, "{id}");
    }
}

#[test]
fn a_command_names_the_variable_that_holds_its_secret() {
    let mut secrets = secrets();
    let words = [&format!("psql {URL} -c x"), "--password", "letmein", "postgres://ci:ci@db"].map(String::from);
    let concealed = secrets.conceal(&words);
    let parts: Vec<Vec<_>> = concealed.iter().map(|word| parts(word).collect()).collect();
    assert_eq!(parts[0], [Part::Text("psql "), Part::Variable("DATABASE_URL"), Part::Text(" -c x")]);
    assert_eq!(parts[2], [Part::Variable("FLAKELAB_SECRET")]);
    assert_eq!([&concealed[1], &concealed[3]], [&words[1], &words[3]]);
    assert_eq!(Secrets::default().reveal(&concealed[2]), Err("FLAKELAB_SECRET".into()));
}

fn text() -> impl Strategy<Value = String> {
    let pieces = ["--token", "password=", "://u:", "@", " ", "'", "...", "é", "\n", "a1b2c3", "swordfish", URL];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_known_value_never_survives(before in text(), value in "[a-zé]{3,20}[0-9]{9}", after in text()) {
        let secrets = Secrets::new([("APP_SECRET".into(), value.clone())]);
        for kind in [Kind::Id, Kind::Message] {
            let masked = secrets.masked(&format!("{before}{value}{after}"), kind).unwrap();
            prop_assert!(!masked.contains(&value));
        }
    }

    #[test]
    fn concealed_words_come_back_whole(words in prop::collection::vec(text(), 1..4)) {
        let mut secrets = secrets();
        let concealed = secrets.conceal(&words);
        prop_assert!(concealed.iter().all(|word| !word.contains("w0rd")));
        prop_assert_eq!(concealed.iter().map(|word| secrets.reveal(word).unwrap()).collect::<Vec<_>>(), words);
    }
}
