//! A Redis server of one test's own, which it may flush, kill and start again.

use std::{path::Path, process::Stdio};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::wait_or_panic;

pub struct Redis {
    server: Child,
    folder: tempfile::TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { server: Self::launch(folder.path()).await, folder }
    }

    /// Restarts at the same address, with no data.
    pub async fn start_again(&mut self) {
        self.server = Self::launch(self.folder.path()).await;
    }

    async fn launch(folder: &Path) -> Child {
        let mut command = Command::new(super::installed("redis"));
        command
            .args(["--port", "0", "--unixsocket", "redis.sock", "--save", ""])
            .current_dir(folder);
        let mut server = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let ready = async {
            while !lines
                .next_line()
                .await
                .unwrap()
                .unwrap()
                .to_lowercase()
                .contains("ready to accept")
            {}
        };
        wait_or_panic("Redis to start", ready).await;
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        server
    }

    fn url(&self) -> String {
        format!("redis+unix://{}", self.folder.path().join("redis.sock").display())
    }

    pub fn setting(&self) -> String {
        format!("store.redis_url = {:?}", self.url())
    }

    pub async fn command<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        // The client's own time limits are shorter than a busy machine's pauses.
        let no_timeouts = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let client = redis::Client::open(self.url()).unwrap();
        let mut connection =
            client.get_multiplexed_async_connection_with_config(&no_timeouts).await.unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await.unwrap()
    }

    /// Every memory and summary that it holds.
    pub async fn contents(&self) -> String {
        let mut contents = String::new();
        for key in self.command::<Vec<String>>(&["KEYS", "teamhand:[ms]*"]).await {
            contents.extend(self.command::<Vec<String>>(&["HVALS", &key]).await);
        }
        contents
    }

    pub async fn kill(mut self) {
        self.stop().await;
    }

    pub async fn stop(&mut self) {
        self.server.kill().await.unwrap();
    }
}
