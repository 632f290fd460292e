//! The network between the bot and its Postgres, which a test can break.

use std::sync::Arc;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::rig::{World, required_variable, wait_or_panic};

#[derive(Clone, Default)]
pub struct Relay(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    is_down: bool,
    opened: usize,
    /// The connections up to this one carry nothing more, and are not closed either.
    silent: usize,
    /// The next transaction with this text in it is committed, and its connection then breaks.
    commit_to_lose: Option<&'static str>,
    /// The connection breaks at the next statement with this text in it.
    statement_to_lose: Option<&'static str>,
}

impl Relay {
    pub async fn before(world: &World) -> Self {
        let server = url::Url::parse(&required_variable("TEAMHAND_TEST_POSTGRES")).unwrap();
        let server = format!("127.0.0.1:{}", server.port().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own = listener.local_addr().unwrap().to_string();
        world.configure(&format!("store.{}", world.database.setting().replace(&server, &own)));
        let relay = Self::default();
        let serving = relay.clone();
        tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                tokio::spawn(serving.clone().carry(client, server.clone()));
            }
        });
        relay
    }

    pub fn set_down(&self, is_down: bool) {
        self.0.send_modify(|state| state.is_down = is_down);
    }

    pub fn silence_open_connections(&self) {
        self.0.send_modify(|state| state.silent = state.opened);
    }

    pub fn lose_reply_to_commit_of(&self, text: &'static str) {
        self.0.send_modify(|state| state.commit_to_lose = Some(text));
    }

    pub fn lose_statement(&self, text: &'static str) {
        self.0.send_modify(|state| state.statement_to_lose = Some(text));
    }

    pub async fn has_lost_it(&self) {
        let mut state = self.0.subscribe();
        wait_or_panic("the commit", state.wait_for(|it| it.commit_to_lose.is_none()))
            .await
            .unwrap();
    }

    async fn carry(self, mut client: TcpStream, server: String) -> Option<()> {
        let (mut state, mut number) = (self.0.subscribe(), 0);
        self.0.send_modify(|state| (state.opened, number) = (state.opened + 1, state.opened + 1));
        let mut server = TcpStream::connect(server).await.ok()?;
        client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
        let (mut up, mut down) = (vec![0; 65_536], vec![0; 65_536]);
        let (mut loses_commit, mut is_committing) = (false, false);
        loop {
            tokio::select! {
                biased;
                () = async { state.wait_for(|it| it.is_down || number <= it.silent).await.ok(); } => break,
                read = client.read(&mut up) => {
                    let bytes = &up[..read.ok().filter(|count| *count > 0)?];
                    let text = String::from_utf8_lossy(bytes).into_owned();
                    let lose = |it: &mut State| it.statement_to_lose.take_if(|it| text.contains(*it)).is_some();
                    if self.0.send_if_modified(lose) {
                        return None;
                    }
                    loses_commit |= self.0.borrow().commit_to_lose.is_some_and(|it| text.contains(it));
                    is_committing = loses_commit && text.contains("COMMIT");
                    server.write_all(bytes).await.ok()?;
                }
                read = server.read(&mut down) => {
                    if is_committing {
                        self.0.send_modify(|state| state.commit_to_lose = None);
                        return None;
                    }
                    client.write_all(&down[..read.ok().filter(|count| *count > 0)?]).await.ok()?;
                }
            }
        }
        state.wait_for(|state| state.is_down).await.ok().map(drop)
    }
}
