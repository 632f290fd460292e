//! Messages that are edited or deleted.

use super::{ORDERS_ALLOWED, is_stored, jam, on_slack_and_discord, reaches_model, requests_with};
use crate::{
    approvals::orders_bolts,
    rig::{
        assert_has,
        busy::{Address, Busy, Written},
        model::{Gate, answers},
        platforms::{is_told, next_card},
    },
};

async fn dm(chat: &dyn Busy, text: &str) -> Written {
    chat.write_once("mei", Address::Dm, text, false).await
}

on_slack_and_discord! {
    async fn a_waiting_message_is_dropped_or_replaced_in_its_place(world, chat) {
        let (_bot, gate) = jam(world, chat).await;
        let (edited, deleted) = (dm(chat, "order 10 bolts").await, dm(chat, "order a yacht").await);
        dm(chat, "by Friday").await;
        chat.edit_message(&edited, "order 20 bolts");
        chat.delete_message(&deleted);
        is_stored(chat, "mei").await;
        gate.release();

        let prompt = reaches_model(world, "by Friday").await;
        assert!(!prompt.contains("10 bolts") && !prompt.contains("yacht"), "{prompt}");
        assert!(prompt.find("order 20 bolts").unwrap() < prompt.find("by Friday").unwrap());
        world.settled().await;
        assert_eq!(world.model.requests().len(), 2);
        assert_eq!(world.database.tables_holding("yacht").await, [""; 0]);
    }

    async fn a_deletion_during_the_run_keeps_an_allowed_order_from_being_placed(world, chat) {
        let gate = Gate::new();
        world.configure(ORDERS_ALLOWED);
        world.model.script([orders_bolts().held(&gate), answers("Very well.")]);
        let _bot = world.serve().await;
        let order = dm(chat, "order bolts").await;
        gate.reached().await;
        chat.delete_message(&order);
        is_stored(chat, "mei").await;
        gate.release();

        is_told(chat, &order.spot, "Very well.").await;
        assert_eq!(world.shop.call_count(), 0);
        assert_has!(world.model.last_request().body, "has deleted their latest message");
    }

    async fn an_edit_while_the_answer_is_written_is_told_once_and_only_if_it_was_read(world, chat) {
        let gate = Gate::new();
        world.model.script([answers("Paris.").held(&gate), answers("I will."), answers("Madrid.")]);
        let _bot = world.serve().await;
        let read = dm(chat, "capital of France?").await;
        gate.reached().await;
        let unread = dm(chat, "be long").await;
        chat.edit_message(&read, "capital of Spain?");
        chat.edit_message(&unread, "be brief");
        is_stored(chat, "mei").await;
        gate.release();

        is_told(chat, &read.spot, "Madrid.").await;
        world.settled().await;
        let prompt = &world.model.last_request().body;
        assert_has!(prompt, "capital of Spain?", "be brief");
        assert_eq!((prompt.matches("has edited").count(), prompt.contains("be long")), (1, false));
    }

    async fn only_an_edit_of_the_request_that_waits_for_a_click_reaches_the_model(world, chat) {
        world.model.script([answers("Hello."), orders_bolts(), answers("Noted."), answers("Ordered.")]);
        let _bot = world.serve().await;
        let answered = dm(chat, "hello").await;
        is_told(chat, &answered.spot, "Hello.").await;
        chat.edit_message(&answered, "hello there");
        is_stored(chat, "mei").await;
        let order = dm(chat, "order bolts from https://example.com").await;
        let card = next_card(chat, &order.spot).await;

        chat.edit_message(&answered, "hello again");
        chat.delete_message(&answered);
        chat.add_link_preview(&order);
        is_stored(chat, "mei").await;
        world.settled().await;
        assert_eq!(world.model.requests().len(), 2);

        chat.edit_message(&order, "order bolts, please");
        is_told(chat, &order.spot, "Noted.").await;
        assert_has!(world.model.last_request().body, "has edited", "order bolts, please");
        chat.click("mei", &card, "Approve").await;
        is_told(chat, &order.spot, "Ordered.").await;
        assert_eq!((world.shop.call_count(), requests_with(world, "hello again")), (1, 0));
    }
}
