//! Socket Mode: keeps one socket open, and replaces it when it is lost.
//!
//! The socket is read with tokio-tungstenite, because slack-morphism's listener (2.31)
//! - acknowledges a frame that its types cannot parse, so that event is lost;
//! - awaits one callback at a time, so a slow event makes the next ones late;
//! - retries a failed connection for ever at a fixed interval, a rejected token included, and tells
//!   its caller neither that nor whether it is connected;
//! - follows whatever socket address it is handed, and logs it with its ticket.

mod catch_up;
mod connection;
mod intake;

use std::{sync::Arc, time::Duration};

use teamhand_protocol::{CatchUp, Gateway, Misconfigured, SendError};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

pub use self::connection::address;
use self::{catch_up::History, connection::Connection, intake::Intake};
use crate::{SlackAdapter, api::Fault, identity::check_scopes};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A socket that lasted this long was healthy, so its successor is opened at once.
const HEALTHY: Duration = Duration::from_secs(30);

pub async fn listen(
    slack: &SlackAdapter,
    gateway: Arc<dyn Gateway>,
    stop: CancellationToken,
) -> Result<(), Misconfigured> {
    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        misconfigured = slack.api.rejected() => Err(misconfigured),
        outcome = stay_connected(slack, gateway) => outcome,
    };
    slack.sockets.close();
    slack.sockets.wait().await;
    outcome
}

/// Dropping this future retires its socket.
async fn stay_connected(
    slack: &SlackAdapter,
    gateway: Arc<dyn Gateway>,
) -> Result<(), Misconfigured> {
    let mut retries = Retries::default();
    let me = retries
        .insist(|| async {
            let me = slack.identity().await?;
            check_scopes(&slack.api).await?;
            Ok(me)
        })
        .await?;
    let intake = Arc::new(Intake::new(me.clone(), slack.api.clone(), gateway));
    let catch_up = CatchUp::new(intake.gateway.clone(), intake.retrier.clone());
    let history = History { slack, intake: &intake };
    tokio::select! {
        outcome = replace_sockets(slack, &intake, &catch_up, retries) => outcome,
        () = catch_up.run(&history) => Ok(()),
    }
}

async fn replace_sockets(
    slack: &SlackAdapter,
    intake: &Arc<Intake>,
    catch_up: &CatchUp,
    mut retries: Retries,
) -> Result<(), Misconfigured> {
    let mut current = None;
    loop {
        let (connection, leaving) =
            retries.insist(|| Connection::open(&slack.api, intake.clone())).await?;
        let opened = Instant::now();
        if slack.sockets.is_empty() {
            catch_up.note_break().await;
        }
        info!(workspace = %intake.me.team, "Connected to Slack");
        let retire = CancellationToken::new();
        slack.sockets.spawn(connection.serve(retire.clone()));
        // The old socket serves until now, which leaves no gap for an event to fall into.
        drop(current.replace(retire.drop_guard()));
        catch_up.notify_connected();

        leaving.await.ok();
        if opened.elapsed() >= HEALTHY {
            retries = Retries::default();
        }
        retries.pause(Duration::ZERO).await;
    }
}

#[derive(Default)]
struct Retries {
    next_pause: Duration,
}

impl Retries {
    /// Tries until it works or the operator has to step in, and warns once.
    async fn insist<T, F>(&mut self, attempt: impl Fn() -> F) -> Result<T, Misconfigured>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut has_warned = false;
        loop {
            let (at_least, cause) = match attempt().await {
                Ok(done) => return Ok(done),
                Err(fault) if fault.is_permanent() => {
                    return Err(Misconfigured(SendError::from(fault).to_string()));
                }
                Err(Fault::Throttled(wait)) => (wait, "Slack asked to wait".to_owned()),
                Err(fault) => (FIRST_PAUSE, SendError::from(fault).to_string()),
            };
            if std::mem::replace(&mut has_warned, true) {
                debug!("Still not connected to Slack: {cause}");
            } else {
                warn!("Not connected to Slack, and trying again: {cause}");
            }
            self.pause(at_least).await;
        }
    }

    async fn pause(&mut self, at_least: Duration) {
        sleep(self.next_pause.max(at_least)).await;
        self.next_pause = (self.next_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }
}
