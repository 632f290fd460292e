//! `!memory`, `!forget`, `!share`, `!unshare`, `!undo` and their buttons. They list, delete and
//! change stored memory, send lists by DM, and tell a room when one of its notes is removed.

use async_trait::async_trait;
use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Person, Place, RoomKind, Row};

use super::{
    MemoryEntry,
    announcement::{announcement_card, in_memory_slot, room_card},
    change::{MemoryChange, PreferenceChange},
    listing::{ListItem, items, list},
    storage,
};
use crate::{
    domain::{Preference, Preferences},
    engine::commands::{Action, ActionResult, CommandContext},
    store::{Audience, Outgoing, Tx, outbox},
    text::{code_block, ranking},
};

const PAGE_SIZE: usize = 32;
/// Words that match more entries than this are probably a mistake, so the person is asked.
const MAX_FORGOTTEN_AT_ONCE: usize = 5;

#[derive(Debug, PartialEq, Eq)]
pub enum MemoryCommand {
    List {
        page: usize,
    },
    /// Forgets by an entry's code, a setting's name, or words.
    Forget(String),
    /// Forgets by code or setting name only. Buttons use it, and never match words.
    ForgetExactly(String),
    Share {
        code: String,
        everywhere: bool,
    },
    Undo(String),
}

impl MemoryCommand {
    pub fn pressed(verb: &str, code: &str) -> Option<Self> {
        if verb == "forget" {
            Some(Self::ForgetExactly(code.into()))
        } else {
            Self::typed(verb, code)
        }
    }

    /// From a command's name and the rest of its line.
    pub fn typed(verb: &str, rest: &str) -> Option<Self> {
        let code = rest.trim_matches('`').to_ascii_lowercase();
        Some(match (verb, rest) {
            ("memory", _) => Self::List { page: rest.parse().unwrap_or(1) },
            ("forget" | "share" | "unshare", "") => Self::List { page: 1 },
            ("forget", _) => Self::Forget(rest.trim_matches(['`', '"', '“', '”']).trim().into()),
            ("share" | "unshare", _) => Self::Share { code, everywhere: verb == "share" },
            ("undo", _) => Self::Undo(code),
            _ => return None,
        })
    }
}

/// Runs one person's memory command. `audience` gives read access to their memory from every room.
pub struct MemoryCommandRunner<'d, 's> {
    pub tx: &'d mut Tx<'s>,
    pub audience: &'d Audience,
    pub by: &'d Person,
    pub place: &'d Place,
    pub shows_full_lists: bool,
}

impl MemoryCommandRunner<'_, '_> {
    /// Runs the command. Returns a private reply, if there is one.
    pub async fn execute(&mut self, request: MemoryCommand) -> anyhow::Result<Option<String>> {
        match request {
            MemoryCommand::List { page } => self.show_all(page).await,
            MemoryCommand::Forget(words) => self.forget(&words, true).await,
            MemoryCommand::ForgetExactly(code) => self.forget(&code, false).await,
            MemoryCommand::Share { code, everywhere } => {
                self.share(&code, everywhere).await.map(Some)
            }
            MemoryCommand::Undo(code) => self.undo(&code).await,
        }
    }

    async fn show_all(&mut self, page: usize) -> anyhow::Result<Option<String>> {
        let items = items(self.tx, self.audience).await?.into_iter();
        let skipped = page.saturating_sub(1).saturating_mul(PAGE_SIZE);
        let mut items: Vec<_> = items.skip(skipped).take(PAGE_SIZE + 1).collect();
        if items.is_empty() {
            return Ok(Some(t!("memory.nothing").into()));
        }
        let more = (items.len() > PAGE_SIZE).then(|| t!("memory.more", page = page.max(1) + 1));
        items.truncate(PAGE_SIZE);
        let more = more.map(|more| Content::Notice(more.into()));
        self.send_privately(list(&items, self.shows_full_lists).into_iter().chain(more)).await
    }

    /// Cards cannot be shown to one person in a room, so they go by DM.
    async fn send_privately(
        &mut self,
        contents: impl Iterator<Item = Content>,
    ) -> anyhow::Result<Option<String>> {
        let is_dm = self.place.kind == RoomKind::Direct;
        let to = Destination::private(&self.by.id, self.place);
        for content in contents {
            outbox::post(self.tx, &self.by.id, self.place, &Outgoing::new(to.clone(), content))
                .await?;
        }
        Ok((!is_dm).then(|| t!("memory.sent_by_dm").into()))
    }

