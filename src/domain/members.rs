//! The lists of people that settings name: single people, the groups under `[groups]`, and the groups
//! of a platform's own directory.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    str::FromStr,
};

use itertools::Itertools;
use serde::Deserialize;
use serde_with::SerializeDisplay;
use teamhand_protocol::{DirectoryGroup, PersonId};

/// One entry of such a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
pub enum Member {
    Person(PersonId),
    Directory(DirectoryGroup),
    /// A name under `[groups]`, written `group:<name>`.
    Named(String),
}

impl FromStr for Member {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text.strip_prefix("group:"), text.parse()) {
            (Some(name), _) => Ok(Self::Named(name.into())),
            (None, Ok(group)) => Ok(Self::Directory(group)),
            (None, Err(_)) => text
                .parse()
                .map(Self::Person)
                .map_err(|why| format!("{why}, or group:<name> for a name under [groups]")),
        }
    }
}

impl TryFrom<String> for Member {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(person) => person.fmt(f),
            Self::Directory(group) => group.fmt(f),
            Self::Named(name) => write!(f, "group:{name}"),
        }
    }
}

/// `[groups]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Vec<Member>>")]
pub struct Groups(BTreeMap<String, Vec<Member>>);

impl TryFrom<BTreeMap<String, Vec<Member>>> for Groups {
    type Error = String;

    fn try_from(groups: BTreeMap<String, Vec<Member>>) -> Result<Self, String> {
        match groups.values().flatten().find(|member| matches!(member, Member::Named(_))) {
            Some(inner) => Err(format!("a group cannot hold `{inner}`. List its members instead")),
            None => Ok(Self(groups)),
        }
    }
}

impl Groups {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Fails if the list names a group that is not defined. The error follows the list's name.
    pub fn check<'m>(&self, list: impl IntoIterator<Item = &'m Member>) -> Result<(), String> {
        list.into_iter().try_for_each(|member| match member {
            Member::Named(name) if !self.has(name) => {
                Err(format!("names the group `{name}`, which is not under [groups]. Add it there."))
            }
            _ => Ok(()),
        })
    }

    /// Replaces each name by its members. One that is not defined has none.
    pub fn expand<'m>(&'m self, list: impl IntoIterator<Item = &'m Member>) -> People {
        let members = list.into_iter().flat_map(|member| match member {
            Member::Named(name) => self.0.get(name).map_or(&[][..], Vec::as_slice),
            _ => std::slice::from_ref(member),
        });
        let mut all = People::default();
        for member in members.sorted().dedup().cloned() {
            match member {
                Member::Person(person) => all.people.push(person),
                Member::Directory(group) => all.groups.push(group),
                Member::Named(_) => {}
            }
        }
        all
    }
}

/// A list with its names expanded. Who is in its `groups` has to be asked of the platforms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct People {
    pub people: Vec<PersonId>,
    pub groups: Vec<DirectoryGroup>,
}

/// The directory groups of those people whose platform has answered.
pub type Memberships = HashMap<PersonId, Vec<DirectoryGroup>>;

impl People {
    pub fn is_empty(&self) -> bool {
        self.people.is_empty() && self.groups.is_empty()
    }

    /// None if only the directory can tell, and `known` lacks its answer.
    pub fn includes(&self, person: &PersonId, known: &Memberships) -> Option<bool> {
        if self.people.contains(person) {
            Some(true)
        } else if self.groups.iter().all(|group| group.platform != person.platform) {
            Some(false)
        } else {
            Some(known.get(person)?.iter().any(|group| self.groups.contains(group)))
        }
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        let groups = self.groups.iter().cloned().map(Member::Directory);
        self.people.iter().cloned().map(Member::Person).chain(groups)
    }
}
