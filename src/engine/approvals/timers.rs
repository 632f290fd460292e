//! Runs the timers of open requests: one reminder, and then the expiry.

use std::time::Duration;

use rust_i18n::t;

use super::{Approval, Question, decide::expire_if_overdue, reminders::remind, storage};
use crate::{domain::Limits, store::Store};

/// Sends due reminders and expires overdue requests. Any replica may run it: the row's lock lets
/// only one act on each timer.
pub async fn remind_and_expire(store: &Store) -> anyhow::Result<()> {
    for id in storage::approvals_due(store).await? {
        let mut tx = store.begin().await?;
        let Some((session, mut request)) = storage::lock_request(&mut tx, &id).await? else {
            continue;
        };
        if !expire_if_overdue(&mut tx, &session, &mut request).await?
            && storage::take_reminder(&mut tx, &request.id).await?
        {
            remind(&mut tx, &session, &request).await?;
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
}
