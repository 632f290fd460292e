//! `memory`: writes the person's profile, notes and settings, and the room's notes.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{built_in, typed};
use crate::{
    config::Offer,
    memory::{Change, Entry, Kind, Memory, MemoryConfig, Preference, Target, screen},
    session::{Conversation, Event, fence},
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    workspace::store_failed,
};

pub fn tool(config: &MemoryConfig) -> Tool {
    let description = "Keep what will matter in later conversations, one short fact an entry. `user`: who the person \
        is and what they prefer. `notes`: their work, and lessons. `room`: for everybody in this channel. `settings`, \
        which hold everywhere: `name: value` for language, output_format (prose, bullets, table, markdown, file), \
        chart_type, currency, time_zone. `old_text` is a unique part of the entry to replace or remove.";
    let parameters = json!({
        "type": "object",
        "properties": {
            "action": {"type": "string", "enum": ["add", "replace", "remove"]},
            "target": {"type": "string", "enum": ["user", "notes", "room", "settings"]},
            "content": {"type": "string"},
            "old_text": {"type": "string"},
        },
        "required": ["action", "target"],
    });
    built_in(
        ("memory", description),
        parameters,
        Nature::Idempotent,
        Offer::Always,
        Remember(config.clone()),
    )
}

#[derive(Deserialize)]
struct Arguments {
    action: Action,
    target: Value,
    #[serde(default)]
    content: String,
    #[serde(default)]
    old_text: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Replace,
    Remove,
}

struct Remember(MemoryConfig);

#[async_trait]
impl Runner for Remember {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let (mut arguments, tree): (Arguments, _) = (typed(arguments)?, context.tree);
        if arguments.action == Action::Remove && arguments.old_text.trim().is_empty() {
            arguments.old_text.clone_from(&arguments.content);
        }
        let reading = async {
            let versions = tree.store.memory_versions(&tree.audience).await?;
            tree.store.memory(&tree.audience, &versions).await
        };
        let memory = reading.await.map_err(|error| ToolError::ForModel(store_failed(error)))?;
        match Target::deserialize(&arguments.target) {
            Ok(target) => self.write(target, &arguments, &memory, context).await,
            Err(_) => set(&arguments, &memory),
        }
        .map_err(|why| ToolError::ForModel(format!("Nothing was changed: {why}")))
    }
}

impl Remember {
    async fn write(
        &self,
        target: Target,
        arguments: &Arguments,
        memory: &Memory,
        context: &Context<'_>,
    ) -> Result<Output, String> {
        let Context { tree, conversation, session, .. } = context;
        if target == Target::Room && tree.audience.sees_other_rooms() {
            return Err("a direct message has no room notes. Use `notes`.".into());
        }
        let is_consolidating = conversation.run.as_ref().is_some_and(|run| run.found_memory_full);
        let mut change = Change::default();
        match arguments.action {
            Action::Add => {}
            _ if is_consolidating => {
                change.archive(only_match(memory.in_store(target), &arguments.old_text)?)
            }
            Action::Replace => {
                change.remove(only_match(memory.in_store(target), &arguments.old_text)?)
            }
            Action::Remove => {
                let all = tree.store.memories(&tree.audience).await.map_err(store_failed)?;
                let is_in_store =
                    memory.in_store(target).any(|entry| entry.says(&arguments.old_text));
                let among = all
                    .iter()
                    .filter(|it| it.target() == Some(target) && it.is_active() == is_in_store);
                change.forget(only_match(among, &arguments.old_text)?, &all);
            }
        }
        if arguments.action != Action::Remove {
            let (text, longest) = (
                screen(&arguments.content).map_err(|why| format!("{why}."))?,
                self.0.longest_entry(target),
            );
            let by = conversation.with.as_ref().ok_or("the conversation has not begun.")?;
            let entry = Entry::new(Kind::Fact(target), text, by, session);
            if entry.size() > longest {
                return Err(format!(
                    "an entry has at most {longest} characters. Say it more briefly."
                ));
            }
            if memory.in_store(target).any(|it| it.text == entry.text && !change.takes_out(it)) {
                if change.entries.is_empty() {
                    return Ok(Output::text("It is there already."));
                }
            } else {
                change.add(entry);
            }
        }

        let (size, capacity) = (change.size_of(memory, target), self.0.capacity(target));
        if size > capacity && size > Change::default().size_of(memory, target) {
            if !is_consolidating {
                return Ok(full(size - capacity));
            }
            change.make_room(memory, target, capacity);
        }
        let mut fate =
            if is_consolidating { " What was taken out is in the archive." } else { "" }.to_owned();
        let is_for_others =
            |it: &Entry| it.everywhere || !it.in_private && it.room != session.place.room();
        if memory.in_store(target).any(|it| is_for_others(it) && change.takes_out(it)) {
            fate += " Other rooms had the old entry and no longer do. Tell the person; `!memory` can share a new one.";
        }
        let text = format!(
            "Done. The store holds {} of {capacity} characters.{fate}",
            change.size_of(memory, target)
        );
        Ok(Output::text(text).with(Effect::Remember(change)))
    }
}

fn full(over: usize) -> Output {
    let word = format!(
        "Nothing was changed: the store is full, and would be {over} characters over. Consolidate it: merge \
         or shorten entries with `replace`, or `remove` what matters least. What you take out now goes to an \
         archive, from which it is recalled. Then make this call again."
    );
    let output = Output { is_error: true, ..Output::text(fence::note(&word)) };
    output.with(Effect::Record(Event::MemoryFull.into()))
}

/// The errors quote no entry, since the journal must not keep a copy of one.
fn only_match<'e>(among: impl Iterator<Item = &'e Entry>, part: &str) -> Result<&'e Entry, String> {
    let found: Vec<_> = among.filter(|entry| !part.trim().is_empty() && entry.says(part)).collect();
    match (&found[..], found.iter().rfind(|entry| entry.text == part.trim())) {
        ([only], _) | (_, Some(only)) => Ok(only),
        ([], _) => {
            Err("no entry of that store holds `old_text`. Quote a part of one exactly.".into())
        }
        _ => Err(format!(
            "{} entries hold `old_text`. Quote more of the one that you mean.",
            found.len()
        )),
    }
}

/// One or more of `name: value`, as lines, a list or a JSON object.
fn set(arguments: &Arguments, memory: &Memory) -> Result<Output, String> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || "{}\"'.".contains(c))
    }
    let removes = arguments.action == Action::Remove;
    let (mut change, mut now) = (Change::default(), memory.preferences.clone());
    for pair in
        bare(if removes { &arguments.old_text } else { &arguments.content }).split(['\n', ',', ';'])
    {
        let (name, value) = pair.split_once([':', '=', '：']).unwrap_or((pair, ""));
        let Some(name) = Preference::named(name) else {
            if bare(pair).is_empty() && !change.settings.is_empty() {
                continue;
            }
            let names = Preference::ALL.map(Preference::as_str).join(", ");
            return Err(format!("write `name: value`, where the name is one of {names}."));
        };
        let value = (!removes).then(|| name.value(bare(value))).transpose()?;
        now.set(name, value.clone());
        change.set(memory, name, value, Timestamp::now());
    }
    let output = Output::text(now.sentence()).with(Effect::Remember(change));
    Ok(output.with(Effect::Record(Event::Preferred { preferences: now }.into())))
}
