//! Tests the repair of malformed tool calls. A mistake whose meaning is certain is fixed. Any other
//! goes back to the model, and nothing runs.

use serde_json::json;

use crate::rig::{
    World, assert_has,
    model::{answers, calls, calls_cut_off, calls_raw},
};

async fn world_allowing_all() -> World {
    let world = World::new().await;
    world.configure(r#"policy = [{ tool = "*", action = "allow" }]"#);
    world
}

#[tokio::test]
async fn slips_are_mended() {
    let world = world_allowing_all().await;
    let slips = [
        ("Shop.Order-Create", r#"{"item": "a",}"#, "order_create", json!({"item": "a"})),
        (
            "shop__order_create_tool",
            "```json\n{\"item\": \"b\"}\n```",
            "order_create",
            json!({"item": "b"}),
        ),
        (
            "shop__order_create",
            r#""{\"item\": \"12\", \"quantity\": \"12\"}""#,
            "order_create",
            json!({"item": "12", "quantity": 12}),
        ),
        (
            "shop__order_create",
            r#"{"item": "\ud83d"}"#,
            "order_create",
            json!({"item": "\u{fffd}"}),
        ),
        ("shop__order_gte", r#"{"id": 1}"#, "order_get", json!({"id": 1})),
        (
            "supplier_search",
            r#"{"city": "Oslo", "most": "3"}"#,
            "supplier.search",
            json!({"filter": {"city": "Oslo", "most": 3}}),
        ),
        (
            "supplier_search",
            r#"{"filter": {"city": null, "most": null}}"#,
            "supplier.search",
            json!({"filter": {"most": null}}),
        ),
    ];
    world.model.script(
        slips.iter().map(|(name, written, ..)| calls_raw(name, written).with_call_id("same.id")),
    );
    world.model.script([answers("Done.")]);

    assert_eq!(world.ask("go").await, "Done.");
    assert_eq!(
        world.shop.calls(),
        slips.map(|(_, _, tool, arguments)| (tool.to_owned(), arguments))
    );
}

#[tokio::test]
async fn guesses_are_not_made() {
    let world = world_allowing_all().await;
    let faults = [
        (calls("shop__order_delte", json!({"id": 1})), "nearest names are shop__order_delete"),
        (calls("order_create", json!({"item": "a"})), "no tool named order_create"),
        (
            calls("shop__order_create", json!({"quantity": 0})),
            "/quantity: 0 is less than the minimum of 1",
        ),
        (
            calls("shop__order_delete", json!({"id": "007"})),
            r#"/id: "007" is not of type "integer""#,
        ),
        (calls("shop__order_delete", json!({"id": "123456789012345678901234"})), "is not of type"),
        (calls("shop__order_delete", json!({"id": null})), "/id: null is not of type"),
        (calls_cut_off("shop__order_create", r#"{"item": "bolts", "quantity": 10"#), "cut off"),
        (calls_raw("shop__order_create", r#"{"item": "bolts", "quantity": 1"#), "cut off"),
        (calls_raw("shop__order_delete", r#"{"id": 123456789012345678901234}"#), "too many digits"),
        (calls_raw("shop__order_create", "[1]"), "not one JSON object"),
        (calls_cut_off("shop__supplier_search", ""), "cut off"),
    ];
    let (steps, words): (Vec<_>, Vec<_>) = faults.into_iter().unzip();
    world.model.script(steps.into_iter().chain([answers("I give up.")]));

    assert_eq!(world.ask("go").await, "I give up.");
    assert_eq!(world.shop.calls(), []);
    let request = world.model.last_request();
    assert_eq!(request.results().len(), words.len());
    request.results().iter().zip(words).for_each(|(result, word)| assert_has!(result, word));
}

#[tokio::test]
async fn the_card_shows_the_call_as_repaired() {
    let world = World::new().await;
    world.model.script([calls_raw("SHOP_ORDER_DELETE", r#"{"id": "7",}"#)]);
    assert_has!(world.chat(&["delete 7"]).await, "Delete an order", "ID: 7");
    assert_eq!(world.shop.calls(), []);
}

#[tokio::test]
async fn keys_that_the_wrapper_does_not_know_are_not_moved_into_it() {
    let world = World::new().await;
    let misnamed = json!({"input": {"city": "Oslo"}});
    world.model.script([calls("shop__supplier_search", misnamed.clone()), answers("Done.")]);

    world.ask("go").await;
    assert_eq!(world.shop.calls()[0].1, misnamed);
}
