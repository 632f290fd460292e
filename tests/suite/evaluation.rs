//! Tests evaluation cases: a run becomes a case, and a case is replayed without side effects.

use serde_json::{Value, json};

use crate::{
    approvals::orders_bolts,
    requests::{confirms_sharing, sharing_card},
    rig::{
        World, assert_has,
        chat::Chat,
        model::{self, ModelRequest, answers, calls},
        platforms::{await_text, next_where},
    },
};

const ORDER: &str = r#"
message = "order bolts"
responses = ["approve"]
expect = { says = ["ordered"], approvals = ["shop__order_create"] }
replies = [
    { calls = [{ tool = "memory", arguments = { action = "add", target = "settings", content = "currency: EUR" } }] },
    { calls = [{ tool = "shop__order_create", arguments = { item = "bolts" } }] },
    { text = "Ordered." },
]
results = [{ tool = "shop__order_create", text = "The recorded receipt" }]
tools = [{ name = "shop__order_create" }]
"#;

async fn succeeds(world: &World, arguments: &[&str]) -> String {
    let run = world.run(arguments, "").await;
    assert!(run.succeeded, "{run:#?}");
    run.stdout
}

async fn fails(world: &World, arguments: &[&str]) -> String {
    let run = world.run(arguments, "").await;
    assert!(!run.succeeded, "{run:#?}");
    run.stdout + &run.stderr
}

async fn rows(world: &World, arguments: &[&str]) -> Vec<Value> {
    serde_json::from_str(&succeeds(world, arguments).await).unwrap()
}

async fn latest_run(world: &World) -> String {
    world.settled().await;
    rows(world, &["runs", "list", "--json"]).await[0]["id"].as_str().unwrap().to_owned()
}

fn install_rule(world: &World, rule: &str) {
    let skill = format!("---\nname: returns\ndescription: Our rules on returns.\n---\n{rule}");
    world.write("skills/returns/SKILL.md", skill);
}

