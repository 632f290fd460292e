//! `!new`, `!stop`, `!compact` and the Stop button. Each queues an input for the session's worker.
//! An admin who stops somebody else's run is recorded in the audit log.
//! With the `compact_conversation` tool, the model asks for a summary itself.

use async_trait::async_trait;
use rust_i18n::t;
use schemars::JsonSchema;
use serde::Deserialize;
use teamhand_text::clip;

use crate::{
    domain::{ButtonValue, Event, Input, RequestMode, RunId, SessionId, ThreadPosition},
    engine::{
        commands::{
            Action, ActionResult, Command, CommandContext, Invocation, Response, SlashArgument,
        },
        feature::Feature,
        tools::{Agents, Effect, Offer, Purpose, Tool, ToolOutput, ToolProperties},
    },
    store::{AuditAction, audit, inbox},
};

pub struct ConversationFeature;

impl Feature for ConversationFeature {
    fn tools(&self) -> Vec<Tool> {
        let description = "Replace the earlier part of this conversation with a summary, to free room \
            in the context. `focus` says what the summary must keep in detail.";
        let properties = ToolProperties::internal(Offer::OnDemand, Agents::IfListed)
            .with_purpose(Purpose::Control);
        vec![Tool::from_fn(
            ("compact_conversation", description),
            properties,
            |Arguments { focus }, _| {
                let event = Event::CompactionWanted { focus: clip(&focus, 500).into() };
                let output =
                    ToolOutput::text("Any earlier turns are summarised before your next step.");
                Ok(output.with(Effect::Record(event.into())))
            },
        )]
    }

    fn commands(&self) -> Vec<Command> {
        let stop = |_: &Invocation<'_>| Response::Queue(vec![Input::Stop]);
        let compact = |typed: &Invocation<'_>| {
            Response::Queue(vec![Input::Compact { focus: clip(typed.arguments, 500).into() }])
        };
        vec![
            Command::new("new", start_afresh).in_help().with_slash(SlashArgument::None),
            Command::new("stop", stop).in_help().with_slash(SlashArgument::None),
            Command::new("compact", compact).in_help().with_slash(SlashArgument::Optional),
        ]
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (ButtonValue::Stop { session, run }, None) = (value, form) else { return None };
        Some(Box::new(StopRun(*session, run.clone())))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(default)]
    focus: String,
}

/// `!new`. Any words after it are the first message of the new conversation.
fn start_afresh(typed: &Invocation<'_>) -> Response {
    let since = typed.message_id().map(|message| ThreadPosition { message, at: typed.at });
    let mut inputs = vec![Input::New { by: typed.by.clone(), since }];
    inputs.extend(
        (!typed.arguments.is_empty()).then(|| typed.request(typed.arguments, RequestMode::Plain)),
    );
    Response::Queue(inputs)
}

/// The Stop button of a run, which its owner and the admins may press.
struct StopRun(SessionId, RunId);

#[async_trait]
impl Action for StopRun {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let (CommandContext { tx, by, is_admin, .. }, Self(session, run)) = (context, *self);
        let Some(session) = inbox::lock_if_running(tx, session, &run).await? else {
            return Ok(ActionResult::Notice(t!("click.run_over").into()));
        };
        if session.owner != by.id {
            if !is_admin {
                return Ok(ActionResult::Notice(t!("click.not_your_run").into()));
            }
            let (by, whose) = (Some(&by.id), Some(&session.owner));
            let action = AuditAction { act: "run_stopped", by, on: "runs", whose, run: Some(&run) };
            audit::audit_action(tx, action).await?;
        }
        inbox::enqueue_once(tx, &session, &format!("stop/{run}"), &Input::Stop).await?;
        Ok(ActionResult::None)
    }
}
