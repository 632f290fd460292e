//! Checks a fault test for lost, repeated, misplaced and unapproved answers and side effects. It
//! reads only what the fake platforms, model and shop recorded, and never the database.
//!
//! Each fake's `UnreliableChat` implementation defines when a message counts as accepted. One that
//! is not accepted may go unanswered or be answered late, but every other check applies to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    assistant::{LOOKUP, ORDER, cause_of, uncancelled_calls},
    plan::{Intent, Plan, REFUSING_ROOMS},
    posts::{PostKind, Reply, tags},
    users::{Record, UserGroup},
};
use crate::rig::{
    chat::Spot, model::ScriptedModel, platforms::PlatformKind, shop::Shop, unreliable::RandomFault,
};

/// How many sends to DingTalk a major fault interrupts, on average.
const SENDS_IN_FLIGHT: usize = 5;

/// The checker's result. The test passes if it has no findings.
#[derive(Default)]
pub struct Report {
    /// The cases of each kind.
    pub findings: BTreeMap<&'static str, Vec<String>>,
    pub summary: String,
}

impl Report {
    pub fn find(&mut self, kind: &'static str, case: String) {
        self.findings.entry(kind).or_default().push(case);
    }
}

struct Checker<'a> {
    plan: &'a Plan,
    report: Report,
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

