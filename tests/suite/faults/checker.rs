//! Judges a run by the records of the platforms, the model and the shop. It never reads the database.
//!
//! What makes a message accepted is said in each fake's implementation of `Busy`. One that is not
//! accepted may go unanswered or be answered late, but all else holds for it too.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    assistant::{LOOKUP, ORDER, cause_of, standing_calls},
    crowd::{Crowd, Record},
    plan::{Plan, REFUSING_ROOMS, Wish},
    posts::{Reading, Reply, tags},
};
use crate::rig::{busy::Mishap, chat::Spot, model::ScriptedModel, platforms::On, shop::Shop};

/// To DingTalk from one replica, on average over the blows.
const SENDS_UNDER_WAY: usize = 5;

#[derive(Default)]
pub struct Verdict {
    /// The cases of each kind.
    pub findings: BTreeMap<&'static str, Vec<String>>,
    pub tally: String,
}

impl Verdict {
    pub fn find(&mut self, kind: &'static str, case: String) {
        self.findings.entry(kind).or_default().push(case);
    }
}

struct Checker<'a> {
    plan: &'a Plan,
    verdict: Verdict,
    /// For each message, the places of its side effects among the shop's calls.
    effects: HashMap<usize, Vec<usize>>,
    /// The messages that a posted reply names as read, and as done with.
    heard: HashSet<usize>,
    done: HashSet<usize>,
    notices: Vec<String>,
    approvals: usize,
    unknown_outcomes: usize,
    fan_outs: usize,
    unavoidable_copies: usize,
    redirected: usize,
    deleted: usize,
    deleted_unread: usize,
}

pub fn check(plan: &Plan, crowds: &[Crowd], model: &ScriptedModel, shop: &Shop) -> Verdict {
    let mut checker = Checker {
        plan,
        verdict: Verdict::default(),
        effects: HashMap::new(),
        heard: HashSet::new(),
        done: HashSet::new(),
        notices: Vec::new(),
        approvals: 0,
        unknown_outcomes: 0,
        fan_outs: 0,
        unavoidable_copies: 0,
        redirected: 0,
        deleted: 0,
        deleted_unread: 0,
    };
    checker.side_effects(crowds, shop);
    checker.histories(model);
    let (mut accepted, mut shares) = (0, Vec::new());
    for crowd in crowds {
        let record = crowd.record.lock();
        checker.posts(crowd, &record);
        checker.deletions(crowd.on, &record);
        let count = checker.debts(crowd.on, &record);
        shares.push(format!("{:?} {count}/{}", crowd.on, record.written.len()));
        accepted += count;
    }
    let Checker { mut verdict, notices, approvals, unknown_outcomes, fan_outs, .. } = checker;
    verdict.tally = format!(
        "{} messages, accepted {}; {} answered, {} failure notices, {approvals} approvals, \
         {unknown_outcomes} unknown outcomes, {fan_outs} fan-outs, {} side effects, {} DingTalk copies, \
         {} schedules, {} sent elsewhere, {} deleted ({} unread)",
        plan.messages.len(),
        shares.join(" "),
        checker.heard.len(),
        notices.len(),
        checker.effects.len(),
        checker.unavoidable_copies,
        plan.messages.iter().filter(|it| it.wish == Wish::Schedule).count(),
        checker.redirected,
        checker.deleted,
        checker.deleted_unread,
    );
    // A send is in doubt when its response was lost, or its replica or the database was struck.
    let dingtalk = crowds.iter().filter(|crowd| crowd.on == On::DingTalk);
    let lost = dingtalk.filter_map(|crowd| crowd.chat.mishaps().remove(&Mishap::LostResponse));
    if checker.unavoidable_copies > lost.sum::<usize>() + SENDS_UNDER_WAY * plan.rounds.len() {
        verdict.find("too many DingTalk copies", checker.unavoidable_copies.to_string());
    }
    if notices.len() * 100 >= accepted {
        notices.into_iter().for_each(|it| verdict.find("failure notices of 1% or more", it));
    }
    verdict
}

