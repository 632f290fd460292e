//! The `memory` tool: writes the person's profile, notes and settings, and the room's notes. It
//! posts a card with Undo if the change is to room notes or may stem from untrusted text, and
//! one with Use everywhere for a preference of style.

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    EntryKind, Memory, MemoryConfig, MemoryEntry, MemoryTarget, change::MemoryChange,
    context::SessionMemory, notice::MemoryWrite, screen::screen, storage,
};
use crate::{
    domain::{EntryId, Event, Preference, RunId, fence, random_code},
    engine::{
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, Purpose, Tool, ToolContext,
            ToolError, ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::store_failed,
    },
};

pub fn tool(config: &MemoryConfig) -> Tool {
    let description = "Keep what will matter in later conversations, one short fact an entry. `user`: who the person \
        is and what they prefer. `style`: how you should write for them. \
        `notes`: their work, and lessons. `room`: for everybody in this channel. `settings`, \
        which hold everywhere: `name: value` for language, output_format (prose, bullets, table, markdown, file), \
        chart_type, currency, time_zone. `old_text` is a unique part of the entry to replace or remove.";
    let properties =
        ToolProperties::internal(Offer::Always, Agents::MainOnly).with_purpose(Purpose::Personal);
    Tool::built_in::<Arguments>(("memory", description), properties, Remember(config.clone()))
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    action: Operation,
    #[schemars(with = "String", extend("enum" = ["user", "style", "notes", "room", "settings"]))]
    target: Value,
    #[serde(default)]
    content: String,
    #[serde(default)]
    old_text: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Add,
    Replace,
    Remove,
}

struct Remember(MemoryConfig);

#[async_trait]
impl ToolHandler for Remember {
    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let (mut arguments, tree): (Arguments, _) = (typed(arguments)?, context.tree);
        if arguments.action == Operation::Remove && arguments.old_text.trim().is_empty() {
            arguments.old_text.clone_from(&arguments.content);
        }
        let versions =
            storage::versions(tree.store.on(), &tree.audience).await.map_err(store_failed)?;
        let memory =
            storage::memory(tree.store, &tree.audience, &versions).await.map_err(store_failed)?;
        let call = MemoryCall { config: &self.0, arguments, memory, context };
        let output = match MemoryTarget::deserialize(&call.arguments.target) {
            Ok(target) => call.change_entries(target).await,
            Err(_) if call.is_style() => call.change_entries(MemoryTarget::User).await,
            Err(_) => call.change_settings(),
        };
        output.map_err(|why| ToolError::ForModel(format!("Nothing was changed: {why}")))
    }
}

/// One call of the tool, with the memory as it is stored now.
struct MemoryCall<'c> {
    config: &'c MemoryConfig,
    arguments: Arguments,
    memory: Memory,
    context: &'c ToolContext<'c>,
}

