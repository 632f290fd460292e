//! The gateway: keeps one session going among all replicas, and resumes it whenever Discord lets it.
//!
//! The socket is read with tokio-tungstenite. Only serenity's own runner can read from its `Shard`
//! (0.12), and that runner
//! - connects to Discord itself when the configured server does not name a gateway;
//! - drops an event that its types cannot parse, and logs the event's text;
//! - runs handlers side by side, so that messages overtake each other;
//! - identifies again without regard to the daily quota.

mod connection;
mod identify_limit;
mod lease;
mod session;

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use serde_json::json;
use serenity::{
    all::{ApplicationId, BotGateway, GatewayIntents, UserId},
    constants::Opcode,
    http::Route,
};
use teamhand_protocol::{Gateway, Misconfigured};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use url::Url;

use self::{
    connection::{Connection, Frame},
    identify_limit::Identifies,
    lease::Turns,
    session::{Session, Unstored},
};
pub use self::{identify_limit::quota_pause, session::Pending};
use crate::{
    Discord,
    api::Fault,
    commands,
    config::{PORTAL, bad_token},
    inbound::Intake,
    models::Named,
};

const INTENTS: GatewayIntents = GatewayIntents::GUILDS
    .union(GatewayIntents::GUILD_MESSAGES)
    .union(GatewayIntents::DIRECT_MESSAGES)
    .union(GatewayIntents::GUILD_MESSAGE_REACTIONS)
    .union(GatewayIntents::DIRECT_MESSAGE_REACTIONS)
    .union(GatewayIntents::MESSAGE_CONTENT);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A socket that lasted this long was healthy, and one that is not ready by then never will be.
const SETTLING: Duration = Duration::from_secs(30);
const MOST_RESUMES: u32 = 3;

pub fn intent_is_off() -> Misconfigured {
    Misconfigured(format!(
        "Discord does not let the bot read messages; switch on Message Content Intent under Bot, \
         Privileged Gateway Intents, at {PORTAL}"
    ))
}

pub fn foreign_socket() -> Misconfigured {
    Misconfigured(
        "the server at discord.api_url names a gateway on another host, or one without TLS; have \
         it name its own, or leave api_url out"
            .into(),
    )
}

/// Why there is no socket any more.
enum End {
    Lost {
        cause: String,
        wait: Duration,
    },
    /// Nothing is left to resume.
    SessionOver(String),
    Fatal(Misconfigured),
}

impl End {
    fn lost(cause: impl Into<String>) -> Self {
        Self::Lost { cause: cause.into(), wait: Duration::ZERO }
    }
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Throttled(wait) => Self::Lost { cause: fault.to_string(), wait },
            Fault::Passing(_) | Fault::Unconfirmed(..) | Fault::Refused { .. } => {
                Self::lost(fault.to_string())
            }
            Fault::BadToken | Fault::Invalid(..) => Self::Fatal(Misconfigured(fault.to_string())),
        }
    }
}

pub async fn listen(
    discord: &Arc<Discord>,
    gateway: Arc<dyn Gateway>,
    stop: CancellationToken,
) -> Result<(), Misconfigured> {
    let (intake, turns) = (Intake::new(discord.clone(), gateway.clone()), Turns::new(gateway));
    let listener = Listener {
        discord,
        intake: &intake,
        turns: &turns,
        identifies: Identifies::default(),
        has_gaps: false,
        has_registered: false,
        chores: JoinSet::new(),
    };
    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        () = discord.api.rejected.cancelled() => Err(bad_token("was rejected by Discord")),
        misconfigured = listener.take_turns() => Err(misconfigured),
        () = intake.catch_up.run(&*intake) => Ok(()),
    };
    discord.connected.store(false, Ordering::Relaxed);
    discord.stands_by.store(false, Ordering::Relaxed);
    tokio::join!(turns.end(), intake.finish());
    outcome
}

struct Listener<'a> {
    discord: &'a Arc<Discord>,
    intake: &'a Arc<Intake>,
    turns: &'a Turns,
    identifies: Identifies,
    /// The next session to start or resume is followed by a catch-up.
    has_gaps: bool,
    has_registered: bool,
    chores: JoinSet<()>,
}

