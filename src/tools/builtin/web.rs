//! `web_fetch` and `web_search`.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};
use url::Url;

use super::outside;
use crate::{
    session::{Conversation, Event, random_code},
    store::File,
    text::one_line,
    text::pattern,
    tools::{Context, Effect, Nature, Output, Runner, Tool, ToolError},
    web::hosts::Hosts,
    web::{self, Fetched, Hit, Page, Search, WebConfig},
    workspace::{Changes, RESULTS, file_name},
};

pub fn tools(config: &WebConfig) -> impl Iterator<Item = Tool> {
    let takes = |name: &str| json!({"type": "object", "properties": {name: {"type": "string", "minLength": 1}}, "required": [name]});
    let about = "Read a web page as text, or download a file into the workspace. Use a URL exactly as it was given to you.";
    let fetch = outside(
        ("web_fetch", about),
        takes("url"),
        Nature::ReadOnly,
        Fetch(config.allow_hosts.clone()),
    );
    let about = "Search the web. Returns titles, URLs and snippets. The query leaves the company, so put nothing private in it.";
    let search = config
        .search
        .clone()
        .map(|search| outside(("web_search", about), takes("query"), Nature::ReadOnly, search));
    [fetch].into_iter().chain(search)
}

struct Fetch(Hosts);

fn url_in(arguments: &Map<String, Value>) -> Result<Url, String> {
    let text = arguments.get("url").and_then(Value::as_str).unwrap_or_default();
    Url::parse(text).map_err(|error| format!("That is not a whole URL ({error})."))
}

pub fn normalise_url(arguments: &mut Value) {
    if let Some(url) = arguments["url"].as_str().and_then(|url| Url::parse(url).ok()) {
        arguments["url"] = plain(url.as_str()).into();
    }
}

/// Without the escapes that change nothing (RFC 3986, 2.3), behind which `/%61dmin` could pass a rule.
fn plain(url: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern("%([0-9A-Fa-f]{2})"));
    let spell = |found: &Captures<'_>| match u8::from_str_radix(&found[1], 16) {
        Ok(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
            char::from(byte).into()
        }
        _ => found[0].to_owned(),
    };
    ESCAPE.replace_all(url, spell).into()
}

/// A URL that the model made up could carry anything from the conversation out in it.
fn was_given(url: &Url, conversation: &Conversation) -> bool {
    let page = |url: &str| url.split('#').next().map(plain);
    conversation.known_urls.iter().any(|known| page(known) == page(url.as_str()))
}

#[async_trait]
impl Runner for Fetch {
    fn normalise(&self, arguments: &mut Value) {
        normalise_url(arguments);
    }

    fn asks_by_default(&self, arguments: &Map<String, Value>, conversation: &Conversation) -> bool {
        !url_in(arguments).is_ok_and(|url| self.0.lists_url(&url) || was_given(&url, conversation))
    }

    fn never(&self, arguments: &Map<String, Value>) -> Option<String> {
        url_in(arguments).map_or_else(Some, |url| {
            web::refusal(&url, &self.0).map(|why| format!("It cannot be fetched: {why}."))
        })
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        context: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let asked = url_in(&arguments).map_err(ToolError::ForModel)?;
        // A listed host that redirects wherever it is told must not be a way round the asking, nor
        // any host a way round a rule on the URL.
        let only_listed = self.0.lists_url(&asked) && !was_given(&asked, context.conversation);
        let may_follow = |next: &Url| {
            (!only_listed || self.0.lists_url(next))
                && context.gate.has_same_rule(
                    "web_fetch",
                    &arguments,
                    &json!({"url": plain(next.as_str())}),
                )
        };
        let fetched = web::fetch(asked.clone(), &self.0, may_follow).await;
        let Fetched { url, page } = fetched
            .map_err(|why| ToolError::ForModel(format!("It could not be fetched: {why}.")))?;
        match page {
            Page::Text(text) if text.is_empty() => {
                Ok(Output::text("The page has no text. It may need a browser."))
            }
            Page::Text(text) if url == asked => Ok(Output::text(text)),
            Page::Text(text) => Ok(Output::text(format!("[Redirected to {url}]\n{text}"))),
            Page::Elsewhere => {
                Ok(Output::text(format!("It redirects to {url}, which needs a call of its own.")))
            }
            Page::Binary(content) => {
                let path = format!("{RESULTS}/{}-{}", random_code(6), file_name(url.path()));
                let output = Output::text(format!(
                    "It is not text. Its {} bytes are saved at {path}.",
                    content.len()
                ));
                let written = context.tree.stage(&[File { path, content }]).await;
                let written = written.map_err(ToolError::ForModel)?;
                Ok(output.with(Effect::Change(Changes { written, deleted: Vec::new() })))
            }
        }
    }
}

#[async_trait]
impl Runner for Search {
    fn asks_by_default(&self, _: &Map<String, Value>, _: &Conversation) -> bool {
        false
    }

    async fn run(
        &self,
        arguments: Map<String, Value>,
        _: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let query = arguments.get("query").and_then(Value::as_str).unwrap_or_default();
        let hits = self
            .hits(query)
            .await
            .map_err(|why| ToolError::ForModel(format!("The search failed: {why}.")))?;
        if hits.is_empty() {
            return Ok(Output::text("No results."));
        }
        let entry = |Hit { title, url, snippet }: &Hit| {
            format!("{}\n{url}\n{}", one_line(title, 200), one_line(snippet, 500))
        };
        let found = Event::UrlsFound { urls: hits.iter().map(|hit| hit.url.to_string()).collect() };
        Ok(Output::text(hits.iter().map(entry).collect::<Vec<_>>().join("\n\n"))
            .with(Effect::Record(found.into())))
    }
}
