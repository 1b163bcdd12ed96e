//! The dashboard in Chromium: on SQLite with no token, and on PostgreSQL behind nginx, as docs/server.md sets it up.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Child;

use serde_json::{Value, json};

use super::Server;
use crate::history::on_postgres;
use crate::project::{Project, eventually, repository, tool};

/// The history that the scripts in testdata/browser look at.
fn fill(project: &Project, flags: &str) {
    let attempt = |message: &str| json!({ "status": if message.is_empty() { "pass" } else { "fail" }, "millis": 900, "message": message });
    let result = |test: &str, messages: &[&str]| json!({ "test": test, "attempts": Value::from_iter(messages.iter().map(|it| attempt(it))) });
    let mut count = 0;
    let mut save = |day: usize, branch: &str, environment: &str, results: Vec<Value>| {
        count += 1;
        let at = format!("2026-03-{:02}T12:00:00Z", day + usize::from(day > 6) * 3);
        let context = json!({ "commit": format!("{}{day}", &branch[..1]), "branch": branch, "environment": environment, "run_id": count.to_string(), "at": at });
        let upload = json!({ "flakelab": 1, "context": context, "reports": [{ "digest": "", "results": results }] });
        project.write(&format!("../runs/{count:03}.json"), &upload.to_string());
    };
    let [linux, mac] = ["linux", "mac"].map(|end| format!("a-very-long-name-of-an-environment-with-python-3.13-{end}"));
    for day in 1..=12 {
        let status = format!("assert {} == 200", if day == 12 { 401 } else { 503 });
        let retried = [&*status, ""];
        let common = |mixed: &[&str]| {
            let cases = ["a", "b"].map(|case| result(&format!("test_a.py::test_cases[{case}]"), &[""]));
            let checkout = result("test_a.py::test_checkout", &retried);
            [result("test_a.py::test_mixed", mixed), result("test_a.py::test_always", &["no"]), checkout]
                .into_iter()
                .chain(cases)
                .collect()
        };
        save(day, "main", &linux, common(if day > 9 { &["ImportError"] } else { &[""] }));
        save(day, "main", &mac, common(&retried[day % 2..]));
    }
    (0..6).for_each(|_| save(12, "main", "repeats", vec![result("test_a.py::test_repeated", &[""])]));
    let mut crowd: Vec<_> = (0..120).map(|nth| result(&format!("test_b.py::test_{nth}"), &["slow", ""])).collect();
    crowd.push(result("test_b.py::test_the_failure", &["broken"]));
    save(13, &format!("feature/{}", "unbreakable".repeat(12)), &linux, crowd);
    project.sh(&format!("flakelab ingest ../runs {flags}")).expect(0);
    let reason = format!("https://example.com/{}", "unbreakable".repeat(15));
    for test in
        ["tests/test_c.py::test_x", "api/tests/test_c.py::test_x", "test_a.py::test_cases", "test_a.py::test_cases[a]"]
    {
        project.sh(&format!("flakelab quarantine add '{test}' --reason {reason} {flags}")).expect(0);
    }
}

fn browse_and_run(project: &Project, url: &str, token: &str, flags: &str) {
    fill(project, flags);
    project.write("test_a.py", "def test_checkout(): assert False\n");
    let script = repository().join("testdata/browser/main.cjs");
    let modules = tool("node").join("node_modules");
    project
        .sh(&format!(
            "NODE_PATH='{}' node '{}' $(command -v chromium) {url} {token}",
            modules.display(),
            script.display()
        ))
        .expect(0);
    let run = project.sh(&format!("flakelab run {flags} -- pytest"));
    run.expect(0).says("muted by the quarantine: test_a.py::test_checkout (slow payment mock)");
}

#[test]
fn on_sqlite() {
    let server = Server::start(Project::new(&[]), "");
    browse_and_run(&server.project, &server.url, "", "");
}

#[test]
fn on_postgresql_behind_nginx_with_tls() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("https://localhost:{port}");
    let server = Server::start(on_postgres(Project::new(&[])), &format!("--public-url {url}"));
    let _nginx = Nginx::start(&server, port);
    let token = server.token("shop", "admin");
    let client = Project::new(&[]).with("FLAKELAB_TOKEN", &token).with("SSL_CERT_FILE", authority());
    browse_and_run(&client, &url, &token, &format!("--db {url}"));

    // nginx takes 1 MB unless it is told otherwise.
    client.ingest(&Vec::from_iter((0..20_000).map(|nth| format!("t{nth}=P"))).join(" "), &format!("--db {url}"));
    client.sh(&format!("FLAKELAB_TOKEN= flakelab rank --db {url}")).expect(3).says("needs a token");
    client.sh(&format!("SSL_CERT_FILE=/dev/null flakelab rank --db {url}")).expect(3);
}

/// It has signed a certificate for localhost, which lies beside it.
fn authority() -> String {
    std::env::var("TEST_POSTGRES_CA").unwrap()
}

struct Nginx(Child);

impl Nginx {
    fn start(server: &Server, port: u16) -> Self {
        let docs = std::fs::read_to_string(repository().join("docs/server.md")).unwrap();
        let site = docs.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let site = site
            .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
            .replace("/etc/ssl/flakes", &Path::new(&authority()).with_file_name("server").to_string_lossy())
            .replace("http://127.0.0.1:7357", &server.url);
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
        let head = "user root root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {}";
        server
            .project
            .write("../nginx.conf", &format!("{head} http {{ access_log off; {} {site} }}", folders.concat()));
        let child = server.project.command("exec nginx -e stderr -p \"$OUTSIDE\" -c nginx.conf").spawn().unwrap();
        eventually("nginx listened", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self(child)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
