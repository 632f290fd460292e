//! What a button or a `!skills` command asks to have done with a skill.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle};

use crate::{
    skills::key,
    store::{OfferId, SkillVersion},
};

#[derive(Debug, PartialEq, Eq)]
pub enum SkillOrder {
    Own(Deed, Target),
    /// For admins.
    Team(Ruling, OfferId),
    /// For admins: takes a promoted skill back, by its name or by its offer.
    Retract(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    View,
    Everywhere,
    /// Makes a version the one in use. Without a number, the one before that.
    Restore,
    Delete,
    Offer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Promote,
    Decline,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    /// The very version that a button was drawn for.
    Row(i64),
    Named {
        name: String,
        number: Option<i64>,
    },
}

impl SkillOrder {
    /// The words after `!skills`.
    pub fn typed(words: &str) -> Option<Self> {
        let mut words = words.split_whitespace();
        let (verb, name) = (words.next()?.to_ascii_lowercase(), key(words.next()?));
        let number = words.next().map(str::parse).transpose().ok()?;
        let target = Target::Named { name: name.clone(), number };
        // Deleting takes every version, which is not what a number would lead one to expect.
        let fits = words.next().is_none() && (verb != "delete" || number.is_none());
        Self::of(&verb, &name, Some(target)).filter(|_| fits)
    }

    pub fn pressed(verb: &str, id: &str) -> Option<Self> {
        Self::of(verb, id, id.parse().ok().map(Target::Row))
    }

    fn of(verb: &str, word: &str, target: Option<Target>) -> Option<Self> {
        let deeds = [Deed::View, Deed::Everywhere, Deed::Restore, Deed::Delete, Deed::Offer];
        Some(match verb {
            "promote" => Self::Team(Ruling::Promote, OfferId::new(word)),
            "decline" => Self::Team(Ruling::Decline, OfferId::new(word)),
            "retract" => Self::Retract(word.into()),
            _ => Self::Own(deeds.into_iter().find(|deed| deed.as_str() == verb)?, target?),
        })
    }
}

impl Deed {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::View => "view",
            Self::Everywhere => "everywhere",
            Self::Restore => "restore",
            Self::Delete => "delete",
            Self::Offer => "offer",
        }
    }

    pub fn button(self, SkillVersion { id, name, number, .. }: &SkillVersion) -> Button {
        match self {
            Self::Delete => Button { style: ButtonStyle::Danger, ..button("delete", id, name) },
            _ => button(self.as_str(), id, &format!("{name} {number}")),
        }
    }
}

pub fn button(verb: &str, id: &impl std::fmt::Display, typed: &str) -> Button {
    Button {
        label: t!(format!("skills.button.{verb}")).into(),
        value: format!("skill:{verb}:{id}"),
        style: ButtonStyle::Plain,
        typed: format!("!skills {verb} {typed}"),
    }
}
