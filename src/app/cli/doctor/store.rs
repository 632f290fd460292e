//! Opens the store, which creates or migrates it, pings Redis, and reports undelivered messages.

use std::time::Duration;

use super::{CheckResult, Installation, finding::Finding};
use crate::{
    app::config::Settings,
    store::{Undelivered, outbox},
    text::counted,
};

const RECENT_DAYS: u64 = 7;

pub async fn check(installation: &Installation) -> CheckResult {
    let remedy = "Check that the database is running and that nothing keeps it locked";
    installation.with_timeout(remedy, read(&installation.settings)).await?
}

async fn read(settings: &Settings) -> CheckResult {
    let store = settings.open_store().await.map_err(|error| format!("{error:#}"))?;
    let undelivered = outbox::undelivered(&store, Duration::from_secs(RECENT_DAYS * 86_400)).await;
    let redis = store.cache.ping().await;
    store.close().await;
    let undelivered =
        undelivered.map_err(|error| format!("{error:#}. Check that it may read its tables."))?;
    let opened = match settings.config.store.database_url {
        Some(_) => Finding::ok("store", "Postgres"),
        None => Finding::ok("store", format!("SQLite in {}", settings.data_dir().display())),
    };
    let remedy = |cause| format!("{cause}. Check that it is running, and store.redis_url.");
    let redis = redis.map(|it| Finding::of("redis", it.map(|()| "answers".into()).map_err(remedy)));
    Ok([opened].into_iter().chain(redis).chain(undelivered.iter().map(describe)).collect())
}

/// Reports undelivered messages as a warning, since they are in the past and the cause may be gone.
fn describe(Undelivered { room, cause, count }: &Undelivered) -> Finding {
    let messages = counted(count, "message");
    let detail = format!(
        "{messages} from {room} could not be delivered in the last {RECENT_DAYS} days \
         ({cause}). Check that the bot is in that room and may post there."
    );
    Finding::warning("outbox", detail)
}
