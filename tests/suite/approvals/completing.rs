//! Tests that a person is asked for a tool call's missing arguments before the call goes for
//! approval.

use serde_json::{Value, json};

use crate::rig::{
    World, assert_has,
    model::{answers, calls},
    platforms::{await_text, gives, next_card, on_every_platform},
};

/// As pydantic writes it: a reference, and "or null" for what is optional.
pub fn order_tool() -> Value {
    let ship_to = json!({"type": "object", "properties": {"city": {"type": "string", "title": "City"}}, "required": ["city"]});
    let properties = json!({
        "item": {"type": "string"},
        "quantity": {"type": "integer", "minimum": 1, "title": "Quantity"},
        "ship_to": {"$ref": "#/$defs/Address"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
    });
    let schema = json!({"type": "object", "$defs": {"Address": ship_to}, "properties": properties, "required": ["item", "quantity", "ship_to"]});
    json!({"name": "order_create", "description": "Place a purchase order. It is binding.", "inputSchema": schema})
}

on_every_platform! {
    async fn the_person_is_asked_for_just_what_is_missing_until_it_fits(world, chat) {
        world.shop.lists(vec![order_tool()]);
        world.model.script([calls("shop__order_create", json!({"item": "bolts", "quantity": null})), answers("Ordered.")]);
        let _bot = world.serve().await;
        let spot = chat.mention("mei", "buying", "order bolts").await;

        let question = next_card(chat, &spot).await;
        assert!(!question.buttons.contains(&"Approve".into()));
        gives(chat, "mei", &spot, &question, &[("Quantity", "a few"), ("Ship to › City", "上海")]).await;
        let again = next_card(chat, &spot).await;
        assert_has!(again.text, "did not fit", "a whole number");
        gives(chat, "mei", &spot, &again, &[("Quantity", "40")]).await;

        let card = next_card(chat, &spot).await;
        assert_has!(card.text, "Place a purchase order", "40", "上海");
        assert_eq!(world.shop.calls(), []);
        chat.click("mei", &card, "Approve").await;
        await_text(chat, &spot, "Ordered.").await;
        assert_eq!(world.shop.calls()[0].1, json!({"item": "bolts", "quantity": 40, "ship_to": {"city": "上海"}}));
        assert_has!(world.model.last_request().last_text(), "completed the arguments", "\"quantity\":40");
    }
}

#[tokio::test]
async fn a_reply_in_free_text_goes_to_the_model_which_makes_the_call_again() {
    let world = World::new().await;
    world.shop.lists(vec![order_tool()]);
    let whole = json!({"item": "bolts", "quantity": 40, "ship_to": {"city": "Oslo"}});
    world.model.script([
        calls("shop__order_create", json!({"item": "bolts"})),
        calls("shop__order_create", whole),
    ]);
    let _bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    let question = mei.dms("order bolts").await.next_message().await;

    let card = mei.dms("forty of them, to Oslo").await.next_message().await;
    assert_has!(
        world.model.last_request().results()[0],
        "lacks quantity, ship_to.city",
        "did not run"
    );
    assert_has!(card.text(), "Asked by", "Oslo");
    mei.dm().edited(&question, |question| question.buttons().is_empty()).await;
}

#[tokio::test]
async fn what_the_model_can_mend_goes_back_to_the_model() {
    let world = World::new().await;
    world.model.script([
        calls("shop__order_create", json!({"product": "bolts"})),
        calls("shop__order_create", json!({"quantity": 0})),
        calls("shop__order_get", json!({})),
        answers("I give up."),
    ]);

    assert_eq!(world.ask("order bolts").await, "I give up.");
    let request = world.model.last_request();
    assert_eq!(
        request.results().iter().filter(|it| it.contains("do not fit the schema")).count(),
        3
    );
}

#[tokio::test]
async fn what_the_person_types_is_judged_in_the_same_spelling_as_what_the_model_writes() {
    let world = World::new().await;
    world.configure(
        r#"policy = [{ tool = "write_file", arguments.path = "/workspace/locked*", action = "deny" }, { tool = "write_file", action = "ask" }]"#,
    );
    world.model.script([calls("write_file", json!({"content": "x"})), answers("I may not.")]);

    assert_has!(world.chat(&["write it", "locked.txt"]).await, "I may not.");
    assert_has!(world.model.last_request().last_text(), "policy forbids");
}
