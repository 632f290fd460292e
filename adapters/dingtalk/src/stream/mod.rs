//! Stream mode: keeps one socket open, and replaces it when it is lost or dismissed.

mod connection;
mod handshake;
mod intake;

use std::{sync::Arc, time::Duration};

use teamhand_protocol::{Gateway, Misconfigured};
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{debug, info, warn};

pub use self::handshake::socket_address;
use self::{connection::Connection, intake::Intake};
use crate::{Shared, api::Fault};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A socket that lasted this long was healthy, so its successor is opened at once.
const HEALTHY: Duration = Duration::from_secs(30);

pub async fn listen(
    shared: &Arc<Shared>,
    sockets: &TaskTracker,
    gateway: Arc<dyn Gateway>,
    stop: CancellationToken,
) -> Result<(), Misconfigured> {
    let retire = stop.child_token();
    let intake = Arc::new(Intake::new(shared.clone(), gateway));
    let connected = stay_connected(shared, sockets, intake, &retire);
    let fault = stop.run_until_cancelled(connected).await;
    retire.cancel();
    sockets.close();
    sockets.wait().await;
    fault.map_or(Ok(()), Err)
}

async fn stay_connected(
    shared: &Shared,
    sockets: &TaskTracker,
    intake: Arc<Intake>,
    retire: &CancellationToken,
) -> Misconfigured {
    let (mut pause, mut has_warned) = (Duration::ZERO, false);
    loop {
        match handshake::open(&shared.api).await {
            Ok(socket) => {
                info!("Connected to DingTalk");
                let opened = Instant::now();
                let (connection, leaving) = Connection::new(socket, intake.clone());
                sockets.spawn(connection.serve(retire.clone()));
                let was_dismissed = leaving.await.is_ok();
                has_warned = false;
                if opened.elapsed() >= HEALTHY {
                    pause = Duration::ZERO;
                } else if was_dismissed {
                    // It is routine, and what is sent while no socket is open is lost.
                    pause = pause.min(FIRST_PAUSE);
                }
            }
            Err(Fault::Denied(cause)) => return Misconfigured(cause),
            Err(fault) if has_warned => debug!("Still not connected to DingTalk: {fault}"),
            Err(fault) => {
                warn!("Not connected to DingTalk, and trying again: {fault}");
                has_warned = true;
            }
        }
        sleep(pause).await;
        pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
    }
}
