//! Serves `POST /webhooks/NAME`: verifies the request's signature or token, drops duplicates, applies rate
//! limits, and queues an agent run in the configured chat room, as the webhook's owner.

mod signature;
mod token;

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
    routing::post,
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Deserializer, de::Error};
use teamhand_protocol::{PersonId, Place, Platform};
use tokio::time::timeout;

use self::{signature::Signer, token::Token};
use crate::{
    domain::{ScheduledRun, Trigger},
    engine::{
        access::{AccessConfig, room},
        feature::Feature,
        scheduled_runs,
    },
    store::Store,
    text::{local_time, urls},
};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Limits one webhook's runs that are working or waiting for approval.
const MAX_OPEN_RUNS: usize = 50;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    secret: Option<Signer>,
    /// For a sender that cannot sign.
    token: Option<Token>,
    owner: PersonId,
    #[serde(deserialize_with = "top_of_room")]
    room: Place,
    prompt: String,
    per_minute: Option<NonZeroU32>,
}

fn top_of_room<'de, D: Deserializer<'de>>(input: D) -> Result<Place, D::Error> {
    let room = room(String::deserialize(input)?).map_err(D::Error::custom)?;
    Place::top_level_of(&room)
        .ok_or_else(|| D::Error::custom("name a channel or a group, not a terminal"))
}

impl WebhookConfig {
    fn check(&self, name: &str, reach: (&AccessConfig, &[Platform])) -> anyhow::Result<()> {
        let (access, platforms) = reach;
        let Self { owner, room: place, .. } = self;
        let (platform, room) = (place.platform, place.room());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            bail!("cannot be part of a URL. Name it with up to 64 letters, digits, - and _.");
        } else if self.secret.is_some() == self.token.is_some() {
            bail!(
                "needs either a `secret` that the sender signs with, or a `token` that it sends."
            );
        } else if self.prompt.trim().is_empty() {
            bail!("has an empty prompt. Say there what to do with a delivery.");
        } else if owner.platform != platform {
            bail!("has the owner {owner} and the room {room}. Name their account on {platform}.");
        } else if !platforms.contains(&platform) {
            bail!("posts in {room}, but there is no [{platform}] section. Name another room.");
        } else if access.denies_person(owner) {
            bail!("runs as {owner}, whom [access] shuts out. Name another owner.");
        } else if access.denies_room(&room) {
            bail!("posts in {room}, which [access] shuts out. Allow that room.");
        }
        Ok(())
    }
}

/// The validated webhooks, each with its rate limiter.
#[derive(Clone, Default)]
pub struct Webhooks(Arc<HashMap<String, (WebhookConfig, DefaultDirectRateLimiter)>>);

impl Webhooks {
    /// Validates the webhooks. `reach` is the access rules and the configured platforms.
    pub fn new(
        configs: &BTreeMap<String, WebhookConfig>,
        reach: (&AccessConfig, &[Platform]),
    ) -> anyhow::Result<Self> {
        let hooks = configs.iter().map(|(name, hook)| {
            hook.check(name, reach).map_err(|cause| anyhow!("[webhooks.{name}] {cause}"))?;
            let rate = hook.per_minute.unwrap_or(const { NonZeroU32::new(10).unwrap() });
            Ok((name.clone(), (hook.clone(), RateLimiter::direct(Quota::per_minute(rate)))))
        });
        Ok(Self(Arc::new(hooks.collect::<anyhow::Result<_>>()?)))
    }
}

impl Feature for Webhooks {
    fn routes(&self, store: &Store) -> Router {
        let state = (self.clone(), store.clone());
        Router::new().route("/webhooks/{name}", post(receive)).with_state(state)
    }
}

async fn receive(
    State((webhooks, store)): State<(Webhooks, Store)>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let Some((hook, limiter)) = webhooks.0.get(&name) else {
        return reply(StatusCode::NOT_FOUND, "there is no such webhook");
    };
    let body = match timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return reply(StatusCode::PAYLOAD_TOO_LARGE, "send at most 1 MiB"),
        Err(_) => return reply(StatusCode::REQUEST_TIMEOUT, "the body was too slow in coming"),
    };
    let now = Timestamp::now();
    let deliveries = match (&hook.secret, &hook.token) {
        (Some(secret), _) => secret.verify(&headers, &body, now).map(|delivery| (delivery, None)),
        (None, Some(token)) => token.verify(&headers, &body, now),
        (None, None) => Err("this webhook has no secret"),
    };
    let key_of = |delivery| format!("webhook/{name}/{delivery}");
    let keys = match deliveries {
        Ok((delivery, earlier)) => (key_of(delivery), earlier.map(key_of)),
        Err(why) => return reply(StatusCode::UNAUTHORIZED, why),
    };
    let run = ScheduledRun {
        watched: None,
        trigger: Trigger::Webhook(name.clone()),
        task: hook.prompt.clone(),
        due: now,
        due_locally: local_time(now, &TimeZone::UTC),
        typed_urls: urls(&hook.prompt).collect(),
        typed_names: Default::default(),
        call: None,
        payload: Some(String::from_utf8_lossy(&body).into()),
    };
    store_once(&store, keys, (hook, limiter), run).await.unwrap_or_else(|error| {
        tracing::error!(webhook = name, "cannot store a delivery: {error:#}");
        retry_later(StatusCode::SERVICE_UNAVAILABLE, "it was not stored")
    })
}

/// Stores a delivery unless it is a duplicate or over a limit. Neither a forgery nor a duplicate
/// counts against the rate limit, so neither can crowd out an alert.
async fn store_once(
    store: &Store,
    (key, earlier_key): (String, Option<String>),
    (hook, limiter): (&WebhookConfig, &DefaultDirectRateLimiter),
    run: ScheduledRun,
) -> anyhow::Result<Response> {
    let mut tx = store.begin().await?;
    let open = scheduled_runs::unfinished(&mut tx, &run.trigger).await?.len();
    let was_accepted = match &earlier_key {
        Some(key) => scheduled_runs::was_enqueued(&mut tx, key).await?,
        None => false,
    };
    Ok(
        if was_accepted
            || !scheduled_runs::enqueue(&mut tx, &key, &hook.owner, &hook.room, run).await?
        {
            tx.roll_back().await?;
            reply(StatusCode::OK, "already accepted")
        } else if open >= MAX_OPEN_RUNS {
            retry_later(StatusCode::TOO_MANY_REQUESTS, "too many runs are open")
        } else if limiter.check().is_err() {
            retry_later(StatusCode::TOO_MANY_REQUESTS, "too many deliveries")
        } else {
            tx.commit().await?;
            reply(StatusCode::ACCEPTED, "accepted")
        },
    )
}

fn reply(status: StatusCode, words: &str) -> Response {
    (status, format!("{words}\n")).into_response()
}

fn retry_later(status: StatusCode, words: &str) -> Response {
    ([(RETRY_AFTER, "60")], reply(status, words)).into_response()
}
