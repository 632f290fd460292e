//! Who may talk, and where.

use std::time::Duration;

use rust_i18n::t;
use teamhand_protocol::{Adapter, PersonId, Place, Profile, RoomId, RoomKind, SendError, Standing};
use tokio::time::{Instant, sleep};

use crate::config::AccessConfig;

#[derive(Clone)]
pub struct Access(AccessConfig);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Person,
    SharedRoom,
    Room,
}

impl Refusal {
    pub fn notice(self) -> String {
        match self {
            Self::Person => t!("gateway.refused"),
            Self::SharedRoom => t!("gateway.shared_room"),
            Self::Room => t!("gateway.closed_room"),
        }
        .into()
    }
}

impl Access {
    pub fn new(config: AccessConfig) -> Self {
        Self(config)
    }

    pub fn admit_person(&self, profile: &Profile) -> Result<(), Refusal> {
        let (config, person) = (&self.0, &profile.person.id);
        let by_default = match profile.standing {
            Standing::Member => true,
            Standing::Guest => config.guests,
            Standing::Outsider => config.outsiders,
            Standing::Bot => false,
            Standing::Gone => return Err(Refusal::Person),
        };
        let is_admitted = !config.shuts_out(person) && (by_default || config.names(person));
        if is_admitted { Ok(()) } else { Err(Refusal::Person) }
    }

    /// Whether the person could have been let in without being a full member.
    pub fn may_admit_as_stranger(&self, person: &PersonId) -> bool {
        self.0.guests || self.0.outsiders || self.0.names(person)
    }

    pub fn admit(&self, profile: &Profile, place: &Place) -> Result<(), Refusal> {
        self.admit_person(profile)?;
        let config = &self.0;
        let rooms = [place.room(), place.channel_room()];
        let is_in = |list: &[RoomId]| rooms.iter().any(|room| list.contains(room));
        let allowed = place.kind == RoomKind::Direct || config.allow_rooms.is_empty();
        if is_in(&config.deny_rooms) {
            Err(Refusal::Room)
        } else if is_in(&config.allow_rooms) || is_in(&config.admit_rooms) {
            Ok(())
        } else if place.kind == RoomKind::Shared && !config.shared_rooms {
            Err(Refusal::SharedRoom)
        } else if allowed {
            Ok(())
        } else {
            Err(Refusal::Room)
        }
    }
}

/// Asks the platform's directory, and sits out faults that may pass.
pub async fn look_up(
    adapter: &dyn Adapter,
    person: &PersonId,
    patience: Duration,
) -> Result<Profile, SendError> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(250));
    loop {
        match adapter.profile(person).await {
            Err(SendError::Passing(_) | SendError::Throttled(_))
                if started.elapsed() + pause < patience => {}
            settled => return settled,
        }
        sleep(pause).await;
        pause = (pause * 2).min(patience / 8);
    }
}
