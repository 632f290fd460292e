//! What is different for a run that a schedule or a webhook starts: its owner's access is checked
//! afresh, its task is nobody's own words, and its end is reported.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rust_i18n::t;
use teamhand_protocol::{
    Adapter, Card, Content, Destination, Person, Place, Progress, RoomKind, Row, SendError, Span,
};
use tokio::time::timeout;

use super::{Agent, Work, prompt, waiting::OnShutdown};
use crate::{
    model::Message,
    schedules::{Firing, FiringEnd, Relay, Retries, Trigger, Unattended},
    session::{Event, Halt, Outcome, Said, Session, fence, random_code},
    store::{Afterwards, Change, InboxId, Inputs, Lease, Outgoing},
    text::{explain, inline_code, one_line, tokens},
};

const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a firing waits, at least, when the directory has failed or the provider's queue is long.
const RETRY_DELAY: Duration = Duration::from_secs(2);
const LATE_AFTER: SignedDuration = SignedDuration::from_mins(2);
const TOKENS_RELAYED: u64 = 1_000;

/// Whether a firing may start, by its owner's access of this moment.
enum Admission {
    Admitted(Person, RoomKind),
    Refused(String),
    /// The directory is rate-limited or down, and should be asked again after this long.
    Unknown(Duration),
}

impl Agent {
    /// Gives the lease of a new firing back if it cannot start yet, so that it waits as a row and
    /// holds no slot. Returns whether it did.
    pub async fn postpone_firing(
        &self,
        lease: &Lease,
        adapter: &dyn Adapter,
        retries: &Retries,
    ) -> anyhow::Result<bool> {
        let session = &lease.session;
        let admission = match self.providers.is_backed_up(&self.models.first().endpoint) {
            true => Admission::Unknown(RETRY_DELAY),
            false => self.admit_firing(adapter, session).await,
        };
        let Admission::Unknown(delay) = admission else { return Ok(false) };

        let Inputs { batch: inputs, newest, last_stop, .. } = self.store.inputs(session.id).await?;
        let mut change = Change::default();
        let afterwards = if last_stop > InboxId::default() {
            let stopped = Content::Notice(t!("session.stopped").into());
            change.mail.push(Outgoing::new(Destination::Place(session.place.clone()), stopped));
            change.taken = inputs.iter().map(|(id, _)| *id).collect();
            change.firing_end = Some(FiringEnd::Stopped);
            Afterwards::Rest
        } else {
            change.seen = newest;
            Afterwards::Wait(retries.delay(adapter.route(), delay))
        };
        self.store.commit_patiently(lease, None, &change, afterwards).await.map(|_| true)
    }

    async fn admit_firing(&self, adapter: &dyn Adapter, session: &Session) -> Admission {
        let Session { owner, place, .. } = session;
        let look_ups = async {
            let profile = adapter.profile_in_background(owner).await?;
            Ok::<_, SendError>((profile, adapter.survey(&owner.user, place).await?))
        };
        let (profile, kind) = match timeout(DIRECTORY_TIMEOUT, look_ups).await {
            Ok(Ok(found)) => found,
            Ok(Err(SendError::Throttled(delay))) => return Admission::Unknown(delay),
            Ok(Err(SendError::Permanent(failure))) => return Admission::Refused(explain(&failure)),
            Ok(Err(SendError::Passing(cause))) => {
                tracing::debug!("a firing waits for the platform's directory: {cause}");
                return Admission::Unknown(RETRY_DELAY);
            }
            Err(_) => return Admission::Unknown(RETRY_DELAY),
        };
        let place = Place { kind: kind.unwrap_or(place.kind), ..place.clone() };
        match (self.access.admit(&profile, &place), kind) {
            (Err(refusal), _) => Admission::Refused(refusal.notice()),
            (Ok(()), None) => Admission::Refused(t!("schedules.left_room").into()),
            (Ok(()), Some(kind)) => Admission::Admitted(profile.person, kind),
        }
    }
}

