//! Tests the sandbox's network rules, against servers that the test starts.

use std::sync::Arc;

use axum::{Router, http::HeaderMap};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::*;

struct Server {
    port: u16,
    /// The Host header and body of each request.
    requests: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

async fn server() -> Server {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, requests) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<_>>>::default());
    let seen = requests.clone();
    let app = Router::new().fallback(async move |headers: HeaderMap, body: String| {
        seen.lock().push(format!("{} {body}", headers["host"].to_str().unwrap()));
        "hello"
    });
    let task = tokio::spawn(axum::serve(listener, app).into_future());
    Server { port, requests, _task: AbortOnDropHandle::new(task) }
}

/// Each attempt, such as `(tunnel, "localhost", 80)`, prints a line with its way and its outcome.
fn attempts(list: &str) -> String {
    format!(
        r#"python3 - <<'END'
import http.client, os, urllib.parse, urllib.request
def fetch(connection):
    connection.request("GET", "/")
    return connection.getresponse().read()
def direct(host, port):
    return fetch(http.client.HTTPConnection(host, port))
def plain(host, port):
    request = urllib.request.Request(f"http://{{host}}:{{port}}/", b"sent", {{"Host": "elsewhere"}})
    return urllib.request.urlopen(request).read()
def tunnel(host, port):
    connection = http.client.HTTPConnection(urllib.parse.urlparse(os.environ["HTTPS_PROXY"]).netloc)
    connection.set_tunnel(host, port)
    return fetch(connection)
for way, host, port in [{list}]:
    try:
        print(way.__name__, way(host, port).decode())
    except OSError as error:
        print(way.__name__, "403" if "403" in str(error) else "refused" if "refused" in str(error) else error)
END"#
    )
}

#[tokio::test]
async fn code_cannot_reach_a_server_on_the_hosts_loopback() {
    let (world, server) = (world("").await, server().await);
    let list = format!("(direct, '127.0.0.1', {0}), (plain, 'localhost', {0})", server.port);
    assert_has!(execute(&world, &attempts(&list)).await, "direct refused\nplain refused");
    assert_eq!(*server.requests.lock(), [""; 0]);
}

#[tokio::test]
async fn the_proxy_reaches_a_listed_server_and_no_other() {
    let (listed, other) = (server().await, server().await);
    let (yes, no) = (listed.port, other.port);
    let world = world(&format!(r#"sandbox.allow_hosts = ["localhost:{yes}"]"#)).await;
    let list = format!(
        "(plain, 'localhost', {yes}), (tunnel, 'localhost', {yes}), (direct, 'localhost', {yes}), \
         (plain, 'localhost', {no}), (tunnel, 'localhost', {no}), (tunnel, '127.0.0.1', {yes})"
    );
    assert_has!(
        execute(&world, &attempts(&list)).await,
        "plain hello\ntunnel hello\ndirect refused\nplain 403\ntunnel 403\ntunnel 403"
    );
    assert_eq!(
        *listed.requests.lock(),
        [format!("localhost:{yes} sent"), format!("localhost:{yes} ")]
    );
    assert_eq!(*other.requests.lock(), [""; 0]);
}
