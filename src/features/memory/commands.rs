//! `!memory`, `!forget`, `!share`, `!unshare`, `!undo` and their buttons. They list, delete and
//! change stored memory, send lists by DM, and tell a room when one of its notes is removed.

use async_trait::async_trait;
use jiff::Timestamp;
use rust_i18n::t;
use teamhand_protocol::{Content, Destination, Person, Place, RoomKind};

use super::{
    MemoryEntry,
    change::{MemoryChange, PreferenceChange},
    listing::{ListItem, items, list, room_names},
    notice::room_card,
    sharing, storage,
};
use crate::{
    domain::{Preference, Preferences},
    engine::{
        commands::{Action, ActionRequest, ActionResult, CommandContext, first_word},
        directory::RoomNames,
    },
    store::{Audience, Outgoing, Tx, outbox},
    text::ranking,
};

const PAGE_SIZE: usize = 32;
/// Words that match more entries than this are probably a mistake, so the person is asked.
const MAX_FORGOTTEN_AT_ONCE: usize = 5;

pub enum MemoryCommand {
    /// Lists this page, counted from 1.
    List(usize),
    /// Forgets by an entry's code, a setting's name, or words.
    Forget(String),
    /// Forgets by code or setting name only. Buttons use it, and never match words.
    ForgetExactly(String),
    /// Says who would learn of an entry that is used everywhere, and asks.
    Share(String),
    /// Uses everywhere the entry with this code, or with `CODE-N` the first N that a card offers.
    ConfirmShare(String),
    Unshare(String),
    Undo(String),
}

impl MemoryCommand {
    pub fn pressed(verb: &str, code: &str) -> Option<Self> {
        match verb {
            "forget" => Some(Self::ForgetExactly(code.into())),
            "confirm" => Some(Self::ConfirmShare(code.into())),
            _ => Self::typed(verb, code),
        }
    }

    /// From a command's name and the rest of its line.
    pub fn typed(verb: &str, rest: &str) -> Option<Self> {
        let code = rest.trim_matches('`').to_ascii_lowercase();
        Some(match verb {
            "memory" => Self::List(rest.parse().unwrap_or(1)),
            "forget" | "share" | "unshare" if rest.is_empty() => Self::List(1),
            "forget" => Self::Forget(rest.trim_matches(['`', '"', '“', '”']).trim().into()),
            "share" => match first_word(&code) {
                (code, "yes") => Self::ConfirmShare(code.trim_matches('`').into()),
                _ => Self::Share(code),
            },
            "unshare" => Self::Unshare(code),
            "undo" => Self::Undo(code),
            _ => return None,
        })
    }
}

/// A command, with whether an owner of the room gave it.
pub struct MemoryAction {
    command: MemoryCommand,
    is_room_owner: bool,
    rooms: RoomNames,
}

impl From<MemoryCommand> for MemoryAction {
    fn from(command: MemoryCommand) -> Self {
        Self { command, is_room_owner: false, rooms: RoomNames::new() }
    }
}

#[async_trait]
impl Action for MemoryAction {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        let forgets =
            matches!(self.command, MemoryCommand::Forget(_) | MemoryCommand::ForgetExactly(_));
        self.is_room_owner = forgets && request.is_owner_of(request.place).await?;
        if matches!(self.command, MemoryCommand::List(_) | MemoryCommand::Forget(_)) {
            self.rooms = room_names(request).await?;
        }
        Ok(())
    }

    async fn run(
        self: Box<Self>,
        mut context: CommandContext<'_, '_>,
    ) -> anyhow::Result<ActionResult> {
        let CommandContext { by, place, capabilities, .. } = context;
        let audience = &Audience::in_private(context.tx, &by.id, place).await?;
        let shows_full_lists = capabilities.shows_full_lists;
        let Self { command, is_room_owner, rooms } = *self;
        let mut runner = MemoryCommandRunner {
            tx: context.tx,
            audience,
            by,
            place,
            rooms: &rooms,
            shows_full_lists,
            is_room_owner,
        };
        match command {
            MemoryCommand::List(page) => runner.show_all(page).await,
            MemoryCommand::Forget(words) => runner.forget(&words, true).await,
            MemoryCommand::ForgetExactly(code) => runner.forget(&code, false).await,
            MemoryCommand::Share(code) => sharing::ask(&mut context, audience, &code).await,
            MemoryCommand::ConfirmShare(code) => {
                sharing::confirm(&mut context, audience, &code).await
            }
            MemoryCommand::Unshare(code) => sharing::set(context.tx, audience, &code, false).await,
            MemoryCommand::Undo(code) => runner.undo(&code).await,
        }
    }
}

/// Runs one person's memory command. `audience` gives read access to their memory from every room.
struct MemoryCommandRunner<'d, 's> {
    tx: &'d mut Tx<'s>,
    audience: &'d Audience,
    by: &'d Person,
    place: &'d Place,
    rooms: &'d RoomNames,
    shows_full_lists: bool,
    is_room_owner: bool,
}

