//! The server: who may do what, and a server that is down.

mod browser;
mod notices;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use crate::history::junit;
use crate::project::{Project, repository};
use crate::usage::POLLUTED;

pub struct Server {
    pub project: Project,
    pub url: String,
    child: Child,
}

impl Server {
    pub fn start(project: Project, flags: &str) -> Self {
        let listen = if flags.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let log = project.outside.join("server.log");
        let _ = std::fs::remove_file(&log);
        let child = project
            .command(&format!("exec flakelab serve {listen} {flags} 2>../server.log"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let said = || std::fs::read_to_string(&log).unwrap_or_default();
        crate::project::eventually("the server started", || said().contains('\n'));
        let url = said().lines().next().unwrap().rsplit(' ').next().unwrap().replace("0.0.0.0", "127.0.0.1");
        Self { project, url, child }
    }

    /// The status and all that follows it. `request` is a method and a path.
    fn ask(&self, request: &str, headers: &[&str], body: &str) -> (u16, String) {
        let address = self.url.trim_start_matches("http://");
        let host = if headers.iter().any(|header| header.starts_with("Host:")) {
            String::new()
        } else {
            format!("Host: {address}\r\n")
        };
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let mut stream = TcpStream::connect(address).unwrap();
        write!(
            stream,
            "{request} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut response = Vec::new();
        let _ = stream.read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn token(&self, project: &str, scope: &str) -> String {
        self.project
            .sh(&format!("flakelab token create --project {project} --scope {scope} --name Kim"))
            .expect(0)
            .stdout
            .trim()
            .into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

const JSON: &str = "Content-Type: application/json";
const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
/// Each guarded route with the scope that it needs, and a request that works.
const ROUTES: [(&str, &str, &str, &str); 21] = [
    ("read", "GET /?", JSON, ""),
    ("read", "GET /test?test=secret", JSON, ""),
    ("read", "GET /runs?", JSON, ""),
    ("read", "GET /runs/1?", JSON, ""),
    ("read", "GET /quarantine?", JSON, ""),
    ("read", "GET /api/v1/rank?", JSON, ""),
    ("read", "GET /api/v1/test?test=secret", JSON, ""),
    ("read", "GET /api/v1/runs?", JSON, ""),
    ("read", "GET /api/v1/runs/1?", JSON, ""),
    ("read", "GET /api/v1/failed-runs?count=1", JSON, ""),
    ("read", "GET /api/v1/quarantine?", JSON, ""),
    ("read", "POST /api/v1/triage?", JSON, r#"[{"test":"A::a"}]"#),
    ("ingest", "POST /api/v1/runs?", JSON, r#"{"flakelab":1,"context":{},"reports":[]}"#),
    ("ingest", "POST /api/v1/diagnoses?", JSON, "[]"),
    ("admin", "POST /api/v1/quarantine?", JSON, r#"{"test":"secret"}"#),
    ("read", "GET /entry?test=shop.Cart::secret", JSON, ""),
    ("read", "GET /api/v1/diagnoses?", JSON, ""),
    ("admin", "DELETE /api/v1/quarantine?test=secret", JSON, ""),
    ("admin", "POST /quarantine?", FORM, "test=secret"),
    ("admin", "POST /release?", FORM, "test=secret"),
    ("admin", "POST /undo?", FORM, r#"change={"test":"secret"}"#),
];

#[test]
fn every_route_refuses_no_token_a_lower_scope_and_another_projects_token() {
    let server = Server::start(Project::new(&[]), "--listen 0.0.0.0:0");
    assert_eq!(server.ask("GET /api/v1/rank", &[], "").0, 401);
    server.project.ingest("secret=FP", "--project shop");
    let scopes = ["read", "ingest", "admin"];
    let (tokens, stranger) = (scopes.map(|scope| server.token("shop", scope)), server.token("other", "admin"));
    for (needed, request, kind, body) in ROUTES {
        let ask = |project: &str, token: &str| {
            server.ask(
                &format!("{request}&project={project}"),
                &[kind, &format!("Authorization: Bearer {token}")],
                body,
            )
        };
        let place = scopes.iter().position(|scope| *scope == needed).unwrap();
        assert_eq!(server.ask(&format!("{request}&project=shop"), &[kind], body).0, 401, "{request}");
        assert_eq!([ask("shop", "flk_wrong").0, ask("shop", &stranger).0], [401, 403], "{request}");
        assert!(!ask("", &stranger).1.contains("shop.Cart"), "{request}");
        tokens[..place].iter().for_each(|token| assert_eq!(ask("shop", token).0, 403, "{request}"));
        assert!(matches!(ask("shop", &tokens[place]).0, 200 | 303), "{request}");
    }

    let sources = ["api.rs", "forms.rs", "site.rs"]
        .map(|file| std::fs::read_to_string(repository().join("crates/web/src/server").join(file)).unwrap());
    let guarded = sources.concat().split("fn assets").next().unwrap().to_owned();
    for path in guarded.split(".route(\"").skip(1).map(|rest| rest.split('"').next().unwrap().replace("{run}", "1")) {
        assert!(ROUTES.iter().any(|route| route.1.contains(&format!(" {path}?"))), "{path} is not walked");
    }

    let cookie = format!("Cookie: flakelab_token={}", tokens[0]);
    assert_eq!([server.ask("GET /", &[&cookie], "").0, server.ask("GET /api/v1/rank", &[&cookie], "").0], [200, 401]);
    server.project.sh(&format!("grep -rqa {} .flakelab", tokens[0])).expect(1);
    server.project.sh(&format!("flakelab token revoke {}", &tokens[0][..12])).expect(0);
    assert_eq!([server.ask("GET /", &[&cookie], "").0, server.ask("GET /healthz", &[], "").0], [401, 200]);
}

#[test]
fn on_loopback_other_sites_are_refused_and_text_stays_text() {
    let mut server = Server::start(Project::new(&[]), "");
    assert!(server.ask("GET /", &[], "").1.contains("No runs have been recorded yet"));
    server.project.ingest("&lt;script&gt;x&lt;/script&gt;=FP", "--branch '<b>' --env '\"><b>'");
    server.project.sh("flakelab quarantine add script --reason '<b>' --link 'javascript:x'").expect(0);
    for path in ["/", "/test?test=script", "/runs", "/runs/1", "/quarantine", "/test?test=%3Cb%3E", "/?q=%22%3E%3Cb%3E"]
    {
        let (_, page) = server.ask(&format!("GET {path}"), &[], "");
        assert!(!page.contains("<script>x") && !page.contains("<b>") && !page.contains("href=\"javascript"), "{page}");
        assert!(page.contains("content-security-policy: default-src 'none'") && page.contains("&lt;"), "{page}");
    }
    for header in [
        "Host: attacker.example",
        "Origin: https://attacker.example",
        "Origin: null",
        "X-Forwarded-For: 192.0.2.1",
        "Sec-Fetch-Site: cross-site",
    ] {
        assert_eq!(server.ask("POST /release", &[FORM, header], "test=script").0, 403, "{header}");
    }
    assert_eq!(server.ask("POST /quarantine", &[FORM], &format!("test={}", "x".repeat(70_000))).0, 413);
    server.project.sh(&format!("kill {}", server.child.id())).expect(0);
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}

#[test]
fn a_server_that_is_down_changes_no_status_and_loses_no_run() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = Project::new(&[("passed.xml", &junit("a=P")), ("failed.xml", &junit("a=F"))])
        .with("FLAKELAB_DB", format!("http://{address}"));
    let run = |report: &str, status: i32| {
        project
            .sh(&format!("flakelab run --commit c --report out.xml -- sh -c 'cp {report}.xml out.xml; exit {status}'"))
            .expect(status)
    };
    run("passed", 0).says("cannot be reached").says("It is kept in");
    run("failed", 1);
    let _server = Server::start(Project::new(&[]), &format!("--listen {address}"));
    project.sh("flakelab ingest passed.xml --commit d").expect(0).says("also recorded 2 runs");
    assert_eq!(project.sh("flakelab rank --json").json()["runs"], 3);
    assert_eq!(project.ranked(""), ["shop.Cart::a flaky"]);
}

#[test]
fn a_hunts_page_stands_alone() {
    let project =
        Project::new(&[("test_a.py", &POLLUTED.replace("assert not STATE", "assert not STATE, '<img src=x>'"))]);
    project.hunt("--dimensions order --html hunt.html");
    let page = project.read("hunt.html");
    assert!(
        page.contains("pytest test_a.py::test_polluter test_a.py::test_victim") && page.contains("&lt;img src=x&gt;")
    );
    assert!(!page.contains("src=\"") && !page.contains("<link"), "{page}");
}

#[test]
fn a_database_file_that_is_replaced_is_shown_at_once() {
    let server = Server::start(Project::new(&[]), "");
    for (name, replace) in [("moved", "mv"), ("copied", "cp")] {
        assert_eq!(server.ask("GET /", &[], "").0, 200);
        server.project.ingest(&format!("{name}=FP"), "--db other.db");
        server.project.sh(&format!("{replace} other.db .flakelab/history.db")).expect(0);
        assert!(server.ask("GET /", &[], "").1.contains(name));
    }
}

#[test]
fn with_a_token_the_server_and_local_runs_have_one_quarantine() {
    let server = Server::start(Project::new(&[]), "");
    let token = server.token("default", "admin");
    let both = [format!("--db {}", server.url), String::new()];
    let quarantine =
        |words: String| server.project.sh(&format!("FLAKELAB_TOKEN={token} flakelab quarantine {words}")).expect(0);
    quarantine(format!("add A::remote {}", both[0]));
    server.project.write("flakelab-quarantine.toml", "[[quarantine]]\ntest = 'A::committed'\n");
    both.iter().for_each(|flags| _ = quarantine(format!("list {flags}")).says("A::remote").says("A::committed"));
    quarantine(format!("remove A::committed {} && flakelab quarantine remove A::remote", both[0]));
    both.iter().for_each(|flags| _ = quarantine(format!("list {flags}")).says("No test"));
    server.project.sh(&format!("flakelab token revoke {token}")).expect(0);
    assert_eq!(server.ask("GET /", &[&format!("Authorization: Bearer {token}")], "").0, 401);
}
