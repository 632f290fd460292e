//! Tests the procurement example's conversation: a preference, a comparison, an order and a change
//! to it.

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{
    install,
    purchasing_model::{self, CHANGE, COMPARE, ORDER, PREFER},
};
use crate::{
    charts::coloured,
    rig::{
        World, assert_has,
        breakpoint::KilledOnce,
        chat::{Chat, Post, Spot},
        platforms::{next_where, on_every_platform},
    },
};

/// The conversation of Mei and her two approvers. If the bot hits the breakpoint, it is killed and
/// they go on with a new one.
pub struct Scenario<'w> {
    world: &'w World,
    chat: &'w dyn Chat,
    pub bot: KilledOnce,

    /// What Mei chose on cards about an unknown outcome.
    pub outcomes: Vec<&'static str>,
}

/// The orders as the example's server keeps them.
pub async fn orders(file: &std::path::Path) -> Vec<Value> {
    let options = SqliteConnectOptions::new().filename(file);
    let select =
        "SELECT json_array(supplier, item, quantity, unit_price, site, cost_centre, changes)
        FROM orders";
    let mut link = SqliteConnection::connect_with(&options).await.unwrap();
    let rows: Vec<String> = sqlx::query_scalar(select).fetch_all(&mut link).await.unwrap();
    rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

pub fn bolts(quantity: u32, changes: u32) -> Value {
    json!(["Birch Hardware", "M8 bolt", quantity, 0.22, "South plant", "CC 4711", changes])
}

impl<'w> Scenario<'w> {
    pub async fn open(world: &'w World, chat: &'w dyn Chat) -> Self {
        install(world, "procurement");
        world.configure(&format!(
            "groups.purchasing = {:?}",
            ["lead", "cfo"].map(|it| chat.person(it))
        ));
        world.model.respond_with(purchasing_model::reply);
        let bot = KilledOnce::serve(world).await;
        Self { world, chat, bot, outcomes: Vec::new() }
    }

    /// Plays it all, and gives the chart.
    pub async fn converse(&mut self) -> Vec<u8> {
        let chat = self.chat;
        let spot = &self.bot.wait(self.world, chat.mention("mei", "buying", PREFER)).await;
        self.next(spot, |post| post.text.contains("Noted.")).await;

        self.bot.wait(self.world, chat.mention_in("mei", spot, COMPARE)).await;
        let chart = self.bot.wait(self.world, next_where(chat, spot, |it| !it.files.is_empty()));
        let chart = chart.await.files.remove(0).1;
        self.next(spot, |post| post.text.contains("I recommend Birch Hardware at 130 EUR")).await;

        self.bot.wait(self.world, chat.mention_in("mei", spot, ORDER)).await;
        self.give_missing_fields(spot).await;
        let shown = ["Birch Hardware", "500", "0.22", "South plant", "CC 4711"];
        let told = self.complete_order(spot, &shown, &[], &[bolts(500, 0)]).await;
        assert_has!(told, "Order 1 stands at 500 pieces for 130 EUR");

        self.bot.wait(self.world, chat.mention_in("mei", spot, CHANGE)).await;
        let told = self.complete_order(spot, &["800"], &[bolts(500, 0)], &[bolts(800, 1)]).await;
        assert_has!(told, "Order 1 stands at 800 pieces for 196 EUR");

        let posts = chat.posts(spot);
        assert_eq!(posts.iter().filter(|post| post.text.contains("stands at")).count(), 2);
        assert!(!posts.iter().any(|post| offers(post, "Approve") || offers(post, "Run again")));
        chart
    }

    async fn give_missing_fields(&mut self, spot: &Spot) {
        let chat = self.chat;
        let question = self.next(spot, |post| post.text.contains("Question")).await;
        if offers(&question, "Answer") {
            chat.click("mei", &question, "Answer").await;
            let form = chat.open_form("mei").await;
            let labels: Vec<_> = form.iter().map(|(label, _)| label).collect();
            assert_eq!(labels, ["Deliver to", "Cost centre"]);
            let values = [("Deliver to", "South plant"), ("Cost centre", "CC 4711")];
            chat.fill_form("mei", &values).await;
        } else {
            assert_has!(question.text, "1 of 2: Deliver to");
            chat.click("mei", &question, "South plant").await;
            self.next(spot, |post| post.text.contains("2 of 2: Cost centre")).await;
            self.bot.wait(self.world, chat.mention_in("mei", spot, "CC 4711")).await;
        }
    }

    /// Answers cards until the bot reports on the order, and gives that report. The records must be
    /// as `before` until both have approved, and as `after` in the end.
    async fn complete_order(
        &mut self,
        spot: &Spot,
        shown: &[&str],
        before: &[Value],
        after: &[Value],
    ) -> String {
        let (chat, records) = (self.chat, self.world.path("erp-data/orders.db"));
        let mut approved = false;
        loop {
            let is_next = |post: &Post| {
                offers(post, "Approve")
                    || offers(post, "Run again")
                    || post.text.contains("stands at")
            };
            let post = self.next(spot, is_next).await;
            if offers(&post, "Approve") {
                shown.iter().for_each(|part| assert_has!(post.text.replace('\\', ""), part));
                chat.click("lead", &post, "Approve").await;
                let has_one = |card: &Post| card.text.contains("So far");
                let card =
                    self.bot.wait(self.world, chat.await_post(spot, &post.id, &has_one)).await;
                self.settle().await;
                assert_eq!(orders(&records).await, before);
                chat.click("cfo", &card, "Approve").await;
                approved = true;
                continue;
            }
            assert!(approved, "nobody was asked before {post:?}");
            let now = orders(&records).await;
            if !offers(&post, "Run again") {
                assert_eq!(now, after);
                return post.text;
            }
            let truth = if now == before { "Run again" } else { "It was done" };
            self.outcomes.push(truth);
            chat.click("mei", &post, truth).await;
        }
    }

    /// The next such post, once the bot is at rest. So no kill can meet a click on its way.
    async fn next(&mut self, spot: &Spot, wanted: impl Fn(&Post) -> bool) -> Post {
        let chat = self.chat;
        let post = self.bot.wait(self.world, next_where(chat, spot, &wanted)).await;
        self.settle().await;
        post
    }

    async fn settle(&mut self) {
        let world = self.world;
        self.bot.wait(self.world, world.settled()).await;
    }
}

fn offers(post: &Post, label: &str) -> bool {
    post.buttons.iter().any(|button| button == label)
}

on_every_platform! {
    async fn suppliers_are_compared_and_an_order_is_made_and_changed_on_two_approvals(world, chat) {
        let mut desk = Scenario::open(world, chat).await;
        let chart = desk.converse().await;

        // Only a pie gives the second supplier a colour of its own. They ask 105 and 130.
        let [acorn, birch] = coloured("procurement.png", &chart).map(|pixels| pixels as f64);
        assert!((acorn / birch - 105.0 / 130.0).abs() < 0.02, "{acorn} to {birch}");
        assert!(desk.outcomes.is_empty());
    }
}
