//! A session's dealings with its subagents: giving out tasks, passing on replies, reading reports.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Work;
use crate::{
    model::CallId,
    session::{Brief, Event, Heard, Input, Manner, Note, RunId, Stage, fence, random_code},
    store::{Spawn, Stopping},
    subagents::{Conclusion, Delegation, FanOutId, State, Subagent, Task},
    text::{one_line, tokens},
};

/// What became of a message that may be the reply to a subagent's question.
pub(super) enum Passed {
    Not,
    /// It is the value of the field that was asked for, and nothing else.
    Whole,
    /// The subagent has a copy. The note goes with the message, in the run that waits for that subagent.
    Copied {
        note: String,
        run: Option<RunId>,
    },
}

impl Work<'_> {
    pub(super) fn delegate(&mut self, call: &CallId, tasks: Vec<(String, Task)>) {
        let (fan_out, session) = (FanOutId::new(random_code(10)), self.journal.session());
        let run = self.ensure_run();
        let has_depth_left = session.lineage.len() + 1 < self.limits.subagent_depth.get() as usize;
        for ((agent, Task { goal, context, role, .. }), number) in tasks.into_iter().zip(1..) {
            let state = self.state();
            let link = Delegation {
                by: session.id,
                run: run.clone(),
                agent,
                orchestrates: has_depth_left
                    && role.is_some_and(|it| it.eq_ignore_ascii_case("orchestrator")),
                read_only: state.planning || self.gate.asker.read_only,
            };
            let brief = Input::Briefed(Box::new(Brief {
                with: self.journal.requester(),
                task: if context.trim().is_empty() {
                    goal.clone()
                } else {
                    format!("{goal}\n\nContext:\n{context}")
                },
                at: Timestamp::now(),
                heritage: state.heritage(),
            }));
            self.journal.spawn(Spawn { fan_out: fan_out.clone(), number, goal, link, brief });
        }
        self.journal.record(Event::Delegated { call: call.clone(), fan_out });
    }

    pub(super) async fn read_reports(&mut self, fan_out: &FanOutId) -> anyhow::Result<()> {
        // A stop or an earlier reading, if not yet stored, may have made these reports unwanted.
        self.journal.flush_news().await?;
        let ended = self.agent.store.uncollected(self.journal.session().id, fan_out).await?;
        let Some(first) = ended.first() else { return Ok(()) };
        let waited =
            self.state().calls.iter().find(|open| open.stage == Stage::Delegated(fan_out.clone()));
        let (call, made_in) =
            waited.map(|open| (open.call.id.clone(), open.made_in.clone())).unzip();
        self.enter_run(made_in.flatten().or(first.session.lineage.last().map(|it| it.run.clone())));
        let share = self.result_tokens() / ended.len() as u64;
        let reports: Vec<_> =
            ended.iter().map(|subagent| self.take_report(subagent, share)).collect();
        let reports = fence::data("delegate_task", &Value::from(reports).to_string());
        match call {
            Some(call) => self.finish_call(&call, reports, Vec::new(), false),
            None => {
                let heading = fence::note(
                    "Subagents that were started earlier have ended. Pass on what they report:",
                );
                self.journal.record(Event::Told { text: format!("{heading}\n{reports}") });
            }
        }
        Ok(())
    }

    fn take_report(&mut self, subagent: &Subagent, most_tokens: u64) -> Value {
        let Subagent { session, goal, state, report, .. } = subagent;
        self.journal.collect(session.id, report);
        let mut text =
            report.conclusion.clone().map(|Conclusion { text, .. }| text).unwrap_or_default();
        if tokens::in_text(&text) > most_tokens {
            let start = tokens::head(&text, most_tokens / 2).to_owned();
            text = format!("{start}… [read_file has all of it at {}]", self.save_result(text));
        }
        let (success, effort) = (*state == State::Done, report.effort);
        json!({
            "goal": one_line(goal, 300),
            "success": success,
            (if success { "answer" } else { "error" }): text,
            "steps": effort.steps,
            "tool_calls": effort.calls,
            "tokens": effort.tokens,
            "seconds": effort.worked_ms.div_ceil(1000),
        })
    }

    pub(super) fn stop_subagents(&mut self) {
        self.journal.stop_subagents(Stopping::All);
        for open in self.state().calls.clone() {
            if matches!(open.stage, Stage::Delegated(_)) {
                self.refuse(
                    &open.call.id,
                    "The subagents were stopped. Part of their work may have been done.",
                );
            }
        }
    }

    /// People write to the thread, and so to the parent, whichever of its subagents asked.
    pub(super) async fn pass_on_reply(&mut self, heard: &Heard) -> anyhow::Result<Passed> {
        let (session, state) = (self.journal.session(), self.state());
        let asks_itself = state.calls.iter().any(|open| open.asking.is_some());
        if self.role().is_some()
            || asks_itself
            || heard.manner != Manner::Plain
            || heard.text.is_empty()
        {
            return Ok(Passed::Not);
        }
        let Some((subagent, question)) = self.agent.store.question_below(session).await? else {
            return Ok(Passed::Not);
        };
        let Some((inquiry, field)) = question.inquiry() else { return Ok(Passed::Not) };
        let copy = Heard {
            message: None,
            in_thread: false,
            files: Vec::new(),
            quote: None,
            ..heard.clone()
        };
        let run = subagent.lineage.first().map(|link| link.run.clone());
        self.journal.pass_on(subagent, Input::Heard(copy.into()));
        if heard.files.is_empty()
            && field.is_some_and(|at| inquiry.value_in(at, &heard.text).is_some())
        {
            return Ok(Passed::Whole);
        }
        let word = "A subagent had asked the person the question below, and has been given their next message. \
            If that message only answers it, say in a few words that you passed it on, and do nothing else.";
        let note = format!("{}\n{}", fence::note(word), fence::data("subagent", &inquiry.question));
        Ok(Passed::Copied { note, run })
    }

    pub(super) fn carry_on(&mut self) {
        self.ensure_run();
        self.note(Note::GoOn, "The person asks you to go on from where you stopped.");
    }
}
