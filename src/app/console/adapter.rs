//! The adapter for the console's chat, which sends a message by storing it as a post. Each person
//! has one DM here, under the account that they signed in with. Profiles and room membership are
//! looked up on that account's own platform.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use moka::sync::Cache;
use teamhand_protocol::{
    Adapter, Attachment, Capabilities, Cause, Delivery, Destination, DownloadError, Failure,
    Gateway, ListenResult, Membership, MessageHandle, Person, PersonId, Place, Platform, Profile,
    RoomId, Route, SendError,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{conversations::ConversationId, posts, profiles};
use crate::{engine::workspace::MAX_FILE_BYTES, store::Store};

const PROFILE_TIMEOUT: Duration = Duration::from_secs(5);
/// After a look-up has failed, the platform is not asked again for this long, or each page would wait.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct WebAdapter {
    store: Store,
    platforms: Vec<Arc<dyn Adapter>>,
    failed_look_ups: Cache<PersonId, ()>,
}

impl WebAdapter {
    pub fn new(store: Store, platforms: Vec<Arc<dyn Adapter>>) -> Self {
        let failed_look_ups =
            Cache::builder().time_to_live(PAUSE_AFTER_FAILURE).max_capacity(10_000).build();
        Self { store, platforms, failed_look_ups }
    }

    /// Asks the person's platform for their profile, and takes the last known one if it is down.
    async fn profile_at(&self, home: &dyn Adapter, id: &PersonId) -> Result<Profile, SendError> {
        let last_known = async || profiles::last_known(&self.store, id).await.ok().flatten();
        if self.failed_look_ups.contains_key(id)
            && let Some(profile) = last_known().await
        {
            return Ok(profile);
        }
        let error = match timeout(PROFILE_TIMEOUT, home.profile(id)).await {
            Ok(Ok(profile)) => {
                if let Err(error) = profiles::record(&self.store, &profile).await {
                    tracing::warn!("cannot store a profile for the console: {error:#}");
                }
                return Ok(profile);
            }
            Ok(Err(error @ (SendError::Transient(_) | SendError::Throttled(_)))) => error,
            Ok(Err(refusal)) => return Err(refusal),
            Err(_) => SendError::Transient(format!("{} did not answer in time", id.platform)),
        };
        self.failed_look_ups.insert(id.clone(), ());
        last_known().await.ok_or(error)
    }

    fn home_adapter(&self, person: &PersonId) -> Option<&Arc<dyn Adapter>> {
        self.platforms.iter().find(|adapter| adapter.route() == person.platform.route())
    }

    /// Whether the person's own platform says that they can read the room.
    pub async fn is_in_room(&self, person: &PersonId, room: &RoomId) -> bool {
        let place = Place::top_level_of(room).filter(|it| it.platform == person.platform);
        let Some((home, place)) = self.home_adapter(person).zip(place) else { return false };
        home.can_read(&person.user, &place).await
    }
}

fn no_account() -> SendError {
    SendError::Permanent(Failure::new(Cause::NoAccount, "the console has no accounts of its own"))
}

#[async_trait]
impl Adapter for WebAdapter {
    fn route(&self) -> Route {
        Platform::Web.route()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            status_card: true,
            drafts: true,
            forms: true,
            shows_full_lists: true,
            long_answers_as_files: false,
            max_file_bytes: MAX_FILE_BYTES,
            layout: None,
            listens_during_shutdown: false,
        }
    }

    /// Only waits for `stop`, since the pages pass messages and clicks to a gateway of their own.
    async fn listen(&self, _: Arc<dyn Gateway>, stop: CancellationToken) -> ListenResult {
        stop.cancelled().await;
        Ok(())
    }

    fn is_ready(&self) -> bool {
        true
    }

    async fn profile(&self, id: &PersonId) -> Result<Profile, SendError> {
        if let Some(home) = self.home_adapter(id) {
            // Looks up in a task, since a look-up can be left unpolled and must not hold the store's writer.
            let (adapter, home, id) = (self.clone(), home.clone(), id.clone());
            let looking_up = tokio::spawn(async move { adapter.profile_at(&*home, &id).await });
            return looking_up
                .await
                .unwrap_or_else(|error| Err(SendError::Transient(error.to_string())));
        }
        let membership =
            if id.platform == Platform::Terminal { Membership::Member } else { Membership::Gone };
        Ok(Profile::new(Person { id: id.clone(), name: id.user.to_string() }, membership))
    }

    async fn profile_in_background(&self, id: &PersonId) -> Result<Profile, SendError> {
        match self.home_adapter(id) {
            Some(home) => home.profile_in_background(id).await,
            None => self.profile(id).await,
        }
    }

    async fn send(&self, delivery: &Delivery) -> Result<MessageHandle, SendError> {
        let (Destination::Place(place) | Destination::Ephemeral(place, _)) = &delivery.to else {
            return Err(no_account());
        };
        let reader: PersonId = place.channel.as_str().parse().map_err(|_| no_account())?;
        let posted = delivery.replaces.clone().unwrap_or_else(|| MessageHandle::new(&delivery.key));
        let (store, key, Delivery { content, key: sent, .. }) =
            (self.store.clone(), posted.clone(), delivery.clone());
        // Stores in a task, since a send can be left unpolled and must not hold the store's writer.
        let conversation = ConversationId::of_place(place);
        let storing = async move {
            posts::put(&store, (&reader, &conversation), key.as_str(), &content, Some(&sent)).await
        };
        let stored = tokio::spawn(storing).await.unwrap_or_else(|error| Err(error.into()));
        stored.map(|()| posted).map_err(|error| SendError::Transient(format!("{error:#}")))
    }

    /// Reads an upload. Its handle is the key of its post, and its owner.
    async fn download(
        &self,
        file: &Attachment,
        max_bytes: usize,
    ) -> Result<Vec<u8>, DownloadError> {
        let gone = || Failure::new(Cause::Gone, "the upload is no longer kept");
        let (key, owner) = file.handle.split_once(' ').ok_or_else(gone)?;
        let found = posts::file(&self.store, &owner.parse().map_err(|_| gone())?, key).await;
        let bytes =
            found.map_err(|error| Failure::new(Cause::Unreachable, error))?.ok_or_else(gone)?.bytes;
        if bytes.len() > max_bytes { Err(DownloadError::TooLarge) } else { Ok(bytes.into()) }
    }
}
