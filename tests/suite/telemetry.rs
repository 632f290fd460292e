//! Tests traces, metrics and logs, as a collector receives them.

use std::{collections::HashSet, io::Read, path::Path, sync::Arc};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
    },
    common::v1::any_value::Value as Attribute,
    trace::v1::Span,
};
use prost::Message;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        bot::{Bot, finish},
        chat::Chat,
        installed,
        model::{ScriptedModel, answers, calls, fails},
        on_both_stores,
        platforms::{await_text, next_card, next_where},
        required_variable, wait_or_panic,
    },
};

/// The Rotel collector, and what it has accepted and passed on.
struct Collector {
    url: String,
    spans: Arc<watch::Sender<Vec<Span>>>,
    _process: Bot,
}

impl Collector {
    async fn start(world: &World) -> Self {
        let listen = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (sink, spans) = (listen().await, Arc::<watch::Sender<Vec<Span>>>::default());
        let (sink_url, kept) = (format!("http://{}", sink.local_addr().unwrap()), spans.clone());
        let keep = async move |body: Bytes| {
            let mut plain = Vec::new();
            flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut plain).unwrap();
            let resources = ExportTraceServiceRequest::decode(&plain[..]).unwrap().resource_spans;
            let scopes = resources.into_iter().flat_map(|it| it.scope_spans);
            kept.send_modify(|spans| spans.extend(scopes.flat_map(|it| it.spans)));
        };
        tokio::spawn(
            axum::serve(sink, Router::new().route("/v1/traces", post(keep))).into_future(),
        );

        let python = required_variable("TEAMHAND_TEST_PYTHON");
        let find = "import importlib.util as it; print(it.find_spec('rotel').origin, end='')";
        let module = finish(world.program(&python, &["-c", find]), "").await.stdout;
        let program = Path::new(&module).with_file_name("rotel-agent");
        let address = listen().await.local_addr().unwrap();
        let options = format!(
            "start --otlp-http-endpoint {address} --otlp-grpc-endpoint 127.0.0.1:0 --exporter otlp \
             --otlp-exporter-endpoint {sink_url} --otlp-exporter-protocol http"
        );
        let process = Bot::spawn(
            world.program(program.to_str().unwrap(), &Vec::from_iter(options.split(' '))),
        );
        let opening = async {
            while tokio::net::TcpStream::connect(address).await.is_err() {
                tokio::time::sleep(std::time::Duration::from_millis(25)).await;
            }
        };
        wait_or_panic("the collector's port", opening).await;
        Self { url: format!("http://{address}"), spans, _process: process }
    }
}

/// Has the world send its traces to a receiver that gives the first request this reply, and accepts
/// the others. Returns the spans of each request.
async fn receiver(world: &World, status: u16, reply: Vec<u8>) -> watch::Receiver<Vec<Vec<Span>>> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    world.configure(&format!("telemetry.otlp_url = \"http://{}\"", listener.local_addr().unwrap()));
    let (kept, requests) = watch::channel(Vec::<Vec<Span>>::new());
    let (kept, first) = (Arc::new(kept), (StatusCode::from_u16(status).unwrap(), reply));
    let keep = move |body: Bytes| {
        let resources = ExportTraceServiceRequest::decode(&body[..]).unwrap().resource_spans;
        let scopes = resources.into_iter().flat_map(|it| it.scope_spans);
        kept.send_modify(|requests| requests.push(scopes.flat_map(|it| it.spans).collect()));
        let is_first = kept.borrow().len() == 1;
        std::future::ready(if is_first { first.clone() } else { (StatusCode::OK, Vec::new()) })
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/traces", post(keep))).into_future(),
    );
    requests
}

fn attribute(span: &Span, key: &str) -> Option<Attribute> {
    span.attributes.iter().find(|it| it.key == key)?.value.clone()?.value
}