    async fn forget(&mut self, words: &str, is_typed: bool) -> anyhow::Result<Option<String>> {
        let all = storage::memories_in(self.tx, self.audience).await?;
        let settings = unset(&storage::preferences(self.tx, self.audience).await?, words);
        let by_words = is_typed && settings.is_empty() && !words.is_empty();
        let is_meant = |entry: &&MemoryEntry| {
            entry.id.as_str() == words || by_words && entry.contains_words(words)
        };
        let meant: Vec<_> = all.iter().filter(is_meant).collect();
        let matches_nothing = meant.is_empty() && settings.is_empty();
        if matches_nothing && !is_typed {
            return Ok(Some(t!("memory.gone").into()));
        }

        let mut change = MemoryChange { settings, forgets: true, ..MemoryChange::default() };
        if matches_nothing || meant.len() > MAX_FORGOTTEN_AT_ONCE {
            // The empty change is stored to keep earlier messages from being extracted as facts.
            storage::remember(self.tx, self.audience.person(), &change).await?;
            let near = if matches_nothing {
                ranking::best(&all, |it| ("", &it.text), words, 8)
            } else {
                meant
            };
            return self.ask_which(&near).await;
        }

        meant.iter().for_each(|entry| change.forget(entry, &all));
        storage::remember(self.tx, self.audience.person(), &change).await?;
        if meant.iter().any(|entry| entry.is_of_room() && entry.room == self.place.room()) {
            let card = room_card(self.by, &t!("memory.removed_room_note"), Vec::new());
            let to = Destination::Place(self.place.clone());
            outbox::post(self.tx, &self.by.id, self.place, &Outgoing::new(to, Content::Card(card)))
                .await?;
        }
        let count = change.entries.len() + change.settings.len();
        Ok(Some(format!("{} {}", t!("memory.forgotten", count = count), t!("memory.left_search"))))
    }

    async fn ask_which(&mut self, entries: &[&MemoryEntry]) -> anyhow::Result<Option<String>> {
        if entries.is_empty() {
            return Ok(Some(format!("{} {}", t!("memory.no_match"), t!("memory.history_stays"))));
        }
        let items: Vec<_> = entries
            .iter()
            .take(PAGE_SIZE)
            .map(|it| ListItem::entry(it, self.audience.accounts()))
            .collect();
        let which = Content::Notice(t!("memory.which").into());
        self.send_privately([which].into_iter().chain(list(&items, self.shows_full_lists))).await
    }

    async fn share(&mut self, code: &str, everywhere: bool) -> anyhow::Result<String> {
        let all = storage::memories_in(self.tx, self.audience).await?;
        let Some(entry) = all.into_iter().find(|it| it.id.as_str() == code && it.can_be_shared())
        else {
            return Ok(t!("memory.gone").into());
        };
        let reply = if everywhere { t!("memory.shared") } else { t!("memory.unshared") };
        let reply = format!("{reply}\n\n{}", code_block(&entry.text));
        let entries = vec![(Some(entry.clone()), Some(MemoryEntry { everywhere, ..entry }))];
        storage::remember(
            self.tx,
            self.audience.person(),
            &MemoryChange { entries, ..MemoryChange::default() },
        )
        .await?;
        Ok(reply)
    }

    async fn undo(&mut self, code: &str) -> anyhow::Result<Option<String>> {
        storage::lock_memory(self.tx, self.audience).await?;
        let Some((place, change)) = storage::take_undo(self.tx, self.audience, code).await? else {
            return Ok(Some(t!("memory.cannot_undo").into()));
        };
        storage::remember(self.tx, self.audience.person(), &change.inverse()).await?;
        let mut card = announcement_card(&change, self.by);
        card.rows.push(Row::text(t!("memory.undone")));
        outbox::post(self.tx, &self.by.id, &place, &in_memory_slot(card, code, &place)).await?;
        Ok(None)
    }
}

/// Returns changes that clear each setting whose name or value is the words.
fn unset(settings: &Preferences, words: &str) -> Vec<PreferenceChange> {
    let as_name = words.to_lowercase().replace(' ', "_");
    let is_meant = |(name, value): &(Preference, &str)| {
        name.as_str() == as_name || value.eq_ignore_ascii_case(words)
    };
    let at = Timestamp::now();
    let meant = settings.all().filter(is_meant);
    meant
        .map(|(name, value)| PreferenceChange { name, before: Some(value.into()), after: None, at })
        .collect()
}

#[async_trait]
impl Action for MemoryCommand {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, capabilities, .. } = context;
        let audience = &Audience::in_private(tx, &by.id, place).await?;
        let mut runner = MemoryCommandRunner {
            tx,
            audience,
            by,
            place,
            shows_full_lists: capabilities.shows_full_lists,
        };
        runner.execute(*self).await.map(Into::into)
    }
}
