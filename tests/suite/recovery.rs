//! Tests model errors: a call is retried, sent to a fallback model or reported, and the person sees
//! only the outcome.

use serde_json::json;

use crate::rig::{
    World, assert_has,
    model::{Role, ScriptedModel, Step, answers, breaks_after, calls, empty, fails, stalls_after},
};

pub fn error(status: u16, message: &str) -> Step {
    fails(status, json!({"error": {"message": message}})).with_header("retry-after-ms", "1")
}

/// Puts a second provider, which speaks this format, behind the world's model.
pub async fn add_fallback(world: &World, api: &str) -> ScriptedModel {
    let fallback = ScriptedModel::start().await;
    world.configure(&format!("model.fallbacks = [{}]", settings(&fallback, api)));
    fallback
}

pub fn settings(model: &ScriptedModel, api: &str) -> String {
    let (url, key, name) = (model.base_url(), ScriptedModel::API_KEY, ScriptedModel::NAME);
    format!("{{ api = {api:?}, base_url = {url:?}, api_key = {key:?}, name = {name:?} }}")
}

async fn failures(world: &World) -> Vec<String> {
    let events = world.events("model_failed").await;
    let remedy = |remedy: &serde_json::Value| remedy.as_str().unwrap_or("wait").to_owned();
    events
        .iter()
        .map(|it| format!("{} {}", it["class"].as_str().unwrap(), remedy(&it["remedy"])))
        .collect()
}

#[tokio::test]
async fn passing_faults_are_journalled_and_invisible_and_double_no_text() {
    let world = World::new().await;
    world.configure("model.timeout_seconds = 2");
    world.model.script([
        breaks_after("The answer "),
        error(503, "overloaded"),
        stalls_after("The answer "),
        fails(429, "slow down").with_header("retry-after", "1"),
        answers("The answer is 42."),
    ]);
    let _bot = world.serve().await;

    let dm = world.slack.user("U0MEI").dms("what is it?").await;
    assert_eq!(dm.next_message().await.text(), "The answer is 42.");
    assert_eq!(dm.messages().len(), 1);
    assert_eq!(
        failures(&world).await,
        ["interrupted wait", "overloaded wait", "interrupted wait", "rate_limit wait"]
    );
    // The fourth back-off would have been four seconds.
    assert_eq!(world.events("model_failed").await[3]["remedy"]["wait"]["secs"], 1);
}

#[tokio::test]
async fn retries_end_and_say_so() {
    let world = World::new().await;
    world.model.respond_with(|_| error(503, "overloaded"));

    assert_has!(world.chat(&["hi"]).await, "overloaded or failing", "fallback");
    assert_eq!(world.model.requests().len(), 6);
}