on_both_stores! {
    async fn a_run_with_subagents_is_one_trace_across_an_approval_and_a_restart(world) {
        let collector = Collector::start(world).await;
        world.configure(&format!("telemetry.otlp_url = {:?}", collector.url));
        world.model.script([calls("delegate_task", json!({"tasks": [{"goal": "count PELICANs"}, {"goal": "buy bolts"}]}))]);
        world.model.respond_with(|request| match request.last_text() {
            text if text.contains("You are a subagent") && text.contains("buy bolts") => orders_bolts(),
            text if text.contains("\"success\"") => answers("Both reported."),
            _ => answers("Seen to."),
        });
        let (bot, chat, mut spans) = (world.serve().await, &world.slack, collector.spans.subscribe());
        let spot = chat.mention("mei", "buying", "restock the PELICANs").await;
        let card = next_where(chat, &spot, |post| post.text.contains("Asked by")).await;
        // The first process sends the spans of the subagent that needs no approval.
        world.until_none("SELECT 'wait' WHERE NOT EXISTS (SELECT 1 FROM runs WHERE ended_at > 0 AND trace_at IS NULL)").await;
        world.settled().await;
        bot.kill().await;
        let _bot = world.serve().await;
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &spot, "Both reported.").await;

        let has_all = |spans: &Vec<Span>| spans.iter().filter(|it| it.name.starts_with("invoke_agent")).count() >= 3;
        let spans = wait_or_panic("the trace", spans.wait_for(has_all)).await.unwrap().clone();
        assert_eq!(HashSet::<_>::from_iter(spans.iter().map(|it| &it.trace_id)).len(), 1);
        assert_eq!(HashSet::<_>::from_iter(spans.iter().map(|it| &it.span_id)).len(), spans.len());
        let parent = |span: &Span| match &span.parent_span_id[..] {
            [] => "nothing",
            id => &spans.iter().find(|it| it.span_id == id).expect("a span has no parent").name,
        };
        let mut tree = Vec::from_iter(spans.iter().map(|span| format!("{} > {}", parent(span), span.name)));
        tree.sort();
        assert_eq!(tree, [
            "invoke_agent main > chat scripted-1",
            "invoke_agent main > chat scripted-1",
            "invoke_agent main > execute_tool delegate_task",
            "invoke_agent main > invoke_agent subagent",
            "invoke_agent main > invoke_agent subagent",
            "invoke_agent subagent > chat scripted-1",
            "invoke_agent subagent > chat scripted-1",
            "invoke_agent subagent > chat scripted-1",
            "invoke_agent subagent > execute_tool shop__order_create",
            "invoke_agent subagent > wait_for_person shop__order_create",
            "nothing > invoke_agent main",
        ]);
        let call = spans.iter().find(|span| span.name.starts_with("chat")).unwrap();
        assert_eq!(attribute(call, "gen_ai.request.model"), Some(Attribute::StringValue(ScriptedModel::NAME.into())));
        assert!(matches!(attribute(call, "gen_ai.usage.input_tokens"), Some(Attribute::IntValue(1..))));
        assert!(spans.iter().all(|span| 0 < span.start_time_unix_nano && span.start_time_unix_nano <= span.end_time_unix_nano));
        assert!(!format!("{spans:?}").contains("PELICAN") && !format!("{spans:?}").contains("bolts"));
    }

    async fn promtool_accepts_the_metrics_and_they_count_what_happened(world) {
        world.configure("model.price = { input = 2.0, output = 10.0 }\nlimits.steps_per_run = 2");
        let looks_up = |id: u32| calls("shop__order_get", json!({"id": id}));
        world.model.script([fails(503, "busy"), orders_bolts(), answers("Ordered."), orders_bolts(), looks_up(1), looks_up(2)]);
        world.model.respond_with(|_| answers("That is all."));
        let (bot, chat) = (world.serve().await, &world.slack);
        let dm = chat.dm("mei", "order").await;
        chat.click("mei", &next_card(chat, &dm).await, "Approve").await;
        await_text(chat, &dm, "Ordered.").await;
        next_card(chat, &chat.dm("omar", "order").await).await;
        next_card(chat, &chat.dm("lead", "look everything up").await).await;
        world.settled().await;

        let metrics = bot.get("/metrics").await.1;
        let promtool = world.program(&installed("promtool"), &["check", "metrics"]);
        let checked = finish(promtool, &metrics).await;
        assert!(checked.succeeded && checked.stderr.is_empty(), "{checked:#?}");
        assert_has!(
            metrics,
            "teamhand_queue_depth{queue=\"approvals\"} 1\n",
            "teamhand_queue_age_seconds{queue=\"runs\"} 0\n",
            "teamhand_run_duration_seconds_count{outcome=\"answered\"} 1\n",
            "teamhand_model_duration_seconds_bucket{model=\"scripted-1\"",
            "teamhand_tokens_total{kind=\"output\",model=\"scripted-1\"}",
            "teamhand_cost_dollars_total{model=\"scripted-1\"} 0.0",
            "teamhand_model_retries_total{model=\"scripted-1\"} 1\n",
            "teamhand_guard_trips_total{guard=\"steps\"} 1\n",
            "teamhand_approvals_total{act=\"asked\"} 2\n",
            "teamhand_approvals_total{act=\"approve\"} 1\n",
            "teamhand_send_failures_total{platform=\"slack\"} 0\n",
            "teamhand_platform_connected{platform=\"slack\"} 1\n",
            "teamhand_mcp_connected{server=\"shop\"} 1\n",
        );
    }
}

