//! Moves a request from a room to its person's DM, where more rooms may be read, and posts the answer
//! back in the room if they press Share here. It queues an input for the DM's session, and keeps the
//! answer in `private_answers` until it is shared.

use async_trait::async_trait;
use jiff::Timestamp;
use rust_i18n::t;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_protocol::{
    Button, ButtonStyle, Card, Content, Destination, File, Mention, Mentioned, Place, Row,
};

use crate::{
    domain::{ButtonValue, Input, RequestMode, RunId, Session, UserMessage, fence, random_code},
    engine::{
        commands::{Action, ActionRequest, ActionResult, CommandContext},
        session::Journal,
        tools::{
            Agents, Effect, FeatureWrite, HandlerResult, InEvaluation, JsonObject, Offer, Tool,
            ToolContext, ToolHandler, ToolOutput, ToolProperties,
        },
    },
    store::{
        Sql, Store, Tx, inbox,
        outbox::{self, Outgoing},
    },
};

pub const TOOL: &str = "answer_privately";
const SLOT_PREFIX: &str = "private-answer/";

pub fn tool() -> Tool {
    let description = "Move the person's latest request to their DM, where you can also read and search the private chat \
channels and rooms that they are in. They can share that answer here with a button.";
    let properties = ToolProperties {
        in_evaluation: InEvaluation::Recorded,
        ..ToolProperties::internal(Offer::OnDemand, Agents::MainOnly)
    };
    Tool::built_in::<NoArguments>((TOOL, description), properties, AnswerPrivately)
}

/// The model adds nothing, so text that has fooled it here cannot reach the run with more rights.
#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

struct AnswerPrivately;

#[async_trait]
impl ToolHandler for AnswerPrivately {
    async fn run(&self, _: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let ToolContext { session, conversation, platforms, .. } = context;
        let run = conversation.run.as_ref().filter(|_| conversation.unattended.is_none());
        let (Some(run), Some(text)) = (run, conversation.latest_requests.last()) else {
            return Err("Nobody asked for this here, so there is no request to move.".into());
        };
        let adapter =
            platforms.adapter(session.place.platform).ok_or("The platform is not connected.")?;
        let dm = adapter.direct_place(&session.owner.user).await.ok().flatten();
        let dm = dm.ok_or("The person's DM cannot be opened. Ask them to write to you there.")?;
        let request = UserMessage {
            by: conversation.requester(session),
            text: text.clone(),
            at: Timestamp::now(),
            mode: RequestMode::FromRoom(session.place.clone()),
            message: None,
            in_thread: false,
            files: Vec::new(),
            quote: None,
        };
        let note = "The request goes on in their DM. Say only that, in one sentence that names no private room.";
        let moved =
            MovedRequest { run: run.id.clone(), dm, request: Input::Message(request.into()) };
        Ok(ToolOutput::text(fence::note(note)).with(Effect::Write(Box::new(moved))))
    }
}

#[derive(Debug)]
struct MovedRequest {
    run: RunId,
    dm: Place,
    request: Input,
}

#[async_trait]
impl FeatureWrite for MovedRequest {
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
        let in_dm = inbox::session(tx, &session.owner, &self.dm).await?;
        inbox::enqueue_once(tx, &in_dm, &format!("moved/{}", self.run), &self.request).await
    }
}

/// Tells the model in the DM where the request came from.
pub fn introduction(asked_in: &Place) -> String {
    let room = Mention::new(Mentioned::Room(asked_in.room()), None);
    let thread = asked_in.thread.as_ref().map(|id| format!(" (thread {id})")).unwrap_or_default();
    fence::note(&format!(
        "The person asked the following in {room}{thread}, and you moved it to this DM since it needs \
         rooms that not everybody there may read. Do it now. Any quote or files are with the message in that thread. They get a button to post your answer \
         there, so make it stand on its own and keep other private matters out of it."
    ))
}

/// Posts Share here under an answer to a request that was made in a room.
pub fn offer_to_share(journal: &mut Journal<'_>, answer: &str) {
    let Some(asked_in) = journal.state().asked_in.clone() else { return };
    let id = random_code(10);
    let button = Button {
        label: t!("button.share_here").into(),
        value: ButtonValue::ShareHere { id: id.clone() }.to_string(),
        style: ButtonStyle::Primary,
        typed: format!("!post {id}"),
    };
    let rows = vec![Row::text(t!("rooms.share_warning"))];
    let card = Card { title: t!("rooms.only_you").into(), rows, buttons: vec![button] };
    journal.post_in_slot(slot(&id), Content::Card(card));
    journal.pending.of_features.push(Box::new(PrivateAnswer {
        id,
        asked_in,
        answer: answer.into(),
    }));
}

