//! Starts, postpones or refuses a run that nobody asked the bot for. It checks the owner's access with
//! the chat platform, writes the journal, and posts refusals. The task is not treated
//! as a person's own message.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Content, Destination, MessageId, PastMessage, Person, Place, Progress, RoomKind,
    SendError,
};
use tokio::time::timeout;

use super::{Agent, Worker, long_text, models, prompt};
use crate::{
    domain::{
        AddressKey, ApprovedCall, Event, RequestMessage, ScheduledRun, ScheduledRunEnd, Session,
        Trigger, Unattended, Watched, fence,
    },
    engine::{
        feature::{TaskContext, TaskOrigin},
        rooms::{Label, Lines},
        scheduled_runs::RetrySpacing,
        session::{
            ActiveSession, Journal, OnShutdown, PendingWrites, ensure_run, mark_if_predates_restore,
        },
    },
    store::{InboxId, Inputs, Lease, LeaseAction, Outgoing, queue},
    text::{explain, tokens},
};

const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);
/// The shortest wait when the directory has failed or the provider's queue is long.
const RETRY_DELAY: Duration = Duration::from_secs(2);
const LATE_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// Whether a run may start, by its owner's access of this moment.
enum Admission {
    Admitted(Person, RoomKind),
    Refused(String),
    /// The directory is rate-limited or down, and should be asked again after this long.
    Unknown(Duration),
}

/// Releases the lease of a run that cannot start yet, so that it waits in the store and occupies
/// no worker. One that was stopped meanwhile is ended. Returns whether it released the lease.
pub async fn postpone_scheduled_run(
    agent: &Agent,
    lease: &Lease,
    adapter: &dyn Adapter,
    retries: &RetrySpacing,
) -> anyhow::Result<bool> {
    let session = &lease.session;
    let admission = match agent.providers.is_backed_up(&agent.models.first().endpoint) {
        true => Admission::Unknown(RETRY_DELAY),
        false => admit(agent, adapter, session).await,
    };
    let Admission::Unknown(delay) = admission else { return Ok(false) };

    let Inputs { batch, newest, last_stop, .. } = queue::inputs(agent.store(), session.id).await?;
    let mut writes = PendingWrites::default();
    let lease_action = if last_stop > InboxId::default() {
        let stopped = Content::Notice(t!("session.stopped").into());
        writes.outbox.push(Outgoing::new(Destination::Place(session.place.clone()), stopped));
        writes.taken = batch.iter().map(|(id, _)| *id).collect();
        writes.scheduled_run_end = Some(ScheduledRunEnd::Stopped);
        LeaseAction::Idle
    } else {
        writes.seen = newest;
        LeaseAction::Wait(retries.delay(adapter.route(), delay))
    };
    agent.committer.commit(lease, None, &writes, lease_action).await.map(|_| true)
}

async fn admit(agent: &Agent, adapter: &dyn Adapter, session: &Session) -> Admission {
    let Session { owner, place, .. } = session;
    let look_ups = async {
        let profile = adapter.profile_in_background(owner).await?;
        Ok::<_, SendError>((profile, adapter.room_access(&owner.user, place).await?))
    };
    let (profile, kind) = match timeout(DIRECTORY_TIMEOUT, look_ups).await {
        Ok(Ok(found)) => found,
        Ok(Err(SendError::Throttled(delay))) => return Admission::Unknown(delay),
        Ok(Err(SendError::Permanent(failure))) => return Admission::Refused(explain(&failure)),
        Ok(Err(SendError::Transient(cause))) => {
            tracing::debug!("a firing waits for the platform's directory: {cause}");
            return Admission::Unknown(RETRY_DELAY);
        }
        Err(_) => return Admission::Unknown(RETRY_DELAY),
    };
    let place = Place { kind: kind.unwrap_or(place.kind), ..place.clone() };
    match (agent.access.admit(&profile, &place), kind) {
        (Err(refusal), _) => Admission::Refused(refusal.notice()),
        (Ok(()), None) => Admission::Refused(t!("schedules.left_room").into()),
        (Ok(()), Some(kind)) => Admission::Admitted(profile.person, kind),
    }
}

/// Starts or refuses a run. None if the next worker should do it: the process is shutting down, or
/// the answers that [`postpone_scheduled_run`] got have just left the adapter's cache.
pub async fn take(worker: &mut Worker<'_>, mut run: ScheduledRun) -> anyhow::Result<Option<()>> {
    let session = &mut worker.session;
    session.presenter.show(&session.journal, Progress::Idle);
    session.hooks.before_run(&mut run.task);
    let admission = admit(worker.agent, session.presenter.adapter, session.journal.session());
    match session.wait(admission, OnShutdown::Drop).await? {
        Some(Admission::Admitted(owner, kind)) => begin(worker, run, owner, kind).await?,
        Some(Admission::Refused(why)) => refuse(&mut session.journal, &run, &why),
        Some(Admission::Unknown(_)) => return Ok(None),
        None if session.is_closing() => return Ok(None),
        None => session.journal.pending.scheduled_run_end = Some(ScheduledRunEnd::Stopped),
    }
    Ok(Some(()))
}

