//! The web addresses that a conversation did not make up: those that a person typed, and those that a
//! result held in full. Any other could carry what the model has read to its host.

use std::{borrow::Cow, collections::HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use teamhand_protocol::markdown;
use teamhand_text::digest;

use super::{Event, fold::keep_last};

/// How many addresses of one text count.
const MAX_IN_TEXT: usize = 1_000;
const MAX_BYTES_SEARCHED: usize = 1 << 20;
const MAX_KEPT: usize = 4_000;

/// A digest of an address. It is short, and keeps nothing of a message that is later erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddressKey(u64);

impl AddressKey {
    /// Only spellings that leave no room for data get the same key: with or without the scheme, a
    /// last slash, or the escapes that a link needs.
    pub fn of(address: &str) -> Self {
        let bare = ["https://", "http://"].iter().find_map(|scheme| address.strip_prefix(scheme));
        let bare = bare.unwrap_or(address);
        let encoded = markdown::escape_address(bare.strip_suffix('/').unwrap_or(bare));
        Self(u64::from_str_radix(&digest([encoded])[..16], 16).unwrap_or_default())
    }

    /// The keys of the addresses in a text, which may be JSON, HTML or a table.
    pub fn all_in(text: &str) -> Vec<Self> {
        Self::all_in_except(text, |_| false)
    }

    /// Like [`Self::all_in`], without those that `is_excluded` picks.
    pub fn all_in_except(text: &str, is_excluded: impl Fn(&str) -> bool) -> Vec<Self> {
        let mut text = Cow::Borrowed(&text[..text.floor_char_boundary(MAX_BYTES_SEARCHED)]);
        for (escape, plain) in [("\\/", "/"), ("\\u0026", "&"), ("&amp;", "&"), ("\\n", "\n")] {
            if text.contains(escape) {
                text = text.replace(escape, plain).into();
            }
        }
        let found = markdown::addresses(&text).map(|at| &text[at]).unique().take(MAX_IN_TEXT);
        found.filter(|it| !is_excluded(it)).flat_map(spellings).unique().collect()
    }
}

/// The address as it stands, as a browser writes it, and up to where it may really end.
fn spellings(address: &str) -> impl Iterator<Item = AddressKey> {
    let ends: [fn(char) -> bool; 3] = [|c| c == '#', |c| ",;'".contains(c), |c| !c.is_ascii()];
    let starts = ends.into_iter().filter_map(|is_end| Some(&address[..address.find(is_end)?]));
    let parsed = url::Url::parse(address).ok().map(|url| AddressKey::of(url.as_str()));
    [address].into_iter().chain(starts).map(AddressKey::of).chain(parsed)
}

/// Where an address that is not made up comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressOrigin {
    /// The person or the operator wrote it.
    Chosen,
    /// A result, a file or somebody else's message had it, so its host may be anybody's.
    Read,
}

/// A conversation's addresses, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownAddresses {
    chosen: Vec<AddressKey>,
    read: Vec<AddressKey>,
}

impl KnownAddresses {
    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty() && self.read.is_empty()
    }

    pub fn add(&mut self, origin: AddressOrigin, keys: &[AddressKey]) {
        let known = match origin {
            AddressOrigin::Chosen => &mut self.chosen,
            AddressOrigin::Read => &mut self.read,
        };
        let new = HashSet::<_>::from_iter(keys);
        known.retain(|key| !new.contains(key));
        known.extend(keys);
        keep_last(known, MAX_KEPT);
    }

    pub fn origin_of(&self, key: AddressKey) -> Option<AddressOrigin> {
        let chosen = self.chosen.contains(&key).then_some(AddressOrigin::Chosen);
        chosen.or_else(|| self.read.contains(&key).then_some(AddressOrigin::Read))
    }

    /// Those that a text has, for a subagent's task or report.
    pub fn among(&self, text: &str) -> Self {
        let keys = AddressKey::all_in(text);
        let among =
            |known: &[AddressKey]| keys.iter().filter(|it| known.contains(it)).copied().collect();
        Self { chosen: among(&self.chosen), read: among(&self.read) }
    }

    pub fn keys(&self) -> Vec<AddressKey> {
        [&self.chosen[..], &self.read].concat()
    }
}

impl Event {
    /// The event for the addresses that the model was given, if there are any.
    pub fn addresses_read(keys: Vec<AddressKey>) -> Option<Self> {
        (!keys.is_empty()).then_some(Self::AddressesRead { keys })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_as_a_result_writes_it_and_nothing_can_be_added() {
        for (text, address, is_found) in [
            ("See https://a.example/x.", "https://a.example/x", true),
            ("www.a.example/x", "https://www.a.example/x/", true),
            (
                r#"{"url":"https:\/\/a.example\/x?a=1\u0026b=2"}"#,
                "https://a.example/x?a=1&b=2",
                true,
            ),
            (r#"{"text":"one\nhttps://a.example/x\ntwo"}"#, "https://a.example/x", true),
            ("7,https://a.example/x,open", "https://a.example/x", true),
            ("[a](https://a.example/a_(b)#top)", "https://a.example/a_%28b%29", true),
            ("请看https://a.example/x了解", "https://a.example/x", true),
            ("https://A.example/中", "https://a.example/%E4%B8%AD", true),
            ("https://a.example/x", "https://a.example/x?secret", false),
            ("https://a.example/x", "https://a.example/x#secret", false),
            ("https://a.example/x", "https://a.example/secret/../x", false),
            ("https://a.example/x", "https://secret@a.example/x", false),
            ("https://a.example/xy", "https://a.example/%78y", false),
        ] {
            assert_eq!(
                AddressKey::all_in(text).contains(&AddressKey::of(address)),
                is_found,
                "{text} {address}"
            );
        }
    }
}