impl MemoryCall<'_> {
    /// Whether it is about a preference of style. That is kept in the profile, like any other.
    fn is_style(&self) -> bool {
        self.arguments.target == "style"
    }

    async fn change_entries(&self, target: MemoryTarget) -> Result<ToolOutput, String> {
        let Self { config, arguments, memory, context } = self;
        let ToolContext { tree, conversation, session, .. } = context;
        if target == MemoryTarget::Room && tree.audience.sees_other_rooms() {
            return Err("a direct message has no room notes. Use `notes`.".into());
        }
        // Once this run has found a store full, what it takes out is archived instead of deleted.
        let is_consolidating = conversation.run.as_ref().is_some_and(|run| run.found_memory_full);
        let mut change = MemoryChange::default();
        let Arguments { action, content, old_text, .. } = arguments;
        let is_owner = target == MemoryTarget::Room && context.is_by_room_owner().await?;
        let may_change = |it: &MemoryEntry| is_owner || it.is_editable_by(&tree.audience);
        match action {
            Operation::Add => {}
            _ if is_consolidating => change.archive(only_match(memory.in_store(target), old_text)?),
            Operation::Replace => change.remove(only_match(memory.in_store(target), old_text)?),
            Operation::Remove => {
                let all = storage::memories(tree.store.on(), &tree.audience).await;
                let all = all.map_err(store_failed)?;
                let is_in_store = memory.in_store(target).any(|it| it.contains_words(old_text));
                let among = all.iter().filter(|it| it.target() == Some(target));
                let among = among.filter(|it| it.is_active() == is_in_store);
                let changeable = Vec::from_iter(all.iter().filter(|it| may_change(it)).cloned());
                change.forget(only_match(among, old_text)?, &changeable);
            }
        }
        if !change.touched().all(may_change) {
            return Err("only its author or an owner of this room may change that note.".into());
        }
        let mut offered = None;
        if *action != Operation::Remove {
            let text = screen(content).map_err(|why| format!("{why}."))?;
            let by = conversation.with.as_ref().ok_or("the conversation has not begun.")?;
            let entry = MemoryEntry::new(EntryKind::Fact(target), text, by, session);
            let limit = config.max_entry_chars(target);
            if entry.size() > limit {
                return Err(format!(
                    "an entry has at most {limit} characters. Say it more briefly."
                ));
            }
            let copy = memory
                .in_store(target)
                .find(|it| it.text == entry.text && !change.removes_entry(it));
            let stored = copy.unwrap_or(&entry);
            // Only the person can have stated it, so a run that nobody asked for offers nothing.
            let is_offered =
                self.is_style() && !stored.everywhere && conversation.unattended.is_none();
            offered = is_offered.then(|| stored.id.clone());
            if copy.is_none() {
                change.add(entry);
            } else if change.entries.is_empty() {
                return Ok(self.output("It is there already.".into(), change, offered));
            }
        }

        let (size, capacity) = (change.size_of(memory, target), config.capacity(target));
        if size > capacity && size > MemoryChange::default().size_of(memory, target) {
            if !is_consolidating {
                return Ok(memory_full(size - capacity));
            }
            change.archive_to_fit(memory, target, capacity, may_change);
            if change.size_of(memory, target) > capacity && target == MemoryTarget::Room {
                return Err("other people's notes fill the room's store. Only they or an owner of the room can remove them.".into());
            }
        }
        let size = change.size_of(memory, target);
        let mut text = format!("Done. The store holds {size} of {capacity} characters.");
        if is_consolidating {
            text += " What was taken out is in the archive.";
        }
        let is_for_others =
            |it: &MemoryEntry| it.everywhere || !it.in_private && it.room != session.place.room();
        if memory.in_store(target).any(|it| is_for_others(it) && change.removes_entry(it)) {
            text += " Other rooms had the old entry and no longer do. Tell the person; `!memory` can share a new one.";
        }
        Ok(self.output(text, change, offered))
    }

    /// Changes settings, given as one or more of `name: value` in lines, a list or a JSON object.
    fn change_settings(&self) -> Result<ToolOutput, String> {
        fn bare(text: &str) -> &str {
            text.trim_matches(|c: char| c.is_whitespace() || "{}\"'.".contains(c))
        }
        let Self { arguments, memory, .. } = self;
        let removes = arguments.action == Operation::Remove;
        let zone = self.context.conversation.preferences.profile_time_zone();
        let mut now = memory.preferences.clone().with_profile_time_zone(zone);
        let mut change = MemoryChange::default();
        let pairs = if removes { &arguments.old_text } else { &arguments.content };
        for pair in bare(pairs).split(['\n', ',', ';']) {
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
        let output = self.output(now.sentence(), change, None);
        Ok(output.with(Effect::Record(Event::PreferencesChanged { preferences: now }.into())))
    }

    /// Builds the result that makes the change. The change is announced, with a way to undo it, if
    /// others will read it or if untrusted text may have talked the model into it.
    fn output(
        &self,
        mut text: String,
        change: MemoryChange,
        offered: Option<EntryId>,
    ) -> ToolOutput {
        let Self { memory, context, .. } = self;
        let ToolContext { session, conversation, tree, .. } = context;
        // Checks the prompt's entries too, as somebody else's may have been deleted since.
        let prompted = context.state::<SessionMemory>().map_or(memory, SessionMemory::as_prompted);
        let mut entries = prompted.entries.iter().chain(&memory.entries);
        let after_untrusted = entries.any(|it| !tree.audience.accounts().contains(&it.by.id))
            || conversation.unattended.is_some()
            || conversation.run.as_ref().is_some_and(|run| run.read_untrusted);
        let needs_undo = change.touches_room() || after_untrusted && !change.is_empty();
        if needs_undo || offered.is_some() {
            text += " A card shows this to the person, so do not repeat it.";
        }
        let mut output = ToolOutput::text(text);
        let entries = Vec::from_iter(change.added().map(|entry| entry.id.clone()));
        if !entries.is_empty() {
            output.effects.push(Effect::Record(Event::Remembered { entries }.into()));
        }
        let run = conversation
            .run
            .as_ref()
            .map_or_else(|| RunId::new(random_code(12)), |run| run.id.clone());
        let by = conversation.requester(session);
        output.with(Effect::Write(Box::new(MemoryWrite { change, run, by, needs_undo, offered })))
    }
}

fn memory_full(over: usize) -> ToolOutput {
    let message = format!(
        "Nothing was changed: the store is full, and would be {over} characters over. Consolidate it: merge \
         or shorten entries with `replace`, or `remove` what matters least. What you take out now goes to an \
         archive, from which it is recalled. Then make this call again."
    );
    let output = ToolOutput { is_error: true, ..ToolOutput::text(fence::note(&message)) };
    output.with(Effect::Record(Event::MemoryFull.into()))
}

/// Finds the one entry that holds `part`. Errors quote no entry, to keep them out of the journal.
fn only_match<'e>(
    among: impl Iterator<Item = &'e MemoryEntry>,
    part: &str,
) -> Result<&'e MemoryEntry, String> {
    let found: Vec<_> =
        among.filter(|entry| !part.trim().is_empty() && entry.contains_words(part)).collect();
    let count = found.len();
    match (&found[..], found.iter().rfind(|entry| entry.text == part.trim())) {
        ([only], _) | (_, Some(only)) => Ok(only),
        ([], _) => {
            Err("no entry of that store holds `old_text`. Quote a part of one exactly.".into())
        }
        _ => Err(format!("{count} entries hold `old_text`. Quote more of the one that you mean.")),
    }
}
