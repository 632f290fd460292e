//! Tests the web console in Chromium. `tests/node/console.cjs` drives the browser. With
//! `TEAMHAND_SCREENSHOTS` set to a folder, it saves a screenshot of every page there.

mod access;
mod chat;
mod lists;
mod requests;
mod tour;

use serde_json::json;

use super::code_in;
use crate::rig::{
    World,
    bot::Bot,
    installed,
    model::{ModelRequest, Step, answers, calls},
};

/// The code of a new sign-in link.
async fn code_for(world: &World, person: &str) -> String {
    code_in(&world.run(&["console", person], "").await.stdout)
}

/// Starts a scene with a link that signs Mei in.
async fn open_browser(world: &World, bot: &Bot, scene: &[&str]) -> Bot {
    open_browser_as(world, bot, "slack:U0MEI", scene).await
}

async fn open_browser_as(world: &World, bot: &Bot, person: &str, scene: &[&str]) -> Bot {
    let code = code_for(world, person).await;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/console.cjs");
    let link = format!("{}/console/sign-in?code={code}", bot.logs("listening on ").await);
    let mut command = world.program(&installed("node"), &[script, &link]);
    command.env("TEAMHAND_TEST_PLAYWRIGHT", installed("playwright"));
    command.env("TEAMHAND_TEST_CHROMIUM", installed("chromium"));
    command
        .envs(std::env::var("TEAMHAND_SCREENSHOTS").map(|folder| ("TEAMHAND_SCREENSHOTS", folder)));
    command.args(scene);
    Bot::spawn(command)
}

/// Plays a scene as Mei, which has to pass.
async fn play(world: &World, bot: &Bot, scene: &[&str]) {
    assert!(open_browser(world, bot, scene).await.exits().await);
    world.settled().await;
}

/// The last line of what the model was given, which for a message is what the person typed.
fn typed(request: &ModelRequest) -> &str {
    request.last_text().lines().last().unwrap_or_default()
}

/// Orders bolts or nuts if it is asked to, and answers anything else with "Done.".
fn orders(request: &ModelRequest) -> Step {
    match request.last_text().rsplit_once("order ") {
        Some((_, item @ ("bolts" | "nuts"))) => {
            calls("shop__order_create", json!({"item": item, "quantity": 5}))
        }
        _ => answers("Done."),
    }
}