fn refuse(journal: &mut Journal<'_>, run: &ScheduledRun, why: &str) {
    let (Session { owner, place, .. }, name) = (journal.session(), run.trigger.name());
    journal.pending.scheduled_run_end = Some(ScheduledRunEnd::Failed);
    if let Trigger::Question(_) = run.trigger {
        return;
    }
    tracing::warn!(trigger = name, "a schedule, watch or webhook was refused: {why}");
    let notice = Content::Failure(
        t!("schedules.refused", what = run.trigger.title(&run.task), why = why).into(),
    );
    // It is sent once a day at most, since a webhook does not pause and may be called all day.
    let key = format!("unfired/{owner}/{name}/{}", Timestamp::now().strftime("%F"));
    let notice = Outgoing::new(Destination::private(owner, place), notice);
    journal.pending.outbox.push(notice.once(key));
}

async fn begin(
    worker: &mut Worker<'_>,
    run: ScheduledRun,
    owner: Person,
    kind: RoomKind,
) -> anyhow::Result<()> {
    let watch = run.watched.as_ref().map(|it| it.limits.clone());
    let mut unattended = Unattended { trigger: run.trigger.clone(), heading: String::new(), watch };
    worker.started_by(Some(unattended.clone())).await?;
    let (mut caller, now) = (worker.session.gate.caller.clone(), Timestamp::now());
    caller.place.kind = kind;
    worker.session.journal.record(prompt::opening(owner.clone(), &caller, None));
    ensure_run(&mut worker.session);

    let TaskContext { background, instructions } =
        worker.context_for(&run.task, TaskOrigin::ScheduledRun(kind)).await?;
    let mut context = [background, instructions].concat();
    let (session, max_tokens) = (&mut worker.session, models::max_result_tokens(worker.models));
    let ScheduledRun {
        trigger, task, due, due_locally, typed_urls, payload, call, watched, ..
    } = run;
    // A run due before a backup's restore may have happened already, so its writes will ask first.
    mark_if_predates_restore(&mut session.journal, due);
    context.extend(payload.map(|payload| payload_as_data(session, payload, max_tokens)));
    if now.duration_since(due) > LATE_AFTER && !unattended.is_listening() {
        unattended.heading = t!("schedules.late", time = due_locally).into();
        context.push(fence::note(&format!("This run is late: it was due {due_locally}.")));
    }
    if let Some(Watched { cause, messages, .. }) = watched {
        context
            .extend([messages_as_data(session, messages, max_tokens).await, fence::note(&cause)]);
    }
    context.push(fence::note(instructions_for(&trigger)));
    context.extend(call.as_ref().map(ApprovedCall::note));
    let request = RequestMessage::task(owner, task, now, context.join("\n"));

    session.journal.record(Event::Triggered { request, unattended, typed_urls });
    if let Some(call) = call {
        session.journal.record(Event::ApprovedAhead(call));
    }
    Ok(())
}

fn instructions_for(trigger: &Trigger) -> &'static str {
    macro_rules! for_task { ($cause:literal) => { concat!($cause, " Your answer is posted in the chat without the task, so it has to stand by itself. Nobody is there to answer questions, so say what is missing instead.") }; }
    match trigger {
        Trigger::Once(_) | Trigger::Recurring(_) => for_task!(
            "A schedule of the person's is due, and its task follows. Do it now, and do not schedule it again; if it is a reminder, give the reminder, and mention only those whom it is for."
        ),
        Trigger::Webhook(_) => for_task!(
            "A webhook of the person's was called with the payload above, and its task follows. Do it now."
        ),
        Trigger::Watch(_) => for_task!(
            "The task of the person's watch follows. Do it now for what is shown above, and call stay_silent if that turns out to need nothing. You write in the first message's thread."
        ),
        Trigger::Question(_) => {
            "The person put the following question to this room, and not to you. Look the answer up. Give it only if a source settles it, briefly, and cite that source by its mark, link or id. Otherwise call stay_silent, so that a colleague answers: never guess, ask back, or say that you found nothing."
        }
    }
}

async fn messages_as_data(
    session: &mut ActiveSession<'_>,
    messages: Vec<PastMessage>,
    max_tokens: u64,
) -> String {
    let (own, zone) = (session.journal.session(), session.state().preferences.time_zone());
    let each = max_tokens / messages.len().max(4) as u64;
    // The run is in the first message's thread. Any others are at the top of the room.
    let place_of = |nth, id: &MessageId| {
        if nth == 0 { own.place.of_message(id) } else { own.place.top_level() }
    };
    let messages =
        messages.into_iter().enumerate().map(|(nth, it)| (place_of(nth, &it.id), it)).collect();
    let (text, read) = Lines::of(session.platforms, (own, &zone), messages, Label::Link, each)
        .await
        .into_prompt("watch");
    session.journal.record_all(read);
    text
}

fn payload_as_data(
    session: &mut ActiveSession<'_>,
    mut payload: String,
    max_tokens: u64,
) -> String {
    session.hooks.after_tool(&mut payload);
    session.journal.record_all(Event::addresses_read(AddressKey::all_in(&payload)));
    let ends = fence::data("webhook", &tokens::shorten(&payload, max_tokens));
    if tokens::in_text(&payload) <= max_tokens {
        return ends;
    }
    let path = long_text::save(&mut session.journal, payload);
    format!("{ends}\n{}", fence::note(&format!("All of that payload is in the file {path}")))
}
