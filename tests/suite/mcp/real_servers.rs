//! Tests the MCP client against published third-party servers.

use std::{path::Path, process::Stdio};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::world_with;
use crate::rig::{assert_has, installed, required_variable, wait_or_panic};

/// The settings for server-everything over one transport, and its process unless the bot starts that.
async fn everything(transport: &str, path: &str) -> (String, Option<Child>) {
    let (node, script) = (installed("node"), installed("everything"));
    if transport == "stdio" {
        return (format!("mcp.all.command = [{node:?}, {script:?}, \"stdio\"]"), None);
    }
    let mut command = Command::new(node);
    command
        .arg("--require")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node/loopback.cjs"));
    command.args([&script, transport]).env_clear().stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = loop {
        let line = wait_or_panic("its address", lines.next_line()).await.unwrap().unwrap();
        if let Some(address) = line.strip_prefix("bound to ") {
            break address.to_owned();
        }
    };
    assert!(address.starts_with("127.0.0.1:"));
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    (format!("mcp.all.url = \"http://{address}{path}\""), Some(child))
}

async fn works_over(transport: &str, path: &str) {
    let (settings, _server) = everything(transport, path).await;
    let world = world_with(&settings).await;
    let (_bot, mei) = (world.serve().await, world.slack.user("U0MEI"));
    let answer = async |order: &str| mei.dms(order).await.next_message().await;

    assert_has!(answer(r#"call all__get-sum {"a":2,"b":40}"#).await.text(), "is 42");
    assert_has!(answer("call all__list_resources").await.text(), "static/document/architecture.md");
    assert_has!(
        answer(r#"call all__list_resources {"templates":true}"#).await.text(),
        "{resourceId}"
    );
    let reading = r#"call all__read_resource {"uri":"demo:\/\/resource/dynamic/text/7"}"#;
    assert_has!(answer(reading).await.text(), "Resource 7");

    let mut message = answer("call all__trigger-elicitation-request").await;
    let mut values = vec![("String", "Mei Lin")];
    while let Some(button) = message.buttons().first() {
        mei.clicks(&message, button).await;
        mei.fills_modal(&std::mem::take(&mut values)).await;
        message = mei.dm().next_message().await;
    }
    assert_has!(message.text(), "Name: Mei Lin", "Integer: 42");
}

#[tokio::test]
async fn server_everything_over_stdio() {
    works_over("stdio", "").await;
}

#[tokio::test]
async fn server_everything_over_streamable_http() {
    works_over("streamableHttp", "/mcp").await;
}

#[tokio::test]
async fn server_everything_over_the_old_sse_transport() {
    works_over("sse", "/sse").await;
}

#[tokio::test]
async fn a_question_that_could_be_somebody_elses_is_declined() {
    let world = world_with(&everything("stdio", "").await.0).await;
    let _bot = world.serve().await;
    let order = "call all__trigger-elicitation-request";

    assert_has!(
        world.slack.user("U0MEI").dms(order).await.next_message().await.buttons().join(" "),
        "Cancel"
    );
    assert_has!(
        world.slack.user("U0OMAR").dms(order).await.next_message().await.text(),
        "declined"
    );
}

#[tokio::test]
async fn mcp_server_git_reads_a_repository_and_mcp_server_time_converts() {
    let python = required_variable("TEAMHAND_TEST_PYTHON");
    let world = world_with(&format!(
        r#"mcp.git.command = [{python:?}, "-m", "mcp_server_git"]
        mcp.time.command = [{python:?}, "-m", "mcp_server_time", "--local-timezone", "UTC"]"#
    ))
    .await;
    assert!(world.program("git", &["init", "--quiet", "."]).status().await.unwrap().success());

    let convert = r#"call time__convert_time {"source_timezone":"UTC","time":"01:00","target_timezone":"Asia/Shanghai"}"#;
    let chat = world.chat(&[r#"call git__git_status {"repo_path":"."}"#, convert]).await;
    assert_has!(chat, "Untracked files", "teamhand.toml", "T09:00:00+08:00");
}
