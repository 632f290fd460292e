//! Tests which run is next when workers are short, the notice of a full queue, and the pruning of
//! old rows.

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        model::{Gate, answers},
        on_both_stores,
    },
};

/// One run at a time, and none ends until the gate opens.
fn hold_runs(world: &World) -> Gate {
    let gate = Gate::new();
    let held = gate.clone();
    world.configure("limits.concurrent_runs = 1");
    world.model.respond_with(move |_| answers("Done.").held(&held));
    gate
}

on_both_stores! {
    async fn a_busy_person_or_room_does_not_keep_others_waiting(world) {
        let gate = hold_runs(world);
        let _bot = world.serve().await;
        for n in 0..4 {
            world.slack.user("U0MEI").mentions(&format!("C0ROOM{n}"), &format!("mei{n}")).await;
            gate.reached().await;
        }
        for n in 0..3 {
            world.slack.user(&format!("U0CROWD{n}")).mentions("C0CROWD", &format!("crowd{n}")).await;
        }
        world.slack.user("U0OMAR").dms("omar").await;
        gate.release();
        let requests = world.model.wait_for_requests(8).await;
        let order = Vec::from_iter(requests.iter().map(|it| it.last_text().lines().last().unwrap()));
        assert_eq!(order, ["mei0", "crowd0", "omar", "mei1", "crowd1", "mei2", "crowd2", "mei3"]);
    }

    async fn a_full_queue_says_so_and_takes_messages_again_when_it_has_room(world) {
        let gate = hold_runs(world);
        world.configure("limits = { queued_per_person = 1, queued_messages = 2 }");
        let _bot = world.serve().await;
        let [mei, omar, ana] = ["U0MEI", "U0OMAR", "U0ANA"].map(|who| world.slack.user(who));
        mei.mentions("C0ONE", "running").await;
        gate.reached().await;
        let waiting = mei.mentions("C0TWO", "waiting").await;
        assert_has!(mei.mentions("C0TWO", "refused").await.next_ephemeral(&mei).await.text(), "Too many of your messages");
        omar.dms("waiting").await;
        assert_has!(ana.dms("refused").await.next_message().await.text(), "My queue is full");
        assert_has!(ana.dms("!help").await.next_message().await.text(), "!usage");

        gate.release();
        assert_eq!(waiting.next_message().await.text(), "Done.");
        assert_eq!(ana.dms("again").await.next_message().await.text(), "Done.");
        world.settled().await;
        assert_eq!(world.model.requests().len(), 4);
    }

    async fn old_deliveries_are_pruned_and_an_open_card_can_still_be_edited(world) {
        world.model.script([answers("Hello."), orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        mei.dms("hi").await.next_message().await;
        let card = mei.dms("order bolts").await.next_message().await;
        world.settled().await;
        bot.kill().await;
        world.database.texts("UPDATE outbox SET created_at = created_at - 8000000000 RETURNING key").await;
        world.database.texts("UPDATE inbox SET created_at = created_at - 8000000000 RETURNING key").await;
        // Slack's copies have not aged, and would be caught up on.
        world.database.texts("DELETE FROM listeners RETURNING route").await;

        let _bot = world.serve().await;
        world.until_none("SELECT key FROM inbox UNION ALL SELECT key FROM outbox WHERE kind = 'answer'").await;
        mei.clicks(&card, "Approve").await;
        mei.dm().edited(&card, |card| card.buttons().is_empty()).await;
        assert_eq!(mei.dm().next_message().await.text(), "Ordered.");
    }
}
