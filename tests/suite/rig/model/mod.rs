//! `ScriptedModel`: a fake model server on loopback. It replies as the test scripts, and refuses
//! what real providers refuse. It serves Chat Completions, Responses and Messages, each on its own
//! path.

mod chat;
mod messages;
mod playback;
mod reply;
mod request;
mod responses;
mod rules;
mod server;
mod step;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    request::{Format, ModelRequest, Role, SeenCall, SeenMessage, count_tokens},
    step::{
        Gate, Step, answers, breaks_after, calls, calls_cut_off, calls_raw, empty, fails, serves,
        stalls_after, streams,
    },
};
use super::WAIT_TIMEOUT;

/// The provider whose handling of reasoning the Chat Completions path imitates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provider {
    /// Sends `reasoning_content` and takes it back, but does not insist.
    #[default]
    LlamaCpp,
    /// Refuses a turn with calls that has no `reasoning_content`.
    DeepSeek,
    /// Sends signed `reasoning_details` in pieces and wants them back whole.
    OpenRouter,
    /// Signs a turn's first call and refuses one that has no signature.
    Gemini,
}

#[derive(Clone)]
pub struct ScriptedModel {
    base_url: String,
    shared: Arc<Shared>,
    _server: Arc<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    requests: watch::Sender<Vec<Arc<ModelRequest>>>,
    hang_ups: watch::Sender<usize>,
}

type Responder = Arc<dyn Fn(&ModelRequest) -> Step + Send + Sync>;

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    responder: Option<Responder>,
    violations: Vec<String>,
    window: Option<u64>,
    provider: Provider,
    other_names: Vec<String>,
    keyless: bool,
    wants_alternation: bool,
    allows_stale_requests: bool,
    /// The latest request under each cache key.
    latest: HashMap<String, Arc<ModelRequest>>,
    /// For each piece of reasoning that was sent, the digests of the requests that it answered.
    issued: HashMap<String, Vec<u64>>,
}

impl ScriptedModel {
    pub const API_KEY: &str = "sk-scripted-4f9a1c7e2b6d8035";
    pub const NAME: &str = "scripted-1";

    /// Serves until the last clone is dropped.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let server = tokio::spawn(server::serve(listener, shared.clone()));
        Self { base_url, shared, _server: Arc::new(AbortOnDropHandle::new(server)) }
    }

    pub fn base_url(&self) -> String {
        self.base_url.clone()
    }

    /// Appends steps. Each answers one request; a refused request uses none up.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.shared.state.lock().script.extend(steps);
    }

    /// Answers whenever the script is empty.
    pub fn respond_with(&self, responder: impl Fn(&ModelRequest) -> Step + Send + Sync + 'static) {
        self.shared.state.lock().responder = Some(Arc::new(responder));
    }

    /// Refuses prompts of more [`ModelRequest::tokens`] than this, and says how many would fit.
    pub fn set_window(&self, tokens: u64) {
        self.shared.state.lock().window = Some(tokens);
    }

    pub fn imitate(&self, provider: Provider) {
        self.shared.state.lock().provider = provider;
    }

    /// Refuses a user turn after another one or after a result, as Mistral's chat templates do.
    pub fn want_alternation(&self) {
        self.shared.state.lock().wants_alternation = true;
    }

    /// Serves another model besides [`Self::NAME`].
    pub fn also_serve(&self, name: &str) {
        self.shared.state.lock().other_names.push(name.into());
    }

    /// Asks for no key, like a local server.
    pub fn need_no_key(&self) {
        self.shared.state.lock().keyless = true;
    }

    /// Lets a request repeat an earlier stage of its conversation, as that of a worker that was
    /// paused does.
    pub fn allow_stale_requests(&self) {
        self.shared.state.lock().allows_stale_requests = true;
    }

    /// Lets every conversation go on from an earlier stage, as after a restore.
    pub fn forget_conversations(&self) {
        self.shared.state.lock().latest.clear();
    }

    pub fn steps_left(&self) -> usize {
        self.shared.state.lock().script.len()
    }

    /// Every request so far, the refused ones too.
    pub fn requests(&self) -> Vec<Arc<ModelRequest>> {
        self.shared.requests.borrow().clone()
    }

    pub fn last_request(&self) -> Arc<ModelRequest> {
        self.shared.requests.borrow().last().expect("the model got no request").clone()
    }

    pub async fn wait_for_requests(&self, count: usize) -> Vec<Arc<ModelRequest>> {
        let came = wait_for(&self.shared.requests, |requests| requests.len() >= count).await;
        let (requests, violations) = (self.requests(), self.violations());
        assert!(came, "the model got {} of {count} requests; {violations:?}", requests.len());
        requests
    }

    /// Waits until the client has left `count` replies that were held or stalled.
    pub async fn wait_for_hang_ups(&self, count: usize) {
        let left = wait_for(&self.shared.hang_ups, |hang_ups| *hang_ups >= count).await;
        assert!(left, "the client did not hang up on the model");
    }

    /// What the client did wrong. A bad key, an unknown model and an overflow do not count.
    pub fn violations(&self) -> Vec<String> {
        self.shared.state.lock().violations.clone()
    }

    /// How many epochs each conversation has had, by cache keys of the form `<conversation>-<epoch>`.
    pub fn epochs(&self) -> BTreeMap<String, usize> {
        let mut epochs = BTreeMap::new();
        for key in self.shared.state.lock().latest.keys() {
            let conversation = key.rsplit_once('-').map_or(key.as_str(), |(start, _)| start);
            *epochs.entry(conversation.to_owned()).or_default() += 1;
        }
        epochs
    }

    /// The tools that each epoch of a conversation had, since a change of those starts a new one.
    pub fn tools_by_epoch(&self, conversation: &str) -> String {
        let state = self.shared.state.lock();
        let epochs = state.latest.iter().filter(|(key, _)| key.starts_with(conversation));
        format!("{:?}", BTreeMap::from_iter(epochs.map(|(key, it)| (key, it.tool_names()))))
    }
}

async fn wait_for<T>(watched: &watch::Sender<T>, done: impl FnMut(&T) -> bool) -> bool {
    timeout(WAIT_TIMEOUT, watched.subscribe().wait_for(done)).await.is_ok()
}
