//! One MCP server: a line that everybody shares or, once it has asked for a sign-in, one for each person.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::header::AUTHORIZATION;
use teamhand_protocol::PersonId;
use tokio::{sync::OnceCell, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    call::Parked,
    connection::Trouble,
    line::{Line, Listing},
    oauth::{self, Accounts},
    tools,
};
use crate::{
    config::{McpConfig, Reach, Settings, Site},
    sandbox::ServerSandbox,
    text::{Secrets, one_line},
    tools::{Tool, ToolSet},
};

/// What all servers share.
pub struct Common {
    pub folder: PathBuf,
    pub sandbox: ServerSandbox,
    pub secrets: Secrets,
    /// The secrets that are known to be keys, and not names of places.
    credentials: Secrets,
    pub accounts: Option<Arc<Accounts>>,
    pub http: OnceCell<reqwest::Client>,
    pub closing: CancellationToken,
    pub connections: TaskTracker,
    /// Cancellations on their way to a server.
    pub farewells: TaskTracker,
}

impl Common {
    pub fn new(settings: &Settings, secrets: Secrets, accounts: Option<Arc<Accounts>>) -> Self {
        let (http, closing, connections, farewells) = Default::default();
        Self {
            folder: settings.folder().to_owned(),
            sandbox: ServerSandbox::new(&settings.into()),
            credentials: Secrets::new(settings.document.credentials().iter().cloned()),
            secrets,
            accounts,
            http,
            closing,
            connections,
            farewells,
        }
    }

    pub async fn stop(&self) {
        self.farewells.close();
        let _ = timeout(Duration::from_secs(1), self.farewells.wait()).await;
        self.closing.cancel();
        self.connections.close();
        let _ = timeout(Duration::from_secs(4), self.connections.wait()).await;
    }
}

pub struct Server {
    pub name: String,
    pub config: McpConfig,
    pub identity: String,
    /// The operator configured it, so what it says of its tools is believed.
    pub trusted: bool,
    pub common: Arc<Common>,
    pub shared: Arc<Line>,
    /// Calls that stay in flight while a person answers, by ticket.
    pub parked: Mutex<HashMap<String, Parked>>,
    /// What it said when it refused us without a token.
    challenge: Mutex<Option<String>>,
    people: Mutex<HashMap<PersonId, Arc<Line>>>,
}

impl Server {
    pub fn new(name: &str, config: McpConfig, trusted: bool, common: Arc<Common>) -> Arc<Self> {
        let shared = Line::new(None, "", &common.closing);
        let (parked, challenge, people) = Default::default();
        Arc::new(Self {
            name: name.into(),
            identity: config.identity(&common.credentials),
            config,
            trusted,
            common,
            shared,
            parked,
            challenge,
            people,
        })
    }

    pub fn start(self: &Arc<Self>) {
        tokio::spawn(self.shared.clone().keep(self.clone()));
    }

    pub async fn probe(self: &Arc<Self>) -> Result<Option<Vec<Tool>>, String> {
        match (self.shared.list(self).await, self.site()) {
            (Ok(listed), _) => Ok(Some(tools::of(self, listed, false))),
            (Err(Trouble::Unauthorized(challenge)), Some(site)) => {
                let checked = oauth::check(site, &challenge).await;
                checked.map(|()| None).map_err(|cause| self.cannot_sign_in(&cause))
            }
            (Err(trouble), _) => Err(self.explain(&trouble)),
        }
    }

    pub fn site(&self) -> Option<&Site> {
        match &self.config.reach {
            Reach::Http(site) => Some(site),
            Reach::Process(_) => None,
        }
    }

    pub fn is_personal(&self) -> bool {
        self.challenge.lock().is_some()
    }

    pub fn challenge(&self) -> String {
        self.challenge.lock().clone().unwrap_or_default()
    }

    /// Takes note that it refused a request which carried nobody's token.
    pub fn refused(&self, challenge: String) -> Trouble {
        if let Some(site) = self.site() {
            if site.headers.contains_key(&AUTHORIZATION) {
                return Trouble::Down("it refuses the Authorization in `headers`".into());
            }
            // Any header may be a key, so it takes the operator's word that people sign in as well.
            if !site.headers.is_empty() && site.client_id.is_none() && site.sign_in_hosts.is_empty()
            {
                return Trouble::Down(
                    "it refuses the key in `headers`; for a sign-in, set `client_id` or `sign_in_hosts`".into(),
                );
            }
        }
        if self.challenge.lock().replace(challenge.clone()).is_none() {
            tracing::info!(
                "[mcp.{}] wants a sign-in, so each person links their own account",
                self.name
            );
        }
        Trouble::Unauthorized(challenge)
    }

    /// Forgets the refusal, if it lists its tools without a token.
    pub fn share_again(&self) {
        let is_open = matches!(self.shared.listing(), Listing::Tools(_));
        if is_open && self.challenge.lock().take().is_some() {
            tracing::info!("[mcp.{}] is used without a sign-in again", self.name);
        }
    }

    pub fn shared_tools(&self) -> Option<ToolSet> {
        match self.shared.listing() {
            Listing::Tools(set) if !self.is_personal() => Some(set),
            _ => None,
        }
    }

    /// The person's line. One that was opened before the given `sign_in` is replaced.
    pub fn line_of(self: &Arc<Self>, person: &PersonId, sign_in: Option<&str>) -> Arc<Line> {
        let mut people = self.people.lock();
        if let Some(line) =
            people.get(person).filter(|line| sign_in.is_none_or(|id| id == line.sign_in))
        {
            line.touch();
            return line.clone();
        }
        let line =
            Line::new(Some(person.clone()), sign_in.unwrap_or_default(), &self.common.closing);
        if let Some(older) = people.insert(person.clone(), line.clone()) {
            older.ended.cancel();
        }
        let (server, kept) = (self.clone(), line.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = kept.clone().keep(server.clone()) => {}
                () = kept.left_idle() => {}
            }
            server.people.lock().retain(|_, line| !Arc::ptr_eq(line, &kept));
        });
        line
    }

    /// Those of the names that would be its tools.
    pub fn among<'n>(&self, names: &'n [String]) -> impl Iterator<Item = &'n String> {
        let is_mine = |name: &&String| {
            name.split_once("__").is_some_and(|(of, _)| of.eq_ignore_ascii_case(&self.name))
        };
        names.iter().filter(is_mine)
    }

    /// For the operator.
    pub fn explain(&self, trouble: &Trouble) -> String {
        let remedy = match (trouble, &self.config.reach) {
            (Trouble::NotInstalled(_), _) => "Install it, or give its full path in `command`",
            (_, Reach::Process(_)) => "Run its `command` by hand to see what it needs",
            (_, Reach::Http(_)) => "Check its `url` and `headers`, and that it is running",
        };
        format!("[mcp.{}]: {}. {remedy}.", self.name, self.tidy(&trouble.to_string()))
    }

    pub fn cannot_sign_in(&self, cause: &anyhow::Error) -> String {
        let cause = self.tidy(&format!("{cause:#}"));
        format!(
            "[mcp.{}]: nobody can sign in: {cause}. See docs/mcp.md, or give it a key in `headers`.",
            self.name
        )
    }

    /// Some servers take their key in the URL, which errors quote.
    pub fn tidy(&self, cause: &str) -> String {
        let cause = match self.site() {
            Some(site) => {
                cause.replace(site.url.as_str(), &site.url.origin().ascii_serialization())
            }
            None => cause.to_owned(),
        };
        one_line(&self.common.secrets.scrub(&cause), 400)
    }
}
