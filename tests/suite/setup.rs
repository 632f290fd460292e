//! Tests that `init` writes a configuration that works, and that `doctor` says what is wrong with
//! one.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::{Value, json};

use toml::Table;

use crate::{
    rig::{
        World, assert_has,
        bot::{Bot, Finished},
        chat::Chat,
        dingtalk::FakeDingTalk,
        discord::FakeDiscord,
        model::{ScriptedModel, Step, answers, calls, fails, stalls_after},
        on_both_stores,
    },
    start_up::closed_port,
};

/// In a folder that does not exist yet, away from the world's own configuration.
const FILE: &str = "new place/bot.toml";

fn path(world: &World, name: &str) -> PathBuf {
    world.command(&[]).as_std().get_current_dir().unwrap().join(FILE).with_file_name(name)
}

fn read(world: &World, name: &str) -> String {
    fs::read_to_string(path(world, name)).unwrap()
}

async fn init(world: &World, answers: &[&str]) -> Finished {
    world.run(&["init", "--config", FILE], &(answers.join("\n") + "\n")).await
}

fn pings() -> Step {
    calls("ping", json!({"text": "hi"}))
}

/// Each finding as `status subject: detail`, after checking that the exit status goes with them.
async fn doctor(world: &World, options: &[&str]) -> Vec<String> {
    let run = world.run(&[&["doctor", "--json"], options].concat(), "").await;
    let findings: Vec<Value> = serde_json::from_str(&run.stdout).expect(&run.stderr);
    assert_eq!(run.succeeded, findings.iter().all(|it| it["status"] != "failed"), "{run:#?}");
    let line = |finding: &Value| {
        let field = |name| finding[name].as_str().unwrap();
        format!("{} {}: {}", field("status"), field("subject"), field("detail"))
    };
    findings.iter().map(line).collect()
}

#[track_caller]
fn finding<'a>(findings: &'a [String], start: &str) -> &'a str {
    let found = findings.iter().find(|finding| finding.starts_with(start));
    found.unwrap_or_else(|| panic!("no {start:?} in {findings:#?}"))
}

