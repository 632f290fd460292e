//! Ends a run with an answer, at a limit or with a model error. The outcome is recorded in the
//! journal, and posted to the chat or, for a subagent, reported to its parent. It also posts and
//! removes the Continue, Go and Try again buttons, and audits a stop for a spent budget.

use rust_i18n::t;
use teamhand_llm::{ConfiguredModel, ErrorClass, FinishReason, ModelError};
use teamhand_protocol::{Card, Content, Mention, PersonId, Platform};
use teamhand_text::{clip, one_line};

use super::{feature_states::FeatureStates, guards, reminder, subagent};
use crate::{
    domain::{
        Budget, Conversation, Event, Halt, Note, RunOutcome, Session, SubagentState, TodoStatus,
        label,
    },
    engine::{
        approvals::Question,
        hooks::Hooks,
        mentions::{self, LiveMentions},
        rooms::Names,
        session::{ActiveSession, Journal, end_run},
    },
    store::AuditKind,
};

/// How many Try again buttons one conversation may have open.
const MAX_RETRY_BUTTONS: usize = 10;

/// Ends the run with an answer, unless a hook sends that back to the model. It writes nothing to the
/// store while it waits, so a reply and its answer are stored together.
pub async fn answer(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    mut text: String,
    ending: FinishReason,
) {
    if ending == FinishReason::Finished
        && let Some(doubt) = session.hooks.after_run(session.state(), &text)
        && may_send_back(session, Note::Verify)
    {
        session.discard_draft();
        let note =
            format!("The person has not seen that answer. {doubt} Then give your whole answer.");
        return session.journal.note(Note::Verify, &note);
    }
    // A short final answer tends to point at the longer text before it.
    if let Some(unsent) = unsent_text(session.state()).filter(|it| it.len() > 2 * text.len()) {
        text = format!("{unsent}\n\n{text}");
    }
    if ending == FinishReason::Length {
        text.truncate(Mention::trim_unfinished(&text).len());
    }
    if features.withhold_answer(session, &text).await {
        return end_run(session, RunOutcome::Silent);
    }
    text = finished(session, features, text);
    if ending == FinishReason::Length {
        text.extend(["\n\n", &t!("session.cut_short")]);
    }
    match session.journal.is_subagent() {
        false => Box::pin(post_with_mentions(session, features, text)).await,
        true if session.state().calls.is_empty() => {
            subagent::conclude(&mut session.journal, SubagentState::Done, text)
        }
        // It will answer again when the calls that it waits for have ended.
        true => {}
    }
    if session.state().planning {
        invite(&mut session.journal, Question::Go);
    }
    end_run(session, RunOutcome::Answered);
}

/// Gives the answer its final form. A terminal shows every address whole anyway.
fn finished(session: &ActiveSession<'_>, features: &FeatureStates, text: String) -> String {
    let text = features.finish_answer(session, text);
    match session.is_in_terminal() {
        true => text,
        false => session.gate.unlink_made_up(&text, session.state()).into_owned(),
    }
}

async fn post_with_mentions(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    mut text: String,
) {
    let Session { owner, place, .. } = session.journal.session();
    mentions::label_markdown(&Names::new(session.platforms, place).read_by(owner), &mut text).await;
    let mut live = LiveMentions::of(&text, &session.journal, session.presenter.adapter).await;
    reminder::before_answer(session, &mut text, &mut live).await;
    post_answer(session, features, text, live.ids());
    live.report_missed(&mut session.journal);
}

fn post_answer(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    text: String,
    live: Vec<PersonId>,
) {
    session.presenter.post_answer(&mut session.journal, text.clone(), live);
    features.after_answer(session, &text);
}

/// Whether an answer may go back to the model: not twice, nor without budget to write it again.
pub fn may_send_back(session: &ActiveSession<'_>, note: Note) -> bool {
    let run = session.state().run.as_ref().filter(|run| !run.was_told(note));
    run.is_some_and(|run| guards::exceeded_limit(run, &session.limits).is_none())
}

/// Ends a run that hit a limit or cannot go on, with a report and a Continue button.
pub fn halt(session: &mut ActiveSession<'_>, features: &FeatureStates, halt: Halt) {
    tracing::warn!(?halt, "a guard stopped a run");
    let report = halt_report(session, halt);
    if session.journal.is_subagent() {
        subagent::conclude(&mut session.journal, SubagentState::Failed, report.join("\n"));
    } else {
        reminder::before_failure(&mut session.journal);
        post_unsent(session, features);
        invite(&mut session.journal, Question::Continue { report });
    }
    end_run(session, RunOutcome::Halted(halt));
}