impl Work<'_> {
    /// None if the next worker should do it: the process is shutting down, or the answers that
    /// `postpone_firing` got have just left the adapter's cache.
    pub(super) async fn take_firing(&mut self, mut firing: Firing) -> anyhow::Result<Option<()>> {
        self.show(Progress::Resting);
        self.agent.hooks.iter().for_each(|hook| hook.before_run(&mut firing.task));
        let admission = self.agent.admit_firing(self.adapter, self.journal.session());
        match self.wait(admission, OnShutdown::Drop).await? {
            Some(Admission::Admitted(owner, kind)) => {
                self.begin_firing(firing, owner, kind).await?
            }
            Some(Admission::Refused(why)) => self.refuse_firing(&firing, &why),
            Some(Admission::Unknown(_)) => return Ok(None),
            None if self.signals.closing.is_cancelled() => return Ok(None),
            None => self.journal.end_firing(FiringEnd::Stopped),
        }
        Ok(Some(()))
    }

    fn refuse_firing(&mut self, firing: &Firing, why: &str) {
        let (session, name) = (self.journal.session(), firing.trigger.name());
        tracing::warn!(trigger = name, "a schedule or webhook was refused: {why}");
        let notice = t!("schedules.refused", what = title(firing), why = why);
        let to = Destination::private(&session.owner, &session.place);
        // A webhook does not pause, and may be called all day.
        let once = format!("unfired/{}/{name}/{}", session.owner, Timestamp::now().strftime("%F"));
        self.journal.post(Outgoing::new(to, Content::Failure(notice.into())).once(once));
        self.journal.end_firing(FiringEnd::Failed);
    }

    async fn begin_firing(
        &mut self,
        firing: Firing,
        owner: Person,
        kind: RoomKind,
    ) -> anyhow::Result<()> {
        self.refresh_own_skills().await?;
        self.refresh_memory().await?;
        let recalled = self.recall(&firing.task).await?;
        let (mut asker, now) = (self.gate.asker.clone(), Timestamp::now());
        asker.place.kind = kind;
        self.readable = self.agent.readable(self.adapter, &self.audience, kind).await;
        let introduction = prompt::introduction(&owner, &asker);
        let (id, with) = (random_code(16), owner.clone());
        self.journal.record(Event::Opened { id, with, introduction, since: None });
        self.ensure_run();

        let mut heading = title(&firing);
        let mut context = self.news_of_memory(&recalled);
        context.extend(self.news_of_skills());
        let Firing { trigger, task, due, due_locally, typed_urls, payload } = firing;
        self.note_age_of_request(due);
        if let Some(payload) = payload {
            context.push(self.payload_as_data(payload));
        }
        if now.duration_since(due) > LATE_AFTER {
            heading = format!("{heading} {}", t!("schedules.late", time = due_locally));
            context.push(fence::note(&format!("This run is late: it was due {due_locally}.")));
        }
        let cause = match trigger {
            Trigger::Webhook(_) => "A webhook of the person's was called with the payload above",
            Trigger::Once(_) | Trigger::Recurring(_) => "A schedule of the person's is due",
        };
        context.push(fence::note(&format!(
            "{cause}, and its task follows. Do it now, and do not schedule it again; if it is a \
             reminder, give the reminder. Your answer is posted in the chat. Nobody is there to \
             answer questions, so say what is missing instead."
        )));
        // An answer notifies nobody in a room, and a reminder has to.
        if matches!(trigger, Trigger::Once(_)) && kind != RoomKind::Direct {
            let row = Row::Text(vec![Span::Person(owner.clone())]);
            let title = t!("schedules.is_due").into();
            self.journal.say(Content::Card(Card { title, rows: vec![row], buttons: Vec::new() }));
        }
        let said = Said::task(owner, task, now, context.join("\n"));
        let unattended = Unattended { trigger, heading };
        self.journal.record(Event::Fired { said, unattended, typed_urls });
        Ok(())
    }

    fn payload_as_data(&mut self, mut payload: String) -> String {
        self.agent.hooks.iter().for_each(|hook| hook.after_tool(&mut payload));
        let ends = fence::data("webhook", &tokens::shorten(&payload, self.result_tokens()));
        if tokens::in_text(&payload) <= self.result_tokens() {
            return ends;
        }
        let word = format!("read_file has all of that payload at {}", self.save_result(payload));
        format!("{ends}\n{}", fence::note(&word))
    }

    /// Does nothing for a run that a person started, or for a subagent's.
    pub(super) fn report_firing(&mut self, outcome: Outcome) {
        let state = self.state();
        let (Some(_), None) = (&state.unattended, self.role()) else { return };
        let end = match (outcome, state.messages.last()) {
            (Outcome::Answered, Some(Message::Assistant(answer))) => {
                let task = one_line(&state.opening_request, 300);
                let answer = tokens::shorten(&answer.text, TOKENS_RELAYED);
                let text = format!("Task: {task}\nAnswer: {answer}");
                FiringEnd::Answered(Relay { to: self.journal.requester(), text })
            }
            // A budget resets by itself, so it must not get the schedule paused.
            (Outcome::Stopped | Outcome::Halted(Halt::Budget(_)), _) => FiringEnd::Stopped,
            (Outcome::Answered | Outcome::Halted(_) | Outcome::Failed, _) => FiringEnd::Failed,
        };
        self.journal.end_firing(end);
    }

    /// The model sees it with the person's next message, so work in hand is not disturbed.
    pub(super) fn take_relay(&mut self, Relay { to, text }: Relay) {
        if self.state().with.is_none() {
            self.open_conversation(to, None);
        }
        self.journal.record(Event::Relayed { text });
    }
}

/// As Markdown. A webhook's prompt is the operator's, and stays out of the chat.
fn title(Firing { trigger, task, .. }: &Firing) -> String {
    let name = format!("**{}** {}", trigger.noun(), inline_code(trigger.name()));
    match trigger {
        Trigger::Webhook(_) => name,
        Trigger::Once(_) | Trigger::Recurring(_) => {
            format!("{name}: {}", inline_code(&one_line(task, 100)))
        }
    }
}
