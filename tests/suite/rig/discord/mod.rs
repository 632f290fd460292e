//! A Discord server on loopback: the REST API, the gateway and the file host at the wire, with the
//! documented limits. It is written from Discord's material and must know nothing of our adapter.

mod chat;
mod controls;
mod gateway;
mod interactions;
mod messages;
mod rest;
mod routes;
mod rules;
mod spec;
mod state;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch};

use self::state::State;
use super::PATIENCE;

pub const TOKEN: &str = "MTAwMDAwMDAwMDAwMDAwMDAx.test.token";
/// The id of the bot and of its application.
pub const BOT: u64 = 100_000_000_000_000_001;
pub const BOT_ROLE: u64 = 100_000_000_000_000_002;
pub const GUILD: u64 = 100_000_000_000_000_003;
/// The bot is in this server too, but the configuration does not list it.
const OTHER_GUILD: u64 = 100_000_000_000_000_004;

/// A handle on one Discord. Its servers stop with the test's runtime.
#[derive(Clone)]
pub struct FakeDiscord(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changes: watch::Sender<()>,
}

impl FakeDiscord {
    pub async fn start() -> Self {
        let web = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sockets = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = State::new(
            format!("http://{}", web.local_addr().unwrap()),
            format!("ws://{}", sockets.local_addr().unwrap()),
        );
        let discord =
            Self(Arc::new(Shared { state: Mutex::new(state), changes: watch::Sender::new(()) }));
        tokio::spawn(rest::serve(discord.clone(), web));
        tokio::spawn(gateway::serve(discord.clone(), sockets));
        discord
    }

    pub fn api_url(&self) -> String {
        self.0.state.lock().api_url.clone()
    }

    pub fn gateway_url(&self) -> String {
        self.0.state.lock().gateway.url.clone()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.0.state.lock());
        self.0.changes.send_replace(());
        result
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.0.changes.subscribe();
        loop {
            if let Some(found) = look(&mut self.0.state.lock()) {
                return found;
            }
            changes.changed().await.unwrap();
        }
    }

    async fn wait<T>(&self, what: &str, look: impl FnMut(&mut State) -> Option<T>) -> T {
        tokio::time::timeout(PATIENCE, self.until(look)).await.unwrap_or_else(|_| {
            let transcript = self.0.state.lock().transcript.join("\n");
            panic!("Waited in vain for {what}. In Discord so far:\n{transcript}\n")
        })
    }
}
