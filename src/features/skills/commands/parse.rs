//! Parses `!skills` commands and button presses, and makes the buttons. An offer is a person's
//! proposal of their own skill for the whole team, which an admin promotes (accepts) or declines.

use rust_i18n::t;
use teamhand_protocol::{Button, ButtonStyle};

use crate::{
    domain::ButtonValue,
    features::skills::{
        catalogue::skill_key,
        storage::{OfferId, SkillVersion},
    },
    store::Outgoing,
};

pub enum SkillCommand {
    /// Posts this list of the team's skills, and sends the person their own in private.
    List(Box<Outgoing>),
    Own(SkillAction, SkillTarget),
    /// For admins.
    Team(OfferDecision, OfferId),
    /// For admins: takes a promoted skill back, by its name or by its offer.
    Retract(String),
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum SkillAction {
    View,
    /// Says who would learn of the skill, and asks.
    Everywhere,
    /// Uses it everywhere.
    Confirm,
    /// Makes a version the one in use. Without a number, the one before that.
    Restore,
    Delete,
    Offer,
}

#[derive(Clone, Copy)]
pub enum OfferDecision {
    Promote,
    Decline,
}

pub enum SkillTarget {
    /// The very version that a button was drawn for.
    Row(i64),
    /// A skill's name, and the number of a version if one was typed.
    Named(String, Option<i64>),
}

impl SkillTarget {
    /// The version that it means. `versions` has the newest first.
    pub fn among<'v>(&self, versions: &'v [SkillVersion]) -> Option<&'v SkillVersion> {
        versions.iter().find(|it| match self {
            Self::Row(id) => it.id == *id,
            Self::Named(name, number) => {
                it.name == *name && number.map_or(!it.is_set_aside, |number| it.number == number)
            }
        })
    }
}

impl SkillCommand {
    /// The words after `!skills`.
    pub fn typed(words: &str) -> Option<Self> {
        let mut words = Vec::from_iter(words.split_whitespace());
        if let [verb, _, .., last] = words[..]
            && verb.eq_ignore_ascii_case("everywhere")
            && last.eq_ignore_ascii_case("yes")
        {
            words.pop();
            words[0] = "confirm";
        }
        let mut words = words.into_iter();
        let (verb, name) = (words.next()?.to_ascii_lowercase(), skill_key(words.next()?));
        let number = words.next().map(str::parse).transpose().ok()?;
        let target = SkillTarget::Named(name.clone(), number);
        // `delete` with a version number is refused, since it deletes every version.
        let fits = words.next().is_none() && (verb != "delete" || number.is_none());
        Self::of(&verb, &name, Some(target)).filter(|_| fits)
    }

    pub fn pressed(verb: &str, id: &str) -> Option<Self> {
        Self::of(verb, id, id.parse().ok().map(SkillTarget::Row))
    }

    fn of(verb: &str, word: &str, target: Option<SkillTarget>) -> Option<Self> {
        Some(match verb {
            "promote" => Self::Team(OfferDecision::Promote, OfferId::new(word)),
            "decline" => Self::Team(OfferDecision::Decline, OfferId::new(word)),
            "retract" => Self::Retract(word.into()),
            _ => Self::Own(verb.parse().ok()?, target?),
        })
    }
}

impl SkillAction {
    pub fn button(self, SkillVersion { id, name, number, .. }: &SkillVersion) -> Button {
        match self {
            Self::Delete => Button { style: ButtonStyle::Danger, ..button("delete", id, name) },
            _ => button(&self.to_string(), id, &format!("{name} {number}")),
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