/// Answers with the fake's own credentials, and then adds only the addresses of the fake.
async fn set_up_and_converse(world: &World, chat: &impl Chat, keys: &[&str]) -> String {
    let fake: Table = chat.settings().parse().unwrap();
    let (platform, section) = fake.iter().next().unwrap();
    let value = |key: &&str| section[key].get(0).unwrap_or(&section[key]).as_str().unwrap();
    let url = world.model.base_url();
    let model = [&url, "", ScriptedModel::NAME, ScriptedModel::API_KEY];
    let typed: Vec<_> = [&**platform].into_iter().chain(keys.iter().map(value)).collect();
    let asked = init(world, &[&typed[..], &model].concat()).await;
    assert!(asked.succeeded, "{asked:#?}");
    assert_has!(asked.stdout, "`teamhand doctor --config 'new place/bot.toml'`", "teamhand serve");
    let written = read(world, "bot.toml");
    let secrets = keys.iter().filter(|key| **key != "guilds").map(value);
    for secret in secrets.chain([ScriptedModel::API_KEY]) {
        assert!(!asked.stdout.contains(secret) && !written.contains(secret));
    }
    assert_eq!(path(world, ".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut config: Table = written.parse().unwrap();
    let mut addresses = section.as_table().unwrap().clone();
    addresses.retain(|key, _| key.ends_with("api_url"));
    config[platform].as_table_mut().unwrap().extend(addresses);
    world.write(FILE, format!("http.listen = \"127.0.0.1:0\"\n{config}"));

    world.model.script([pings(), answers("Hello, Mei.")]);
    let findings = doctor(world, &["--config", FILE]).await;
    assert!(findings.iter().all(|finding| finding.starts_with("ok ")), "{findings:#?}");
    finding(&findings, &format!("ok {platform} "));
    let _bot = Bot::spawn(world.command(&["serve", "--config", FILE])).ready().await;
    let spot = chat.dm("mei", "hi").await;
    assert_has!(chat.next_post(&spot).await.text, "Hello, Mei.");
    asked.stdout
}

#[tokio::test]
async fn what_init_writes_for_slack_passes_doctor_and_serves() {
    let world = World::new().await;
    let said = set_up_and_converse(&world, &world.slack, &["bot_token", "app_token"]).await;
    assert_has!(said, "socket_mode_enabled");
}

#[tokio::test]
async fn what_init_writes_for_discord_passes_doctor_and_serves() {
    let discord = FakeDiscord::start().await;
    let world = World::with(&discord).await;
    let said = set_up_and_converse(&world, &discord, &["token", "guilds"]).await;
    assert_has!(said, "https://discord.com/oauth2/authorize?client_id=");
    assert_eq!(said.lines().filter(|line| line.starts_with("4. ")).count(), 1, "{said}");
}

#[tokio::test]
async fn what_init_writes_for_dingtalk_passes_doctor_and_serves() {
    let dingtalk = FakeDingTalk::start().await;
    let world = World::with(&dingtalk).await;
    let said = set_up_and_converse(&world, &dingtalk, &["client_id", "client_secret"]).await;
    assert_has!(said, "Stream");
}

#[tokio::test]
async fn init_asks_again_after_a_bad_answer() {
    let (world, name) = (World::new().await, ScriptedModel::NAME);
    let url = world.model.base_url();
    let too_long = format!("{url}/chat/completions");
    let typed = [
        "teams",
        "9",
        "None\r",
        "gpt",
        &too_long,
        &url,
        "soap",
        "",
        "",
        "a\x1b[D",
        name,
        "a key",
        ScriptedModel::API_KEY,
    ];
    let asked = init(&world, &typed).await;
    assert_eq!(asked.stdout.matches("Not taken").count(), 8, "{asked:#?}");
    assert_has!(asked.stdout, "remove `/chat/completions`", "teamhand chat");

    world.model.script([answers("Hello.")]);
    assert_eq!(world.run(&["ask", "hi", "--config", FILE], "").await.stdout, "Hello.\n");
}

#[tokio::test]
async fn init_writes_nothing_when_the_input_ends_early() {
    let world = World::new().await;
    let asked = init(&world, &["slack", "xoxb-1", "xapp-1"]).await;
    assert!(!asked.succeeded);
    assert_has!(asked.stderr, "the input ended at \"Provider or address\"", "nothing was written");
    assert!(!path(&world, "").exists());
}

#[tokio::test]
async fn init_overwrites_no_configuration_and_needs_no_valid_one() {
    let world = World::new().await;
    world.write("teamhand.toml", "not [ toml");
    let refused = world.run(&["init"], "none\nollama\n\nqwen\n").await;
    assert!(!refused.succeeded && refused.stdout.is_empty());
    assert_has!(refused.stderr, "teamhand.toml exists already", "--config");

    assert!(init(&world, &["none", "ollama", "", "qwen"]).await.succeeded);
    assert_has!(read(&world, "bot.toml"), "provider = \"ollama\"", "name = \"qwen\"");
    assert_eq!(read(&world, "../teamhand.toml"), "not [ toml");
}

#[tokio::test]
async fn init_keeps_every_line_of_an_existing_env_and_says_what_is_left_to_fill_in() {
    let world = World::new().await;
    let before = "# mine\nOTHER='a b'\nOPENAI_API_KEY=old\nSLACK_BOT_TOKEN=xoxb-kept";
    fs::create_dir(path(&world, "")).unwrap();
    fs::write(path(&world, ".env"), before).unwrap();

    let asked = init(&world, &["1", "", "", "openai", "", "new"]).await;
    assert_has!(
        asked.stdout,
        "blank keeps SLACK_BOT_TOKEN",
        "Fill in SLACK_APP_TOKEN in",
        "last counts"
    );
    assert_eq!(read(&world, ".env"), format!("{before}\nSLACK_APP_TOKEN=\nOPENAI_API_KEY=new\n"));
    assert_eq!(path(&world, ".env").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn whatever_is_typed_reads_back_exactly() {
    for typed in [r#"a'b"c$HOME${HOME}\n#\"#, r#""q" 'r' \u0041 # 模型 $x\"#, "'''"] {
        let world = World::new().await;
        let url = world.model.base_url();
        let answered = ["dingtalk", "id", typed, &url, "", typed, ScriptedModel::API_KEY];
        assert!(init(&world, &answered).await.succeeded);

        crate::rig::platforms::register_chat_services();
        let settings =
            teamhand::app::config::Settings::load(Some(&path(&world, "bot.toml"))).unwrap();
        let section: Table = settings.document.section("dingtalk").unwrap().unwrap();
        assert_eq!(section["client_secret"].as_str(), Some(typed));
        assert_eq!(settings.model().unwrap().name.as_deref(), Some(typed));
    }
}

on_both_stores! {
    async fn doctor_reports_messages_that_could_not_be_delivered(world) {
        world.model.script([answers("Hello."), pings()]);
        world.slack.refuse_posts_in("buying");
        let _bot = world.serve().await;
        world.slack.mention("mei", "buying", "hi").await;
        world.slack.next_post(&world.slack.dm_of("mei")).await;

        let findings = doctor(world, &[]).await;
        finding(&findings, "ok store");
        assert_has!(finding(&findings, "warning outbox"), "1 message", &world.slack.room("buying"));
    }
}

#[tokio::test]
async fn doctor_passes_a_sound_set_up_with_one_request_to_each_model() {
    let world = World::new().await;
    let model = |name| {
        world.model.also_serve(name);
        let (url, key) = (world.model.base_url(), ScriptedModel::API_KEY);
        format!("{{ base_url = {url:?}, api_key = {key:?}, name = {name:?} }}")
    };
    world.configure(&format!(
        "model.fallbacks = [{}]\nmodel.small = {}",
        model("spare"),
        model("tiny")
    ));
    world.configure(
        r#"policy = [{ tool = "shop__order_*", action = "ask", approvers = ["slack:U0LEAD"] }]"#,
    );
    world
        .model
        .respond_with(|request| if request.model == "tiny" { answers("Hi.") } else { pings() });

    let run = world.run(&["doctor"], "").await;
    assert!(run.succeeded && run.stderr.is_empty(), "{run:#?}");
    assert_has!(
        run.stdout,
        "ok       store: SQLite",
        "ok       model: scripted-1",
        "ok       fallback model 1: spare",
        "warning  small model: tiny",
        "did not call the tool",
        "ok       mcp.shop: starts, with 5 tools",
        "ok       policy",
        "ok       slack scopes",
    );
    let requests = world.model.requests();
    assert_eq!(requests.iter().map(|it| it.tool_names()).collect::<Vec<_>>(), [["ping"]; 3]);
}

#[tokio::test]
async fn doctor_reports_every_failure_with_its_remedy_and_no_secret() {
    let (world, (_socket, closed)) = (World::new().await, closed_port());
    world.configure(&format!(
        r#"
        store.database_url = "postgres://bot:secret-password@{closed}/bot"
        model.small = {{ base_url = "http://{closed}/v1", name = "tiny" }}
        model.fallbacks = [{{ provider = "opnai" }}]
        slack.bot_token = "xoxb-secret-token"
        mcp.erp.command = ["no-such-program"]
        mcp.crm = {{ command = ["sh", "-c", "echo bad $CRM_KEY >&2"], env.CRM_KEY = "secret-of-crm" }}
        policy = [{{ tool = "erp__*", action = "deny" }}]
        "#
    ));
    let refusal = json!({"error": {"message": format!("Bad key {}", ScriptedModel::API_KEY)}});
    world.model.script([fails(401, refusal)]);

    let findings = doctor(&world, &[]).await;
    assert_has!(finding(&findings, "failed store"), "Check that it is running");
    assert_has!(finding(&findings, "failed model"), "Bad key", "check `api_key`");
    assert_has!(finding(&findings, "failed fallback model 1"), "nearest is `openai`");
    assert_has!(finding(&findings, "failed small model"), &closed, "`base_url`");
    assert_has!(finding(&findings, "failed mcp.erp"), "Install it");
    assert_has!(finding(&findings, "failed mcp.crm"), "bad [secret]");
    assert_has!(finding(&findings, "warning policy"), "once every server starts");
    assert_has!(finding(&findings, "failed slack bot token"), "invalid_auth");
    finding(&findings, "ok mcp.shop");
    let all = findings.concat();
    assert!(!all.contains("secret-") && !all.contains(ScriptedModel::API_KEY), "{all}");
}

#[tokio::test]
async fn doctor_finds_rules_that_could_never_work() {
    let world = World::new().await;
    world.configure(
        r#"policy = [
            { tool = "shop_order_delete", action = "deny" },
            { tool = "shop__order_create", action = "ask", approvers = ["slack:U0A", "discord:42"] },
        ]"#,
    );
    world.model.script([pings()]);

    let mut findings = doctor(&world, &[]).await;
    findings.retain(|finding| !finding.starts_with("ok "));
    let [idle, stranger] = &findings[..] else { panic!("{findings:#?}") };
    assert_has!(idle, "failed policy", "`shop_order_delete` matches no tool");
    assert_has!(stranger, "failed policy", "discord:42", "no [discord] section");
}

#[tokio::test]
async fn doctor_warns_of_a_key_that_could_be_guessed() {
    let world = World::new().await;
    world.model.script([pings(), pings()]);
    world.configure(r#"secret_key = "hunter2""#);
    let findings = doctor(&world, &[]).await;
    assert_has!(finding(&findings, "warning secret_key"), "fewer than 32", "openssl rand");
    assert!(!findings.concat().contains("hunter2"));

    world.configure(&format!("secret_key = {:?}", "5e".repeat(16)));
    assert!(!doctor(&world, &[]).await.concat().contains("secret_key"));
}

#[tokio::test]
async fn doctor_goes_on_past_sections_that_it_cannot_read() {
    let world = World::new().await;
    world.configure("slack.app_token = \"${LEFT_BLANK}\"\nstore.lease_second = 1");
    world.model.script([pings()]);

    let findings = doctor(&world, &[]).await;
    assert_has!(findings[0], "failed configuration", "LEFT_BLANK is not set");
    assert_has!(findings[1], "failed configuration", "Did you mean `lease_seconds`");
    for start in ["warning store: not checked", "warning slack: not checked", "ok model", "ok mcp"]
    {
        finding(&findings, start);
    }

    world.write("teamhand.toml", "not [ toml");
    assert_has!(
        doctor(&world, &[]).await.concat(),
        "failed configuration",
        "line 1: not valid TOML"
    );
}

#[tokio::test]
async fn doctor_gives_up_on_services_that_never_answer() {
    let world = World::new().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    world.configure(&format!("slack.api_url = \"http://{}/api\"", silent.local_addr().unwrap()));
    world.configure(r#"mcp.mute.command = ["sh", "-c", "while read line; do :; done"]"#);
    world.model.script([stalls_after("Hm")]);

    let findings = doctor(&world, &["--timeout", "1"]).await;
    for start in ["failed model", "failed mcp.mute", "failed slack"] {
        assert_has!(finding(&findings, start), "no answer in 1 s", "--timeout");
    }
}
