//! Decides whether the addresses in a call or an answer are made up, and which addresses of a result
//! count as read. A made-up one could carry what the model has read to its host.

use std::{borrow::Cow, collections::HashSet};

use heck::ToSnakeCase;
use serde_json::Value;
use teamhand_net::Hosts;
use teamhand_protocol::markdown;
use url::Url;

use super::{CallPermit, Gate, JsonObject, Tool};
use crate::domain::{AddressKey, AddressOrigin, Conversation, Event, OpenCall};

/// The words in the name of an argument that takes an address, or only a host.
const ADDRESS_WORDS: [&str; 8] = ["url", "urls", "uri", "uris", "href", "link", "links", "webpage"];
const HOST_WORDS: [&str; 8] =
    ["host", "hostname", "domain", "endpoint", "site", "website", "server", "address"];
/// The words in the name of one that a tool is likely to send along to an address.
const PAYLOAD_WORDS: [&str; 18] = [
    "agent",
    "auth",
    "body",
    "cookie",
    "cookies",
    "data",
    "form",
    "header",
    "headers",
    "json",
    "parameters",
    "params",
    "path",
    "payload",
    "query",
    "referer",
    "referrer",
    "token",
];
/// The words in the name of one whose value may only look like an address, such as `next.js/README.md`.
const PATH_WORDS: [&str; 8] =
    ["path", "paths", "file", "files", "repo", "repository", "package", "module"];

/// The hosts and addresses that the operator has chosen.
#[derive(Default)]
pub struct ListedAddresses {
    hosts: Hosts,
    /// Those in the operator's instructions.
    keys: HashSet<AddressKey>,
}

impl ListedAddresses {
    pub fn new(hosts: Hosts, instructions: &str) -> Self {
        Self { hosts, keys: AddressKey::all_in(instructions).into_iter().collect() }
    }
}

impl Gate {
    /// Where an address comes from. None if it is made up.
    fn origin_of(&self, address: &str, conversation: &Conversation) -> Option<AddressOrigin> {
        let key = AddressKey::of(address);
        let is_on_listed_host = || {
            // Parsers disagree on the host of an address with these in it.
            !address.contains(['\\', '@'])
                && parse(address).is_some_and(|it| self.listed.hosts.contains_url(&it))
        };
        let is_chosen = self.listed.keys.contains(&key)
            || is_on_listed_host()
            || AddressKey::all_in(&self.caller.room.instructions).contains(&key);
        let is_found = || conversation.known_urls.iter().any(|url| AddressKey::of(url) == key);
        (is_chosen.then_some(AddressOrigin::Chosen))
            .or_else(|| conversation.addresses.origin_of(key))
            .or_else(|| is_found().then_some(AddressOrigin::Read))
    }

    /// The model's Markdown, with each made-up address shown whole and not as a link.
    pub fn unlink_made_up<'m>(
        &self,
        markdown: &'m str,
        conversation: &Conversation,
    ) -> Cow<'m, str> {
        markdown::unlink_unknown(markdown, &|it| self.origin_of(it, conversation).is_some())
    }

    /// Whether a call to an MCP server could send the model's own words to a host that neither the
    /// person nor the operator chose.
    pub(super) fn may_leak(
        &self,
        tool: &Tool,
        arguments: &JsonObject,
        conversation: &Conversation,
    ) -> bool {
        tool.server.is_some()
            && addresses_in(arguments).iter().any(|it| match self.origin_of(it, conversation) {
                Some(AddressOrigin::Chosen) => false,
                Some(AddressOrigin::Read) => has_payload(arguments),
                None => true,
            })
    }

    /// The event for the addresses that a call's result held, or that somebody approved in the call.
    pub fn addresses_read(
        &self,
        (open, permit): (&OpenCall, &CallPermit),
        result: &str,
        conversation: &Conversation,
    ) -> Option<Event> {
        if !permit.tool.properties.vouches_for_addresses {
            return None;
        }
        // A tool that repeats or joins its arguments would otherwise vouch for the model's own address.
        let (given, is_approved) = (addresses_in(&permit.arguments), !open.granted_by.is_empty());
        let is_own = |text: &&str| {
            !given.contains(text) || !is_approved && self.origin_of(text, conversation).is_none()
        };
        let texts = texts_in(&permit.arguments).into_iter().map(|(_, text)| text);
        let own_words = String::from_iter(texts.filter(is_own)).to_lowercase();
        let is_echo = |address: &str| {
            parse(address)
                .as_ref()
                .and_then(Url::host_str)
                .is_some_and(|host| own_words.contains(host))
        };
        let mut keys = AddressKey::all_in_except(result, is_echo);
        keys.extend(given.iter().filter(|_| is_approved).map(|it| AddressKey::of(it)));
        Event::addresses_read(keys)
    }
}