pub fn check(plan: &Plan, user_groups: &[UserGroup], model: &ScriptedModel, shop: &Shop) -> Report {
    let mut checker = Checker {
        plan,
        report: Report::default(),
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
    checker.side_effects(user_groups, shop);
    checker.histories(model);
    let (mut accepted, mut shares) = (0, Vec::new());
    for group in user_groups {
        let record = group.record.lock();
        checker.posts(group, &record);
        checker.deletions(group.platform, &record);
        let count = checker.missing_answers(group.platform, &record);
        shares.push(format!("{:?} {count}/{}", group.platform, record.written.len()));
        accepted += count;
    }
    let Checker { mut report, notices, approvals, unknown_outcomes, fan_outs, .. } = checker;
    report.summary = format!(
        "{} messages, accepted {}; {} answered, {} failure notices, {approvals} approvals, \
         {unknown_outcomes} unknown outcomes, {fan_outs} fan-outs, {} side effects, {} DingTalk copies, \
         {} schedules, {} sent elsewhere, {} deleted ({} unread)",
        plan.messages.len(),
        shares.join(" "),
        checker.heard.len(),
        notices.len(),
        checker.effects.len(),
        checker.unavoidable_copies,
        plan.messages.iter().filter(|it| it.intent == Intent::Schedule).count(),
        checker.redirected,
        checker.deleted,
        checker.deleted_unread,
    );
    // A send is in doubt when its response was lost, or its replica or the database was struck.
    let dingtalk = user_groups.iter().filter(|group| group.platform == PlatformKind::DingTalk);
    let lost =
        dingtalk.filter_map(|group| group.chat.random_faults().remove(&RandomFault::LostResponse));
    if checker.unavoidable_copies > lost.sum::<usize>() + SENDS_IN_FLIGHT * plan.rounds.len() {
        report.find("too many DingTalk copies", checker.unavoidable_copies.to_string());
    }
    if notices.len() * 100 >= accepted {
        notices.into_iter().for_each(|it| report.find("failure notices of 1% or more", it));
    }
    report
}

impl Checker<'_> {
    /// Checks that no side effect happened twice, or before its approval.
    fn side_effects(&mut self, user_groups: &[UserGroup], shop: &Shop) {
        let approved: HashMap<_, _> =
            user_groups.iter().flat_map(|group| group.record.lock().approved.clone()).collect();
        for (at, (tool, arguments)) in shop.calls().into_iter().enumerate() {
            if tool == LOOKUP {
                continue;
            }
            let tag = tags(&arguments.to_string()).next().unwrap();
            if tool == ORDER && approved.get(&tag).is_none_or(|clicked| at < *clicked) {
                self.report.find("side effect unapproved", format!("{tool} for m{tag}"));
            }
            let effects = self.effects.entry(tag).or_default();
            effects.push(at);
            if effects.len() > 1 {
                self.report.find("side effect twice", format!("{tool} for m{tag}"));
            }
        }
    }

    /// Checks that no prompt holds two calls for one message, which would mean that two workers ran
    /// it.
    fn histories(&mut self, model: &ScriptedModel) {
        let mut doubled = BTreeSet::new();
        for request in model.requests() {
            let mut served = HashSet::new();
            doubled.extend(
                uncancelled_calls(&request)
                    .into_iter()
                    .map(cause_of)
                    .filter(|it| !served.insert(*it)),
            );
        }
        for tag in doubled {
            self.report.find("step twice in a history", format!("m{tag}"));
        }
        for violation in model.violations() {
            self.report.find("model's rule broken", violation);
        }
    }

    /// Checks that each post appeared once, and in the right place.
    fn posts(&mut self, group: &UserGroup, record: &Record) {
        let (platform, mut shown, mut latest) = (group.platform, HashSet::new(), HashMap::new());
        for (spot, post) in group.chat.posts_after(0) {
            let kind = PostKind::of(&post.text);
            let (name, about) = match &kind {
                PostKind::Reply(Reply { serial, heard, done }) => {
                    (format!("reply {serial}"), [&heard[..], done].concat())
                }
                PostKind::Request { message, asks_outcome } => (
                    format!("request {}", record.code_of(&post, (*message, *asks_outcome))),
                    vec![*message],
                ),
                PostKind::Subagents { message } => (format!("card of m{message}"), vec![*message]),
                PostKind::Remark => continue,
                PostKind::FailureNotice => {
                    self.notices.push(format!("{platform:?}: {}", post.text));
                    continue;
                }
            };
            for tag in about {
                let is_in_dm = spot == group.chat.dm_of(&self.plan.messages[tag].who);
                // A reply whose two tries are both in doubt is also sent to its owner's DM.
                let is_copy_by_dm =
                    platform == PlatformKind::DingTalk && shown.contains(&name) && is_in_dm;
                let room = self.plan.room_of(tag);
                let refusing = room.filter(|room| REFUSING_ROOMS.iter().any(|(it, _)| it == room));
                let is_redirected =
                    refusing.is_some_and(|room| is_in_dm || spot == group.chat.top_level_of(room));
                self.redirected += usize::from(is_redirected);
                // Discord opens no thread on a message that is gone.
                let has_no_thread = platform == PlatformKind::Discord
                    && record.deleted.contains_key(&tag)
                    && room.is_some_and(|room| spot == group.chat.top_level_of(room));
                let may_be_elsewhere = is_copy_by_dm || is_redirected || has_no_thread;
                if record.written.get(&tag).is_none_or(|it| it.spot != spot && !may_be_elsewhere) {
                    self.report
                        .find("wrong place", format!("{platform:?} {name} for m{tag} in {spot:?}"));
                }
            }
            match (shown.insert(name.clone()), kind) {
                // DingTalk's plain messages have no key, and cannot be read back.
                (false, PostKind::Reply(_)) if platform == PlatformKind::DingTalk => {
                    self.unavoidable_copies += 1
                }
                (false, _) => self.report.find("second copy", format!("{platform:?} {name}")),
                (true, PostKind::Reply(reply)) => self.reply(platform, &reply, record, &mut latest),
                (true, PostKind::Request { asks_outcome: true, .. }) => self.unknown_outcomes += 1,
                (true, PostKind::Request { .. }) => self.approvals += 1,
                (true, _) => self.fan_outs += 1,
            }
        }
        for violation in group.chat.violations() {
            self.report.find("platform's rule broken", format!("{platform:?}: {violation}"));
        }
    }

    /// Checks that each message is answered once and in order. `latest` has the last accepted
    /// message that was answered in each session.
    fn reply(
        &mut self,
        platform: PlatformKind,
        reply: &Reply,
        record: &Record,
        latest: &mut HashMap<(String, Spot), usize>,
    ) {
        let case = |tag| format!("{platform:?} m{tag} in reply {}", reply.serial);
        for &tag in &reply.heard {
            if !self.heard.insert(tag) {
                self.report.find("answered twice", case(tag));
            } else if let Some(written) = record.written.get(&tag).filter(|it| it.is_accepted) {
                let session = (self.plan.messages[tag].who.clone(), written.spot.clone());
                if let Some(later) = latest.insert(session, tag).filter(|before| *before > tag) {
                    self.report.find("out of order", format!("{} after m{later}", case(tag)));
                }
            }
        }
        for &tag in &reply.done {
            if !self.done.insert(tag) {
                self.report.find("outcome told twice", case(tag));
            }
        }
    }

    /// Checks that nothing was done for a message that was deleted before the model could read it.
    fn deletions(&mut self, platform: PlatformKind, record: &Record) {
        self.deleted += record.deleted.len();
        for (tag, _) in record.deleted.iter().filter(|(_, is_unread)| **is_unread) {
            self.deleted_unread += 1;
            if self.heard.contains(tag) || self.effects.contains_key(tag) {
                self.report.find("acted on after its deletion", format!("{platform:?} m{tag}"));
            }
        }
    }

    /// Checks that each accepted message got its answer and its side effect. Returns how many
    /// messages were accepted.
    fn missing_answers(&mut self, platform: PlatformKind, record: &Record) -> usize {
        let accepted = record.written.iter().filter(|(_, written)| written.is_accepted);
        for (tag, written) in accepted.clone() {
            let message = &self.plan.messages[*tag];
            let has_effect = match message.intent {
                Intent::Answer | Intent::Lookup | Intent::Schedule => false,
                Intent::Order => message.approves,
                Intent::Parcel | Intent::FanOut => true,
            };
            let kind = if !self.heard.contains(tag) {
                "unanswered"
            } else if message.intent != Intent::Answer && !self.done.contains(tag) {
                "outcome never told"
            } else if has_effect && !self.effects.contains_key(tag) {
                "side effect missing"
            } else {
                continue;
            };
            self.report.find(
                kind,
                format!("{platform:?} m{tag} {:?} in {:?}", message.intent, written.spot),
            );
        }
        // A bot that accepts nothing would pass all the rest.
        let (accepted, written) = (accepted.count(), record.written.len());
        if accepted * 2 < written {
            self.report.find("too few accepted", format!("{platform:?} {accepted} of {written}"));
        }
        accepted
    }
}
