//! `schedule`: stores, lists and deletes one-off and recurring tasks, and posts a notice of each
//! change in the chat.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use jiff::{Timestamp, tz::TimeZone};
use rust_i18n::t;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamhand_protocol::{Mention, Mentioned, Place, Platform, RoomKind};

use super::{
    Schedule,
    cron::Recurrence,
    moment::{NO_ZONE, moment},
    storage::{self, ScheduleEdit},
    words::in_words,
};
use crate::{
    domain::{
        ApprovedCall, Conversation, Limits, Reminded, SHOWN_ARGUMENT, ScheduleId, TypedNames,
        fence, random_code,
    },
    engine::{
        mentions,
        rooms::Names,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, WAIT_FOR_GO, typed,
        },
        workspace::store_failed,
    },
    text::{code_block, local_time, urls},
};

const MAX_TASK_CHARS: usize = 2_000;

pub fn tool(limits: &Arc<Limits>) -> Tool {
    let description = "Set a reminder or run a task later, once or recurring, or list or cancel \
        schedules. The result is posted in this chat. The run sees nothing of this conversation, so \
        `task` must say all that it needs. To create one, give either `at` or `cron`.";
    let mut properties =
        ToolProperties::internal(Offer::OnDemand, Agents::MainOnly).with_purpose(Purpose::Personal);
    properties.asks = true;
    let handler = Scheduler(limits.clone());
    // A schedule is stored with the call's result, so a retry after a crash makes no duplicate.
    Tool::built_in::<Arguments>(("schedule", description), properties, handler)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Arguments {
    action: Operation,
    /// What to do then. Mention any colleague whom it is for
    #[schemars(length(max = MAX_TASK_CHARS))]
    task: String,
    /// Once: a local time (2027-03-01 15:00, tomorrow 9:00) or a delay (in 20 minutes)
    at: Option<String>,
    /// Recurring: five fields in local time, such as 0 9 * * 1-5
    cron: Option<String>,
    /// An IANA name, only if the person gave one. Default: their setting
    time_zone: Option<String>,
    /// The schedule to cancel
    id: String,
    /// A tell or ask_people call that each run may make once, approved now
    call: Option<ApprovedCall>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Operation {
    #[default]
    Create,
    List,
    Cancel,
}

struct Scheduler(Arc<Limits>);

/// When a new schedule would fire.
struct Times {
    zone: TimeZone,
    first: Timestamp,
    /// Its recurrence in words, and up to three firing times in the person's own time zone.
    shown: String,
}

#[async_trait]
impl ToolHandler for Scheduler {
    /// Drops empty arguments, since some models fill in every one.
    fn normalise(&self, arguments: &mut Value) {
        if let Some(arguments) = arguments.as_object_mut() {
            arguments.retain(|name, it| {
                let is_filled = |it: &Value| {
                    !it.is_null() && it.as_str().is_none_or(|it| !it.trim().is_empty())
                };
                is_filled(it) && (name != "call" || is_filled(&it["tool"]))
            });
        }
    }

    /// Only a recurring schedule needs approval. A call that cannot work is not worth a click: it
    /// runs, and the model reads why it failed.
    fn is_harmless(&self, arguments: &JsonObject, conversation: &Conversation) -> bool {
        !arguments.contains_key("cron") || self.preview_effect(arguments, conversation).is_none()
    }

    fn outlasts_run(&self, arguments: &JsonObject) -> bool {
        arguments.get("action").is_none_or(|action| action != "list")
    }

    fn preview_effect(
        &self,
        arguments: &JsonObject,
        conversation: &Conversation,
    ) -> Option<String> {
        let arguments: Arguments = typed(arguments.clone()).ok()?;
        let times = self.times(&arguments, conversation).ok();
        let times = times.filter(|_| arguments.action == Operation::Create)?;
        Some(times.shown)
    }

    fn previewed_arguments(&self) -> &'static [&'static str] {
        &["action", "at", "cron", "time_zone"]
    }

    fn needs_own_click(&self, arguments: &JsonObject) -> bool {
        arguments.contains_key("call")
    }

    /// Prepares the call that the schedule carries, so that one click covers both.
    async fn prepare(
        &self,
        mut arguments: JsonObject,
        _: Option<JsonObject>,
        context: &ToolContext<'_>,
    ) -> Result<Value, String> {
        let parsed = Arguments::deserialize(&arguments).map_err(|error| error.to_string())?;
        let Times { zone, .. } = self.times(&parsed, context.conversation)?;
        let (call, shown) =
            context.gate.prepare_for_later(parsed.call.ok_or("Give `call`.")?, context).await?;
        let when = parsed.cron.map(|cron| in_words(&cron, &zone)).or(parsed.at).unwrap_or_default();
        let shown = t!("schedules.with_call", task = parsed.task, when = when, call = shown);
        arguments.extend([("call".into(), json!(call)), (SHOWN_ARGUMENT.into(), json!(shown))]);
        Ok(arguments.into())
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let (mut arguments, tree): (Arguments, _) = (typed(arguments)?, context.tree);
        let visible = storage::schedules(tree.store, &tree.audience).await.map_err(store_failed)?;
        match arguments.action {
            Operation::List => Ok(list(&visible)),
            _ if context.conversation.planning => Err(WAIT_FOR_GO.into()),
            Operation::Cancel => cancel(&arguments.id, &visible),
            Operation::Create => {
                let count = storage::count_schedules(tree.store, &tree.audience).await;
                let count = count.map_err(store_failed)?;
                let ToolContext { session, conversation, platforms, .. } = *context;
                let names = Names::new(platforms, &session.place);
                mentions::label_markdown(&names, &mut arguments.task).await;
                let named = mentions::typed_names(tree.store, session, conversation).await;
                let made = self.create(
                    arguments,
                    named.map_err(store_failed)?,
                    (&visible, count),
                    context,
                );
                made.map_err(|why| format!("Nothing was scheduled. {why}").into())
            }
        }
    }
}

impl Scheduler {
    fn times(&self, arguments: &Arguments, conversation: &Conversation) -> Result<Times, String> {
        if arguments.task.trim().is_empty() {
            return Err("Say in `task` what is to be done.".into());
        }
        let (now, own) = (Timestamp::now(), conversation.preferences.chosen_time_zone());
        let named = arguments.time_zone.as_deref().map(|name| {
            let zone = TimeZone::get(name.trim()).ok().filter(|zone| zone.iana_name().is_some());
            zone.ok_or("`time_zone` takes an IANA name, such as Asia/Shanghai.")
        });
        let zone = named.transpose()?.or(own.clone());
        let times = match (&arguments.at, &arguments.cron) {
            (Some(at), None) => vec![moment(at, now, zone.as_ref())?],
            (None, Some(cron)) => {
                let (cron, min_gap) = (Recurrence::parse(cron)?, self.0.minutes_between_firings);
                if cron.shortest_gap().is_some_and(|gap| gap < i64::from(min_gap.get())) {
                    return Err(format!("Its times must be at least {min_gap} minutes apart."));
                }
                cron.times_after(now, zone.as_ref().ok_or(NO_ZONE)?).take(3).collect()
            }
            _ => return Err("Give exactly one of `at` and `cron`.".into()),
        };
        let zone = zone.unwrap_or(TimeZone::UTC);
        let first = *times.first().ok_or("That `cron` names no day that exists.")?;
        let own = own.as_ref().unwrap_or(&zone);
        let times = times.iter().map(|time| local_time(*time, own)).join("; ");
        let shown = match &arguments.cron {
            Some(cron) => {
                t!("schedules.recurs", words = in_words(cron, &zone), times = times).into()
            }
            None => t!("schedules.next", times = times).into(),
        };
        Ok(Times { zone, first, shown })
    }

    fn create(
        &self,
        arguments: Arguments,
        mut named: TypedNames,
        (visible, count): (&[Schedule], usize),
        ToolContext { conversation, gate, granted_by, .. }: &ToolContext<'_>,
    ) -> Result<ToolOutput, String> {
        let Times { zone, first, shown } = self.times(&arguments, conversation)?;
        let Arguments { task, cron, call, .. } = arguments;
        if call.is_some() {
            // The call reaches the colleagues, so the run's answer is for its owner.
            named.reminded = Reminded::Writer;
        }
        let here = &gate.caller.place;
        let new = Schedule {
            id: ScheduleId::new(random_code(10)),
            owner: gate.caller.person.clone(),
            place: result_place(here, cron.is_some()),
            typed_urls: typed_urls(&task, conversation),
            typed_names: named.keep_for(&task),
            call,
            due: Some(first),
            watch: None,
            watching_since: None,
            task,
            cron,
            zone,
        };
        let is_same = |old: &&Schedule| {
            (&old.task, &old.cron, old.due, &old.place, &old.call)
                == (&new.task, &new.cron, new.due, &new.place, &new.call)
        };
        if let Some(old) = visible.iter().find(is_same) {
            return Err(format!("The very same is already scheduled, as {}.", old.id));
        }
        check_count(count, &self.0)?;
        let id = &new.id;
        let mut notice = Vec::new();
        // A person who has approved it has just read the same on its card.
        if !granted_by.contains(&new.owner) {
            notice.extend([
                t!("schedules.made"),
                code_block(&new.shown_task()).into(),
                shown.as_str().into(),
            ]);
        }
        if here.platform == Platform::Terminal {
            notice.push(t!("schedules.in_terminal"));
        } else if new.place != *here && !notice.is_empty() {
            notice.push(t!("schedules.outside_thread"));
        }
        let mut result = format!(
            "Scheduled as {id}. The person has been shown the task and this, so do not repeat them: {shown}."
        );
        if new.place != *here && notice.is_empty() {
            result += " Its results are posted outside this thread.";
        }
        if new.misses_colleague() {
            notice.push(t!("mentions.only_here"));
            result += " It is posted only in this DM, so it notifies nobody else.";
        }
        let mut output = ToolOutput::text(result);
        output.effects.extend((!notice.is_empty()).then(|| Effect::Tell(notice.join("\n\n"))));
        Ok(output.with(Effect::Write(Box::new(ScheduleEdit::Add(new.into())))))
    }
}

impl Schedule {
    /// Whether its task mentions a colleague, who will not see its results.
    fn misses_colleague(&self) -> bool {
        let is_colleague =
            |it: Mention| matches!(it.target, Mentioned::Person(id) if id != self.owner);
        self.place.kind == RoomKind::Direct
            && self.call.is_none()
            && Mention::find_all(&self.task).any(|(_, mention)| is_colleague(mention))
    }
}

/// Fails, with a message for the model, if somebody who has `count` may have no more.
pub fn check_count(
    count: usize,
    Limits { schedules_per_person: most, .. }: &Limits,
) -> Result<(), String> {
    if count < *most as usize {
        return Ok(());
    }
    Err(format!(
        "A person may have {most} schedules. Watches count too, and `!schedules` cancels some."
    ))
}

/// Chooses where results are posted. A reminder stays in its thread. What recurs would be buried in
/// an old one, so it goes to the channel, unless that has more readers.
fn result_place(here: &Place, recurs: bool) -> Place {
    let leaves_thread = recurs && here.kind != RoomKind::PrivateThread;
    Place { thread: here.thread.clone().filter(|_| !leaves_thread), ..here.clone() }.persistent()
}

/// Returns the task's URLs that the person also typed. The rest are the model's, and not trusted.
pub fn typed_urls(task: &str, conversation: &Conversation) -> Vec<String> {
    let words = conversation.latest_requests.iter().chain([&conversation.opening_request]);
    let typed: Vec<_> = words.flat_map(|words| urls(words)).collect();
    urls(task).filter(|url| typed.contains(url) && conversation.known_urls.contains(url)).collect()
}

pub fn list(schedules: &[Schedule]) -> ToolOutput {
    if schedules.is_empty() {
        return ToolOutput::text("The person has no schedules here.");
    }
    let entry = |it: &Schedule| {
        let next = it.due.map(|due| local_time(due, &it.zone));
        let next = if it.is_paused() { Some("paused; !schedules resumes it".into()) } else { next };
        match &it.watch {
Some(watch) => json!({"id": it.id, "task": it.task, "watch": watch, "owner": it.owner, "paused": it.is_paused()}),
None => json!({"id": it.id, "task": it.task, "cron": it.cron, "next": next}),
}.to_string()
    };
    ToolOutput::text(fence::data("schedule", &schedules.iter().map(entry).join("\n")))
}

pub fn cancel(id: &str, visible: &[Schedule]) -> HandlerResult {
    let found = visible.iter().find(|it| it.id.as_str().eq_ignore_ascii_case(id.trim()));
    let schedule @ Schedule { id, watch, .. } = found.ok_or("No schedule here has that `id`. List them first. The room's owners cancel other people's with `!schedules`.")?;
    let output =
        ToolOutput::text("Cancelled. The person has been told which, so do not repeat it.")
            .with(Effect::Write(Box::new(ScheduleEdit::Remove(id.clone()))));
    Ok(output.with(Effect::Tell(
        t!(
            if watch.is_some() { "watches.cancelled" } else { "schedules.cancelled" },
            task = schedule.quoted_task()
        )
        .into(),
    )))
}
