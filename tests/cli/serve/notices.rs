//! The webhook, against a local one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use super::Server;
use crate::history::{junit, on_postgres};
use crate::project::Project;

struct Webhook {
    flag: String,
    posts: Receiver<(String, TcpStream)>,
}

impl Webhook {
    fn start() -> Self {
        let (listener, (sender, posts)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let flag = format!("--webhook http://{}/hook", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut request = Vec::new();
                BufReader::new(&stream).read_until(b'}', &mut request).unwrap();
                let body = String::from_utf8(request).unwrap().split_once("\r\n\r\n").unwrap().1.to_owned();
                let _ = sender.send((body, stream));
            }
        });
        Self { flag, posts }
    }

    fn next_unanswered(&self) -> (String, TcpStream) {
        self.posts.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    fn next(&self) -> String {
        let (body, mut stream) = self.next_unanswered();
        stream.write_all(OK).unwrap();
        body
    }
}

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

/// Another server on the same database.
fn beside(server: &Server, flags: &str) -> Server {
    let [database, authority] =
        ["FLAKELAB_DB", "SSL_CERT_FILE"].map(|name| server.project.sh(&format!("printf %s ${name}")).stdout);
    Server::start(Project::new(&[]).with("FLAKELAB_DB", database).with("SSL_CERT_FILE", authority), flags)
}

#[test]
fn each_kind_of_news_is_told_once() {
    let hook = Webhook::start();
    let first = Server::start(on_postgres(Project::new(&[])), &hook.flag);
    let second = beside(&first, &hook.flag);
    let (client, mut commit) = (Project::new(&[]), 0);
    let mut upload = |tests: &str| {
        commit += 1;
        client.ingest(tests, &format!("--commit c{commit} --db {}", [&first.url, &second.url][commit % 2]));
    };
    upload("&lt;!channel&gt;=FP b=P");
    assert!(hook.next().contains("New flaky test: `shop.Cart::&lt;!channel&gt;`"));
    ["b=P", "b=P", "b=F", "b=F"].into_iter().for_each(&mut upload);
    assert_eq!(hook.next(), r#"{"text":"flakelab, default:\nRegressed at c4: `shop.Cart::b`"}"#);
    client.sh(&format!("flakelab quarantine add channel --db {}", first.url)).expect(0);
    (0..10).for_each(|_| upload("&lt;!channel&gt;=P b=F"));
    let ready = hook.next();
    assert!(
        ready.contains("Ready to leave quarantine") && !ready.contains("Regressed") && !ready.contains("New flaky"),
        "{ready}"
    );
}

#[test]
fn two_busy_servers_repeat_nothing() {
    let hook = Webhook::start();
    let first = Server::start(on_postgres(Project::new(&[])), &hook.flag);
    let (second, client) = (beside(&first, &hook.flag), Project::new(&[]));
    (0..100).for_each(|nth| client.write(&format!("{nth}.xml"), &junit(&format!("t{nth}=FP"))));
    let upload = |start, url| format!("seq {start} 2 99 | xargs -P 2 -I N flakelab ingest N.xml --commit c --db {url}");
    let mut uploads = client
        .command(&format!("({} & {}; wait) >/dev/null 2>&1", upload(0, &first.url), upload(1, &second.url)))
        .spawn()
        .unwrap();
    let count = |post: &str| {
        let more = post.rsplit_once("And ").map_or(0, |(_, rest)| rest.split(' ').next().unwrap().parse().unwrap());
        post.matches("New flaky test").count() + more
    };
    let mut told = 0;
    while told < 100 {
        told += count(&hook.next());
    }
    uploads.wait().unwrap();
    // Each server has sent all that it had before it sends this.
    for (nth, server) in [&first, &second].into_iter().enumerate() {
        client.ingest(&format!("last{nth}=FP"), &format!("--commit c --db {}", server.url));
        let post = hook.next();
        assert!(post.contains("last") && count(&post) == 1, "{post}");
    }
    assert_eq!(told, 100);
}

#[test]
fn a_restart_during_a_slow_post_loses_nothing() {
    let hook = Webhook::start();
    let mut stopped = Server::start(on_postgres(Project::new(&[])), &hook.flag);
    stopped.project.ingest("a=FP", &format!("--db {}", stopped.url));
    let (_, mut slow) = hook.next_unanswered();
    stopped.project.sh(&format!("kill {}", stopped.child.id())).expect(0);
    crate::project::eventually("it stopped listening", || TcpStream::connect(&stopped.url[7..]).is_err());
    slow.write_all(OK).unwrap();
    stopped.child.wait().unwrap();

    let killed = beside(&stopped, &hook.flag);
    stopped.project.ingest("b=FP", &format!("--db {}", killed.url));
    let _slow = hook.next_unanswered();
    drop(killed);
    stopped
        .project
        .sh("psql $FLAKELAB_DB -c 'UPDATE notices SET held_until = 1 WHERE held_until > 0'")
        .expect(0)
        .says("UPDATE 1");
    let _restarted = beside(&stopped, &hook.flag);
    let post = hook.next();
    assert!(post.contains("Cart::b") && !post.contains("Cart::a"), "{post}");
}

#[test]
fn an_owner_s_webhook_and_filter_have_only_that_owner_s_tests() {
    let (all, own) = (Webhook::start(), Webhook::start());
    let server =
        Server::start(Project::new(&[]), &format!("{} {}", all.flag, own.flag.replace("http", "@shop/pay=http")));
    let client = Project::new(&[("CODEOWNERS", "/src/shop/ @shop/pay"), ("src/shop/Cart.java", "")]);
    client.write("../other.xml", &junit("b=FP").replace("shop.Cart", "Other"));
    client.commit("one");
    client.ingest("a=FP", &format!("../other.xml --db {}", server.url));
    assert!(all.next().contains("Other::b"));
    let post = own.next();
    assert!(post.contains("Cart::a") && post.contains("(`@shop/pay`)") && !post.contains("Other"), "{post}");
    let (_, page) = server.ask("GET /?owner=@shop/pay", &[], "");
    assert!(page.contains("shop.Cart") && !page.contains("Other"), "{page}");
}
