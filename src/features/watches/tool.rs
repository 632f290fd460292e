//! `watch`: creates a watch in the room after its owner's click on a preview, and lists or cancels them.

use std::{
    num::{NonZeroU32, NonZeroU64},
    sync::Arc,
};

use async_trait::async_trait;
use jiff::Timestamp;
use rust_i18n::t;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamhand_protocol::RoomKind;

use super::preview::preview;
use crate::{
    domain::{
        Conversation, Limits, SHOWN_ARGUMENT, ScheduleId, Watch, WatchEvent, WatchLimits,
        canonical_emoji, random_code,
    },
    engine::{
        mentions,
        rooms::Names,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, WAIT_FOR_GO, drop_empty, typed,
        },
        workspace::store_failed,
    },
    features::schedules::{
        self, Schedule,
        storage::{self, ScheduleEdit},
    },
};

const RUNS_PER_HOUR: NonZeroU32 = NonZeroU32::new(10).unwrap();
const TOKENS_PER_DAY: NonZeroU64 = NonZeroU64::new(1_000_000).unwrap();

pub fn tool(limits: Arc<Limits>) -> Tool {
    let description = "Act by yourself whenever something happens in this channel: a bot posts an alert, \
        somebody writes about a topic or reacts with an emoji, or a question stays unanswered. Or list or cancel \
        watches. Each run answers in the message's thread or stays silent. It sees nothing of this conversation, \
        so `task` must say all that it needs, and what to ignore.";
    let properties =
        ToolProperties::internal(Offer::OnDemand, Agents::Attended).with_purpose(Purpose::Personal);
    Tool::built_in::<Arguments>(("watch", description), properties, WatchTool(limits))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Arguments {
    action: Operation,
    /// What to do each time, and whom to mention
    #[schemars(length(max = 2_000))]
    task: String,
    /// message: by a person. Only reaction sees inside threads
    on: Option<Occasion>,
    /// Only messages with exactly this text in them. It is no pattern, and does not match the sender
    #[schemars(length(max = 200))]
    contains: Option<String>,
    /// For reaction
    #[schemars(length(max = 100))]
    emoji: Option<String>,
    /// For unanswered: how long to wait
    #[schemars(range(max = 10_080))]
    minutes: Option<NonZeroU32>,
    /// All the tools that its runs may use. Default: those that read, and others after a click
    #[schemars(length(max = 30))]
    tools: Option<Vec<String>>,
    #[schemars(range(max = 60))]
    runs_per_hour: Option<NonZeroU32>,
    tokens_per_day: Option<NonZeroU64>,
    /// The watch to cancel
    id: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Operation {
    #[default]
    Create,
    List,
    Cancel,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Occasion {
    Message,
    BotMessage,
    Reaction,
    Unanswered,
}

impl Arguments {
    fn watch(&self) -> Result<Watch, String> {
        if self.task.trim().is_empty() {
            return Err("Say in `task` what is to be done.".into());
        }
        let on = match self.on.as_ref().ok_or("Say in `on` what starts it.")? {
            Occasion::Message => WatchEvent::Message,
            Occasion::BotMessage => WatchEvent::BotMessage,
            Occasion::Reaction => WatchEvent::Reaction {
                emoji: canonical_emoji(self.emoji.as_ref().ok_or("Give the `emoji`.")?),
            },
            Occasion::Unanswered => WatchEvent::Unanswered {
                minutes: self.minutes.ok_or("Give the `minutes` to wait.")?,
            },
        };
        let limits = WatchLimits {
            tools: self.tools.clone(),
            tokens_per_day: self.tokens_per_day.unwrap_or(TOKENS_PER_DAY),
        };
        Ok(Watch {
            on,
            contains: self.contains.clone(),
            runs_per_hour: self.runs_per_hour.unwrap_or(RUNS_PER_HOUR),
            limits,
        })
    }
}

struct WatchTool(Arc<Limits>);

impl WatchTool {
    /// The watch that the arguments describe, or why there can be none.
    async fn build(
        &self,
        mut arguments: Arguments,
        context: &ToolContext<'_>,
    ) -> Result<Schedule, String> {
        let ToolContext { session, conversation, tree, platforms, gate, .. } = *context;
        if !matches!(session.place.kind, RoomKind::Group | RoomKind::Shared) {
            return Err("A watch is set up in the channel that it watches, not in a DM or a private thread.".into());
        }
        if platforms.adapter(session.place.platform).is_none_or(|it| it.rooms().is_none()) {
            return Err("This platform shows you only the messages that mention you, so nothing can be watched here. A schedule or a webhook can start work instead.".into());
        }
        let watch = Some(arguments.watch()?);
        gate.check_tool_patterns(arguments.tools.iter().flatten())?;
        schedules::check_count(
            storage::count_schedules(tree.store, &tree.audience).await.map_err(store_failed)?,
            &self.0,
        )?;
        mentions::label_markdown(&Names::new(platforms, &session.place), &mut arguments.task).await;
        let (task, existing) = (
            arguments.task,
            storage::schedules_in(tree.store.on(), &session.place.room())
                .await
                .map_err(store_failed)?,
        );
        if let Some(old) = existing.iter().find(|old| (&old.task, &old.watch) == (&task, &watch)) {
            return Err(format!("The very same watch is there already, as {}.", old.id));
        }
        let named =
            mentions::typed_names(tree.store, session, conversation).await.map_err(store_failed)?;
        Ok(Schedule {
            id: ScheduleId::new(random_code(10)),
            owner: session.owner.clone(),
            place: session.place.top_level(),
            zone: conversation.preferences.time_zone(),
            typed_urls: schedules::typed_urls(&task, conversation),
            typed_names: named.keep_for(&task),
            watching_since: Some(Timestamp::now()),
            cron: None,
            call: None,
            due: None,
            task,
            watch,
        })
    }
}

#[async_trait]
impl ToolHandler for WatchTool {
    fn normalise(&self, arguments: &mut Value) {
        arguments.as_object_mut().into_iter().for_each(drop_empty);
    }

    fn needs_own_click(&self, arguments: &JsonObject) -> bool {
        arguments.get("action").is_none_or(|action| action == "create")
    }

    fn preview_effect(&self, _: &JsonObject, _: &Conversation) -> Option<String> {
        Some(t!("watches.card").into())
    }

    async fn prepare(
        &self,
        mut arguments: JsonObject,
        _: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        let schedule = self
            .build(Arguments::deserialize(&arguments).map_err(|error| error.to_string())?, context)
            .await?;
        let adapter = context.platforms.adapter(schedule.place.platform);
        let (watch, adapter) =
            schedule.watch.as_ref().zip(adapter).ok_or("Nothing can be watched here.")?;
        let mut past =
            preview(context.tree.store, adapter, (&schedule.place, &schedule.zone), watch)
                .await
                .map_err(store_failed)?;
        context.platforms.hooks.after_tool(&mut past);
        let rule = t!(
            "watches.rule",
            when = schedules::watch_in_words(watch),
            task = schedule.shown_task()
        );
        arguments.insert(
            SHOWN_ARGUMENT.into(),
            format!("{rule}\n{}\n\n{past}", schedules::limits_in_words(watch)).into(),
        );
        Ok(arguments.into())
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let (arguments, tree): (Arguments, _) = (typed(arguments)?, context.tree);
        match arguments.action {
            Operation::List => {
                let mut all = storage::schedules_in(tree.store.on(), &context.session.place.room())
                    .await
                    .map_err(store_failed)?;
                all.retain(|it| it.watch.is_some());
                Ok(if all.is_empty() {
                    ToolOutput::text("This room has no watches.")
                } else {
                    schedules::list(&all)
                })
            }
            _ if context.conversation.planning => Err(WAIT_FOR_GO.into()),
            Operation::Cancel => schedules::cancel(
                &arguments.id,
                &storage::schedules(tree.store, &tree.audience).await.map_err(store_failed)?,
            ),
            Operation::Create => {
                let schedule = self.build(arguments, context).await?;
                let text = format!(
                    "The watch is on, as {}. The person has read its details, so do not repeat them. `!schedules` pauses or cancels it.",
                    schedule.id
                );
                Ok(ToolOutput::text(text)
                    .with(Effect::Write(Box::new(ScheduleEdit::Add(schedule.into())))))
            }
        }
    }
}
