//! A fake embedding and reranking server on loopback. A text's vector says which of a few fixed
//! subjects it is about.

use std::sync::Arc;

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const SUBJECTS: [&[&str]; 3] =
    [&["vacation", "holiday"], &["laptop", "computer"], &["outage", "err_conn"]];

/// The server's settings, which a test can change, and its record of texts.
#[derive(Default)]
pub struct Behaviour {
    pub is_down: bool,
    /// It is another model, with the subjects in other places.
    pub is_swapped: bool,
    pub max_texts: Option<usize>,
    pub max_bytes: Option<usize>,
    /// Every text that was embedded.
    pub texts: Vec<String>,
}

pub struct FakeEmbedder {
    base_url: String,
    behaviour: Arc<Mutex<Behaviour>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl FakeEmbedder {
    pub async fn start() -> Self {
        let (listener, behaviour) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes =
            Router::new().route("/v1/embeddings", post(embed)).route("/v1/rerank", post(rerank));
        let server = axum::serve(listener, routes.with_state(Arc::clone(&behaviour))).into_future();
        Self { base_url, behaviour, _server: AbortOnDropHandle::new(tokio::spawn(server)) }
    }

    /// `section` is `embedding` or `reranker`.
    pub fn settings(&self, section: &str, name: &str) -> String {
        format!("model.{section} = {{ base_url = {:?}, name = {name:?} }}", self.base_url)
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock()
    }

    pub fn times_embedded(&self, word: &str) -> usize {
        self.behaviour().texts.iter().filter(|text| text.contains(word)).count()
    }
}

type Reply = Result<Json<Value>, (StatusCode, &'static str)>;

async fn embed(State(behaviour): State<Arc<Mutex<Behaviour>>>, Json(body): Json<Value>) -> Reply {
    let (mut behaviour, texts) = (behaviour.lock(), strings(&body["input"]));
    if behaviour.is_down {
        return Err((StatusCode::SERVICE_UNAVAILABLE, "Loading model"));
    }
    if behaviour.max_texts.is_some_and(|max| texts.len() > max) {
        return Err((StatusCode::BAD_REQUEST, "batch size is invalid"));
    }
    if texts.iter().any(|text| behaviour.max_bytes.is_some_and(|max| text.len() > max)) {
        return Err((StatusCode::INTERNAL_SERVER_ERROR, "input is too large to process"));
    }
    let vector = |text: &String| {
        let is_about =
            |words: &&[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
        let subject = SUBJECTS.iter().position(is_about).unwrap_or(SUBJECTS.len());
        let mut vector = [-0.1; 5];
        vector[(subject + usize::from(behaviour.is_swapped)) % 4] = 3.0;
        vector
    };
    let data = texts
        .iter()
        .enumerate()
        .map(|(index, it)| json!({"index": index, "embedding": vector(it)}));
    let reply = json!({"data": Vec::from_iter(data.rev())});
    behaviour.texts.extend(texts);
    Ok(Json(reply))
}

/// Ranks the documents that hold the word "current" first.
async fn rerank(State(behaviour): State<Arc<Mutex<Behaviour>>>, Json(body): Json<Value>) -> Reply {
    if behaviour.lock().is_down {
        return Err((StatusCode::SERVICE_UNAVAILABLE, "Loading model"));
    }
    let results = strings(&body["documents"]).into_iter().enumerate().map(|(index, text)| {
        json!({"index": index, "relevance_score": if text.contains("current") { 4.5 } else { -2.0 }})
    });
    Ok(Json(json!({"results": Vec::from_iter(results.rev())})))
}

fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}