impl Listener<'_> {
    async fn take_turns(mut self) -> Misconfigured {
        let (discord, turns) = (self.discord, self.turns);
        if let Err(misconfigured) = learn_own_id(discord).await {
            return misconfigured;
        }
        loop {
            let term = turns.take(discord).await;
            self.has_gaps = true;
            tokio::select! {
                // After a pause, the turn's end has to be noticed before the socket is touched.
                biased;
                () = turns.keep(term) => discord.connected.store(false, Ordering::Relaxed),
                misconfigured = self.stay_connected() => return misconfigured,
            }
        }
    }

    fn session<T>(&self, act: impl FnOnce(&mut Session) -> T) -> Option<T> {
        self.turns.note(|note| note.session.as_mut().map(act))
    }

    async fn stay_connected(&mut self) -> Misconfigured {
        let (mut pause, mut has_warned) = (Duration::ZERO, false);
        loop {
            let started = Instant::now();
            let Err(end) = self.connect_and_serve().await;
            let was_connected = self.discord.connected.swap(false, Ordering::Relaxed);
            let (cause, at_least) = match end {
                End::Fatal(misconfigured) => return misconfigured,
                End::Lost { cause, wait } => (cause, wait),
                End::SessionOver(cause) => {
                    self.turns.note(|note| note.session = None);
                    (cause, Duration::ZERO)
                }
            };
            self.turns
                .note(|note| note.session.take_if(|it| it.unanswered_resumes >= MOST_RESUMES));
            match (was_connected, has_warned) {
                (true, _) => info!("Replacing the connection to Discord: {cause}"),
                (false, false) => warn!("Not connected to Discord, and trying again: {cause}"),
                (false, true) => debug!("Still not connected to Discord: {cause}"),
            }
            has_warned = !was_connected;
            if was_connected && started.elapsed() >= SETTLING {
                pause = Duration::ZERO;
            }
            sleep(pause.max(at_least)).await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }

    async fn connect_and_serve(&mut self) -> Result<Infallible, End> {
        let (mut connection, url) = self.connect().await?;
        let opened = Instant::now();
        loop {
            let sequence = self.session(|session| session.sequence);
            let text = connection.next(sequence).await?;
            if !self.discord.connected.load(Ordering::Relaxed) && opened.elapsed() > SETTLING {
                return Err(End::lost("the session did not start"));
            }
            let Ok(frame) = serde_json::from_str::<Frame>(&text) else {
                warn!("Discord sent a frame that cannot be read");
                continue;
            };
            match frame.op {
                Opcode::Dispatch => self.dispatch(&frame, &url)?,
                Opcode::Heartbeat => connection.beat(sequence).await?,
                Opcode::InvalidSession if frame.data() != "true" => {
                    return Err(End::SessionOver("Discord ended the session".into()));
                }
                Opcode::InvalidSession | Opcode::Reconnect => {
                    return Err(End::lost("Discord asked for a new one"));
                }
                _ => {}
            }
        }
    }

    async fn connect(&mut self) -> Result<(Connection, Url), End> {
        let resumable = self.session(|it| (it.id.clone(), it.sequence, it.resume_url.take()));
        match resumable {
            Some((id, sequence, url)) => self.resume(id, sequence, url).await,
            None => self.identify().await,
        }
    }

    async fn resume(
        &mut self,
        id: String,
        sequence: u64,
        url: Option<String>,
    ) -> Result<(Connection, Url), End> {
        let discord = self.discord;
        let api = &discord.api;
        // The last holder may not have recorded its own break.
        if self.has_gaps {
            self.note_gaps().await;
        }
        let url = match url.and_then(|url| api.endpoint.admit(&url)) {
            Some(url) => url,
            None => find_gateway(discord).await?.0,
        };
        let mut connection = Connection::open(api, &url).await?;
        self.session(|session| session.unanswered_resumes += 1);
        let resume = json!({"token": api.token(), "session_id": id, "seq": sequence});
        connection.send(Opcode::Resume, resume).await.map(|()| (connection, url))
    }

    /// Starts a new session.
    async fn identify(&mut self) -> Result<(Connection, Url), End> {
        let discord = self.discord;
        let api = &discord.api;
        sleep(self.identifies.pause(self.turns.note(|note| note.identified_at))).await;
        let (url, pause) = find_gateway(discord).await?;
        if !pause.is_zero() {
            warn!(
                "Waiting {} s before connecting: over half of the sessions that Discord allows in \
                 a day are spent, so something keeps restarting with this token",
                pause.as_secs()
            );
            sleep(pause).await;
        }
        // Only a resume replays what was missed.
        self.note_gaps().await;
        let mut connection = Connection::open(api, &url).await?;
        self.turns.note(|note| note.identified_at = Some(SystemTime::now()));
        self.turns.write_down().await?;
        self.identifies.note();
        let os = std::env::consts::OS;
        let properties = json!({"os": os, "browser": "teamhand", "device": "teamhand"});
        let identify = json!({"token": api.token(), "intents": INTENTS, "properties": properties});
        connection.send(Opcode::Identify, identify).await.map(|()| (connection, url))
    }

    async fn note_gaps(&mut self) {
        self.has_gaps = true;
        self.intake.note_break().await;
    }

    fn dispatch(&mut self, frame: &Frame, url: &Url) -> Result<(), End> {
        match frame.t.unwrap_or_default() {
            "READY" => self.begin(frame.data())?,
            "RESUMED" => {
                self.session(|it| {
                    (it.unanswered_resumes, it.resume_url) = (0, Some(url.to_string()))
                });
                info!("Connected to Discord, which has replayed what was missed");
                self.settle_in();
            }
            event => {
                let unstored = self.session(|it| it.unstored.clone()).unwrap_or_default();
                let pending = || unstored.add(frame.s.unwrap_or_default());
                // The sequence stays behind an event that finds no room, so the resume replays it.
                self.intake.take(event, frame.data(), pending).map_err(|_full| End::Lost {
                    cause: "too many events are waiting to be stored".into(),
                    wait: Duration::from_secs(5),
                })?;
            }
        }
        self.session(|session| session.sequence = frame.s.unwrap_or(session.sequence));
        Ok(())
    }

    fn begin(&mut self, ready: &str) -> Result<(), End> {
        #[derive(Deserialize)]
        struct Ready {
            user: Named<UserId>,
            application: Named<ApplicationId>,
            session_id: String,
            resume_gateway_url: String,
        }
        let ready: Ready = serde_json::from_str(ready)
            .map_err(|_| End::lost("the start of the session cannot be read"))?;
        let session = Session {
            id: ready.session_id,
            application: ready.application.id,
            resume_url: Some(ready.resume_gateway_url),
            sequence: 0,
            unanswered_resumes: 0,
            unstored: Unstored::default(),
        };
        self.turns.note(|note| note.session = Some(session));
        self.turns.has_news.notify_one();
        info!(bot = %ready.user.id, "Connected to Discord");
        self.settle_in();
        Ok(())
    }

    fn settle_in(&mut self) {
        self.discord.connected.store(true, Ordering::Relaxed);
        while self.chores.try_join_next().is_some() {}
        self.has_gaps = false;
        self.intake.catch_up.notify_connected();
        if let Some(application) = self.session(|session| session.application)
            && !std::mem::replace(&mut self.has_registered, true)
        {
            let commands = self.intake.gateway.slash_commands();
            self.chores.spawn(commands::register(self.discord.clone(), application, commands));
        }
    }
}

/// A resumed session does not tell it, and a replica that stands by has to find out whether its token is good.
async fn learn_own_id(discord: &Discord) -> Result<(), Misconfigured> {
    let mut pause = FIRST_PAUSE;
    loop {
        let (cause, at_least) = match discord.me().await.map_err(End::from) {
            Ok(_) => return Ok(()),
            Err(End::Fatal(misconfigured)) => return Err(misconfigured),
            Err(End::Lost { cause, wait }) => (cause, wait),
            Err(End::SessionOver(cause)) => (cause, Duration::ZERO),
        };
        if pause == FIRST_PAUSE {
            warn!("Not connected to Discord, and trying again: {cause}");
        }
        sleep(pause.max(at_least)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// The gateway's address, and how long to wait before starting a new session there.
async fn find_gateway(discord: &Discord) -> Result<(Url, Duration), End> {
    let gateway: BotGateway = discord.api.get(Route::GatewayBot).read().await?;
    let url = discord.api.endpoint.admit(&gateway.url);
    let url = url.ok_or_else(|| End::Fatal(foreign_socket()))?;
    Ok((url, quota_pause(&gateway.session_start_limit)))
}
