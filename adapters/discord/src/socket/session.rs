//! What one holder of the gateway leaves for the next: enough to resume its session.

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serenity::all::ApplicationId;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    pub session: Option<Session>,
    pub identified_at: Option<SystemTime>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    /// It is of no use without the bot's token.
    pub id: String,
    pub application: ApplicationId,
    /// Taken for each try, so that a host that has gone is not tried twice.
    pub resume_url: Option<String>,
    pub sequence: u64,
    #[serde(skip)]
    pub unanswered_resumes: u32,
    #[serde(skip)]
    pub unstored: Unstored,
}

/// The sequence numbers of the events that were heard and are not stored yet.
#[derive(Clone, Default)]
pub struct Unstored(Arc<Mutex<BTreeSet<u64>>>);

/// Keeps its event among those that the next holder has replayed, until it is settled.
pub struct Pending(Unstored, u64);

impl Note {
    pub fn read(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    pub fn write(&self) -> String {
        let mut note = self.clone();
        if let Some(Session { sequence, unstored, .. }) = &mut note.session
            && let Some(first) = unstored.0.lock().first()
        {
            *sequence = first.saturating_sub(1);
        }
        serde_json::to_string(&note).unwrap_or_default()
    }
}

impl Unstored {
    pub fn add(&self, sequence: u64) -> Pending {
        self.0.lock().insert(sequence);
        Pending(self.clone(), sequence)
    }
}

impl Pending {
    pub fn settle(self) {
        self.0.0.lock().remove(&self.1);
    }
}
