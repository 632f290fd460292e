//! `web_fetch` downloads a URL, and saves a binary file in the workspace. `web_search` sends a
//! query to the configured search service, and records the result URLs as known, so that they can
//! be fetched without approval by default.

use std::sync::LazyLock;

use async_trait::async_trait;
use itertools::Itertools;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_net::Hosts;
use teamhand_text::one_line;
use teamhand_web::{Fetched, Hit, Page, Search};
use url::Url;

use crate::{
    domain::{Conversation, Event, random_code},
    engine::{
        feature::Feature,
        tools::{
            Agents, Effect, HandlerResult, JsonObject, Offer, SideEffects, Tool, ToolContext,
            ToolHandler, ToolOutput, ToolProperties, typed,
        },
        workspace::{FileChanges, RESULTS, WorkspaceFile, file_name},
    },
    text::{pattern, urls},
};

pub struct WebFeature {
    /// The hosts that the operator has listed, which need no approval by default.
    pub hosts: Hosts,
    pub search: Option<Search>,
}

impl Feature for WebFeature {
    fn tools(&self) -> Vec<Tool> {
        let searching =
            ToolProperties::external(SideEffects::ReadOnly, Offer::OnDemand, Agents::IfListed);
        let fetching = ToolProperties { asks: true, ..searching };
        let about = "Read a web page as text, or download a file into the workspace. Use a URL exactly as it was given to you.";
        let handler = Fetch(self.hosts.clone());
        let fetch = Tool::built_in::<FetchArguments>(("web_fetch", about), fetching, handler);
        let about = "Search the web. Returns titles, URLs and snippets. The query leaves the company, so put nothing private in it.";
        let search =
            |service| Tool::built_in::<SearchArguments>(("web_search", about), searching, service);
        [fetch].into_iter().chain(self.search.clone().map(search)).collect()
    }

    fn optional_tools(&self) -> &'static [&'static str] {
        &["web_search"]
    }
}

#[derive(Deserialize, JsonSchema)]
struct FetchArguments {
    #[schemars(length(min = 1))]
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    #[schemars(length(min = 1))]
    query: String,
}

struct Fetch(Hosts);

fn url_in(arguments: &JsonObject) -> Result<Url, String> {
    let text = FetchArguments::deserialize(arguments).map(|it| it.url).unwrap_or_default();
    Url::parse(&text).map_err(|error| format!("That is not a whole URL ({error})."))
}

pub fn normalise_url(arguments: &mut Value) {
    if let Some(url) = arguments["url"].as_str().and_then(|url| Url::parse(url).ok()) {
        arguments["url"] = decode_unreserved(url.as_str()).into();
    }
}

/// Decodes needless escapes (RFC 3986, 2.3), with which `/%61dmin` could bypass a policy rule.
fn decode_unreserved(url: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern("%([0-9A-Fa-f]{2})"));
    let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let spell = |found: &Captures<'_>| match u8::from_str_radix(&found[1], 16) {
        Ok(byte) if is_unreserved(byte) => char::from(byte).into(),
        _ => found[0].to_owned(),
    };
    ESCAPE.replace_all(url, spell).into()
}

/// Whether the conversation was given this URL. One that the model made up could leak data.
fn was_given(url: &Url, conversation: &Conversation) -> bool {
    let page = |url: &str| url.split('#').next().map(decode_unreserved);
    conversation.known_urls.iter().any(|known| page(known) == page(url.as_str()))
}

#[async_trait]
impl ToolHandler for Fetch {
    fn normalise(&self, arguments: &mut Value) {
        normalise_url(arguments);
    }

    fn is_harmless(&self, arguments: &JsonObject, conversation: &Conversation) -> bool {
        url_in(arguments)
            .is_ok_and(|url| self.0.contains_url(&url) || was_given(&url, conversation))
    }

    fn preview_effect(
        &self,
        arguments: &JsonObject,
        conversation: &Conversation,
    ) -> Option<String> {
        (!self.is_harmless(arguments, conversation))
            .then(|| rust_i18n::t!("approval.made_up_address").into())
    }

    fn forbidden_reason(&self, arguments: &JsonObject) -> Option<String> {
        let check = |url| {
            teamhand_web::check_url(&url, &self.0)
                .map_err(|why| format!("It cannot be fetched: {why}."))
        };
        url_in(arguments).and_then(check).err()
    }

    async fn run(&self, arguments: JsonObject, context: &ToolContext<'_>) -> HandlerResult {
        let asked = url_in(&arguments)?;
        // An open redirect on a listed host must not bypass approval, nor any redirect a rule on
        // the URL.
        let only_listed = self.0.contains_url(&asked) && !was_given(&asked, context.conversation);
        let may_follow = |next: &Url| {
            let redirected = json!({"url": decode_unreserved(next.as_str())});
            (!only_listed || self.0.contains_url(next))
                && context.gate.has_same_rule("web_fetch", &arguments, &redirected)
        };
        let fetched = teamhand_web::fetch(asked.clone(), &self.0, may_follow).await;
        let Fetched { url, page } =
            fetched.map_err(|why| format!("It could not be fetched: {why}."))?;
        Ok(ToolOutput::text(match page {
            Page::Text(text) if text.is_empty() => {
                "The page has no text. It may need a browser.".into()
            }
            Page::Text(text) if url == asked => text,
            Page::Text(text) => format!("[Redirected to {url}]\n{text}"),
            Page::Redirect => format!("It redirects to {url}, which needs a call of its own."),
            Page::Binary(content) => {
                let path = format!("{RESULTS}/{}-{}", random_code(6), file_name(url.path()));
                let text =
                    format!("It is not text. Its {} bytes are saved at {path}.", content.len());
                let written = context.tree.stage(&[WorkspaceFile { path, content }]).await?;
                let changes = FileChanges::of_results(written, context.conversation);
                return Ok(ToolOutput::text(text).with(Effect::Change(changes)));
            }
        }))
    }
}

#[async_trait]
impl ToolHandler for Search {
    fn replayed_event(&self, result: &str) -> Option<Event> {
        Some(Event::UrlsFound { urls: urls(result).collect() })
    }

    async fn run(&self, arguments: JsonObject, _: &ToolContext<'_>) -> HandlerResult {
        let SearchArguments { query } = &typed(arguments)?;
        let hits = self.hits(query).await.map_err(|why| format!("The search failed: {why}."))?;
        if hits.is_empty() {
            return Ok(ToolOutput::text("No results."));
        }
        let entry = |Hit { title, url, snippet }: &Hit| {
            format!("{}\n{url}\n{}", one_line(title, 200), one_line(snippet, 500))
        };
        let found = Event::UrlsFound { urls: hits.iter().map(|hit| hit.url.to_string()).collect() };
        Ok(ToolOutput::text(hits.iter().map(entry).join("\n\n")).with(Effect::Record(found.into())))
    }
}
