//! Records a person's message in the session's journal, with its thread, quote and files, which it
//! fetches from the chat platform. The message may instead answer a tool's or subagent's question.
//! Taking it may suspend a waiting run, removes any Continue or Go button, and stops sharing the
//! run that it joins with the admins, with a notice to the person.

use rust_i18n::t;
use teamhand_protocol::{Content, Destination};

use super::{
    Worker,
    calls::{self, WantedTools, questions},
    delegation::{self, ReplyForwarding},
    long_text,
    message_context::{ContextGatherer, MessageContext, has_context},
    models, prompt,
};
use crate::{
    domain::{Event, RequestMessage, RequestMode, Session, UserMessage},
    engine::{
        feature::{TaskContext, TaskOrigin},
        rooms::Names,
        runs,
        session::{OnShutdown, enter_run, mark_if_predates_restore, suspend_run_unless},
    },
    store::Outgoing,
    text::plain_mentions,
};

const MAX_THREAD_TOKENS: u64 = 6_000;

/// Adds the message to a run. None if a shutdown leaves it to the next worker.
pub async fn take(worker: &mut Worker<'_>, mut message: UserMessage) -> anyhow::Result<Option<()>> {
    let session = &mut worker.session;
    let Session { owner, place, .. } = session.journal.session();
    Names::new(session.platforms, place).read_by(owner).fill_in(&mut [&mut message.text]).await;
    // A message after a question is taken for its answer, and so is part of that request.
    let asking = session.state().calls.iter().rfind(|open| open.asking.is_some());
    let mut answered_run = asking.and_then(|open| open.made_in.clone());
    suspend_run_unless(session, answered_run.as_ref());
    // What was just recorded is read back from the store below.
    session.journal.flush_if_changed().await?;
    session.presenter.move_indicator(&session.journal, message.message.clone());
    if worker.features.need_tools_for(TaskOrigin::Person(&message.mode)) {
        calls::refresh_tools(session, worker.agent, WantedTools::AllServers).await?;
    }
    let Some(context) = gather_context(worker, &message).await? else { return Ok(None) };

    // A subagent that asked a question gets the message alone (`Whole`), or a copy (`Copied`).
    let note = match delegation::forward_reply(&mut worker.session.journal, &message).await? {
        ReplyForwarding::Whole => return Ok(Some(())),
        ReplyForwarding::Copied { note, run } => {
            answered_run = run;
            Some(note)
        }
        ReplyForwarding::Not => None,
    };
    let is_shared = match &answered_run {
        Some(run) => runs::is_run_shared(worker.agent.store(), run).await?,
        None => false,
    };
    let session = &mut worker.session;
    // `with` is the person in the conversation, and is None until that has been opened.
    if session.state().with.is_none() {
        session.journal.record(prompt::opening(message.by.clone(), &session.gate.caller, None));
    }
    session.journal.withdraw_invitation();
    let run = enter_run(session, answered_run);
    // Sharing ends, since the message may be about something that its person never chose to share.
    if is_shared {
        let Session { owner, place, .. } = session.journal.session();
        let to = Destination::Ephemeral(place.clone(), owner.clone());
        let notice = Content::Notice(t!("feedback.no_longer_shared").into());
        session.journal.pending.outbox.push(Outgoing::new(to, notice));
        session.journal.pending.unshared.push(run);
    }
    // A message older than a backup's restore may have been acted on, so its writes will ask first.
    mark_if_predates_restore(&mut session.journal, message.at);
    record(worker, message, context, note).await.map(Some)
}

/// Fetches the message's thread, quote and files. None if the process is shutting down.
async fn gather_context(
    worker: &mut Worker<'_>,
    message: &UserMessage,
) -> anyhow::Result<Option<MessageContext>> {
    let (session, models) = (&mut worker.session, worker.models);
    if !has_context(session.presenter.adapter, &session.journal.session().place, message) {
        return Ok(Some(MessageContext::default()));
    }
    let gatherer = ContextGatherer {
        adapter: session.presenter.adapter,
        tree: worker.features.file_tree(worker.agent, session),
        hooks: session.hooks,
        platforms: session.platforms,
        tokens: MAX_THREAD_TOKENS.min(models::max_result_tokens(models) / 2),
        sees_images: models.first().endpoint.vision,
        context: MessageContext::default(),
    };
    Ok(match session.wait(gatherer.gather(message), OnShutdown::Drop).await? {
        Some(gathered) => Some(gathered),
        None if session.is_closing() => None,
        None => Some(MessageContext { thread_unread: true, ..MessageContext::default() }),
    })
}

/// Records the message as the model will read it, unless it only fills in a question's field.
async fn record(
    worker: &mut Worker<'_>,
    message: UserMessage,
    context: MessageContext,
    note: Option<String>,
) -> anyhow::Result<()> {
    let UserMessage { by, text: typed, at, mode, message, files: attached, .. } = message;
    let MessageContext { mut pieces, images, files, notices, events, thread_unread } = context;
    let (session, mut text) = (&mut worker.session, typed.clone());
    session.hooks.before_run(&mut text);
    let is_plain_text = mode == RequestMode::Plain && attached.is_empty();
    if is_plain_text && questions::takes_as_field(session, &plain_mentions(&text)) {
        return Ok(());
    }
    questions::close_questions(session);
    pieces.iter_mut().for_each(|piece| session.gate.trim_notes(piece));
    if !files.written.is_empty() {
        session.journal.pending.files.push(files);
    }
    session.journal.record_all(events);
    notices.into_iter().for_each(|notice| session.journal.say(Content::Notice(notice)));

    let TaskContext { background, instructions } =
        worker.context_for(&typed, TaskOrigin::Person(&mode)).await?;
    let parts = background.into_iter().chain(pieces).chain(note).chain(instructions);
    let (journal, context) = (&mut worker.session.journal, Vec::from_iter(parts).join("\n"));
    let text = long_text::bound_message(journal, worker.models, text);
    // If the thread was not read, the next message reads it from where this one would have.
    let message = message.filter(|_| !thread_unread);
    let plan_first = mode == RequestMode::PlanFirst;
    journal.record(Event::Requested(RequestMessage {
        by,
        text,
        at,
        plan_first,
        message,
        context,
        images,
    }));
    if let RequestMode::FromRoom(place) = mode {
        journal.record(Event::MovedFromRoom { place });
    }
    Ok(())
}
