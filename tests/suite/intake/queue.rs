//! Tests the inbox's size limits.

use super::{occupy_worker, reaches_model};
use crate::rig::{World, assert_has, chat::Chat, on_both_stores, platforms::await_text};

on_both_stores! {
    async fn people_who_fill_the_queue_do_not_get_a_bystander_refused(world) {
        let chat = &world.slack;
        world.configure("limits = { queued_messages = 20, queued_per_person = 10 }");
        let (_bot, gate) = occupy_worker(world, chat).await;
        for n in 0..20 {
            chat.dm(["mei", "omar"][n % 2], &format!("item {n}.")).await;
        }
        let dm = chat.dm("ana", "a bystander asks").await;
        gate.release();

        assert_eq!(chat.next_post(&dm).await.text, "Done.");
        await_text(chat, &chat.dm_of("mei"), "My queue is full").await;
    }

    async fn a_persons_queue_is_bounded_in_bytes_and_read_in_batches(world) {
        let chat = &world.slack;
        world.configure("limits.messages_per_minute = 1000\nmodel.context_window = 10000000");
        world.configure("limits.tokens_per_day = 1000000000");
        let (_bot, gate) = occupy_worker(world, chat).await;
        for n in 0..56 {
            chat.dm("mei", &format!("item {n}. {}", "long ".repeat(7_800))).await;
        }
        let dm = chat.dm("mei", "!nonesuch").await;
        assert_has!(chat.next_post(&dm).await.text, "Too many of your messages", "item 54.");
        gate.release();

        let first = reaches_model(world, "item 0.").await;
        assert!(first.contains("item 6.") && !first.contains("item 7."));
        reaches_model(world, "item 7.").await;
    }
}