#[tokio::test]
async fn every_shipped_case_passes_without_a_model() {
    let (world, root) = (World::new().await, env!("CARGO_MANIFEST_DIR"));

    let bundled = succeeds(&world, &["eval", &format!("{root}/evals")]).await;
    for entry in std::fs::read_dir(format!("{root}/skills")).unwrap().map(Result::unwrap) {
        let folder = format!("{}/", entry.file_name().to_str().unwrap());
        assert!(entry.path().is_file() || bundled.contains(&folder), "no case in evals/{folder}");
    }
    for example in ["log-diagnosis", "procurement"] {
        let cases = format!("{root}/examples/{example}/evals");
        let config = format!("{root}/examples/{example}/teamhand.toml");
        assert_has!(succeeds(&world, &["eval", &cases, "--config", &config]).await, "(100%)");
    }
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn a_run_marked_bad_becomes_a_case_that_fails_until_the_skill_is_mended() {
    const SECRETS: [&str; 2] = ["plum-4417-harbour", "LX93817QZ5520"];
    let world = World::new().await;
    install_rule(&world, "A tool can be returned within 14 days.");
    world.model.respond_with(|request: &ModelRequest| match request.results().last() {
        None => calls("load_skill", json!({"name": "returns"})),
        Some(skill) => answers(skill.lines().last().unwrap()),
    });
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let [password, licence] = SECRETS;

    let dm = mei.dms(&format!("Can I return drill {licence}? My password is {password}")).await;
    assert_has!(dm.next_message().await.text(), "14 days");
    world.settled().await;
    mei.dms("!bad share").await;
    let card = sharing_card(&world.slack, &world.slack.dm_of("mei")).await;
    assert_has!(dm.next_message().await.text(), "as bad");
    confirms_sharing(&world.slack, "mei", &card).await;

    // It is configured only now, so the journal has it and the export must take it out.
    world.write(".env", format!("SHOP_LICENCE={licence}"));
    world.configure(r#"mcp.shop.env.LICENCE = "${SHOP_LICENCE}""#);
    let bad = rows(&world, &["runs", "list", "--rating", "bad", "--json"]).await;
    assert_eq!(bad.len(), 1);
    assert!(rows(&world, &["runs", "list", "--rating", "good", "--json"]).await.is_empty());
    let case = succeeds(&world, &["runs", "export", bad[0]["id"].as_str().unwrap()]).await;
    assert_has!(case, "Can I return drill [secret]? My password is [secret]");
    for secret in SECRETS {
        assert!(world.database.tables_holding(secret).await.contains(&"journal".to_owned()));
        assert!(!case.contains(secret), "{case}");
    }

    world.write("cases/returns.toml", case);
    assert_has!(fails(&world, &["eval", "cases", "--live"]).await, "FAIL", "it said", "14 days");
    install_rule(&world, "A tool can be returned within 30 days.");
    let mended = rows(&world, &["eval", "cases", "--live", "--json"]).await;
    assert_eq!(mended[0]["answers"], json!(["A tool can be returned within 30 days."]));
}

#[tokio::test]
async fn an_approved_call_in_a_case_reaches_no_server_platform_or_store() {
    let world = World::new().await;
    world.write("order.toml", ORDER);
    let setting = json!({"action": "add", "target": "settings", "content": "currency: EUR"});
    world.model.script([calls("memory", setting), orders_bolts(), answers("Ordered.")]);

    succeeds(&world, &["eval", "order.toml"]).await;
    succeeds(&world, &["eval", "order.toml", "--live"]).await;

    assert_has!(world.model.last_request().last_text(), "The recorded receipt");
    assert_eq!(world.shop.server_environment(), Value::Null, "the server was started");
    assert_eq!(world.shop.call_count(), 0);
    assert!(world.slack.calls().is_empty());
    assert!(!world.path("data").exists());
}

#[tokio::test]
async fn recorded_replies_do_not_hide_a_call_that_no_longer_works() {
    let world = World::new().await;
    world.write("cases/order.toml", ORDER.replace(r#", approvals = ["shop__order_create"]"#, ""));
    world.write(
        "cases/skill.toml",
        r#"
        message = "Can I return a drill?"
        expect.calls = [{ tool = "load_skill" }]
        replies = [{ calls = [{ tool = "load_skill", arguments.name = "returns" }] }, { text = "Yes." }]
        "#,
    );
    world.configure(r#"policy = [{ tool = "shop__*", action = "deny" }]"#);

    assert_has!(
        fails(&world, &["eval", "cases"]).await,
        "its call to shop__order_create did not succeed: The operator's policy forbids",
        "its call to load_skill did not succeed",
        "2 of 2 cases failed",
    );
}

#[tokio::test]
async fn a_case_deletes_the_file_that_it_wrote() {
    let world = World::new().await;
    world.write(
        "tidy.toml",
        r#"
        message = "Write a draft, and throw it away."
        expect = { says = ["gone"], approvals = [] }
        replies = [
            { calls = [{ tool = "write_file", arguments = { path = "draft.md", content = "Hello" } }] },
            { calls = [{ tool = "delete_file", arguments = { path = "draft.md" } }] },
            { text = "It is gone." },
        ]
        "#,
    );

    succeeds(&world, &["eval", "tidy.toml"]).await;
}

#[tokio::test]
async fn two_models_stand_side_by_side_and_only_a_regression_fails() {
    let world = World::new().await;
    world.configure("model.price = { input = 10, output = 10 }");
    world.write("before.toml", std::fs::read(world.path("teamhand.toml")).unwrap());
    world.configure(r#"model = { name = "cheaper", price = { input = 1, output = 1 } }"#);
    world.model.also_serve("cheaper");
    world.model.respond_with(|request: &ModelRequest| {
        answers(if request.model == "cheaper" { "Red." } else { "Red and green." })
    });
    let expects = |colour: &str| {
        let case = format!("message = 'Which colours?'\nexpect.says = ['{colour}']");
        world.write(&format!("cases/{colour}.toml"), case);
    };
    let compare = ["eval", "cases", "--live", "--baseline", "before.toml"];

    expects("red");
    expects("blue");
    let lines = rows(&world, &[&compare[..], &["--json"]].concat()).await;
    assert_eq!(lines[0]["faults"], json!([r#"it did not say "blue""#]));
    let requests = world.model.requests();
    for (side, request, price) in
        [(&lines[0]["baseline"], &requests[0], 10.0), (&lines[0], &requests[1], 1.0)]
    {
        let tokens = side["tokens"].as_u64().unwrap();
        assert!((1..10).contains(&(tokens - request.tokens())), "{side}");
        let dollars = side["dollars"].as_f64().unwrap();
        assert!((dollars - tokens as f64 * price / 1e6).abs() < 2e-6, "{side}");
    }

    expects("green");
    let table = fails(&world, &compare).await;
    let words = Vec::from_iter(table.split_whitespace()).join(" ");
    assert_has!(
        words,
        "case baseline tokens cost result tokens cost",
        "total 2/3 (66%)",
        "1/3 (33%)",
        "$0.0",
        "1 of 3 cases passed under the baseline and failed here",
    );
}

#[tokio::test]
async fn a_dm_that_was_not_shared_is_exported_only_on_the_record() {
    let world = World::new().await;
    world.model.script([answers("Noted.")]);
    let _bot = world.serve().await;
    world.slack.user("U0MEI").dms("my salary is CANARY").await.next_message().await;
    let id = latest_run(&world).await;
    let reads = ["audit", "--act", "private_read", "--json"];

    let refusal = fails(&world, &["runs", "export", &id]).await;
    assert_has!(refusal, "was in a DM", "--private");
    let listed = succeeds(&world, &["runs", "list", "--json"]).await;
    let shown = succeeds(&world, &["runs", "show", &id]).await;
    assert!([refusal, listed, shown].iter().all(|text| !text.contains("CANARY")));
    assert!(rows(&world, &reads).await.is_empty());

    assert_has!(succeeds(&world, &["runs", "export", &id, "--private"]).await, "CANARY");
    let reads = rows(&world, &reads).await;
    assert_eq!(reads.len(), 1);
    assert_eq!((&reads[0]["person"], &reads[0]["run"]), (&json!("slack:U0MEI"), &json!(id)));
}

#[tokio::test]
async fn a_broken_case_is_named_with_its_cause_before_any_is_played() {
    let world = World::new().await;
    world.write("cases/a-sound-one.toml", "message = 'Hello'");
    for (case, cause) in [
        ("message = 'Hello'\nexpect.sais = ['Hi']", "unknown field `sais`"),
        ("message = 'Hello'\nroom = \"general", "line 2"),
        ("expect.says = ['Hi']", "has no `message`"),
    ] {
        world.write("cases/broken.toml", case);
        assert_has!(fails(&world, &["eval", "cases", "--live"]).await, "cases/broken.toml", cause);
    }
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn an_exported_run_with_subagents_and_an_approval_passes_until_the_policy_changes() {
    let world = World::new().await;
    world.configure(
        r#"policy = [{ tool = "shop__order_create", action = "ask", approvers = ["slack:U0LEAD"] }]"#,
    );
    let tasks = json!({"tasks": [{"goal": "Look up order 7"}, {"goal": "Buy bolts"}]});
    world.model.script([calls("delegate_task", tasks)]);
    world.model.respond_with(|request: &ModelRequest| {
        let brief = &request.messages[0].text;
        match (brief.contains("You are a subagent"), request.results().is_empty()) {
            (false, _) => answers("Both are done."),
            (true, false) => answers("Done."),
            (true, true) if brief.contains("Buy bolts") => orders_bolts(),
            (true, true) => calls("shop__order_get", json!({"id": 7})),
        }
    });
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0BUYING", "check and restock").await;
    let card = thread.next_message_where(|it| it.text().contains("Asked by")).await;
    world.slack.user("U0LEAD").clicks(&card, "Approve").await;
    thread.next_message_where(|it| it.text() == "Both are done.").await;

    let id = latest_run(&world).await;
    world.write("restock.toml", succeeds(&world, &["runs", "export", &id]).await);
    let requests = world.model.requests().len();
    let replayed = rows(&world, &["eval", "restock.toml", "--json"]).await;
    assert_eq!(replayed[0]["answers"], json!(["Both are done."]));

    world.configure(r#"policy = [{ tool = "shop__*", action = "allow" }]"#);
    assert_has!(
        fails(&world, &["eval", "restock.toml"]).await,
        r#"it asked for approval of [], and not of ["shop__order_create"]"#,
    );
    assert_eq!((world.shop.call_count(), world.model.requests().len()), (2, requests));
}

#[tokio::test]
async fn a_missing_argument_that_was_typed_is_given_again_in_the_replay() {
    let world = World::new().await;
    world.model.script([calls("shop__order_create", json!({})), answers("Ordered.")]);
    assert_has!(world.chat(&["order something", "nails", "approve"]).await, "Ordered.");

    let case = succeeds(&world, &["runs", "export", &latest_run(&world).await]).await;
    assert_has!(case, r#"responses = [["nails"], "approve"]"#);
    world.write("order.toml", case);
    succeeds(&world, &["eval", "order.toml"]).await;
}

#[tokio::test]
async fn a_run_that_went_on_after_go_is_exported_from_the_start_of_its_request() {
    let world = World::new().await;
    let plan = json!({"todos": [{"id": "1", "content": "Look it up", "status": "pending"}]});
    let done = json!({"merge": true, "todos": [{"id": "1", "status": "completed"}]});
    let looks_up = calls("shop__order_get", json!({"id": 7}));
    world.model.script([calls("todo", plan), answers("Shall I?"), looks_up, calls("todo", done)]);
    world.model.respond_with(|_| answers("It has shipped."));
    let (_bot, chat) = (world.serve().await, &world.slack);
    let dm = chat.dm("mei", "!plan where is order 7").await;
    let card = next_where(chat, &dm, |post| post.buttons.iter().any(|it| it == "Go")).await;
    chat.click("mei", &card, "Go").await;
    await_text(chat, &dm, "It has shipped.").await;
    world.settled().await;
    confirms_sharing(chat, "mei", &sharing_card(chat, &chat.dm("mei", "!good share").await).await)
        .await;

    let runs = rows(&world, &["runs", "list", "--json"]).await;
    assert_eq!((runs.len(), &runs[0]["origin"]), (2, &runs[1]["id"]));
    let case = succeeds(&world, &["runs", "export", runs[0]["id"].as_str().unwrap()]).await;
    assert_has!(case, "!plan where is order 7", r#"responses = ["go"]"#, r#"tool = "todo""#);
    world.write("plan.toml", case);
    let replayed = rows(&world, &["eval", "plan.toml", "--json"]).await;
    assert_has!(replayed[0]["answers"], "Shall I?", "It has shipped.");
}

#[tokio::test]
async fn a_case_does_not_pass_for_want_of_a_run_an_answer_or_a_model() {
    let world = World::new().await;
    world.write("cases/gone.toml", "message = '!skill gone hi'\nexpect.never_says = ['14 days']");
    let asks = "[{ calls = [{ tool = 'clarify', arguments.question = 'Which?' }] }]";
    let case = format!("message = 'hi'\nexpect.never_says = ['14 days']\nreplies = {asks}");
    world.write("cases/asks.toml", case);
    assert_has!(fails(&world, &["eval", "cases"]).await, "started no run", "gave no answer");

    world.model.respond_with(|_| model::fails(401, "bad key"));
    let compare = ["eval", "cases/asks.toml", "--live", "--baseline", "teamhand.toml"];
    assert_has!(fails(&world, &compare).await, "a model did not answer");
}

#[tokio::test]
async fn labelled_secrets_leave_a_case_however_they_are_written() {
    let world = World::new().await;
    let message = r#"AWS_SECRET_ACCESS_KEY=HIDE1 {'password': 'HIDE HIDE'} **Password:** HIDE2
        my password is: Ab&HIDE redis://:HIDE@host Authorization: Basic HIDE== "private_key":"HIDE 3"
        and the basic rules on max_tokens: 4096"#;
    let search = json!({"filter": {"city": "Lyon", "password": 12_345_678}});
    world.model.script([calls("shop__supplier_search", search), answers("Done.")]);
    succeeds(&world, &["ask", message]).await;

    let case = succeeds(&world, &["runs", "export", &latest_run(&world).await]).await;
    assert!(!case.contains("HIDE") && !case.contains("12345678"), "{case}");
    assert_has!(case, "the basic rules on max_tokens: 4096", "Lyon");
    world.write("case.toml", case);
    succeeds(&world, &["eval", "case.toml"]).await;
}

#[tokio::test]
async fn a_model_key_that_only_the_environment_names_leaves_a_case() {
    const KEY: &str = "plum-4417-harbour";
    let world = World::new().await;
    world.model.script([answers("I cannot tell.")]);
    world.ask(&format!("Is {KEY} still good?")).await;
    let id = latest_run(&world).await;
    assert!(world.database.tables_holding(KEY).await.contains(&"journal".to_owned()));

    // It becomes the model's key only now, and the configuration does not name its variable.
    world.unconfigure("model");
    world.write(".env", format!("OPENAI_API_KEY={KEY}"));
    let case = succeeds(&world, &["runs", "export", &id]).await;

    assert_has!(case, "Is [secret] still good?");
    assert!(!case.contains(KEY), "{case}");
}

#[tokio::test]
async fn a_name_that_the_model_made_up_in_a_dm_is_one_of_its_words() {
    let world = World::new().await;
    world.model.script([calls("divorce-checklist", json!({})), answers("Sorry.")]);
    let _bot = world.serve().await;
    world.slack.user("U0MEI").dms("go on").await.next_message().await;

    let id = latest_run(&world).await;
    assert!(!succeeds(&world, &["runs", "show", &id]).await.contains("divorce"));
    assert_has!(succeeds(&world, &["runs", "show", &id, "--private"]).await, "divorce");
}
