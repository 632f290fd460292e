//! A randomised test of conversation histories. After any mix of compaction, stops, crashes and
//! provider changes, a strict provider accepts every request, no side effect runs twice, and the
//! conversation can go on.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use crate::{
    context::{set_window, wants_summary},
    recovery::error,
    rig::{
        Engine, World,
        bot::Bot,
        model::{Gate, Step, answers, calls, calls_cut_off, empty},
        shop::text,
        slack::{Thread, User},
    },
};

const FORMATS: [&str; 3] = ["chat", "responses", "anthropic"];
const MOVES: usize = 14;

fn any_step(random: &mut StdRng, serial: &AtomicUsize) -> Step {
    let next = || serial.fetch_add(1, Ordering::Relaxed);
    let order = || json!({"item": format!("item {}", next())});
    match random.random_range(0..12) {
        0 | 1 => calls("shop__order_get", json!({"id": next()}))
            .and_calls("shop__order_get", json!({"id": next()})),
        2 | 3 => {
            calls("shop__order_create", order()).and_calls("shop__order_get", json!({"id": next()}))
        }
        4 => calls_cut_off("shop__order_create", "{\"item\": \"cut"),
        5 => calls("shop__order_get", json!({"id": next()})).with_call_id("call_0"),
        6 => {
            return [empty(), error(503, "overloaded")]
                .into_iter()
                .nth(random.random_range(0..2))
                .unwrap();
        }
        _ => answers("An answer. ".repeat(random.random_range(1..80))),
    }
    .thinking(format!("thought {}", next()))
}

struct Simulation<'w> {
    world: &'w World,
    random: StdRng,
    bot: Option<Bot>,
    mei: User,
    dm: Thread,
}

impl Simulation<'_> {
    async fn make_a_move(&mut self) {
        match self.random.random_range(0..10) {
            0..3 => _ = self.mei.dms("go on, 请继续").await,
            3 => _ = self.mei.dms("!compact").await,
            4 | 5 => {
                let cards: Vec<_> = self
                    .dm
                    .messages()
                    .into_iter()
                    .filter(|card| !card.buttons().is_empty())
                    .collect();
                if let Some(card) = cards.choose(&mut self.random) {
                    let labels: Vec<_> =
                        card.buttons().into_iter().filter(|label| label != "Run again").collect();
                    self.mei.clicks(card, labels.choose(&mut self.random).unwrap()).await;
                }
            }
            6 | 7 => self.interrupt_the_model().await,
            _ => self.interrupt_a_tool().await,
        }
        self.world.settled().await;
    }

    async fn interrupt_the_model(&mut self) {
        let gate = Gate::new();
        self.world.model.script([answers("Half of").thinking("a thought").held_after_text(&gate)]);
        self.mei.dms("start").await;
        gate.reached().await;
        self.interrupt().await;
        gate.release();
    }

    async fn interrupt_a_tool(&mut self) {
        let (shop, tool) =
            (&self.world.shop, *["order_get", "order_delete"].choose(&mut self.random).unwrap());
        let before = shop.calls().len();
        shop.hold(tool);
        let call = calls(&format!("shop__{tool}"), json!({"id": 1_000_000 + before}))
            .thinking("a thought");
        // The first may be spent on a summary.
        self.world.model.script([call]);
        self.mei.dms("start").await;
        tokio::select! {
            () = shop.called(before + 1) => self.interrupt().await,
            () = self.world.settled() => {}
        }
        shop.release(tool);
    }

    async fn interrupt(&mut self) {
        match self.random.random_range(0..4) {
            0 => _ = self.mei.dms("!stop").await,
            1 => _ = self.mei.dms("and one more thing").await,
            _ => {
                self.bot.take().unwrap().kill().await;
                self.world.configure(&format!(
                    "model.api = {:?}",
                    FORMATS.choose(&mut self.random).unwrap()
                ));
                self.bot = Some(self.world.serve().await);
            }
        }
    }
}

async fn play(seed: u64) {
    let world =
        World::on(if seed.is_multiple_of(2) { Engine::Sqlite } else { Engine::Postgres }).await;
    set_window(&world, 3_000);
    world.configure(r#"policy = [{ tool = "shop__order_delete", action = "allow" }]"#);
    world.configure(&format!(
        "store.lease_seconds = 1\nmodel.api = {:?}",
        FORMATS[seed as usize % 3]
    ));
    world.shop.answers("order_get", text(&"a line about the order\n".repeat(40)));
    let (random, serial) =
        (Arc::new(Mutex::new(StdRng::seed_from_u64(!seed))), AtomicUsize::new(0));
    world.model.respond_with(move |request| match wants_summary(request) {
        true if random.lock().random_bool(0.3) => error(500, "down"),
        true => answers("A summary."),
        false => any_step(&mut random.lock(), &serial),
    });

    let mei = world.slack.user("U0MEI");
    let bot = Some(world.serve().await);
    let mut play =
        Simulation { world: &world, random: StdRng::seed_from_u64(seed), bot, dm: mei.dm(), mei };
    for _ in 0..MOVES {
        play.make_a_move().await;
    }
    world.model.respond_with(|_| answers("The end."));
    play.mei.dms("finish").await;
    play.dm.next_message_where(|message| message.text().ends_with("The end.")).await;

    let refusals: Vec<_> =
        world.model.requests().iter().filter_map(|request| request.refusal.clone()).collect();
    assert_eq!(refusals, [""; 0], "seed {seed}");
    let effects: Vec<_> =
        world.shop.calls().into_iter().filter(|(tool, _)| tool != "order_get").collect();
    let once = |effect| effects.iter().filter(|other| *other == effect).count() == 1;
    assert!(
        effects.iter().all(|effect| once(effect) && effect.1["item"] != "cut"),
        "seed {seed}: {effects:?}"
    );
    assert!(!world.events("compacted").await.is_empty(), "seed {seed} never compacted");
}

/// `TEAMHAND_TEST_SEEDS=100` plays more.
#[tokio::test]
async fn any_mix_of_compaction_stop_crash_and_provider_change_leaves_a_valid_history() {
    let seeds = std::env::var("TEAMHAND_TEST_SEEDS").map_or(8, |count| count.parse().unwrap());
    futures::StreamExt::for_each_concurrent(futures::stream::iter(0..seeds), 8, play).await;
}
