//! Tracks the terminal's open cards (prompts whose buttons can still be chosen), and matches typed
//! lines to buttons. It saves them for the next chat in `chat-<user>.json`, under a lock file, and
//! deletes that file when a person is to be forgotten.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use teamhand_protocol::{
    Button, ButtonStyle, Card, MessageHandle, Misconfigured, PersonId, Platform, Row,
};

#[derive(Default)]
pub struct OpenCards {
    cards: Mutex<Vec<(MessageHandle, Card)>>,
    /// The latest card whose rows have buttons. It asks for no decision, so it is never open.
    list: Mutex<Option<(MessageHandle, Card)>>,
    /// Whether the last line chose a button of a card that is still open. New cards then go first.
    is_following_up: AtomicBool,
    /// The file that they are saved in, and the lock that keeps other chats from using it.
    file: Option<(PathBuf, File)>,
}

impl OpenCards {
    /// Loads the cards that the last chat left open. None if another chat is running.
    pub fn load(folder: &Path, user: &str) -> Result<Option<Self>, Misconfigured> {
        let path = file_of(folder, user);
        let unusable = |error: std::io::Error| {
            let path = path.display();
            Misconfigured(format!("cannot use {path}: {error}. Set data_dir to a writable folder."))
        };
        let lock = File::create(path.with_extension("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let cards = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let cards = Mutex::new(cards.unwrap_or_default());
        Ok(Some(Self { cards, file: Some((path, lock)), ..Self::default() }))
    }

    /// Saves a card, or closes it if it has no buttons. Returns its previous version, if open.
    pub async fn update(&self, posted: &MessageHandle, card: &Card) -> Option<Card> {
        let (before, saved) = {
            let mut cards = self.cards.lock();
            let at = cards.iter().position(|(open, _)| open == posted);
            let before = at.map(|at| cards.remove(at).1);
            if card.buttons.is_empty() {
                self.set_following_up(false);
            } else {
                let new = match (self.is_following_up.load(Ordering::Relaxed), card.is_request()) {
                    (true, _) => 0,
                    (false, true) => {
                        cards.iter().rposition(|(_, it)| it.is_request()).map_or(0, |at| at + 1)
                    }
                    (false, false) => cards.len(),
                };
                cards.insert(at.unwrap_or(new), (posted.clone(), card.clone()));
            }
            (before, serde_json::to_vec(&*cards))
        };
        if let (Some((path, _)), Ok(saved)) = (&self.file, saved) {
            let draft = path.with_extension("new");
            if tokio::fs::write(&draft, saved).await.is_ok() {
                let _ = tokio::fs::rename(draft, path).await;
            }
        }
        before
    }

    pub fn set_following_up(&self, value: bool) {
        self.is_following_up.store(value, Ordering::Relaxed);
    }

    /// Records a list's newest version. Returns it and the one before, both as they are printed.
    pub fn update_list(&self, posted: &MessageHandle, card: &Card) -> (Card, Option<Card>) {
        let card = card.with_buttons_last();
        let printed = with_commands(&card);
        let before = self.list.lock().replace((posted.clone(), card));
        (printed, before.filter(|(shown, _)| shown == posted).map(|(_, card)| with_commands(&card)))
    }

    /// The button of the latest list that a line names in full, such as "View 2".
    pub fn in_list(&self, line: &str) -> Option<Button> {
        labelled(&self.list.lock().as_ref()?.1, line).cloned()
    }

    pub fn all(&self) -> Vec<Card> {
        self.cards.lock().iter().map(|(_, card)| card.clone()).collect()
    }
}

fn file_of(folder: &Path, user: &str) -> PathBuf {
    folder.join(format!("chat-{user}.json"))
}

/// Deletes the file of open cards that the person's last chat left, if they are a terminal user.
pub fn forget(folder: &Path, person: &PersonId) -> std::io::Result<()> {
    let file = file_of(folder, person.user.as_str());
    let has_file = person.platform == Platform::Terminal && file.exists();
    if has_file { std::fs::remove_file(file) } else { Ok(()) }
}

fn with_commands(card: &Card) -> Card {
    let commands = card.buttons.iter().map(|it| Row::text(format!("{}: {}", it.label, it.typed)));
    let rows = card.rows.iter().cloned().chain(commands).collect();
    Card { title: card.title.clone(), rows, buttons: Vec::new() }
}

fn labelled<'c>(card: &'c Card, line: &str) -> Option<&'c Button> {
    let line = line.trim().to_lowercase();
    card.buttons.iter().find(|button| button.label.to_lowercase() == line)
}

/// The button that a typed line means: its label, its number, or yes or no. On a card that only
/// asks for a value, a number is that value.
pub fn chosen_button<'c>(card: &'c Card, line: &str) -> Option<&'c Button> {
    let line = line.trim().to_lowercase();
    let styled = |style| card.buttons.iter().find(|button| button.style == style);
    let takes_numbers = card.buttons.len() > 2 || styled(ButtonStyle::Primary).is_some();
    labelled(card, &line).or_else(|| match line.as_str() {
        "y" | "yes" => styled(ButtonStyle::Primary),
        "n" | "no" => styled(ButtonStyle::Danger),
        number if takes_numbers => card.buttons.get(number.parse::<usize>().ok()?.checked_sub(1)?),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_prints_its_commands_takes_its_labels_and_awaits_no_decision() {
        let row = |number| {
            let (value, typed) = (format!("view:{number}"), format!("!view {number}"));
            let view = Button { label: "View".into(), value, style: ButtonStyle::Plain, typed };
            [Row::text(format!("{number}. done")), Row::Buttons(vec![view])]
        };
        let list = Card { rows: [1, 2].into_iter().flat_map(row).collect(), ..Card::default() };
        let (cards, posted) = (OpenCards::default(), MessageHandle::new("key"));

        let (printed, before) = cards.update_list(&posted, &list);

        let lines: Vec<_> = printed.rows.iter().map(Row::plain).collect();
        assert_eq!(lines, ["1. done", "2. done", "View 1: !view 1", "View 2: !view 2"]);
        assert_eq!((before, cards.update_list(&posted, &list).1), (None, Some(printed)));
        assert_eq!(cards.in_list(" view 2").map(|button| button.value), Some("view:2".into()));
        assert_eq!((cards.in_list("2"), cards.all()), (None, Vec::new()));
    }
}
