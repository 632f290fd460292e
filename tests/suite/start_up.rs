//! Tests start-up errors: each gets one message that names the cause and the remedy.

use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use crate::rig::{
    World, assert_has,
    bot::{Bot, finish},
    model::{ScriptedModel, answers, calls},
};

/// The one line that a failing command prints, besides news of its start.
async fn error_line(world: &World, arguments: &[&str]) -> String {
    let failed = world.run(arguments, "").await;
    let lines: Vec<_> = failed.stderr.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert!(!failed.succeeded && failed.stdout.is_empty() && lines.len() == 1, "{failed:#?}");
    lines[0].to_owned()
}

/// A loopback port that is ours, and refuses connections.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[tokio::test]
async fn a_bad_token() {
    for (key, token) in [("bot_token", "xoxb-wrong-token"), ("app_token", "xapp-wrong-token")] {
        let world = World::new().await;
        world.configure(&format!("slack.{key} = {token:?}"));
        let error_line = error_line(&world, &["serve"]).await;
        assert_has!(error_line, key, "invalid_auth");
        assert!(!error_line.contains(token));
    }
}

#[tokio::test]
async fn an_unreachable_model() {
    let (world, (_socket, address)) = (World::new().await, closed_port());
    world.configure(&format!(r#"model.base_url = "http://{address}/v1""#));
    assert_has!(
        error_line(&world, &["ask", "hi"]).await,
        "cannot reach the model",
        &address,
        "base_url"
    );

    world.configure("limits.seconds_waiting_for_model = 1");
    let _bot = world.serve().await;
    let thread = world.slack.user("U0MEI").mentions("C0GENERAL", "hi").await;
    assert_has!(thread.next_message().await.text(), "cannot reach the model", "base_url");
}

#[tokio::test]
async fn an_mcp_server_that_cannot_start_is_reported_and_the_rest_works() {
    let world = World::new().await;
    world.configure(r#"mcp.erp.command = ["no-such-program"]"#);
    world.configure(r#"mcp.crm.command = ["sh", "-c", "echo CRM_URL is required >&2; exit 1"]"#);
    world.model.script([calls("shop__order_get", json!({"id": 1})), answers("Fine.")]);

    let asked = world.run(&["ask", "hi"], "").await;
    assert_eq!((asked.stdout.as_str(), asked.stderr.lines().count()), ("Fine.\n", 2));
    assert_has!(
        asked.stderr,
        "[mcp.erp]: the command `no-such-program` was not found. Install it",
        "[mcp.crm]",
        "CRM_URL is required"
    );
}

#[tokio::test]
async fn a_port_in_use() {
    let (world, taken) = (World::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = taken.local_addr().unwrap().to_string();
    world.configure(&format!("http.listen = {address:?}"));
    assert_has!(
        error_line(&world, &["serve"]).await,
        &address,
        "already in use",
        "`listen` under [http]"
    );
}

#[tokio::test]
async fn an_unreachable_database() {
    let (world, (_socket, address)) = (World::new().await, closed_port());
    world.configure(&format!(r#"store.database_url = "postgres://me:correct-horse@{address}/db""#));
    let error_line = error_line(&world, &["serve"]).await;
    assert_has!(error_line, &address, "store.database_url");
    assert!(!error_line.contains("correct-horse"));
}

#[tokio::test]
async fn a_broken_configuration() {
    let world = World::new().await;
    let cases: [(&str, &[&str]); 11] = [
        ("[model]\nname = \"m\"\nbase_ulr = \"x\"", &["line 3", "`base_ulr`", "`base_url`"]),
        ("\n[slak]", &["line 2", "`slak`", "`slack`"]),
        ("[slack]\nbot_tokn = \"x\"", &["line 2", "`bot_token`"]),
        ("[slack]\nbot_token = \"xoxb-1\"", &["line 1", "`app_token`"]),
        ("[model]\napi_key = \"${NOT_SET}\"", &["line 2", "NOT_SET is not set", ".env"]),
        ("[model]\nname = “m”", &["line 2", "straight quotes"]),
        ("admins = [\"U0ADMIN\"]", &["line 1", "<platform>:<user id>"]),
        ("[limits]\nsteps_per_run = 0", &["line 2", "above zero"]),
        ("[mcp.erp]\ncommand = \"python3 erp.py\"", &["line 2", "list of words"]),
        (
            "\n[[policy]]\ntool = \"*\"\naction = \"ask\"\nquorum = 2",
            &["line 2", "lower the quorum"],
        ),
        ("", &["no model is configured", "[model]"]),
    ];
    for (config, parts) in cases {
        world.write("teamhand.toml", config);
        let error_line = error_line(&world, &["ask", "hi"]).await;
        parts.iter().chain(&["teamhand.toml"]).for_each(|part| assert_has!(error_line, part));
    }
    world.write("teamhand.toml", b"\xff\xfe[\0m\0");
    assert_has!(error_line(&world, &["serve"]).await, "Save it again as UTF-8");
    assert_has!(
        error_line(&world, &["serve", "--config", "gone.toml"]).await,
        "gone.toml",
        "Check the path"
    );
}

#[tokio::test]
async fn files_saved_on_windows_read_like_any_other() {
    let world = World::new().await;
    let (url, name, key) = (world.model.base_url(), ScriptedModel::NAME, ScriptedModel::API_KEY);
    world.write("teamhand.toml", format!("\u{feff}[model]\r\nbase_url = \"{url}\"\r\nname = \"{name}\"\r\napi_key = \"${{KEY}}\"\r\n"));
    world.write(".env", format!("\u{feff}KEY={key}\r\nOTHER=1\r\n"));
    world.write("AGENTS.md", "\u{feff}Be brief.\r\nUse metric units.\r\n");
    world.model.script([answers("Yes.")]);

    assert_eq!(world.ask("hi").await, "Yes.");
    assert!(world.model.last_request().system.ends_with(":\n\nBe brief.\nUse metric units."));
}

#[tokio::test]
async fn the_example_configuration_is_valid() {
    let world = World::new().await;
    let example = include_str!("../../config/teamhand.example.toml");
    let uncommented = regex::Regex::new(r"(?m)^# (\[|\w+ = )").unwrap().replace_all(example, "$1");
    let variables = regex::Regex::new(r"\$\{(\w+)\}").unwrap();
    for config in [example, &uncommented] {
        world.write("teamhand.toml", config);
        let mut command = world.command(&["launch-plan"]);
        command.envs(
            variables
                .captures_iter(config)
                .map(|name| (name[1].to_owned(), "a value of some length")),
        );
        let planned = finish(command, "").await;
        assert!(planned.stdout.ends_with(" model\n"), "{planned:#?}");
    }
}

#[tokio::test]
async fn it_is_alive_but_not_ready_until_slack_is_connected() {
    let world = World::new().await;
    let hold = world.slack.hold("apps.connections.open");
    let bot = Bot::spawn(world.command(&["serve"]));
    hold.reached().await;

    assert_eq!(bot.get("/healthz").await.0, 200);
    let (status, why) = bot.get("/readyz").await;
    assert_eq!(status, 503);
    assert_has!(why, "slack is not connected");
    hold.release();
    world.slack.connected(1).await;
    bot.ready().await;
}
