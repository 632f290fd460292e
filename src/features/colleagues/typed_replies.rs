//! Decides whether plain words in a DM answer a colleague's question or are for the agent.
//!
//! They are an answer if they are in the question's thread, quote it, or follow a press of Answer.
//! Otherwise, while a question is open, their author is asked. Nothing reaches a colleague on a guess.

use teamhand_protocol::{Incoming, PersonId, Quote, RoomKind};

use super::{
    cards::REMINDER_SUFFIX,
    held::HeldMessage,
    message::{MAX_REPLY_CHARS, Outcome},
    replies::{Reply, Respond},
};
use crate::{
    domain::{Input, RequestMode, WaitId},
    engine::commands::{Invocation, Response},
    store::{Sql, Store, Tx},
};

/// For this long after a press of Answer, the next message is the answer.
const TYPING_MS: i64 = 15 * 60_000;
/// For this long after somebody said that a message was for the agent, they are not asked again.
const WITH_AGENT_MS: i64 = 30 * 60_000;
/// The most questions that a held message's card offers.
const MAX_CANDIDATES: usize = 5;

/// None leaves the message to the agent.
pub async fn interpret(typed: &Invocation<'_>) -> anyhow::Result<Option<Response>> {
    let Invocation { message, store, arguments: text, .. } = *typed;
    if message.place.kind != RoomKind::Direct {
        return Ok(None);
    }
    let answer = |question| Response::act(Respond { question, reply: Reply::typed(text, typed) });
    if let Some(question) = question_pointed_at(store, message).await? {
        return Ok(Some(answer(question)));
    }
    if let Some(question) = question_being_answered(store, &message.author).await? {
        return Ok(Some(answer(question)));
    }
    let could_answer = (1..=MAX_REPLY_CHARS).contains(&text.chars().count());
    if message.in_thread || !could_answer {
        return Ok(None);
    }
    let candidates = unanswered_questions(store, &message.author).await?;
    let (Input::Message(request), false) =
        (typed.request(text, RequestMode::Plain), candidates.is_empty())
    else {
        return Ok(None);
    };
    Ok(Some(Response::act(HeldMessage::new(message, *request, candidates))))
}

/// The question whose card the message quotes or is in the thread of, even a closed one.
async fn question_pointed_at(store: &Store, message: &Incoming) -> anyhow::Result<Option<WaitId>> {
    let quoted = message.quote.as_ref().map(|quote| match quote {
        Quote::Message(quoted) => quoted.id.as_str(),
        Quote::Own(handle) => handle.as_str(),
    });
    let thread = message.place.thread.as_ref().filter(|_| message.in_thread).map(|it| it.as_str());
    let ids = Vec::from_iter([thread, quoted].into_iter().flatten().filter(|id| !id.is_empty()));
    if ids.is_empty() {
        return Ok(None);
    }
    let select = Sql::read(
        "SELECT message_id, posted FROM colleague_recipients AS r
        JOIN colleague_messages AS m ON m.id = message_id
        JOIN outbox ON outbox.slot IN (r.slot, r.slot || $2)
        WHERE recipient = $1 AND is_question = 1 AND posted IS NOT NULL",
    );
    for row in select.text(&message.author).text(REMINDER_SUFFIX).rows(store.on()).await? {
        // A message's handle holds its id.
        let handle = row.text("posted")?;
        if ids.iter().any(|id| handle.contains(id)) {
            return Ok(Some(WaitId::new(row.text("message_id")?)));
        }
    }
    Ok(None)
}

async fn question_being_answered(
    store: &Store,
    person: &PersonId,
) -> anyhow::Result<Option<WaitId>> {
    let select = Sql::read(
        "SELECT answering FROM respondents
        WHERE owner = $1 AND answering IS NOT NULL AND acted_at > NOW_MS - $2",
    );
    let row = select.text(person).int(TYPING_MS).row(store.on()).await?;
    row.map(|row| Ok(WaitId::new(row.text("answering")?))).transpose()
}

/// The person's open questions, newest first. None if they have turned to the agent since the last.
async fn unanswered_questions(store: &Store, person: &PersonId) -> anyhow::Result<Vec<WaitId>> {
    let select = Sql::read(
        "SELECT id, outcome, (SELECT COUNT(*) FROM respondents WHERE respondents.owner = $1
                AND answering IS NULL AND acted_at >= created_at AND acted_at > NOW_MS - $2) AS is_put_off
        FROM colleague_recipients JOIN colleague_messages ON id = message_id
        WHERE recipient = $1 AND is_question = 1 AND closed_at IS NULL ORDER BY created_at DESC, id",
    );
    let (mut candidates, mut are_put_off) = (Vec::new(), true);
    for row in select.text(person).int(WITH_AGENT_MS).rows(store.on()).await? {
        if row.json::<Outcome>("outcome")?.awaits_reply() {
            are_put_off &= row.int("is_put_off")? > 0;
            candidates.push(WaitId::new(row.text("id")?));
        }
    }
    candidates.truncate(if are_put_off { 0 } else { MAX_CANDIDATES });
    Ok(candidates)
}

/// Makes the person's next message their answer to this question.
pub async fn await_answer(tx: &mut Tx<'_>, person: &PersonId, id: &WaitId) -> anyhow::Result<()> {
    set_respondent(tx, person, Some(id)).await
}

/// Lets the person's next messages go to the agent, unless a new question comes.
pub async fn leave_to_agent(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<()> {
    set_respondent(tx, person, None).await
}

pub async fn stop_awaiting(tx: &mut Tx<'_>, person: &PersonId) -> anyhow::Result<()> {
    let delete = Sql::write("DELETE FROM respondents WHERE owner = $1 AND answering IS NOT NULL");
    delete.text(person).run(tx.on()).await.map(drop)
}

async fn set_respondent(
    tx: &mut Tx<'_>,
    person: &PersonId,
    answering: Option<&WaitId>,
) -> anyhow::Result<()> {
    let upsert = Sql::write(
        "INSERT INTO respondents (owner, answering, acted_at) VALUES ($1, $2, NOW_MS)
        ON CONFLICT (owner) DO UPDATE SET answering = excluded.answering, acted_at = excluded.acted_at",
    );
    upsert.text(person).maybe_text(answering).run(tx.on()).await.map(drop)
}