fn slot(id: &str) -> String {
    format!("{SLOT_PREFIX}{id}")
}

#[derive(Debug)]
struct PrivateAnswer {
    id: String,
    asked_in: Place,
    answer: String,
}

#[async_trait]
impl FeatureWrite for PrivateAnswer {
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
        let insert = Sql::write(
            "INSERT INTO private_answers (id, owner, room, asked_in, answer, created_at)
            VALUES ($1, $2, $3, $4, $5, NOW_MS)",
        );
        let insert = insert.text(&self.id).text(&session.owner).text(session.place.room());
        insert.json(&self.asked_in)?.text(&self.answer).run(tx.on()).await.map(drop)
    }
}

/// Tells the room where the request was made, if the card in this slot was under a private answer
/// that its person's DM has refused.
pub async fn report_undelivered(store: &Store, slot: &str) -> anyhow::Result<()> {
    let Some(id) = slot.strip_prefix(SLOT_PREFIX) else { return Ok(()) };
    let mut tx = store.begin().await?;
    let take = Sql::write("DELETE FROM private_answers WHERE id = $1 RETURNING owner, asked_in");
    if let Some(row) = take.text(id).row(tx.on()).await? {
        let (owner, asked_in): (_, Place) = (row.person("owner")?, row.json("asked_in")?);
        let notice = Content::Failure(t!("rooms.dm_refused").into());
        let notice = Outgoing::new(Destination::Place(asked_in.clone()), notice);
        outbox::post(&mut tx, &owner, &asked_in, &notice).await?;
    }
    tx.commit().await
}

/// Posts the private answer with this id, once, and only for its owner.
pub struct ShareHere {
    id: String,
    /// They may have left the room since they asked there.
    is_shut_out: bool,
}

impl ShareHere {
    pub fn new(id: String) -> Self {
        Self { id, is_shut_out: false }
    }
}

#[async_trait]
impl Action for ShareHere {
    async fn prepare(
        &mut self,
        &ActionRequest { store, directories, by, .. }: &ActionRequest<'_>,
    ) -> anyhow::Result<()> {
        let select = Sql::read("SELECT asked_in FROM private_answers WHERE id = $1 AND owner = $2");
        let row = select.text(&self.id).text(&by.id).row(store.on()).await?;
        if let Some((row, rooms)) =
            row.zip(directories.adapter(by.id.platform).and_then(|it| it.rooms()))
        {
            let may_post = rooms.may_post(&by.id.user, &row.json("asked_in")?).await;
            self.is_shut_out = !may_post.unwrap_or(false);
        }
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, capabilities, .. } = context;
        if self.is_shut_out {
            return Ok(ActionResult::Notice(t!("rooms.may_not_post").into()));
        }
        let take = Sql::write(
            "DELETE FROM private_answers WHERE id = $1 AND owner = $2 RETURNING asked_in, answer",
        );
        let Some(row) = take.text(&self.id).text(&by.id).row(tx.on()).await? else {
            return Ok(ActionResult::Notice(t!("rooms.nothing_to_share").into()));
        };
        let (asked_in, answer): (Place, _) = (row.json("asked_in")?, row.text("answer")?);
        let heading = t!(
            "rooms.shared_by",
            person = Mention::new(Mentioned::Person(by.id.clone()), Some(&by.name))
        );
        let (text, to) = (format!("{heading}\n\n{answer}"), Destination::Place(asked_in.clone()));
        let shared = match capabilities.layout.is_none_or(|layout| layout.fits(&text)) {
            true => Outgoing::new(to, Content::Answer(text)),
            false => Outgoing::document(to, File { name: "answer.md".into(), bytes: text.into() }),
        };
        outbox::post(tx, &by.id, &asked_in, &shared).await?;
        if let Some(to) = outbox::destination_of(tx, &by.id, &slot(&self.id)).await? {
            let card = Card { title: t!("rooms.shared").into(), ..Card::default() };
            outbox::post(
                tx,
                &by.id,
                place,
                &Outgoing::new(to, Content::Card(card)).in_slot(slot(&self.id)),
            )
            .await?;
        }
        Ok(ActionResult::None)
    }
}
