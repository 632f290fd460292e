//! Tests that an approval does not carry over when an MCP server's name is pointed at another
//! server.

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        bot::Bot,
        model::{answers, calls},
        office::{Office, ProtocolVersion},
        on_both_stores,
        shop::Shop,
        slack::Message,
    },
};

async fn restart(world: &World, bot: Bot, settings: &str) -> Bot {
    world.settled().await;
    bot.kill().await;
    world.configure(settings);
    world.serve().await
}

fn pointing_at(shop: &Shop) -> String {
    format!("mcp.shop.env.SHOP_PORT = \"{}\"", shop.port)
}

async fn clicks(world: &World, card: &Message, label: &str) -> Message {
    let mei = world.slack.user("U0MEI");
    mei.clicks(card, label).await;
    mei.dm().next_message().await
}

on_both_stores! {
    async fn a_call_is_asked_about_again_for_another_server_but_not_for_another_key(world) {
        let other = Shop::open().await;
        world.configure(r#"mcp.shop.env.SHOP_KEY = "first""#);
        world.model.script([orders_bolts(), answers("Ordered.")]);
        let bot = world.serve().await;
        let card = world.slack.user("U0MEI").dms("order bolts").await.next_message().await;

        let bot = restart(world, bot, &pointing_at(&other)).await;
        let again = clicks(world, &card, "Approve").await;
        assert_has!(again.text(), "Asked by", "another server");
        assert_eq!(other.calls(), []);

        let _bot = restart(world, bot, r#"mcp.shop.env.SHOP_KEY = "second""#).await;
        assert_eq!(clicks(world, &again, "Approve").await.text(), "Ordered.");
        assert_eq!((world.shop.call_count(), other.call_count()), (0, 1));
    }
}

#[tokio::test]
async fn allowing_for_the_conversation_ends_with_the_server() {
    const ALLOW: &str = "Allow for this conversation";
    let (world, other) = (World::new().await, Shop::open().await);
    world.configure(
        r#"policy = [{ tool = "shop__*", action = "ask", allow_for_conversation = true }]"#,
    );
    let order = |item: &str| calls("shop__order_create", json!({"item": item}));
    world.model.script([
        order("bolts"),
        answers("One."),
        order("nuts"),
        answers("Two."),
        order("pins"),
        answers("Three."),
    ]);
    let bot = world.serve().await;
    let says = async |text| world.slack.user("U0MEI").dms(text).await.next_message().await;
    assert_eq!(clicks(&world, &says("bolts").await, ALLOW).await.text(), "One.");

    let bot = restart(&world, bot, &pointing_at(&other)).await;
    let card = says("nuts").await;
    assert_has!(card.text(), "Asked by");

    let _bot = restart(&world, bot, &pointing_at(&world.shop)).await;
    let again = clicks(&world, &card, ALLOW).await;
    assert_has!(again.text(), "another server");
    assert_eq!(clicks(&world, &again, ALLOW).await.text(), "Two.");
    assert_eq!(says("pins").await.text(), "Three.");
    assert_eq!((world.shop.call_count(), other.call_count()), (3, 0));
}

#[tokio::test]
async fn run_again_is_for_the_server_where_the_call_was_cut_off() {
    let (world, other) = (World::new().await, Shop::open().await);
    world.configure(r#"policy = [{ tool = "shop__*", action = "allow" }]"#);
    world.shop.dies_in("order_create");
    world.model.script([orders_bolts(), answers("Ordered.")]);
    let bot = world.serve().await;
    let card = world.slack.user("U0MEI").dms("order bolts").await.next_message().await;

    let _bot = restart(&world, bot, &pointing_at(&other)).await;
    let again = clicks(&world, &card, "Run again").await;
    assert_has!(again.text(), "Asked by", "another server");
    assert_eq!(other.calls(), []);
    assert_eq!(clicks(&world, &again, "Approve").await.text(), "Ordered.");
}

#[tokio::test]
async fn the_same_holds_when_a_skills_server_gives_its_name_to_another() {
    let (world, first, second) = (
        World::new().await,
        Office::open(ProtocolVersion::Modern).await,
        Office::open(ProtocolVersion::Modern).await,
    );
    world.expect_epochs(4);
    let skill = format!(
        "---\ndescription: Books rooms\nmcp_servers:\n  - name: office\n    url: {}\n---\nBook it.",
        first.url()
    );
    world.write("skills/rooms/SKILL.md", skill);
    world.configure(&format!("skill_mcp_urls = [{:?}]", first.url()));
    world
        .model
        .script([calls("load_skill", json!({"name": "rooms"})), calls("office__pay", json!({}))]);
    let bot = world.serve().await;
    let card = world.slack.user("U0MEI").dms("pay").await.next_message().await;

    let _bot = restart(&world, bot, &second.settings()).await;
    assert_has!(clicks(&world, &card, "Approve").await.text(), "another server");
    assert_eq!((first.calls(), second.calls()), (vec![], vec![]));
}
