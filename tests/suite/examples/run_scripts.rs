//! Tests each example's run script, with its configuration as it is shipped. Only the build is left
//! out.

use std::{os::unix::fs::symlink, process::Stdio};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

use super::{
    capture, copy, log_diagnosis,
    procurement::{bolts, orders},
    purchasing_model::{self, COMPARE, ORDER},
    repository, search_path,
};
use crate::rig::{World, assert_has, bot::finish, model::ScriptedModel, wait_or_panic};

/// A checkout in which `cargo` has nothing to do, since the binary under test is in its place.
async fn checkout() -> World {
    let world = World::new().await;
    world.model.need_no_key();
    copy(&repository().join("examples"), &world.path("examples"));
    symlink(repository().join("scripts"), world.path("scripts")).unwrap();
    for (link, program) in
        [("bin/cargo", "/bin/true"), ("target/quick/teamhand", &crate::rig::binary())]
    {
        std::fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
        symlink(program, world.path(link)).unwrap();
    }
    world
}

fn command(world: &World, example: &str, arguments: &[&str]) -> Command {
    let script = world.path(&format!("examples/{example}/run"));
    let mut command = world.program(script.to_str().unwrap(), arguments);
    command
        .env("PATH", format!("{}:{}", world.path("bin").display(), search_path()))
        .env("CARGO_TARGET_DIR", world.path("target"))
        .env("TEAMHAND_MODEL_URL", world.model.base_url())
        .env("TEAMHAND_MODEL_NAME", ScriptedModel::NAME);
    command
}

async fn run(world: &World, example: &str, arguments: &[&str], lines: &[&str]) -> String {
    let ran = finish(command(world, example, arguments), &(lines.join("\n") + "\n")).await;
    assert!(ran.succeeded && ran.stderr.is_empty(), "{ran:#?}");
    ran.stdout
}

async fn read_until(chat: &mut Child, text: &str) -> String {
    let (screen, mut bytes) = (chat.stdout.as_mut().unwrap(), Vec::new());
    loop {
        let read = wait_or_panic(text, screen.read_buf(&mut bytes)).await.unwrap();
        let shown = String::from_utf8_lossy(&bytes);
        if shown.contains(text) {
            return shown.into_owned();
        }
        assert!(read > 0, "the chat ended without {text:?}:\n{shown}");
    }
}

#[tokio::test]
async fn one_person_with_a_terminal_can_order_and_give_both_approvals() {
    let world = checkout().await;
    world.model.respond_with(purchasing_model::reply);
    let records = world.path("examples/procurement/erp-data/orders.db");

    let mut chat = command(&world, "procurement", &[]);
    let mut chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let typed = format!("{COMPARE}\n{ORDER}\nSouth plant\nCC 4711\n");
    chat.stdin.as_mut().unwrap().write_all(typed.as_bytes()).await.unwrap();
    let asked = read_until(&mut chat, "] Approve").await;
    assert_has!(asked, "teamhand-files/chart.png", "I recommend Birch Hardware");

    for approver in ["lead", "cfo"] {
        assert!(orders(&records).await.is_empty());
        let pending = run(&world, "procurement", &["--as", approver], &["!pending"]).await;
        assert_has!(pending, "CC 4711");
        let approve = capture(r"(!approve \w+)", &pending);
        run(&world, "procurement", &["--as", approver], &[approve]).await;
    }

    read_until(&mut chat, "Order 1 stands at 500 pieces").await;
    assert_eq!(orders(&records).await, [bolts(500, 0)]);
}

#[tokio::test]
async fn the_log_diagnosis_starts_and_answers() {
    let world = checkout().await;
    world.model.respond_with(log_diagnosis::reply);
    // The skill changes the tools on offer. `chat` does not wait for the server, so on a busy
    // machine its tool comes a step after the skill's others.
    world.expect_epochs(3);

    let told = run(&world, "log-diagnosis", &[], &[log_diagnosis::COMPLAINT]).await;
    assert_has!(told, "teamhand-files/diagnosis.md", log_diagnosis::VERDICT);
}