#[tokio::test]
async fn what_the_operator_must_mend_is_named_and_not_retried() {
    let world = World::new().await;
    let quota = json!({"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}});
    let missing = json!({"error": {"message": "no such model", "code": "model_not_found"}});
    let leaky = format!("Incorrect API key provided: {}", ScriptedModel::API_KEY);
    world.model.script([
        error(401, &leaky),
        fails(429, quota),
        fails(404, missing),
        answers("Back."),
    ]);

    let shown = world.chat(&["one", "two", "three", "four"]).await;
    assert_has!(shown, "Check `api_key`", "out of credit", "has no model", "Back.");
    assert!(!shown.contains(ScriptedModel::API_KEY));
    assert_eq!(
        failures(&world).await,
        ["auth give_up", "billing give_up", "model_missing give_up"]
    );
}

#[tokio::test]
async fn content_that_the_filter_refuses_goes_to_no_fallback_and_does_not_spoil_the_conversation() {
    let world = World::new().await;
    world.expect_epochs(2);
    let fallback = add_fallback(&world, "chat").await;
    world.model.respond_with(|request| match request.contains("forbidden words") {
        true => fails(400, json!({"error": {"message": "filtered", "code": "content_filter"}})),
        false => answers("Fine."),
    });

    let shown = world.chat(&["my name is Mei", "forbidden words", "and now?"]).await;
    assert!(shown.contains("content filter") && shown.ends_with("Fine.\n"), "{shown}");
    assert!(world.model.last_request().contains("my name is Mei"));
    assert!(fallback.requests().is_empty());
}

#[tokio::test]
async fn a_fallback_takes_over_in_mid_run_without_the_first_models_reasoning_while_that_one_cools_down()
 {
    let world = World::new().await;
    world.configure(r#"model.api = "anthropic""#);
    let fallback = add_fallback(&world, "responses").await;
    world.model.script([calls("shop__order_get", json!({"id": 1})).thinking("private musing")]);
    world.model.respond_with(|_| error(529, "Overloaded"));
    fallback.script([answers("From the fallback."), answers("Still the fallback.")]);

    assert_has!(
        world.chat(&["look it up", "again"]).await,
        "From the fallback.\nStill the fallback.\n"
    );
    assert_eq!(
        failures(&world).await,
        ["overloaded wait", "overloaded wait", "overloaded fallback"]
    );
    assert_eq!(world.model.last_request().reasoning(), ["private musing"]);
    assert_eq!(world.model.requests().len(), 4);
    let request = fallback.last_request();
    assert!(request.contains("receipt 1") && !request.body.contains("private musing"));
    assert_eq!(fallback.violations(), [""; 0]);
}

#[tokio::test]
async fn one_empty_reply_earns_a_nudge_and_two_end_the_run() {
    let world = World::new().await;
    world.model.script([empty(), answers("Here."), empty(), answers("<think>only this</think>")]);

    assert_has!(world.chat(&["one", "two"]).await, "Here.\n", "two empty replies", "[1] Continue");
    let requests = world.model.requests();
    assert_has!(requests[1].last_text(), "Your reply was empty");
    assert_eq!(requests.len(), 4);
}

#[tokio::test]
async fn an_answer_that_the_output_limit_cut_says_so() {
    let world = World::new().await;
    world.model.script([answers("It begins").cut_short()]);
    assert_has!(world.ask("tell all").await, "It begins", "Cut short");
}

#[tokio::test]
async fn every_format_carries_a_call_an_image_reasoning_and_cost() {
    for api in ["chat", "responses", "anthropic"] {
        let world = World::new().await;
        world.configure(&format!(
            "model = {{ api = {api:?}, vision = true, price = {{ input = 2.0, output = 8.0 }} }}"
        ));
        world.shop.answers(
            "order_get",
            json!({"content": [{"type": "image", "mimeType": "image/png", "data": "cGhvdG8="}]}),
        );
        world.model.script([
            calls("shop__order_get", json!({"id": 1})).thinking("let me look"),
            answers("A bolt."),
        ]);

        assert_eq!(world.ask("what is in the photo?").await, "A bolt.");
        let request = world.model.last_request();
        assert_eq!(request.images(), ["data:image/png;base64,cGhvdG8="], "{api}");
        assert!(api == "chat" || request.reasoning() == ["let me look"], "{api}");
        assert_eq!(request.texts(Role::Tool).len(), 1);
        assert_eq!(
            world.database.texts("SELECT model FROM usage WHERE microdollars > 0").await.len(),
            2
        );
    }
}

#[tokio::test]
async fn a_local_server_gets_user_turns_joined_and_no_words_that_its_model_did_not_write() {
    for provider in ["llama.cpp", "ollama", "vllm"] {
        let world = World::new().await;
        world.configure(&format!("model = {{ provider = {provider:?}, context_window = 32000 }}"));
        world.model.script([empty(), calls("shop__order_get", json!({"id": 1})), empty()]);
        world.model.script([answers("Here.")]);

        assert_eq!(world.ask("look it up").await, "Here.");
        let request = world.model.last_request();
        let roles: Vec<_> = request.messages.iter().map(|message| message.role).collect();
        assert_eq!(roles, [Role::User, Role::Assistant, Role::Tool]);
        assert_has!(request.messages[0].text, "look it up", "Your reply was empty");
        assert_eq!(request.messages[1].text, "");
        assert_has!(request.last_text(), "Your reply was empty");
    }
}

#[tokio::test]
async fn an_unknown_server_gets_user_turns_joined_once_it_has_refused_two_in_a_row() {
    let world = World::new().await;
    world.model.want_alternation();
    world.model.script([empty(), answers("Here.")]);

    assert_eq!(world.ask("look it up").await, "Here.");
    assert_eq!(world.model.requests().len(), 3);
}
