//! A way to one server under one identity, which reconnects and keeps its list of tools current.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use teamhand_protocol::PersonId;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    connection::{Connection, Listed, Trouble},
    oauth::wants_more_scope,
    server::Server,
    tools,
};
use crate::tools::ToolSet;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A connection that lasted this long was sound, so its end starts the pauses afresh.
const STEADY: Duration = Duration::from_secs(60);
const LONGEST_IDLE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone)]
pub enum Listing {
    Untried,
    Down,
    NeedsSignIn,
    Tools(ToolSet),
}

pub struct Line {
    /// Whose token it carries.
    person: Option<PersonId>,
    pub sign_in: String,
    pub since: Instant,
    pub ended: CancellationToken,
    used: Mutex<Instant>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    connected: Notify,
    listing: watch::Sender<Listing>,
}

impl Line {
    pub fn new(person: Option<PersonId>, sign_in: &str, closing: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            person,
            sign_in: sign_in.to_owned(),
            since: Instant::now(),
            ended: closing.child_token(),
            used: Mutex::new(Instant::now()),
            connection: tokio::sync::Mutex::default(),
            connected: Notify::new(),
            listing: watch::Sender::new(Listing::Untried),
        })
    }

    pub fn listing(&self) -> Listing {
        self.listing.borrow().clone()
    }

    pub async fn tried(&self) {
        let _ =
            self.listing.subscribe().wait_for(|listing| !matches!(listing, Listing::Untried)).await;
    }

    pub fn touch(&self) {
        *self.used.lock() = Instant::now();
    }

    pub async fn left_idle(&self) {
        loop {
            let used = *self.used.lock();
            if used.elapsed() >= LONGEST_IDLE {
                return;
            }
            sleep_until(used + LONGEST_IDLE).await;
        }
    }

    /// Does the work on a live connection. It is done a second time only if the server turned it
    /// away for a stale token, or if it is `repeatable` and the session had ended.
    pub async fn attempt<T, F>(
        &self,
        server: &Server,
        repeatable: bool,
        work: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, Trouble>
    where
        F: Future<Output = Result<T, Trouble>>,
    {
        let (mut refused, mut first) = (None, true);
        loop {
            let token = self.token(server, refused.take()).await?;
            let outcome = match self.connect(server, &token, repeatable).await {
                Ok(connection) => work(connection).await,
                Err(trouble) => Err(trouble),
            };
            match (outcome, token) {
                (Err(Trouble::Unauthorized(challenge)), None) => {
                    return Err(server.refused(challenge));
                }
                (Err(Trouble::Unauthorized(challenge)), Some(token))
                    if first && !wants_more_scope(&challenge) =>
                {
                    refused = Some((token, challenge));
                }
                (Err(Trouble::SessionEnded), _) if first && repeatable => {}
                (outcome, _) => return outcome,
            }
            first = false;
        }
    }

    /// `refused` is a token that the server would not take, with what it said.
    async fn token(
        &self,
        server: &Server,
        refused: Option<(String, String)>,
    ) -> Result<Option<String>, Trouble> {
        let (Some(person), Some(site), Some(accounts)) =
            (&self.person, server.site(), &server.common.accounts)
        else {
            return Ok(None);
        };
        let (stale, challenge) = refused.unzip();
        match accounts.token(person, site, stale.as_deref()).await {
            Ok(Some(token)) => Ok(Some(token)),
            Ok(None) => Err(Trouble::Unauthorized(challenge.unwrap_or_else(|| server.challenge()))),
            Err(cause) => Err(Trouble::Down(format!("a token could not be renewed ({cause:#})"))),
        }
    }

    async fn connect(
        &self,
        server: &Server,
        token: &Option<String>,
        repeatable: bool,
    ) -> Result<Arc<Connection>, Trouble> {
        // A call that meets a dead session cannot be sent again, so a ping meets it first.
        let current = self.connection.lock().await.clone();
        if let Some(connection) = current.filter(|current| !repeatable && current.token == *token) {
            connection.check_session().await;
        }
        let mut slot = self.connection.lock().await;
        if let Some(live) = slot.as_ref().filter(|it| it.is_live() && it.token == *token) {
            return Ok(live.clone());
        }
        if let Some(older) = slot.take() {
            older.retired.cancel();
        }
        let opened = Arc::new(Connection::open(server, token.clone()).await?);
        self.connected.notify_waiters();
        Ok(slot.insert(opened).clone())
    }

    pub async fn list(&self, server: &Server) -> Result<Listed, Trouble> {
        self.attempt(server, true, |connection| async move { connection.list().await }).await
    }

    /// Keeps the listing current until the line is ended.
    pub async fn keep(self: Arc<Self>, server: Arc<Server>) {
        self.ended.run_until_cancelled(self.supervise(&server)).await;
        self.publish_if_untried(Listing::Down);
    }

    async fn supervise(&self, server: &Arc<Server>) {
        let (mut pause, mut complained) = (FIRST_PAUSE, false);
        loop {
            let began = Instant::now();
            match self.follow(server, &mut complained).await {
                Ok(()) => {}
                Err(Trouble::Unauthorized(_)) => {
                    self.listing.send_replace(Listing::NeedsSignIn);
                    // A person's next sign-in gets a line of its own. The shared line tries again,
                    // since the refusal may have been a passing fault.
                    if self.person.is_some() {
                        return std::future::pending().await;
                    }
                }
                Err(trouble) => {
                    if !std::mem::replace(&mut complained, true) {
                        tracing::error!("{}", server.explain(&trouble));
                    }
                    // Tools that it has had stay listed: a call to one tries it again at once.
                    self.publish_if_untried(Listing::Down);
                }
            }
            if began.elapsed() > STEADY {
                pause = FIRST_PAUSE;
            }
            let is_replaced = self
                .connection
                .lock()
                .await
                .as_ref()
                .is_some_and(|it| it.is_live() && it.opened > began + FIRST_PAUSE);
            if !is_replaced {
                let _ = timeout(pause, self.connected.notified()).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Lists the tools, and again at each change, for as long as one connection tells of changes.
    async fn follow(&self, server: &Arc<Server>, complained: &mut bool) -> Result<(), Trouble> {
        let opening = self.attempt(server, true, |connection| async move {
            let changes = connection.subscribe().await;
            Ok((connection.list().await?, changes, connection))
        });
        let (mut listed, mut changes, connection) = opening.await?;
        if std::mem::take(complained) {
            tracing::info!("[mcp.{}] is connected", server.name);
        }
        loop {
            let tools = tools::of(server, listed, self.person.is_some());
            let before = self.listing.send_replace(Listing::Tools(tools.into_iter().collect()));
            if self.person.is_none() && matches!(before, Listing::NeedsSignIn) {
                server.share_again();
            }
            // A server that announces changes without end must not keep us busy.
            sleep(Duration::from_millis(100)).await;
            if !connection.changed(&mut changes).await {
                return Ok(());
            }
            listed = self.list(server).await?;
        }
    }

    fn publish_if_untried(&self, listing: Listing) {
        if matches!(self.listing(), Listing::Untried) {
            self.listing.send_replace(listing);
        }
    }
}