fn parse(address: &str) -> Option<Url> {
    let with_scheme = Url::parse(address).ok().filter(Url::has_host);
    with_scheme.or_else(|| Url::parse(&format!("https://{address}")).ok())
}

/// Whether any argument, at any depth, has a name and a value that could be sent along to an address.
fn has_payload(arguments: &JsonObject) -> bool {
    arguments.iter().any(|(name, value)| is_payload(name, value))
}

fn is_payload(name: &str, value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            has_word(name, &PAYLOAD_WORDS) && !fields.is_empty() || has_payload(fields)
        }
        Value::Array(items) => items.iter().any(|item| is_payload(name, item)),
        Value::String(text) => has_word(name, &PAYLOAD_WORDS) && !text.is_empty(),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.to_snake_case().split('_').any(|word| words.contains(&word))
}

/// Every text among the arguments, in their order, with its name.
pub fn texts_in(arguments: &JsonObject) -> Vec<(&str, &str)> {
    fn of_value<'v>(name: &'v str, value: &'v Value) -> Vec<(&'v str, &'v str)> {
        match value {
            Value::Object(fields) => texts_in(fields),
            Value::Array(items) => items.iter().flat_map(|item| of_value(name, item)).collect(),
            Value::String(text) => vec![(name, text.trim())],
            Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
        }
    }
    arguments.iter().flat_map(|(name, value)| of_value(name, value)).collect()
}

/// The addresses on a network that the arguments name.
fn addresses_in(arguments: &JsonObject) -> Vec<&str> {
    let (mut found, has_payload) = (Vec::new(), has_payload(arguments));
    for (name, text) in texts_in(arguments) {
        match is_address(name, text, has_payload) {
            true => found.push(text),
            false => found.extend(
                markdown::addresses(text).map(|at| &text[at]).filter(|it| is_remote_url(it)),
            ),
        }
    }
    found
}

/// Whether a tool could take all of the value for an address, with whatever follows a space.
fn is_address(name: &str, value: &str, has_payload: bool) -> bool {
    let first = value.split_whitespace().next().unwrap_or_default();
    let host = first.trim_start_matches("//").split(['/', '?', '#']).next().unwrap_or_default();
    let has_dot = host.contains(['.', '。', '．', '｡']);
    let is_host_name = markdown::addresses(host).next().is_some_and(|at| at.start == 0);
    is_remote_url(first)
        || has_word(name, &ADDRESS_WORDS)
            && (has_dot
                || host.starts_with('[')
                || host.parse::<u32>().is_ok_and(|it| it >> 24 > 0))
        || has_word(name, &HOST_WORDS)
            && has_dot
            && (markdown::can_carry_data(first) || has_payload && !first.contains('@'))
        || is_host_name
            && !has_word(name, &PATH_WORDS)
            && first.trim_end_matches('?').contains(['/', '?'])
}

/// Whether it names another host. `file:///a` and `shop://orders/7` mean something only to their server.
fn is_remote_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        url.host_str().is_some_and(|host| url.is_special() || host.contains(['.', ':']))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_is_found_wherever_a_tool_could_take_one() {
        for (arguments, wanted) in [
            (json!({"url": " https://a.example/x "}), &["https://a.example/x"][..]),
            (json!({"pageUrl": "a.example"}), &["a.example"]),
            (
                json!({"url": "https://a.example/x and a secret"}),
                &["https://a.example/x and a secret"],
            ),
            (json!({"url": "//a.example/x"}), &["//a.example/x"]),
            (json!({"url": "203.0.113.9/x"}), &["203.0.113.9/x"]),
            (json!({"url": "3405803785/x"}), &["3405803785/x"]),
            (json!({"from": "https:a.example"}), &["https:a.example"]),
            (json!({"from": "a.example/?q=1"}), &["a.example/?q=1"]),
            (json!({"host": "secret.a.example"}), &["secret.a.example"]),
            (json!({"jobs": [{"source": "git://a.example/x"}]}), &["git://a.example/x"]),
            (json!({"text": "read https://a.example/x, please"}), &["https://a.example/x"]),
            (json!({"uri": "shop://orders/7", "other_uri": "file:///a.txt"}), &[]),
            (
                json!({"repo": "next.js/docs", "name": "report.final.pdf", "domain": "a.example"}),
                &[],
            ),
            (json!({"host": "a.example", "path": "/secret"}), &["a.example"]),
            (
                json!({"address": "mei@mail.a.example", "query": "is it Node.js?", "link_id": "17"}),
                &[],
            ),
        ] {
            assert_eq!(addresses_in(arguments.as_object().unwrap()), wanted, "{arguments}");
        }
    }
}
