//! The cards whose buttons can still be pressed.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use teamhand_protocol::{Button, ButtonStyle, Card, Misconfigured, Posted};

#[derive(Default)]
pub struct OpenCards {
    cards: Mutex<Vec<(Posted, Card)>>,
    /// Where they are kept, and the lock that makes them this process's.
    file: Option<(PathBuf, File)>,
}

impl OpenCards {
    /// The cards that the last chat left open, or None if another chat is running.
    pub fn kept_in(folder: &Path, user: &str) -> Result<Option<Self>, Misconfigured> {
        let path = folder.join(format!("chat-{user}.json"));
        let unusable = |error: std::io::Error| {
            Misconfigured(format!(
                "cannot use {}: {error}. Set data_dir to a writable folder.",
                path.display()
            ))
        };
        let lock = File::create(path.with_extension("lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let cards = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(Some(Self { cards: Mutex::new(cards.unwrap_or_default()), file: Some((path, lock)) }))
    }

    /// Takes a card's newest version, and returns the one before if that was open.
    pub async fn put(&self, posted: &Posted, card: &Card) -> Option<Card> {
        let (before, saved) = {
            let mut cards = self.cards.lock();
            let at = cards.iter().position(|(open, _)| open == posted);
            let before = at.map(|at| cards.remove(at).1);
            if !card.buttons.is_empty() {
                let at = at.unwrap_or(cards.len());
                cards.insert(at, (posted.clone(), card.clone()));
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

    pub fn all(&self) -> Vec<Card> {
        self.cards.lock().iter().map(|(_, card)| card.clone()).collect()
    }
}

/// The button that a typed line means: its label, its number, or yes or no. On a card that only
/// asks for a value, a number is that value.
pub fn chosen<'c>(card: &'c Card, line: &str) -> Option<&'c Button> {
    let line = line.trim().to_lowercase();
    let styled = |style| card.buttons.iter().find(|button| button.style == style);
    let takes_numbers = card.buttons.len() > 2 || styled(ButtonStyle::Primary).is_some();
    let labelled = card.buttons.iter().find(|button| button.label.to_lowercase() == line);
    labelled.or_else(|| match line.as_str() {
        "y" | "yes" => styled(ButtonStyle::Primary),
        "n" | "no" => styled(ButtonStyle::Danger),
        number => card
            .buttons
            .get(number.parse::<usize>().ok().filter(|_| takes_numbers)?.checked_sub(1)?),
    })
}
