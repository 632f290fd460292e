//! Turns a message into an input of a session, or answers it on the spot.

use governor::clock::Clock;
use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Addressing, Content, Destination, Incoming, Person, RoomKind};

use super::{Door, access::Refusal, command::Command};
use crate::{
    session::{Input, Said},
    store::Outgoing,
    text::clip,
};

const LONGEST_MESSAGE: usize = 1024 * 1024;

enum Response {
    Queue(Input),
    QueueBoth(Input, Input),
    Reply(Outgoing),
}

impl Door {
    pub(super) async fn receive(&self, message: &Incoming) -> anyhow::Result<()> {
        if !self.is_for_bot(message).await? {
            return Ok(());
        }
        let Incoming { author, place, .. } = message;
        let profile = self.adapter.profile(&author.user).await?;
        if let Err(refusal) = self.access.admit(&profile, place) {
            return self.refuse(message, refusal).await;
        }
        let command = match message.addressing {
            Addressing::Bot => Command::parse(&message.markdown),
            Addressing::Nobody | Addressing::Others => Command::Say(message.markdown.trim()),
        };
        let key = format!("{}/{:?}", place.room(), message.id.as_str());
        if command == Command::Stop
            && !message.in_thread
            && self.stop_in_room(message, &key).await?
        {
            return Ok(());
        }

        let mut tx = self.store.begin().await?;
        let session = tx.session(author, place).await?;
        // Twins end here, before they are counted against the person's limit.
        let Some(event) = tx.note_event(&session, &key).await? else { return Ok(()) };
        match self.respond(message, profile.person, &command) {
            Response::Queue(input) => tx.enqueue(&session, event, &input).await?,
            Response::QueueBoth(first, second) => {
                tx.enqueue(&session, event, &first).await?;
                tx.enqueue_once(&session, &format!("{key}/then"), &second).await?;
            }
            Response::Reply(reply) => tx.post(author, place, &reply).await?,
        }
        tx.commit().await
    }

    /// Also keeps track of who may go on in a thread without a mention.
    async fn is_for_bot(&self, message: &Incoming) -> anyhow::Result<bool> {
        let Incoming { author, place, addressing, .. } = message;
        if place.kind == RoomKind::Direct || !message.in_thread {
            return Ok(*addressing == Addressing::Bot);
        }
        let keeps_floor = (*addressing != Addressing::Others).then_some(author);
        self.store.clear_floor(place, keeps_floor).await?;
        match addressing {
            Addressing::Bot => Ok(true),
            Addressing::Others => Ok(false),
            Addressing::Nobody if message.markdown.trim().is_empty() => Ok(false),
            Addressing::Nobody => self.store.has_floor(author, place).await,
        }
    }

    fn respond(&self, message: &Incoming, by: Person, command: &Command<'_>) -> Response {
        let here = |content| Outgoing::new(Destination::Place(message.place.clone()), content);
        // Somebody who is over their limit must still be able to stop a run.
        if *command != Command::Stop
            && let Err(refused) = self.limiter.check_key(&by.id)
        {
            let seconds = refused.wait_time_from(self.limiter.clock().now()).as_secs() + 1;
            let notice = Content::Failure(t!("gateway.too_fast", seconds = seconds).into());
            let minute = Timestamp::now().as_second() / 60;
            let aside =
                Outgoing::new(Destination::Aside(message.place.clone(), by.id.clone()), notice);
            return Response::Reply(aside.once(format!("limited/{}/{minute}", by.id)));
        }
        if message.markdown.len() > LONGEST_MESSAGE {
            return Response::Reply(here(Content::Failure(t!("gateway.too_long").into())));
        }
        let said = |text: &str, plan_first| {
            Input::Said(Said {
                by: by.clone(),
                text: text.into(),
                at: Timestamp::now(),
                plan_first,
            })
        };
        match *command {
            Command::Say(text) => Response::Queue(said(text, false)),
            Command::Plan(task) => Response::Queue(said(task, true)),
            Command::New("") => Response::Queue(Input::New { by }),
            Command::New(text) => {
                Response::QueueBoth(Input::New { by: by.clone() }, said(text, false))
            }
            Command::Stop => Response::Queue(Input::Stop),
            Command::Compact(focus) => {
                Response::Queue(Input::Compact { focus: clip(focus, 500).into() })
            }
            Command::Help => Response::Reply(here(Content::Notice(t!("gateway.help").into()))),
            Command::Unknown(name) => {
                let notice = t!("gateway.unknown_command", name = clip(name, 30));
                Response::Reply(here(Content::Failure(notice.into())))
            }
        }
    }

    /// Stops the person's runs in all threads of the room. Returns false if there are none.
    async fn stop_in_room(&self, message: &Incoming, key: &str) -> anyhow::Result<bool> {
        let mut tx = self.store.begin().await?;
        let sessions = tx.sessions_at_work(&message.author, &message.place.room()).await?;
        let Some(first) = sessions.first() else { return Ok(false) };
        if tx.note_event(first, key).await?.is_some() {
            for session in &sessions {
                tx.enqueue_once(session, &format!("{key}/{}", session.id.0), &Input::Stop).await?;
            }
        }
        tx.commit().await.map(|()| true)
    }

    async fn refuse(&self, message: &Incoming, refusal: Refusal) -> anyhow::Result<()> {
        let Incoming { author, place, .. } = message;
        let (notice, about) = match refusal {
            Refusal::Person => (t!("gateway.refused"), "person"),
            Refusal::SharedRoom => (t!("gateway.shared_room"), "room"),
            Refusal::Bot => return Ok(()),
        };
        if message.addressing != Addressing::Bot {
            return Ok(());
        }
        let to = Destination::Aside(place.clone(), author.clone());
        let today = Timestamp::now().strftime("%F");
        let once = format!("refused/{about}/{author}/{today}");
        let mut tx = self.store.begin().await?;
        tx.post(author, place, &Outgoing::new(to, Content::Failure(notice.into())).once(once))
            .await?;
        tx.commit().await
    }
}
