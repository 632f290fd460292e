//! What the seed decides: who writes what where, and which faults come.

use std::{ops::Range, time::Duration};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::havoc::{Blow, Nuisance};
use crate::rig::{chat::Refused, platforms::On};

/// The rooms that refuse posts, on every platform.
pub const REFUSING_ROOMS: [(&str, Refused); 2] =
    [("room0", Refused::All), ("room1", Refused::InThreads)];
/// On each platform. They talk early, and are erased later.
const LEAVERS: usize = 3;

pub struct Plan {
    pub seed: u64,
    /// A message goes by its index here, as in `m17`.
    pub messages: Vec<Message>,
    pub conversations: Vec<Conversation>,
    pub rounds: Vec<Round>,
    pub model_outage: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    Answer,
    /// A tool that only reads.
    Lookup,
    /// A side effect that needs approval.
    Order,
    /// A side effect that policy allows.
    Parcel,
    /// Two subagents, of which one looks up and one sends a parcel.
    FanOut,
    /// A schedule, whose task is the plan's next message.
    Schedule,
}

impl Wish {
    pub const ALL: [Self; 6] =
        [Self::Answer, Self::Lookup, Self::Order, Self::Parcel, Self::FanOut, Self::Schedule];
}

pub struct Message {
    pub who: String,
    pub wish: Wish,
    /// What its author will say to a request for approval.
    pub approves: bool,
    pub comes_twice: bool,
    /// Its author writes on without waiting for the answer.
    pub is_hasty: bool,
    /// Its author deletes it at once, where the platform tells of that.
    pub is_deleted: bool,
}

impl Message {
    fn plain(who: &str, wish: Wish) -> Self {
        let (approves, comes_twice, is_hasty, is_deleted) = Default::default();
        Self { who: who.into(), wish, approves, comes_twice, is_hasty, is_deleted }
    }

    pub fn is_leavers(&self) -> bool {
        self.who.starts_with("leaver")
    }
}

pub struct Conversation {
    pub on: On,
    /// None for a DM.
    pub room: Option<String>,
    pub messages: Range<usize>,
}

/// An equal share of the messages, and the faults that come while they are written.
pub struct Round {
    pub lull: Duration,
    pub blow: Blow,
    pub victim: usize,
    pub nuisance: Nuisance,
}

/// As much as each platform's own rate limits leave room for. Slack allows 50 edits and 50 readings
/// of a thread in a minute, and Discord 50 calls of any kind in a second.
struct Habits {
    on: On,
    percent: usize,
    messages_for_each_person: usize,
    messages_in_a_dm: usize,
    goes_on_in_a_room: f64,
    leads_to_a_card: f64,
}

const HABITS: [Habits; 3] = [
    Habits {
        on: On::Slack,
        percent: 20,
        messages_for_each_person: 50,
        messages_in_a_dm: 20,
        goes_on_in_a_room: 0.1,
        leads_to_a_card: 0.08,
    },
    Habits {
        on: On::Discord,
        percent: 25,
        messages_for_each_person: 20,
        messages_in_a_dm: 10,
        goes_on_in_a_room: 0.6,
        leads_to_a_card: 0.15,
    },
    Habits {
        on: On::DingTalk,
        percent: 55,
        messages_for_each_person: 15,
        messages_in_a_dm: 3,
        goes_on_in_a_room: 0.7,
        leads_to_a_card: 0.2,
    },
];

impl Plan {
    /// Every blow comes `decks` times.
    pub fn new(seed: u64, messages: usize, decks: usize, model_outage: Duration) -> Self {
        let dice = &mut StdRng::seed_from_u64(seed);
        let mut blows = Blow::DECK.repeat(decks);
        blows.shuffle(dice);
        let mut nuisances: Vec<_> = Nuisance::ALL.into_iter().cycle().take(blows.len()).collect();
        nuisances.shuffle(dice);
        let rounds = blows.into_iter().zip(nuisances).map(|(blow, nuisance)| Round {
            lull: Duration::from_millis(dice.random_range(100..900)),
            blow,
            victim: dice.random_range(0..3),
            nuisance,
        });
        let rounds = rounds.collect();
        let mut plan =
            Self { seed, messages: Vec::new(), conversations: Vec::new(), rounds, model_outage };
        for habits in &HABITS {
            plan.populate(habits, messages * habits.percent / 100, dice);
        }
        plan.conversations.shuffle(dice);
        for habits in &HABITS {
            plan.add_early_talk(habits.on, messages * habits.percent / 100 / 25);
        }
        plan
    }

    /// The room that a message was written in.
    pub fn room_of(&self, message: usize) -> Option<&str> {
        let is_task = message > 0 && self.messages[message - 1].wish == Wish::Schedule;
        let written = message - usize::from(is_task);
        self.conversations.iter().find(|it| it.messages.contains(&written))?.room.as_deref()
    }

    /// Puts first the conversations that later faults need: leavers', and those that make schedules.
    fn add_early_talk(&mut self, on: On, schedules: usize) {
        let mut add = |who: String, room, wishes: [Wish; 2], written| {
            let start = self.messages.len();
            self.messages.extend(wishes.map(|wish| Message::plain(&who, wish)));
            self.conversations
                .insert(0, Conversation { on, room, messages: start..start + written });
        };
        for nth in 0..schedules {
            let room = (nth % 2 == 1).then(|| format!("room{}", nth % 10));
            add(format!("planner{nth}"), room, [Wish::Schedule, Wish::Parcel], 1);
        }
        for nth in 0..LEAVERS {
            for room in [None, Some(format!("room{}", nth + 2))] {
                add(format!("leaver{nth}"), room, [Wish::Answer, Wish::Parcel], 2);
            }
        }
    }

    fn populate(&mut self, habits: &Habits, count: usize, dice: &mut StdRng) {
        let people = (count / habits.messages_for_each_person).max(10);
        let (rooms, end) = ((count / 50).max(10), self.messages.len() + count);
        // A person's DM is one conversation, so each has only one.
        let in_a_dm = habits.messages_in_a_dm.min(count / people / 2).max(1);
        for nth in 0.. {
            let start = self.messages.len();
            let (person, room, length) = if start == end {
                return;
            } else if nth < people {
                (nth, None, in_a_dm)
            } else {
                let more =
                    (0..7).take_while(|_| dice.random_bool(habits.goes_on_in_a_room)).count();
                // In a DingTalk group a person has one conversation too, so no pair comes twice.
                let (person, lap) = (nth % people, nth / people);
                (person, Some(format!("room{}", (person + lap) % rooms)), 1 + more)
            };
            let messages = start..end.min(start + length);
            self.messages.extend(messages.clone().map(|tag| Message {
                who: format!("person{person}"),
                wish: match (dice.random_bool(habits.leads_to_a_card), dice.random_range(0..10)) {
                    (true, 0..7) => Wish::Order,
                    (true, _) => Wish::FanOut,
                    (false, 0..6) => Wish::Answer,
                    (false, 6..8) => Wish::Lookup,
                    (false, _) => Wish::Parcel,
                },
                approves: dice.random_bool(0.75),
                comes_twice: dice.random_bool(0.05),
                is_hasty: dice.random_bool(0.3),
                // The first message of a thread is what the others hang on.
                is_deleted: dice.random_bool(0.08) && tag > start && habits.on != On::DingTalk,
            }));
            self.conversations.push(Conversation { on: habits.on, room, messages });
        }
    }
}
