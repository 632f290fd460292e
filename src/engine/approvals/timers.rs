//! Queues one chat reminder for each open approval request, and expires one that nobody decides,
//! which updates the store, the audit log and its cards, and wakes its session.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Card, Content, Destination, Row};

use super::{Approval, Question, card::people, decide::expire, storage};
use crate::{
    domain::Limits,
    store::{Outgoing, Store, outbox},
};

/// Sends due reminders and expires overdue requests. Any replica may run it: the row's lock lets
/// only one act on each timer.
pub async fn remind_and_expire(store: &Store) -> anyhow::Result<()> {
    for id in storage::approvals_due(store).await? {
        let mut tx = store.begin().await?;
        let Some((session, mut approval)) = storage::lock_approval(&mut tx, &id).await? else {
            continue;
        };
        if approval.is_overdue() {
            expire(&mut tx, &session, &mut approval).await?;
        } else if storage::take_reminder(&mut tx, &id).await? {
            for reminder in approval.reminders() {
                outbox::post(&mut tx, &session.owner, &session.place, &reminder).await?;
            }
        }
        tx.commit().await?;
    }
    Ok(())
}

impl Approval {
    /// The time until its reminder, and until its expiry. None for a button that no call waits for.
    pub(super) fn timers(&self, limits: &Limits) -> Option<(Duration, Duration)> {
        let expiry = Duration::from_secs(limits.seconds_before_expiry.get().into());
        let reminder = Duration::from_secs(limits.seconds_before_reminder.get().into());
        match self.question {
            Question::Approve { .. } | Question::Outcome { .. } | Question::Restored { .. } => {
                Some((if reminder < expiry { reminder } else { expiry / 2 }, expiry))
            }
            Question::Inquiry { .. } | Question::SignIn { .. } => Some((expiry, expiry)),
            Question::Continue { .. } | Question::TryAgain { .. } | Question::Go => None,
        }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.closed.is_none() && self.time_left == Some(Duration::ZERO)
    }

    pub(super) fn expires_in(&self) -> String {
        let minutes = self.time_left.unwrap_or_default().as_secs().div_ceil(60);
        match minutes {
            0..120 => t!("approval.expires.minutes", count = minutes),
            120..2880 => t!("approval.expires.hours", count = (minutes + 30) / 60),
            _ => t!("approval.expires.days", count = (minutes + 720) / 1440),
        }
        .into()
    }

    /// The reminders: one beside each copy of the card, except for those who have voted.
    fn reminders(&self) -> Vec<Outgoing> {
        let Some(call) = self.call() else { return Vec::new() };
        let mut awaited = self.named_deciders();
        awaited.retain(|person| !self.has_vote_of(&person.id));
        let awaited = self.with_groups(people(&t!("approval.awaited"), &awaited));
        let rows = vec![self.who_and_what(call), awaited, Row::text(self.expires_in())];
        let title = t!("approval.reminder", id = self.id).into();
        let card = Content::Card(Card { title, rows, buttons: Vec::new() });
        let has_voted =
            |to: &Destination| matches!(to, Destination::Person(it) if self.has_vote_of(it));
        let copies = self.copies.iter().filter(|to| !has_voted(to));
        copies.map(|to| Outgoing::new(to.clone(), card.clone())).collect()
    }
}
