//! Tests running commands in the sandbox, through the `execute` tool.

mod files;
mod isolation;
mod limits;
mod network;
mod remote;

use std::time::Duration;

use serde_json::json;

use crate::rig::{
    World, assert_has,
    bot::finish,
    model::{answers, calls},
    opensandbox::FakeOpenSandbox,
    wait_or_panic,
};

async fn world(settings: &str) -> World {
    let world = World::new().await;
    world.unconfigure("mcp");
    world.configure(r#"policy = [{ tool = "execute", action = "allow" }]"#);
    world.configure(settings);
    // Calling an on-demand tool offers it, which starts an epoch.
    world.expect_epochs(3);
    world
}

fn will_execute(world: &World, command: &str) {
    world.model.script([calls("execute", json!({"command": command})), answers("Done.")]);
}

fn last_result(world: &World) -> String {
    world.model.last_request().results().last().unwrap().to_string()
}

/// What the model is told of a command that it runs for the person at the terminal.
async fn execute(world: &World, command: &str) -> String {
    will_execute(world, command);
    assert_eq!(world.ask("run it").await, "Done.");
    last_result(world)
}

/// A command that ignores SIGTERM and leaves its session, and the name under which it shows.
fn detached_command() -> (String, String) {
    let name = format!("lingerer-{}", rand::random::<u64>());
    (format!("setsid bash -c 'trap \"\" TERM; exec -a {name} sleep 200' &"), name)
}

/// The `status` file of the host's process with this name.
fn process(name: &str) -> Option<String> {
    std::fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let line = std::fs::read(entry.path().join("cmdline")).ok()?;
        line.starts_with(name.as_bytes())
            .then(|| std::fs::read_to_string(entry.path().join("status")).ok())?
    })
}

/// A lingerer outlives this wait unless it is killed.
async fn until(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    wait_or_panic(what, waiting).await;
}

/// Declares a test that runs once under bubblewrap and once against the fake OpenSandbox.
macro_rules! on_both_back_ends {
    ($(async fn $name:ident($world:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn converse($world: &World) $body

            #[tokio::test]
            async fn bubblewrap() {
                converse(&world("").await).await;
            }

            #[tokio::test]
            async fn opensandbox() {
                let server = FakeOpenSandbox::start().await;
                converse(&world(&server.settings()).await).await;
                assert!(!server.created().is_empty());
                server.all_deleted().await;
            }
        }
    )*};
}
use on_both_back_ends;

async fn diagnosis(world: &World, path: &str) -> String {
    world.model.script([answers("Hello.")]);
    let mut doctor = world.command(&["doctor"]);
    doctor.env("PATH", path);
    let report = finish(doctor, "").await.stdout;
    report.lines().find(|line| line.contains(" sandbox: ")).expect(&report).to_owned()
}

/// Asserts that the model can neither find nor call `execute`, and that nothing ran.
async fn assert_no_code_runs(world: &World, path: &str) {
    let canary = tempfile::TempDir::new().unwrap();
    let command = format!("echo >{}/ran", canary.path().display());
    world.model.script([
        calls("find_tools", json!({"query": "execute"})),
        calls("execute", json!({"command": command})),
        answers("I cannot."),
    ]);
    let mut ask = world.command(&["ask", "run it"]);
    ask.env("PATH", path);
    assert_eq!(finish(ask, "").await.stdout.trim(), "I cannot.");
    let request = world.model.last_request();
    assert!(
        !request.tool_names().iter().any(|name| ["execute", "run_skill_script"].contains(name))
    );
    assert_has!(last_result(world).to_lowercase(), "no tool");
    assert!(!canary.path().join("ran").exists());
}

#[tokio::test]
async fn doctor_runs_a_command_in_the_sandbox() {
    let found = diagnosis(&world("").await, "/usr/bin:/bin").await;
    assert_eq!(found, "ok       sandbox: bubblewrap runs commands, with no network");
}

#[tokio::test]
async fn without_bubblewrap_no_code_runs_and_doctor_says_why() {
    let world = world("").await;
    assert_no_code_runs(&world, "/nowhere").await;
    assert_has!(diagnosis(&world, "/nowhere").await, "warning", "apt-get install bubblewrap");
}

#[tokio::test]
async fn where_the_kernel_refuses_a_sandbox_no_code_runs_and_doctor_says_why() {
    use std::{fs, os::unix::fs::PermissionsExt};
    let (world, programs) = (world("").await, tempfile::TempDir::new().unwrap());
    let (bwrap, path) = (programs.path().join("bwrap"), programs.path().to_str().unwrap());
    fs::write(
        &bwrap,
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1",
    )
    .unwrap();
    for file in [&bwrap, programs.path()] {
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    assert_no_code_runs(&world, path).await;
    assert_has!(diagnosis(&world, path).await, "warning", "No permissions", "user namespaces");
}

#[tokio::test]
async fn a_sandbox_that_is_switched_off_runs_no_code() {
    let world = world("sandbox.enabled = false").await;
    assert_no_code_runs(&world, "/usr/bin:/bin").await;
    assert_has!(diagnosis(&world, "/usr/bin:/bin").await, "switched off");
}
