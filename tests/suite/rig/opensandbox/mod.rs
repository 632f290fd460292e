//! A fake OpenSandbox server on loopback. It enforces no network policy, memory limit or file
//! ownership.

mod daemon;
mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRequest, Multipart, Query, Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use self::{daemon::Container, spec::SPECS};
use super::wait_or_panic;

const KEY: &str = "osb-key-5e1d09c3a7";

/// A handle on the server. When it is dropped, it fails the test if a request broke a rule.
pub struct FakeOpenSandbox {
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    FailsToStart,
    LosesTheCommand,
}

struct Shared {
    address: SocketAddr,
    containers: Mutex<Vec<Arc<Container>>>,
    fault: Mutex<Option<Fault>>,
    violations: Mutex<Vec<String>>,
    validated: Mutex<BTreeSet<String>>,
}

/// A request, with its path as the specification has it.
struct SeenRequest {
    method: String,
    path: String,
    query: BTreeMap<String, String>,
    headers: HeaderMap,
    json: Option<Value>,
    parts: Vec<Part>,
}

struct Part {
    name: String,
    media_type: String,
    content: Vec<u8>,
}

enum Answer {
    Empty(u16),
    Json(u16, Value),
    Bytes(Vec<u8>),
}

impl Answer {
    fn error(status: u16, message: &str) -> Self {
        Self::Json(status, json!({"code": "ERROR", "message": message}))
    }
}

impl FakeOpenSandbox {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let shared = Arc::new(Shared {
            address: listener.local_addr().unwrap(),
            containers: Mutex::default(),
            fault: Mutex::default(),
            violations: Mutex::default(),
            validated: Mutex::default(),
        });
        let app = Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        let server = axum::serve(listener, app.with_state(shared.clone())).into_future();
        Self { shared, _server: AbortOnDropHandle::new(tokio::spawn(server)) }
    }

    pub fn settings(&self) -> String {
        let address = self.shared.address;
        format!(r#"sandbox.opensandbox = {{ url = "http://{address}", api_key = "{KEY}" }}"#)
    }

    pub fn fail(&self, fault: Fault) {
        *self.shared.fault.lock() = Some(fault);
    }

    /// The request that made each container.
    pub fn created(&self) -> Vec<Value> {
        self.shared.containers.lock().iter().map(|container| container.request.clone()).collect()
    }

    pub async fn all_deleted(&self) {
        let containers = self.shared.containers.lock().clone();
        for container in containers {
            wait_or_panic("a container to be deleted", container.deleted.cancelled()).await;
        }
    }
}

impl Drop for FakeOpenSandbox {
    fn drop(&mut self) {
        eprintln!("valid by the OpenAPI files: {:?}", self.shared.validated.lock());
        if !std::thread::panicking() {
            assert_eq!(*self.shared.violations.lock(), [""; 0]);
        }
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let mut seen = read(request).await;
    let whole = seen.path.clone();
    let (answer, spec) = match whole.split_once("/proxy/44772") {
        Some((container, path)) => {
            seen.path = path.to_owned();
            (shared.inside(container.rsplit('/').next().unwrap(), &seen).await, 1)
        }
        None => {
            seen.path = whole.strip_prefix("/v1").unwrap().to_owned();
            (shared.lifecycle(&seen), 0)
        }
    };
    let (status, json) = match &answer {
        Answer::Empty(status) => (*status, None),
        Answer::Json(status, json) => (*status, Some(json)),
        Answer::Bytes(_) => (200, None),
    };
    match SPECS.as_ref().map(|specs| specs[spec].check(&seen, status, json)) {
        Some(Ok(operation)) => _ = shared.validated.lock().insert(operation),
        Some(Err(why)) => shared.violations.lock().push(format!("{} {whole}: {why}", seen.method)),
        None => {}
    }
    let status = StatusCode::from_u16(status).unwrap();
    match answer {
        Answer::Empty(_) => status.into_response(),
        Answer::Json(_, json) => (status, Json(json)).into_response(),
        Answer::Bytes(bytes) => bytes.into_response(),
    }
}

async fn read(request: Request) -> SeenRequest {
    let mut seen = SeenRequest {
        method: request.method().to_string(),
        path: request.uri().path().to_owned(),
        query: Query::try_from_uri(request.uri()).unwrap().0,
        headers: request.headers().clone(),
        json: None,
        parts: Vec::new(),
    };
    match seen.headers.get("content-type").map(|it| it.to_str().unwrap()) {
        Some("application/json") => {
            seen.json = Some(Json::from_request(request, &()).await.unwrap().0)
        }
        Some(_) => {
            let mut form = Multipart::from_request(request, &()).await.unwrap();
            while let Some(field) = form.next_field().await.unwrap() {
                assert!(field.file_name().is_some(), "the daemon ignores a part with no file name");
                let [name, media_type] =
                    [field.name(), field.content_type()].map(|it| it.unwrap().into());
                seen.parts.push(Part {
                    name,
                    media_type,
                    content: field.bytes().await.unwrap().into(),
                });
            }
        }
        None => {}
    }
    seen
}

impl Shared {
    fn container(&self, id: &str) -> Arc<Container> {
        self.containers.lock()[id.parse::<usize>().unwrap()].clone()
    }

