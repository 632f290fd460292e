//! Tests personal settings, which apply to a person in every room.

use serde_json::json;

use crate::rig::{
    World, assert_has,
    model::{Step, answers, calls},
    on_both_stores,
};

pub fn sets(content: &str) -> Step {
    calls("memory", json!({"action": "add", "target": "settings", "content": content}))
}

on_both_stores! {
    async fn settings_from_a_dm_hold_in_a_channel_after_a_restart_for_that_person_alone(world) {
        world.model.script([sets("Language: en-GB, timezone = asia/shanghai"), sets(r#"{"chart type": "Pie"}"#)]);
        world.model.respond_with(|_| answers("Noted."));
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        mei.dms("以后都用英文回答").await.next_message().await;
        bot.kill().await;

        let _bot = world.serve().await;
        let thread = mei.mentions("C0GENERAL", "hello").await;
        thread.next_message().await;
        assert_has!(world.model.last_request().last_text(), "language: English, chart_type: pie, time_zone: Asia/Shanghai", " Asia/Shanghai</teamhand>");
        world.slack.user("U0OMAR").mentions("C0GENERAL", "hello").await.next_message().await;
        assert!(!world.model.last_request().contains("Shanghai"));

        world.model.script([calls("memory", json!({"action": "remove", "target": "settings", "old_text": "chart_type"}))]);
        mei.mentions("C0GENERAL", "any chart will do").await.next_message().await;
        mei.dms("hello").await.next_message().await;
        assert_has!(world.model.last_request().last_text(), "language: English, time_zone");
    }
}

#[tokio::test]
async fn a_setting_cannot_carry_words_of_ones_own() {
    let world = World::new().await;
    let tries = [
        "language: my salary is 7000",
        "currency: PIN",
        "time_zone: ../../etc/passwd",
        "salary: 7000",
        "",
    ];
    world.model.script(tries.map(sets));
    world.model.script([answers("No.")]);

    world.ask("remember").await;
    assert_has!(world.model.last_request().results()[1], "ISO 4217");
    assert_eq!(world.database.texts("SELECT value FROM preferences").await, [""; 0]);
}
