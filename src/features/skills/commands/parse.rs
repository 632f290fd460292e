//! Parses `!skills` commands and button presses, and makes the buttons.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle};

use crate::{
    domain::ButtonValue,
    features::skills::{
        catalogue::skill_key,
        storage::{OfferId, SkillVersion},
    },
};

#[derive(Debug, PartialEq, Eq)]
pub enum SkillCommand {
    Own(SkillAction, SkillTarget),
    /// For admins.
    Team(OfferDecision, OfferId),
    /// For admins: takes a promoted skill back, by its name or by its offer.
    Retract(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkillAction {
    View,
    Everywhere,
    /// Makes a version the one in use. Without a number, the one before that.
    Restore,
    Delete,
    Offer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferDecision {
    Promote,
    Decline,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SkillTarget {
    /// The very version that a button was drawn for.
    Row(i64),
    Named {
        name: String,
        number: Option<i64>,
    },
}

impl SkillCommand {
    /// The words after `!skills`.
    pub fn typed(words: &str) -> Option<Self> {
        let mut words = words.split_whitespace();
        let (verb, name) = (words.next()?.to_ascii_lowercase(), skill_key(words.next()?));
        let number = words.next().map(str::parse).transpose().ok()?;
        let target = SkillTarget::Named { name: name.clone(), number };
        // Deleting takes every version, which is not what a number would lead one to expect.
        let fits = words.next().is_none() && (verb != "delete" || number.is_none());
        Self::of(&verb, &name, Some(target)).filter(|_| fits)
    }

    pub fn pressed(verb: &str, id: &str) -> Option<Self> {
        Self::of(verb, id, id.parse().ok().map(SkillTarget::Row))
    }

    fn of(verb: &str, word: &str, target: Option<SkillTarget>) -> Option<Self> {
        let actions = [
            SkillAction::View,
            SkillAction::Everywhere,
            SkillAction::Restore,
            SkillAction::Delete,
            SkillAction::Offer,
        ];
        Some(match verb {
            "promote" => Self::Team(OfferDecision::Promote, OfferId::new(word)),
            "decline" => Self::Team(OfferDecision::Decline, OfferId::new(word)),
            "retract" => Self::Retract(word.into()),
            _ => Self::Own(actions.into_iter().find(|action| action.as_str() == verb)?, target?),
        })
    }
}

impl SkillAction {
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
        value: ButtonValue::Skill { verb: verb.into(), id: id.to_string() }.to_string(),
        style: ButtonStyle::Plain,
        typed: format!("!skills {verb} {typed}"),
    }
}