#[tokio::test]
async fn a_trace_is_sent_again_only_after_a_status_that_allows_it() {
    let partial = ExportTracePartialSuccess { rejected_spans: 1, error_message: "too old".into() };
    let partial = ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    for (status, reply, logged, sends) in [
        (429, Vec::new(), "otlp_url answered 429", 2),
        (503, Vec::new(), "otlp_url answered 503", 2),
        (400, Vec::new(), "the traces of 1 run are dropped", 1),
        (500, Vec::new(), "the traces of 1 run are dropped", 1),
        (200, partial, "rejected 1 span: too old", 1),
    ] {
        let world = World::new().await;
        let requests = receiver(&world, status, reply).await;
        world.model.script([answers("Hello.")]);
        let (bot, chat) = (world.serve().await, &world.slack);
        await_text(chat, &chat.dm("mei", "hi").await, "Hello.").await;
        bot.logs(logged).await;
        if sends > 1 {
            // As if its minute had passed.
            let hurry = "UPDATE runs SET trace_at = 1 WHERE trace_at IS NOT NULL RETURNING id";
            assert_eq!(world.database.texts(hurry).await.len(), 1, "{status}");
        }
        world.until_none("SELECT id FROM runs WHERE trace_at IS NOT NULL").await;

        let requests = requests.borrow().clone();
        assert_eq!(requests.len(), sends, "{status}");
        assert_eq!(requests.first(), requests.last());
    }
}

#[tokio::test]
async fn a_run_that_goes_on_with_a_halted_one_joins_its_trace() {
    let world = World::new().await;
    let mut requests = receiver(&world, 200, Vec::new()).await;
    world.configure("limits.steps_per_run = 2");
    world.model.script([1, 2].map(|id| calls("shop__order_get", json!({"id": id}))));
    world.model.respond_with(|_| answers("That is all."));
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = chat.dm("mei", "look everything up").await;
    chat.click("mei", &next_card(chat, &dm).await, "Continue").await;

    let is_a_run = |span: &&Span| span.name == "invoke_agent main";
    let has_both = |all: &Vec<Vec<Span>>| all.iter().flatten().filter(is_a_run).count() == 2;
    let spans = wait_or_panic("both runs", requests.wait_for(has_both)).await.unwrap().concat();
    let run = |outcome: &str| {
        let outcome = Some(Attribute::StringValue(outcome.into()));
        spans.iter().find(|span| attribute(span, "teamhand.run.outcome") == outcome).unwrap()
    };
    let (halted, continued) = (run("halted"), run("answered"));
    assert!(halted.parent_span_id.is_empty());
    assert_eq!(continued.parent_span_id, halted.span_id);
    assert!(spans.iter().all(|span| span.trace_id == halted.trace_id));
}

#[tokio::test]
async fn logs_are_structured_and_name_the_run_but_hold_no_words() {
    let world = World::new().await;
    world.model.script([
        calls("shop__supplier_search", json!({"filter": {"city": "PELICAN"}})),
        answers("A PELICAN."),
    ]);
    let mut command = world.command(&["ask", "find a PELICAN"]);
    command.env("TEAMHAND_LOG_FORMAT", "json").env("TEAMHAND_LOG", "info");
    let log = finish(command, "").await.stderr;

    let lines =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let ended = lines.iter().find(|line| line["message"] == "a run ended").unwrap();
    assert_has!(ended["spans"], &world.database.texts("SELECT id FROM runs").await[0]);
    assert!(!log.contains("PELICAN"), "{log}");
}
