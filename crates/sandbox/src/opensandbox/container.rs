//! One container's life: it is made for a command, and deleted however that ends.

use std::time::Duration;

use anyhow::bail;
use serde_json::Value;
use tokio::{sync::oneshot, task::JoinHandle};

use super::api::{Daemon, Server};
use crate::text::one_line;

const BETWEEN_POLLS: Duration = Duration::from_millis(200);
/// The server may first have to pull the image.
const LONGEST_CREATION: Duration = Duration::from_secs(600);

/// Dropping it deletes the container, even one whose creation is still under way.
pub struct Container {
    id: String,
    in_use: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl Container {
    pub async fn create(server: &Server, request: Value) -> anyhow::Result<Self> {
        let server = server.clone();
        let ((announce, created), (in_use, released)) = (oneshot::channel(), oneshot::channel());
        let keeper = tokio::spawn(async move {
            let id = match tokio::time::timeout(LONGEST_CREATION, server.create(&request)).await {
                Ok(Ok(state)) => state.id,
                Ok(Err(error)) => return drop(announce.send(Err(error))),
                Err(elapsed) => return drop(announce.send(Err(elapsed.into()))),
            };
            let _ = announce.send(Ok(id.clone()));
            let _ = released.await;
            if server.delete(&id).await.is_err()
                && let Err(error) = server.delete(&id).await
            {
                tracing::warn!("sandbox {id} was not deleted, and is left to expire: {error:#}");
            }
        });
        Ok(Self { id: created.await??, in_use, keeper })
    }

    /// Waits for as long as the caller lets it.
    pub async fn daemon(&self, server: &Server, token: &str) -> anyhow::Result<Daemon> {
        loop {
            let status = server.state(&self.id).await?.status;
            match status.state.as_str() {
                "Running" => break,
                "Failed" | "Stopping" | "Terminated" => {
                    let why = one_line(&status.message.unwrap_or_default(), 300);
                    bail!("its state is {}. {why}", status.state);
                }
                _ => tokio::time::sleep(BETWEEN_POLLS).await,
            }
        }
        let daemon = server.daemon(&self.id, token).await?;
        while !daemon.is_up().await {
            tokio::time::sleep(BETWEEN_POLLS).await;
        }
        Ok(daemon)
    }

    /// A slow server does not hold up the command's result for long.
    pub async fn delete(self) {
        drop(self.in_use);
        let _ = tokio::time::timeout(Duration::from_secs(2), self.keeper).await;
    }
}
