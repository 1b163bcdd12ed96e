//! Against a local stand-in for GitHub and GitLab.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::history::junit;
use crate::project::Project;

/// It starts with 120 comments of another user, who has copied flakelab's marker. Its first write meets a rate limit.
fn service() -> (String, Arc<Mutex<Vec<Value>>>) {
    let other = |id| json!({ "id": id, "body": "<!-- flakelab report -->", "user": { "id": 5, "type": "User" } });
    let (listener, comments) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::from_iter((0..120).map(other)))));
    let (url, shared, mut is_limited) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&comments), true);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let body = serde_json::from_slice::<Value>(&body).unwrap_or_default()["body"].take();
            let ([method, path], mut comments) =
                ([0, 1].map(|nth| head[0].split(' ').nth(nth).unwrap()), shared.lock().unwrap());
            let is_gitlab = header("authorization: ") == "Bearer gitlab";
            let last = || path.rsplit(['/', '=']).next().unwrap().parse::<usize>().unwrap();
            let (status, answer) = match (method, path) {
                (_, "/user") if is_gitlab => ("200 OK", json!({ "id": 1 })),
                (_, "/user") => ("403 No", json!({})),
                ("GET", _) => ("200 OK", json!(comments.chunks(100).nth(last() - 1).unwrap_or_default())),
                _ if header("authorization: ") == "Bearer fork" => {
                    ("403 No", json!({ "message": "Resource not accessible" }))
                }
                _ if std::mem::take(&mut is_limited) => ("403 No\r\nretry-after: 0", json!({})),
                ("POST", "/repos/a/b/issues/7/comments" | "/projects/3/merge_requests/7/notes") => {
                    let id = comments.len();
                    comments.push(json!({ "id": id, "body": body, "user": { "id": 1, "type": "Bot" } }));
                    ("201 Created", json!({}))
                }
                _ if method == ["PATCH", "PUT"][usize::from(is_gitlab)] => {
                    comments[last()]["body"] = body;
                    ("200 OK", json!({}))
                }
                _ => ("404 No", json!({})),
            };
            write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{answer}").unwrap();
        }
    });
    (url, comments)
}

#[test]
fn one_comment_is_kept_up_to_date_within_its_limit() {
    let github = "GITHUB_ACTIONS=true GITHUB_BASE_REF=main GITHUB_REPOSITORY=a/b GITHUB_REF=refs/pull/7/merge GITHUB_TOKEN=app GITHUB_API_URL";
    let gitlab = "GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_PROJECT_ID=3 GITLAB_TOKEN=gitlab CI_API_V4_URL";
    for (variables, limit) in [(github, 65_536), (gitlab, 1_000_000)] {
        let ((url, comments), project) = (service(), Project::new(&[("r.xml", &junit("@everyone`#1=F"))]));
        let sh = |script: &str| project.sh(&format!("export {variables}={url}; {script}")).expect(0);
        let body = || comments.lock().unwrap()[120]["body"].as_str().unwrap().to_owned();
        sh("flakelab ingest r.xml && flakelab comment").says("Posted");
        assert!(body().contains("- **new** `` shop.Cart::@everyone`#1 ``"), "{}", body());
        sh("yes 'a line' | head -200000 | flakelab comment -").says("Updated");
        assert!(body().len() <= limit && body().len() > limit - 200 && body().contains("too long"));
        sh("GITHUB_TOKEN=fork GITLAB_TOKEN= flakelab comment").says("No comment was posted");
        assert_eq!(comments.lock().unwrap().len(), 121);
    }
}