impl MemoryCommandRunner<'_, '_> {
    async fn show_all(&mut self, page: usize) -> anyhow::Result<ActionResult> {
        let items = items(self.tx, self.audience, self.rooms, None).await?;
        let Some(shown) = items.chunks(PAGE_SIZE).nth(page.saturating_sub(1)) else {
            return Ok(ActionResult::Notice(t!("memory.nothing").into()));
        };
        let mut contents = list(shown, self.shows_full_lists);
        if items.len() > page.max(1) * PAGE_SIZE {
            contents.push(Content::Notice(t!("memory.more", page = page.max(1) + 1).into()));
        }
        self.send_privately(contents).await
    }

    /// Sends the contents by DM, since cards cannot be shown to one person in a room.
    async fn send_privately(&mut self, contents: Vec<Content>) -> anyhow::Result<ActionResult> {
        for content in contents {
            let outgoing = Outgoing::new(Destination::private(&self.by.id, self.place), content);
            outbox::post(self.tx, &self.by.id, self.place, &outgoing).await?;
        }
        let is_dm = self.place.kind == RoomKind::Direct;
        Ok((!is_dm).then(|| String::from(t!("memory.sent_by_dm"))).into())
    }

    async fn forget(&mut self, words: &str, is_typed: bool) -> anyhow::Result<ActionResult> {
        let (all, of_others): (Vec<_>, Vec<_>) = storage::memories(self.tx.on(), self.audience)
            .await?
            .into_iter()
            .partition(|it| self.is_room_owner || it.is_editable_by(self.audience));
        let settings = unset(&storage::preferences(self.tx, self.audience).await?, words);
        let by_words = is_typed && settings.is_empty() && !words.is_empty();
        let is_meant = |entry: &&MemoryEntry| {
            entry.id.as_str() == words || by_words && entry.contains_words(words)
        };
        let meant: Vec<_> = all.iter().filter(is_meant).collect();
        let matches_nothing = meant.is_empty() && settings.is_empty();
        if matches_nothing && of_others.iter().any(|it| is_meant(&it)) {
            return Ok(ActionResult::Notice(t!("memory.not_your_note").into()));
        }
        if matches_nothing && !is_typed {
            return Ok(ActionResult::Notice(t!("memory.gone").into()));
        }

        let mut change = MemoryChange { settings, forgets: true, ..MemoryChange::default() };
        if matches_nothing || meant.len() > MAX_FORGOTTEN_AT_ONCE {
            // The empty change is stored to keep earlier messages from being extracted as facts.
            storage::remember(self.tx, &self.by.id, &change).await?;
            let nearest = || ranking::best(&all, |it| ("", &it.text), words, 8);
            return self.ask_which(&if matches_nothing { nearest() } else { meant }).await;
        }

        meant.iter().for_each(|entry| change.forget(entry, &all));
        storage::remember(self.tx, &self.by.id, &change).await?;
        if meant.iter().any(|entry| entry.is_of_room() && entry.room == self.place.room()) {
            let card = room_card(self.by, &t!("memory.removed_room_note"), Vec::new());
            let notice = Outgoing::new(Destination::Place(self.place.clone()), Content::Card(card));
            outbox::post(self.tx, &self.by.id, self.place, &notice).await?;
        }
        let done = t!("memory.forgotten", count = change.entries.len() + change.settings.len());
        Ok(ActionResult::Notice(format!("{done} {}", t!("memory.left_search"))))
    }

    async fn ask_which(&mut self, entries: &[&MemoryEntry]) -> anyhow::Result<ActionResult> {
        if entries.is_empty() {
            let reply = format!("{} {}", t!("memory.no_match"), t!("memory.history_stays"));
            return Ok(ActionResult::Notice(reply));
        }
        let zone = storage::preferences(self.tx, self.audience).await?.time_zone();
        let items = entries
            .iter()
            .map(|entry| ListItem::entry(entry, self.audience.accounts(), self.rooms, &zone));
        let mut contents = list(&Vec::from_iter(items.take(PAGE_SIZE)), self.shows_full_lists);
        contents.insert(0, Content::Notice(t!("memory.which").into()));
        self.send_privately(contents).await
    }

    async fn undo(&mut self, code: &str) -> anyhow::Result<ActionResult> {
        storage::lock_versions(self.tx, self.audience).await?;
        let notice = storage::find_notice(self.tx, self.audience, code).await?;
        let notice = match notice.is_some_and(|it| !it.change.is_empty()) {
            true => storage::take_notice(self.tx, self.audience, code).await?,
            false => None,
        };
        let Some(notice) = notice else {
            return Ok(ActionResult::Notice(t!("memory.cannot_undo").into()));
        };
        storage::remember(self.tx, &self.by.id, &notice.change.inverse()).await?;
        notice.show_undone(self.tx, self.by).await?;
        Ok(ActionResult::None)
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