    fn lifecycle(&self, seen: &SeenRequest) -> Answer {
        if seen.headers.get("open-sandbox-api-key").is_none_or(|key| key != KEY) {
            return Answer::error(401, "Authentication credentials are invalid.");
        }
        let sandbox = |id: &str, status: Value| json!({"id": id, "status": status, "createdAt": "2030-01-01T00:00:00Z", "entrypoint": ["tail"]});
        let path: Vec<_> = seen.path.split('/').skip(1).collect();
        match (seen.method.as_str(), &path[..]) {
            ("GET", ["sandboxes"]) => {
                let pagination = json!({"page": 1, "pageSize": 1, "totalItems": 0, "totalPages": 0, "hasNextPage": false});
                Answer::Json(200, json!({"items": [], "pagination": pagination}))
            }
            ("POST", ["sandboxes"]) => {
                let request = seen.json.clone().unwrap();
                self.forbid_key(&request.to_string());
                let mut containers = self.containers.lock();
                containers.push(Arc::new(Container::new(request)));
                Answer::Json(
                    202,
                    sandbox(&(containers.len() - 1).to_string(), json!({"state": "Pending"})),
                )
            }
            ("GET", ["sandboxes", id]) if *self.fault.lock() == Some(Fault::FailsToStart) => {
                Answer::Json(
                    200,
                    sandbox(id, json!({"state": "Failed", "message": "No such image."})),
                )
            }
            ("GET", ["sandboxes", id]) => {
                Answer::Json(200, sandbox(id, json!({"state": "Running"})))
            }
            ("GET", ["sandboxes", id, "endpoints", port]) => {
                let endpoint = format!("{}/sandboxes/{id}/proxy/{port}", self.address);
                Answer::Json(200, json!({"endpoint": endpoint, "headers": {"X-Route": id}}))
            }
            ("DELETE", ["sandboxes", id]) => {
                self.container(id).deleted.cancel();
                Answer::Empty(204)
            }
            _ => Answer::error(404, "no such route"),
        }
    }

    async fn inside(&self, id: &str, seen: &SeenRequest) -> Answer {
        let parts: Vec<_> =
            seen.parts.iter().map(|part| String::from_utf8_lossy(&part.content)).collect();
        self.forbid_key(&format!("{:?} {:?} {:?} {parts:?}", seen.headers, seen.query, seen.json));
        if seen.headers.get("x-route").is_none_or(|route| route != id) {
            self.violations.lock().push("the endpoint's headers were not sent".into());
        }
        let is_the_command = seen.json.as_ref().is_some_and(|it| it.to_string().contains("run.sh"));
        if is_the_command && *self.fault.lock() == Some(Fault::LosesTheCommand) {
            return Answer::Bytes(br#"{"type":"init"}"#.into());
        }
        self.container(id).answer(seen).await
    }

    fn forbid_key(&self, text: &str) {
        if text.contains(KEY) {
            self.violations.lock().push("the server's key was sent into a container".into());
        }
    }
}
