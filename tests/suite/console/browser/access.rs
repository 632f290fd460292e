//! Signing in and out, error pages, the navigation on a phone, and a platform that is down.

use super::{code_for, open_browser, open_browser_as, orders, play};
use crate::{console::Tab, rig::World};

#[tokio::test]
async fn a_chinese_browser_can_switch_and_a_double_click_on_a_slow_connection_signs_in_once() {
    let world = World::new().await;
    play(&world, &world.serve().await, &["slowSignIn"]).await;
    assert_eq!(
        world.database.texts("SELECT actor FROM audit WHERE act = 'signed_in'").await,
        ["slack:U0MEI"]
    );
}

#[tokio::test]
async fn a_tab_that_is_signed_out_elsewhere_hides_the_chat_and_keeps_the_unsent_text() {
    let world = World::new().await;
    world.model.respond_with(orders);
    let (bot, second) = (world.serve().await, code_for(&world, "slack:U0MEI").await);
    let browser = open_browser(&world, &bot, &["signedOutElsewhere", &second]).await;
    browser.logs("it is signed out").await;
    world.write("code", code_for(&world, "slack:U0MEI").await);
    assert!(browser.exits().await);
}

#[tokio::test]
async fn error_pages_lead_back_and_a_phone_has_a_menu_with_the_whole_name() {
    let world = World::new().await;
    world.slack.rename("U0MEI", "Mei-Ling Featherstonehaugh-Cholmondeley");
    play(&world, &world.serve().await, &["errorsAndPhone"]).await;
}

#[tokio::test]
async fn with_slack_down_somebody_who_was_here_lately_can_chat_and_approve() {
    let world = World::new().await;
    world.model.respond_with(orders);
    let bot = world.serve().await;
    let mei = Tab::of(&world, &bot, "slack:U0MEI").await;
    assert_eq!(mei.get("chat").await.status, 200);
    bot.kill().await;
    world.slack.fail_next("users.info", 10_000, "service_unavailable");
    let bot = world.serve().await;

    let browser =
        open_browser_as(&world, &bot, "slack:U0OMAR", &["platformDown", &mei.cookie]).await;
    assert!(browser.exits().await);
    assert_eq!(world.shop.tools_called(), ["order_create"]);

    world
        .database
        .texts("UPDATE console_sessions SET profile_at = profile_at - 86400000 RETURNING owner")
        .await;
    let mei = Tab { cookie: mei.cookie, ..Tab::signed_out(&bot).await };
    assert_eq!(mei.get("chat").await.status, 503);
}
