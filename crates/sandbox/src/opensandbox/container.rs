//! Creates a container for one command, and deletes it however the command ends.

use std::time::Duration;

use anyhow::bail;
use backon::{ConstantBuilder, Retryable};
use serde_json::Value;
use teamhand_text::one_line;
use tokio::{sync::oneshot, task::JoinHandle};

use super::api::{Daemon, Server};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The limit for creating a container. The server may first have to pull the image.
const CREATE_TIMEOUT: Duration = Duration::from_secs(600);

/// A container on the server. Dropping it deletes the container, even during its creation.
pub struct Container {
    id: String,
    in_use: oneshot::Sender<()>,
    /// Creates the container, and deletes it once `in_use` is dropped.
    owner_task: JoinHandle<()>,
}

impl Container {
    pub async fn create(server: &Server, request: Value) -> anyhow::Result<Self> {
        let server = server.clone();
        let ((announce, created), (in_use, released)) = (oneshot::channel(), oneshot::channel());
        let owner_task = tokio::spawn(async move {
            let id = match tokio::time::timeout(CREATE_TIMEOUT, server.create(&request)).await {
                Ok(Ok(created)) => created.id,
                Ok(Err(error)) => return drop(announce.send(Err(error))),
                Err(elapsed) => return drop(announce.send(Err(elapsed.into()))),
            };
            let _ = announce.send(Ok(id.clone()));
            let _ = released.await;
            let once_more = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(1);
            if let Err(error) = (|| server.delete(&id)).retry(once_more).await {
                tracing::warn!("sandbox {id} was not deleted, and is left to expire: {error:#}");
            }
        });
        Ok(Self { id: created.await??, in_use, owner_task })
    }

    /// Waits until the container runs and its daemon answers. The caller sets the timeout.
    pub async fn daemon(&self, server: &Server, token: &str) -> anyhow::Result<Daemon> {
        loop {
            let status = server.state(&self.id).await?.status;
            match status.state.as_str() {
                "Running" => break,
                "Failed" | "Stopping" | "Terminated" => {
                    let why = one_line(&status.message.unwrap_or_default(), 300);
                    bail!("its state is {}. {why}", status.state);
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
        let daemon = server.daemon(&self.id, token).await?;
        let polling = ConstantBuilder::new().with_delay(POLL_INTERVAL).without_max_times();
        (|| daemon.ping()).retry(polling).await?;
        Ok(daemon)
    }

    /// Deletes the container, without holding up the command's result for long.
    pub async fn delete(self) {
        drop(self.in_use);
        let _ = tokio::time::timeout(Duration::from_secs(2), self.owner_task).await;
    }
}