/// Why the run was stopped, what it did, and what is left.
fn halt_report(session: &ActiveSession<'_>, halt: Halt) -> Vec<String> {
    let (conversation, limits) = (session.state(), &session.limits);
    let why = match halt {
        Halt::Steps => t!("halt.steps", limit = limits.steps_per_run),
        Halt::Rounds => t!("halt.rounds"),
        Halt::Tokens => t!("halt.tokens", limit = limits.tokens_per_run),
        Halt::Cost => t!("halt.cost", limit = limits.dollars_per_run),
        Halt::Budget(budget) => session.journal.budgets().spent_notice(budget).into(),
        Halt::Time => t!("halt.time", limit = limits.seconds_per_run),
        Halt::SameCall => t!("halt.same_call"),
        Halt::BackAndForth => t!("halt.back_and_forth"),
        Halt::SameError => t!("halt.same_error"),
        Halt::EmptyReplies => t!("halt.empty_replies"),
        Halt::WorkersLost => t!("halt.workers_lost"),
        Halt::Undefined => t!("halt.undefined"),
    };
    let run = conversation.run.as_ref();
    let todos = conversation.plan.todos.iter().filter(|_| run.is_some_and(|run| run.follows_plan));
    let completed = todos.clone().filter(|todo| todo.status == TodoStatus::Completed);
    let calls = run
        .into_iter()
        .flat_map(|run| &run.done)
        .filter(|(tool, _)| !session.gate.keeps_plan(tool));
    let calls = calls.map(|(tool, count)| format!("{} × {count}", session.gate.title_of(tool)));
    let done = completed.map(|todo| todo.content.clone()).chain(calls).collect();
    let left = todos.filter(|it| it.status.is_open()).map(|it| it.content.clone()).collect();

    let list = |items: Vec<String>, key, if_empty| match items.is_empty() {
        true => t!(if_empty),
        false => t!(key, list = items.join("; ")),
    };
    let done = list(done, "halt.done", "halt.nothing_done");
    let left = list(left, "halt.left", "halt.answer_left");
    [why, done, left].iter().map(|row| clip(row, Card::MAX_ROW_CHARS).into_owned()).collect()
}

/// Ends the run because a budget is spent. Work that was begun gets a report and Continue, and a
/// request that was not gets only the reason.
pub fn stop_for_budget(session: &mut ActiveSession<'_>, features: &FeatureStates, budget: Budget) {
    let journal = &mut session.journal;
    let name = format!("{}_budget", label(budget));
    journal.audit(AuditKind::Named("budget_stop"), &name, "limits".into());
    if journal.is_subagent() || journal.state().run.as_ref().is_some_and(|run| run.steps > 0) {
        return halt(session, features, Halt::Budget(budget));
    }
    reminder::before_failure(journal);
    journal.say(Content::Failure(journal.budgets().spent_notice(budget)));
    end_run(session, RunOutcome::Halted(Halt::Budget(budget)));
}

/// Ends the run because no model answered.
pub fn fail(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    model: &ConfiguredModel,
    error: &ModelError,
) {
    let key = match error.class {
        ErrorClass::RateLimit => "model.rate_limit",
        ErrorClass::Overloaded => "model.overloaded",
        ErrorClass::Unreachable => "model.unreachable",
        ErrorClass::Interrupted => "model.interrupted",
        ErrorClass::Overflow => "model.overflow",
        ErrorClass::Auth => "model.auth",
        ErrorClass::Billing => "model.billing",
        ErrorClass::ModelMissing => "model.missing",
        ErrorClass::ContentFilter => "model.filtered",
        ErrorClass::BadRequest => "model.bad_request",
    };
    if error.class == ErrorClass::ContentFilter {
        session.journal.record(Event::InputRemoved);
    }
    let host = model.endpoint.base_url.origin().ascii_serialization();
    let notice =
        with_detail(session.hooks, &t!(key, name = model.endpoint.name, host = host), error);
    if session.journal.is_subagent() {
        subagent::conclude(&mut session.journal, SubagentState::Failed, notice);
    } else {
        reminder::before_failure(&mut session.journal);
        post_unsent(session, features);
        // Filtered input is removed, and a terminal's `ask` ends here, so neither gets a retry.
        match error.class == ErrorClass::ContentFilter || session.is_in_terminal() {
            true => session.journal.say(Content::Failure(notice)),
            false => offer_retry(&mut session.journal, notice),
        }
    }
    end_run(session, RunOutcome::Failed);
}

/// Adds the provider's error text to a notice.
pub fn with_detail(hooks: &Hooks, notice: &str, error: &ModelError) -> String {
    let detail = one_line(&hooks.filter(&error.detail), 300).replace('`', "'");
    format!("{notice} (`{detail}`)")
}

fn unsent_text(state: &Conversation) -> Option<&String> {
    state.run.as_ref().map(|run| &run.unsent).filter(|text| !text.is_empty())
}

/// Posts an answer that was held back, which is better than none. It is unchecked, so it notifies nobody.
fn post_unsent(session: &mut ActiveSession<'_>, features: &FeatureStates) {
    if let Some(text) = unsent_text(session.state()).filter(|_| !session.gate.caller.is_listening())
    {
        let text = finished(session, features, text.clone());
        post_answer(session, features, text, Vec::new());
    }
}

/// Turns the draft of an interrupted reply into a message, in the console. There the person stops
/// a reply while they read it, and wants to keep what they have.
pub fn keep_streamed_text(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    written: &str,
) {
    let text = Mention::trim_unfinished(written).trim();
    let is_in_console = session.journal.session().place.platform == Platform::Web;
    if is_in_console && session.state().draft_slot.is_some() && !text.is_empty() {
        let text = features.finish_answer(session, format!("{text} …"));
        session.presenter.post_answer(&mut session.journal, text, Vec::new());
    }
}

fn offer_retry(journal: &mut Journal<'_>, notice: String) {
    withdraw_retries_beyond(journal, MAX_RETRY_BUTTONS - 1);
    let approval = journal.ask_owner(Question::TryAgain { notice });
    journal.record(Event::RetryOffered { approval });
}

/// Removes the oldest Try again buttons, until no more than `kept` are left.
pub fn withdraw_retries_beyond(journal: &mut Journal<'_>, kept: usize) {
    while journal.state().failed.len() > kept {
        journal.withdraw(journal.state().failed[0].approval.clone());
    }
}

/// Posts a Continue or Go button in place of any earlier one.
fn invite(journal: &mut Journal<'_>, question: Question) {
    journal.withdraw_invitation();
    let approval = journal.ask_owner(question);
    journal.record(Event::StartButtonPosted { approval });
}
