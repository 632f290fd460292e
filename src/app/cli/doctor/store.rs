//! Opens the store, which creates or migrates it, pings Redis, and reports undelivered messages.

use std::time::Duration;

use super::{Installation, finding::Finding};
use crate::{
    store::{Undelivered, outbox},
    text::counted,
};

const RECENT_DAYS: u64 = 7;

pub async fn check(installation: &Installation) -> Vec<Finding> {
    if let Some(skipped) = installation.skip_warning("store", &["store", "data_dir"]) {
        return vec![skipped];
    }
    let (config, folder) = (&installation.settings.config.store, installation.settings.data_dir());
    let reading = async {
        let store =
            installation.settings.open_store().await.map_err(|error| format!("{error:#}"))?;
        let undelivered =
            outbox::undelivered(&store, Duration::from_secs(RECENT_DAYS * 86_400)).await;
        let redis = store.cache.ping().await;
        store.close().await;
        undelivered
            .map(|undelivered| (undelivered, redis))
            .map_err(|error| format!("{error:#}. Check that it may read its tables."))
    };
    let remedy = "Check that the database is running and that nothing keeps it locked";
    let (undelivered, redis) = match installation.with_timeout(remedy, reading).await {
        Ok(found) => found,
        Err(cause) => return vec![Finding::failed("store", cause)],
    };
    let opened = match config.database_url {
        Some(_) => Finding::ok("store", "Postgres"),
        None => Finding::ok("store", format!("SQLite in {}", folder.display())),
    };
    let redis = redis.map(|answer| match answer {
        Ok(()) => Finding::ok("redis", "answers"),
        Err(cause) => Finding::failed(
            "redis",
            format!("{cause}. Check that it is running, and store.redis_url."),
        ),
    });
    [opened].into_iter().chain(redis).chain(undelivered.iter().map(describe)).collect()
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
