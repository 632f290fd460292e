//! Reads Slack's paginated lists, such as a thread's messages, a page at a time.

use serde::Deserialize;
use serde_json::value::RawValue;
use slack_morphism::prelude::SlackResponseMetadata;
use teamhand_kit::{ApiError, WaitPolicy};
use teamhand_protocol::ChannelId;

use crate::{
    api::{Api, Method},
    inbound::Message,
};

const PAGE_SIZE: &str = "200";
/// A thread is listed oldest first, so it has to be read to its end.
const MAX_THREAD_PAGES: usize = 25;
/// A channel is listed newest first.
const MAX_CHANNEL_PAGES: usize = 3;

pub struct Listing<'a, T = Message> {
    api: &'a Api,
    method: Method,
    query: Vec<(&'static str, Option<&'a str>)>,
    wait: WaitPolicy,
    /// Items are parsed one by one, so that an unreadable one does not cost its page.
    parse: fn(&str) -> Option<T>,
    cursor: Option<String>,
    pages_left: usize,
}

impl<'a> Listing<'a> {
    /// Lists the thread with this root, or with None the messages outside any thread.
    pub fn messages(
        api: &'a Api,
        channel: &'a ChannelId,
        root: Option<&'a str>,
        wait: WaitPolicy,
    ) -> Self {
        let (method, pages_left) = match root {
            Some(_) => (Method::Replies, MAX_THREAD_PAGES),
            None => (Method::History, MAX_CHANNEL_PAGES),
        };
        Self { pages_left, ..Self::new(api, method, wait, Message::parse) }
            .with("channel", channel.as_str())
            .with("ts", root)
            .with("include_all_metadata", "true")
    }
}

impl<'a, T> Listing<'a, T> {
    pub fn new(
        api: &'a Api,
        method: Method,
        wait: WaitPolicy,
        parse: fn(&str) -> Option<T>,
    ) -> Self {
        let query = vec![("limit", Some(PAGE_SIZE))];
        Self { api, method, query, wait, parse, cursor: None, pages_left: usize::MAX }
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

    /// The next page. A thread's root is listed whatever the range, and maybe on every page.
    pub async fn next(&mut self) -> Result<Option<Vec<T>>, ApiError> {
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
        Ok(Some(page.items.iter().filter_map(|it| (self.parse)(it.get())).collect()))
    }
}
