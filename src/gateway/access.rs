//! Who may talk, and what a run may read.

use std::time::Duration;

use teamhand_protocol::{
    Adapter, PersonId, Place, Profile, RoomId, RoomKind, SendError, Standing, UserId,
};
use tokio::time::{Instant, sleep};

use crate::{config::AccessConfig, session::Session};

#[derive(Clone)]
pub struct Access(AccessConfig);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Person,
    SharedRoom,
    /// Bots get no notice, which could start an exchange between two of them.
    Bot,
}

/// The scope of every read of what the agent keeps. Only the gateway can make one.
#[derive(Clone, Debug)]
pub struct Audience {
    person: PersonId,
    only_from: Option<RoomId>,
}

impl Audience {
    pub fn person(&self) -> &PersonId {
        &self.person
    }

    /// The one room whose things may be read, or None in the person's own DM.
    pub fn only_from(&self) -> Option<&RoomId> {
        self.only_from.as_ref()
    }
}

impl Access {
    pub fn new(config: AccessConfig) -> Self {
        Self(config)
    }

    pub fn admit(&self, profile: &Profile, place: &Place) -> Result<(), Refusal> {
        let config = &self.0;
        let listed = config.allow_people.contains(&profile.person.id);
        let admitted = match profile.standing {
            Standing::Member => true,
            Standing::Guest => config.guests || listed,
            Standing::Outsider => config.outsiders || listed,
            Standing::Bot => return Err(Refusal::Bot),
            Standing::Gone => false,
        };
        if !admitted || config.deny_people.contains(&profile.person.id) {
            Err(Refusal::Person)
        } else if place.kind == RoomKind::Shared && !config.shared_rooms {
            Err(Refusal::SharedRoom)
        } else {
            Ok(())
        }
    }

    pub fn audience(&self, session: &Session) -> Audience {
        let only_from = (session.place.kind != RoomKind::Direct).then(|| session.place.room());
        Audience { person: session.owner.clone(), only_from }
    }
}

/// Asks the platform's directory, and sits out faults that may pass.
pub async fn look_up(
    adapter: &dyn Adapter,
    user: &UserId,
    patience: Duration,
) -> Result<Profile, SendError> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(250));
    loop {
        match adapter.profile(user).await {
            Err(SendError::Passing(_) | SendError::Throttled(_))
                if started.elapsed() + pause < patience => {}
            settled => return settled,
        }
        sleep(pause).await;
        pause = (pause * 2).min(patience / 8);
    }
}
