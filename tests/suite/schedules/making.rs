//! Tests creating a schedule, from the request to its first result.

use serde_json::json;

use super::{
    ALLOW_ALL, await_runs_finished, ids, make_due, mei_sets, recurring, reminder, schedules,
};
use crate::rig::{
    World, assert_has,
    chat::Chat,
    model::{answers, calls},
    platforms::{await_text, next_card, on_every_platform},
};

on_every_platform! {
    async fn a_reminder_needs_no_click_and_comes_back_where_it_can_be_answered(world, chat) {
        let _bot = world.serve().await;
        let spot = mei_sets(world, chat, Some("buying"), reminder("Remind Mei to call the bank")).await;
        assert_has!(chat.posts(&spot)[0].text, "Scheduled", "call the bank");

        world.model.script([answers("Time to ring them."), answers("The bank.")]);
        make_due(world).await;
        let result = chat.next_post(&spot).await.text;
        assert_has!(result.to_lowercase(), "mei");
        assert!(result.ends_with("Time to ring them."), "{result}");
        assert_eq!(chat.pinged(), ["mei"]);
        assert!(["call the bank", "Schedule", "late"].iter().all(|it| !result.contains(it)), "{result}");
        assert_eq!(world.model.last_request().messages.len(), 1);
        assert_eq!(ids(world).await, [""; 0]);

        chat.mention_in("mei", &spot, "ring whom?").await;
        await_text(chat, &spot, "The bank.").await;
        assert_has!(world.model.last_request().last_text(), "Time to ring them.", "ring whom?");
        assert_eq!(world.events("said").await.len(), 2);
    }

    async fn a_recurring_one_asks_with_its_next_three_times_and_reports_to_the_channel(world, chat) {
        let setting = json!({"action": "add", "target": "settings", "content": "time_zone: Europe/Berlin"});
        world.model.script([calls("memory", setting)]);
        world.model.script(schedules(json!({"task": "Sum up the incidents", "cron": "0 9 29 2 *"})));
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "ops", "every leap day at 9, Berlin time").await;

        let card = next_card(chat, &spot).await;
        assert_eq!(card.text.matches("-02-29 09:00 Europe/Berlin").count(), 3, "{card:?}");
        assert_eq!(ids(world).await, [""; 0]);
        chat.click("mei", &card, "Approve").await;
        assert_eq!(chat.next_post(&spot).await.text.lines().last(), Some("It is set."));

        for answer in ["Two are open.", "None is open."] {
            world.model.script([answers(answer)]);
            make_due(world).await;
            await_text(chat, &chat.top_level_of("ops"), answer).await;
            assert_eq!(world.model.last_request().messages.len(), 1);
            await_runs_finished(world).await;
        }
    }
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_the_reason_and_without_a_card() {
    let world = World::new().await;
    world.configure("limits.schedules_per_person = 1");
    let in_tokyo = |cron| json!({"task": "t", "cron": cron, "time_zone": "Asia/Tokyo"});
    let cases = [
        (json!({"task": "t", "at": "15:00"}), "ask them where they are"),
        (json!({"task": "t", "cron": "0 9 * * *"}), "ask them where they are"),
        (json!({"task": "t", "at": "15:00", "time_zone": "Mars"}), "IANA"),
        (json!({"task": "t", "at": "2020-01-01 9:00", "time_zone": "UTC"}), "has passed"),
        (json!({"task": "t", "at": "1h", "cron": "0 9 * * *"}), "exactly one"),
        (json!({"at": "1h"}), "Say in `task`"),
        (in_tokyo("*/5 * * * *"), "15 minutes apart"),
        (in_tokyo("0 9 31 2 *"), "no day that exists"),
        (in_tokyo("every day"), "five fields"),
        (json!({"task": "first", "at": "1h", "cron": "", "time_zone": null}), "Scheduled as"),
        (reminder("second"), "may have 1 schedules"),
    ];
    for (arguments, word) in cases {
        world.model.script(schedules(arguments));
        world.ask("set it up").await;
        assert_has!(world.model.last_request().last_text(), word);
    }
    assert_eq!(ids(&world).await.len(), 1);
}

#[tokio::test]
async fn neither_a_subagent_nor_a_plan_can_schedule() {
    let world = World::new().await;
    world.model.script([calls("delegate_task", json!({"tasks": [{"goal": "remind"}]}))]);
    world.model.script(schedules(reminder("again")).into_iter().chain([answers("Done.")]));
    world.ask("go").await;
    assert_has!(world.model.requests()[2].last_text(), "may not use schedule");

    world.model.script(schedules(reminder("again")));
    world.chat(&["!plan remind me"]).await;
    assert_has!(world.model.last_request().last_text(), "wait for the person's Go");
    assert_eq!(ids(&world).await, [""; 0]);
}

#[tokio::test]
async fn a_scheduled_run_makes_no_schedule_without_a_click_whatever_the_policy() {
    let world = World::new().await;
    world.configure(ALLOW_ALL);
    let _bot = world.serve().await;
    let dm = mei_sets(&world, &world.slack, None, reminder("Set this again")).await;

    world.model.script(schedules(recurring("Set this again")));
    make_due(&world).await;
    let card = next_card(&world.slack, &dm).await;
    assert_has!(card.text, "Started by", "Schedule");
    assert!(!world.model.last_request().tool_names().contains(&"clarify"));
    assert_eq!(ids(&world).await, [""; 0]);
    world.slack.click("mei", &card, "Approve").await;
    await_text(&world.slack, &dm, "It is set.").await;
    assert_eq!(ids(&world).await.len(), 1);
}

#[tokio::test]
async fn what_ask_schedules_waits_for_the_next_terminal_chat() {
    let world = World::new().await;
    world.model.script(schedules(reminder("Stretch")));
    let asked = world.run(&["ask", "remind me"], "").await;
    assert_has!(asked.stderr, "teamhand chat");
    assert_has!(world.ask("!schedules").await, "Stretch");

    make_due(&world).await;
    world.model.script([answers("Hello."), answers("Time to stretch.")]);
    assert_eq!(world.ask("hi").await, "Hello.");
    assert_has!(world.chat(&[""; 0]).await, "Time to stretch.");
}
