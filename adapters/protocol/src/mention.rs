//! Finds and writes the mentions in Markdown that passes between adapters and the core:
//! `<@slack:U0LEAD|Name>`, `<#slack:C0OPS|ops>` and `<@slack:group/S0FINANCE|finance>`. The name is
//! optional, and anybody can type one of these, so it proves nothing.

use std::{fmt, ops::Range};

use crate::{DirectoryGroup, PersonId, Platform, RoomId};

const MAX_NAME_CHARS: usize = 60;
/// An unfinished mention that is longer than this is taken for text.
const MAX_UNFINISHED_BYTES: usize = 320;

/// Whom or what a mention names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mentioned {
    Person(PersonId),
    Room(RoomId),
    /// One of a platform's groups, with its kind in front, as in `group/S0FINANCE` or `role/19`.
    Group(Platform, String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    pub target: Mentioned,
    pub name: Option<String>,
}

impl Mention {
    pub fn new(target: Mentioned, name: Option<&str>) -> Self {
        let is_plain = |c: &char| !c.is_control() && !"<>|`".contains(*c);
        let name = name.map(|name| name.chars().filter(is_plain).take(MAX_NAME_CHARS).collect());
        Self { target, name: name.filter(|name: &String| !name.trim().is_empty()) }
    }

    /// The mentions in a text, each with its position.
    pub fn find_all(text: &str) -> impl Iterator<Item = (Range<usize>, Self)> {
        text.match_indices('<').filter_map(|(start, _)| {
            let rest = &text[start + 1..];
            let length = rest.find(['<', '>', '\n']).filter(|at| rest[*at..].starts_with('>'))?;
            Some((start..start + length + 2, Self::parse(&rest[..length])?))
        })
    }

    /// Replaces each mention in a text.
    pub fn replace_all(text: &str, replacement: impl FnMut(Self) -> String) -> String {
        Self::replace(text, Self::find_all(text), replacement)
    }

    pub(crate) fn replace(
        text: &str,
        found: impl IntoIterator<Item = (Range<usize>, Self)>,
        mut replacement: impl FnMut(Self) -> String,
    ) -> String {
        let (mut replaced, mut end) = (String::with_capacity(text.len()), 0);
        for (range, mention) in found {
            replaced.extend([&text[end..range.start], &replacement(mention)]);
            end = range.end;
        }
        replaced + &text[end..]
    }

    /// The start of a text that was cut, without the part of a mention that it may end in.
    pub fn trim_unfinished(text: &str) -> &str {
        let Some((before, rest)) = text.rsplit_once('<') else { return text };
        let id = rest.split('|').next().unwrap_or_default();
        let is_unfinished = (rest.is_empty() || rest.starts_with(['@', '#']))
            && rest.len() <= MAX_UNFINISHED_BYTES
            && !rest.contains(['>', '\n'])
            && !id.contains(char::is_whitespace);
        if is_unfinished { before } else { text }
    }

    /// As a person would type it, such as `@Name` or `#ops`. Without a name it has the id.
    pub fn plain(&self) -> String {
        let (sign, id) = self.sign_and_id();
        format!("{sign}{}", self.name.as_ref().unwrap_or(&id))
    }

    fn parse(inside: &str) -> Option<Self> {
        let (target, name) = inside.split_once('|').map_or((inside, None), |(a, b)| (a, Some(b)));
        // In a table, the bar is escaped.
        let target = target.strip_suffix('\\').unwrap_or(target);
        let (sign, id) = target.split_at_checked(1).filter(|(sign, _)| "@#".contains(sign))?;
        let person: PersonId = id.parse().ok().filter(|_| !id.contains(char::is_whitespace))?;
        let target = match (sign, id.parse()) {
            ("#", _) => Mentioned::Room(RoomId::new(id)),
            (_, Ok(DirectoryGroup { platform, id })) => Mentioned::Group(platform, id),
            (_, Err(_)) => Mentioned::Person(person),
        };
        Some(Self::new(target, name))
    }

    fn sign_and_id(&self) -> (char, String) {
        match &self.target {
            Mentioned::Person(person) => ('@', person.to_string()),
            Mentioned::Room(room) => ('#', room.to_string()),
            Mentioned::Group(platform, id) => ('@', format!("{platform}:{id}")),
        }
    }
}

impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, id) = self.sign_and_id();
        match &self.name {
            Some(name) => write!(f, "<{sign}{id}|{name}>"),
            None => write!(f, "<{sign}{id}>"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_are_told_from_other_text() {
        let kind = |mention: Mention| match mention.target {
            Mentioned::Person(_) => format!("person({})", mention.plain()),
            Mentioned::Room(_) => format!("room({})", mention.plain()),
            Mentioned::Group(..) => format!("group({})", mention.plain()),
        };
        for (text, read) in [
            ("Hi <@slack:U1|Mei Lin>!", "Hi person(@Mei Lin)!"),
            ("<@slack:U1><#slack:C1|ops>", "person(@slack:U1)room(#ops)"),
            ("<@slack:U1| >", "person(@slack:U1)"),
            ("<@slack:U1\\|Mei>", "person(@Mei)"),
            ("a < <@dingtalk:outsider:$:x==|张伟>", "a < person(@张伟)"),
            (
                "<@slack:group/S1|finance> <@discord:role/9>",
                "group(@finance) group(@discord:role/9)",
            ),
        ] {
            assert_eq!(Mention::replace_all(text, kind), read);
        }
        for text in [
            "<@U1>",
            "<!here>",
            "<>",
            "<é>",
            "<@slack:>",
            "<@slack:U 1>",
            "<@slack:U1|a\nb>",
            "<@slack:U1",
            "<@dingtalk:@ALL>",
            "<@web:mei>",
            "<https://a.example>",
        ] {
            assert_eq!(Mention::replace_all(text, kind), text);
        }
    }

    #[test]
    fn no_name_breaks_out_of_its_mention() {
        let mei = Mentioned::Person("slack:U1".parse().unwrap());
        for name in ["Mei", "a> <@slack:U2", "a|b\nc", &"长".repeat(200), ""] {
            let mention = Mention::new(mei.clone(), Some(name));
            let written = mention.to_string();
            assert_eq!(Vec::from_iter(Mention::find_all(&written)), [(0..written.len(), mention)]);
        }
    }

    #[test]
    fn a_mention_that_is_cut_anywhere_is_left_out() {
        let text = "Hi <@slack:U1|Mei 林>";
        for (cut, _) in text.char_indices().skip(3) {
            assert_eq!(Mention::trim_unfinished(&text[..cut]), "Hi ");
        }
        for whole in [text, "a < b", "x <= 3", "<div", "<@ home", "<#a\nb"] {
            assert_eq!(Mention::trim_unfinished(whole), whole);
        }
    }
}