impl Checker<'_> {
    fn side_effects(&mut self, crowds: &[Crowd], shop: &Shop) {
        let approved: HashMap<_, _> =
            crowds.iter().flat_map(|crowd| crowd.record.lock().approved.clone()).collect();
        for (at, (tool, arguments)) in shop.calls().into_iter().enumerate() {
            if tool == LOOKUP {
                continue;
            }
            let tag = tags(&arguments.to_string()).next().unwrap();
            if tool == ORDER && approved.get(&tag).is_none_or(|clicked| at < *clicked) {
                self.verdict.find("side effect unapproved", format!("{tool} for m{tag}"));
            }
            let effects = self.effects.entry(tag).or_default();
            effects.push(at);
            if effects.len() > 1 {
                self.verdict.find("side effect twice", format!("{tool} for m{tag}"));
            }
        }
    }

    /// The model makes one call for a message, so two in one history came from two workers.
    fn histories(&mut self, model: &ScriptedModel) {
        let mut doubled = BTreeSet::new();
        for request in model.requests() {
            let mut served = HashSet::new();
            doubled.extend(
                standing_calls(&request).into_iter().map(cause_of).filter(|it| !served.insert(*it)),
            );
        }
        for tag in doubled {
            self.verdict.find("step twice in a history", format!("m{tag}"));
        }
        for violation in model.violations() {
            self.verdict.find("model's rule broken", violation);
        }
    }

    fn posts(&mut self, crowd: &Crowd, record: &Record) {
        let (on, mut shown, mut latest) = (crowd.on, HashSet::new(), HashMap::new());
        for (spot, post) in crowd.chat.posts_after(0) {
            let reading = Reading::of(&post.text);
            let (name, about) = match &reading {
                Reading::Reply(Reply { serial, heard, done }) => {
                    (format!("reply {serial}"), [&heard[..], done].concat())
                }
                Reading::Request { code, message, .. } => {
                    (format!("request {code}"), vec![*message])
                }
                Reading::Subagents { message } => (format!("card of m{message}"), vec![*message]),
                Reading::Remark => continue,
                Reading::FailureNotice => {
                    self.notices.push(format!("{on:?}: {}", post.text));
                    continue;
                }
            };
            for tag in about {
                let is_in_dm = spot == crowd.chat.dm_of(&self.plan.messages[tag].who);
                // A reply whose two tries are both in doubt is also sent to its owner's DM.
                let is_copy_by_dm = on == On::DingTalk && shown.contains(&name) && is_in_dm;
                let room = self.plan.room_of(tag);
                let refusing = room.filter(|room| REFUSING_ROOMS.iter().any(|(it, _)| it == room));
                let is_redirected =
                    refusing.is_some_and(|room| is_in_dm || spot == crowd.chat.top_level_of(room));
                self.redirected += usize::from(is_redirected);
                // Discord opens no thread on a message that is gone.
                let has_no_thread = on == On::Discord
                    && record.deleted.contains_key(&tag)
                    && room.is_some_and(|room| spot == crowd.chat.top_level_of(room));
                let may_be_elsewhere = is_copy_by_dm || is_redirected || has_no_thread;
                if record.written.get(&tag).is_none_or(|it| it.spot != spot && !may_be_elsewhere) {
                    self.verdict
                        .find("wrong place", format!("{on:?} {name} for m{tag} in {spot:?}"));
                }
            }
            match (shown.insert(name.clone()), reading) {
                // DingTalk's plain messages have no key, and cannot be read back.
                (false, Reading::Reply(_)) if on == On::DingTalk => self.unavoidable_copies += 1,
                (false, _) => self.verdict.find("second copy", format!("{on:?} {name}")),
                (true, Reading::Reply(reply)) => self.reply(on, &reply, record, &mut latest),
                (true, Reading::Request { asks_outcome: true, .. }) => self.unknown_outcomes += 1,
                (true, Reading::Request { .. }) => self.approvals += 1,
                (true, _) => self.fan_outs += 1,
            }
        }
        for violation in crowd.chat.violations() {
            self.verdict.find("platform's rule broken", format!("{on:?}: {violation}"));
        }
    }

    /// `latest` has the last accepted message that was answered in each session.
    fn reply(
        &mut self,
        on: On,
        reply: &Reply,
        record: &Record,
        latest: &mut HashMap<(String, Spot), usize>,
    ) {
        let case = |tag| format!("{on:?} m{tag} in reply {}", reply.serial);
        for &tag in &reply.heard {
            if !self.heard.insert(tag) {
                self.verdict.find("answered twice", case(tag));
            } else if let Some(written) = record.written.get(&tag).filter(|it| it.is_accepted) {
                let session = (self.plan.messages[tag].who.clone(), written.spot.clone());
                if let Some(later) = latest.insert(session, tag).filter(|before| *before > tag) {
                    self.verdict.find("out of order", format!("{} after m{later}", case(tag)));
                }
            }
        }
        for &tag in &reply.done {
            if !self.done.insert(tag) {
                self.verdict.find("outcome told twice", case(tag));
            }
        }
    }

    fn deletions(&mut self, on: On, record: &Record) {
        self.deleted += record.deleted.len();
        for (tag, _) in record.deleted.iter().filter(|(_, is_unread)| **is_unread) {
            self.deleted_unread += 1;
            if self.heard.contains(tag) || self.effects.contains_key(tag) {
                self.verdict.find("acted on after its deletion", format!("{on:?} m{tag}"));
            }
        }
    }

    /// Returns how many messages were accepted.
    fn debts(&mut self, on: On, record: &Record) -> usize {
        let accepted = record.written.iter().filter(|(_, written)| written.is_accepted);
        for (tag, written) in accepted.clone() {
            let message = &self.plan.messages[*tag];
            let has_effect = match message.wish {
                Wish::Answer | Wish::Lookup | Wish::Schedule => false,
                Wish::Order => message.approves,
                Wish::Parcel | Wish::FanOut => true,
            };
            let kind = if !self.heard.contains(tag) {
                "unanswered"
            } else if message.wish != Wish::Answer && !self.done.contains(tag) {
                "outcome never told"
            } else if has_effect && !self.effects.contains_key(tag) {
                "side effect missing"
            } else {
                continue;
            };
            self.verdict
                .find(kind, format!("{on:?} m{tag} {:?} in {:?}", message.wish, written.spot));
        }
        // A bot that accepts nothing would pass all the rest.
        let (accepted, written) = (accepted.count(), record.written.len());
        if accepted * 2 < written {
            self.verdict.find("too few accepted", format!("{on:?} {accepted} of {written}"));
        }
        accepted
    }
}
