//! Tests the model client without the binary: one attempt at one model, over HTTP, in each wire
//! format.

mod config;
mod deviations;
mod errors;
mod markup;
mod outside;
mod reasoning;
mod replies;
mod requests;
mod schemas;
mod strictness;

use std::{convert::Infallible, sync::Arc};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use teamhand_llm::AssistantMessage;
use teamhand_llm::CallId;
use teamhand_llm::Decoder;
use teamhand_llm::Endpoint;
use teamhand_llm::Message;
use teamhand_llm::Model;
use teamhand_llm::ModelConfig;
use teamhand_llm::ModelError;
use teamhand_llm::Reply;
use teamhand_llm::Request;
use teamhand_llm::ToolCall;
use teamhand_llm::ToolResult;
use teamhand_llm::ToolSpec;

use crate::rig::model::{ScriptedModel, Step};

const APIS: [&str; 3] = ["chat", "responses", "anthropic"];
const SSE: &str = "text/event-stream";

fn endpoint(settings: &str) -> Endpoint {
    toml::from_str::<ModelConfig>(settings).unwrap().resolve(&|_| None).unwrap()
}

/// A conversation with the scripted model, as the agent would hold it.
struct Conversation {
    server: ScriptedModel,
    model: Arc<dyn Model>,
    system: String,
    tools: Vec<Arc<ToolSpec>>,
    messages: Vec<Message>,
    epoch: u32,
    /// What `on_text` got during the last attempt.
    shown: Vec<String>,
}

impl Conversation {
    async fn over(api: &str) -> Self {
        Self::with(&format!("api = '{api}'")).await
    }

    async fn with(settings: &str) -> Self {
        let server = ScriptedModel::start().await;
        let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
        Self {
            model: connect(&server, settings),
            server,
            system: "Be brief.".into(),
            tools: vec![tool("weather", schema)],
            messages: vec![user("How warm is Oslo?")],
            epoch: 1,
            shown: Vec::new(),
        }
    }

    fn change_model(&mut self, settings: &str) {
        self.model = connect(&self.server, settings);
        self.epoch += 1;
    }

    async fn send(&mut self) -> Result<Reply, ModelError> {
        let Self { system, tools, messages, shown, .. } = self;
        let cache_key = &format!("talk-{}", self.epoch);
        shown.clear();
        let request = Request { system, tools, messages: messages[..].into(), cache_key };
        self.model.complete(request, &mut |text| shown.push(text.into())).await
    }

    async fn attempt(&mut self, step: Step) -> Result<Reply, ModelError> {
        self.server.script([step]);
        self.send().await
    }

    /// Keeps the reply, and follows it with its calls' results or else the person's next message.
    async fn turn(&mut self, step: Step) -> Reply {
        let reply = self.attempt(step).await.unwrap();
        self.messages.push(Message::Assistant(reply.message.clone()));
        let calls = &reply.message.calls;
        self.messages.extend(calls.iter().map(|call| result(call.id.as_str(), "4 °C")));
        self.messages.extend(calls.is_empty().then(|| user("And now?")));
        assert_eq!(self.server.violations(), [""; 0]);
        reply
    }

    fn sent(&self) -> Value {
        self.server.last_request().json()
    }

    fn turn_at(&mut self, position: usize) -> &mut AssistantMessage {
        let Message::Assistant(turn) = &mut self.messages[position] else { panic!("not a turn") };
        turn
    }
}

fn connect(server: &ScriptedModel, settings: &str) -> Arc<dyn Model> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut config: ModelConfig = toml::from_str(settings).unwrap();
    config.base_url.get_or_insert(server.base_url());
    config.name.get_or_insert(ScriptedModel::NAME.into());
    config.api_key.get_or_insert(ScriptedModel::API_KEY.into());
    teamhand_llm::connect(config.resolve(&|_| None).unwrap()).unwrap()
}

fn tool(name: &str, parameters: Value) -> Arc<ToolSpec> {
    Arc::new(ToolSpec { name: name.into(), description: "Looks it up.".into(), parameters })
}

fn user(text: &str) -> Message {
    Message::user(text.into())
}

fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: CallId::new(id), name: name.into(), arguments: arguments.into(), cut_off: false }
}

fn cut(call: ToolCall) -> ToolCall {
    ToolCall { cut_off: true, ..call }
}

fn calling(calls: impl IntoIterator<Item = ToolCall>) -> Message {
    Message::Assistant(AssistantMessage {
        calls: calls.into_iter().collect(),
        ..AssistantMessage::default()
    })
}

fn result(id: &str, text: &str) -> Message {
    let call = CallId::new(id);
    Message::Tool(ToolResult { call, text: text.into(), images: Vec::new(), is_error: false })
}

/// Decodes `body` whole, byte by byte and in seeded pieces, and requires one outcome of them all.
async fn decode(api: &str, body: &str, streamed: bool) -> Result<Reply, ModelError> {
    let settings = format!("api = '{api}'\nbase_url = 'http://127.0.0.1/v1'\nname = 'm'");
    let endpoint = endpoint(&settings);
    let decoder = Decoder(&endpoint);
    let mut random = StdRng::seed_from_u64(3);
    let mut outcomes = Vec::new();
    for longest in [usize::MAX, 1].into_iter().chain((1..=40).map(|n| n * n + 1)) {
        let (mut rest, mut pieces) = (body.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let length = random.random_range(1..=longest).min(rest.len());
            pieces.push(Ok::<_, Infallible>(rest.split_off(..length).unwrap()));
        }
        let (pieces, mut shown) = (futures::stream::iter(pieces), String::new());
        let on_text = &mut |text: &str| shown.push_str(text);
        let outcome = if streamed {
            decoder.events(pieces, on_text).await
        } else {
            decoder.whole(pieces, on_text).await
        };
        if let Ok(reply) = &outcome {
            assert_eq!(shown, reply.message.text);
        }
        outcomes.push(outcome);
    }
    outcomes.dedup();
    assert_eq!(outcomes.len(), 1, "the outcome depends on how bytes are split: {outcomes:?}");
    outcomes.remove(0)
}
