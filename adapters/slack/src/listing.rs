//! Fetches Slack's paginated lists, such as a thread's messages, with one API call for each page.

use serde::Deserialize;
use serde_json::value::RawValue;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_kit::{Result, WaitPolicy};
use teamhand_protocol::ChannelId;

use crate::api::{Api, Method};

const PAGE_SIZE: &str = "200";
/// The limit is high for a thread, which is listed oldest first and has to be read to its end.
const MAX_THREAD_PAGES: usize = 25;
/// The limit is low for a channel, which is listed newest first.
const MAX_CHANNEL_PAGES: usize = 3;

pub struct Listing<'a> {
    api: &'a Api,
    method: Method,
    query: Vec<(&'static str, Option<&'a str>)>,
    wait: WaitPolicy,
    cursor: Option<String>,
    pages_left: usize,
}

impl<'a> Listing<'a> {
    pub fn new(api: &'a Api, method: Method, wait: WaitPolicy) -> Self {
        let query = vec![("limit", Some(PAGE_SIZE))];
        Self { api, method, query, wait, cursor: None, pages_left: usize::MAX }
    }

    /// Lists the thread with this root, or with None the messages outside any thread.
    pub fn messages(
        api: &'a Api,
        channel: &'a ChannelId,
        root: Option<&'a str>,
        wait: WaitPolicy,
    ) -> Self {
        let (method, pages_left) = match root {
            Some(_) => (Method::REPLIES, MAX_THREAD_PAGES),
            None => (Method::HISTORY, MAX_CHANNEL_PAGES),
        };
        let listing = Self { pages_left, ..Self::new(api, method, wait) };
        let listing = listing.with("channel", channel.as_str()).with("ts", root);
        listing.with("include_all_metadata", "true")
    }

    /// Adds a query parameter, unless its value is None.
    pub fn with(mut self, name: &'static str, value: impl Into<Option<&'a str>>) -> Self {
        self.query.push((name, value.into()));
        self
    }

    /// Lifts the limit on pages, for a reader that must miss nothing and keeps little of each.
    pub fn without_page_limit(self) -> Self {
        Self { pages_left: usize::MAX, ..self }
    }

    /// The next page. Its items are parsed one by one, so an unreadable one does not cost the page.
    /// A thread's root is listed whatever the range, and maybe on every page.
    pub async fn next<T>(&mut self, parse: fn(&str) -> Option<T>) -> Result<Option<Vec<T>>> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(alias = "messages", alias = "channels")]
            items: Vec<Box<RawValue>>,
            response_metadata: Option<SlackResponseMetadata>,
        }
        if self.pages_left == 0 {
            return Ok(None);
        }
        let query = [&self.query[..], &[("cursor", self.cursor.as_deref())]].concat();
        let page: Page = self.api.get(self.method, &query, self.wait).await?;
        self.cursor = page.response_metadata.and_then(|it| Some(it.next_cursor?.0));
        self.pages_left = if self.cursor.is_some() { self.pages_left - 1 } else { 0 };
        Ok(Some(page.items.iter().filter_map(|it| parse(it.get())).collect()))
    }
}
