//! Web search through the service that the operator has configured.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_documents::html_to_markdown;
use teamhand_net::{ClientOptions, read_body, request_cause};
use url::Url;

use crate::client_options;

const MAX_HITS: usize = 8;
const MAX_BODY_BYTES: usize = 4 << 20;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

/// A search service, from the `[web.search]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawSearch")]
pub struct Search {
    provider: Provider,
    endpoint: Url,
    key: SecretString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    Searxng,
    Brave,
    Tavily,
}

/// The section as the operator wrote it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawSearch {
    provider: Provider,
    url: Option<String>,
    api_key: Option<SecretString>,
}

impl TryFrom<RawSearch> for Search {
    type Error = &'static str;

    fn try_from(RawSearch { provider, url, api_key }: RawSearch) -> Result<Self, Self::Error> {
        let (default_url, path) = match provider {
            Provider::Searxng => (None, "search"),
            Provider::Brave => (Some("https://api.search.brave.com"), "res/v1/web/search"),
            Provider::Tavily => (Some("https://api.tavily.com"), "search"),
        };
        let base =
            url.as_deref().or(default_url).ok_or("SearXNG needs the `url` of your instance")?;
        let base = base.trim_end_matches('/').trim_end_matches("/search");
        let endpoint = web_url(&format!("{base}/{path}"))
            .ok_or("`url` must start with http:// or https://")?;
        match api_key {
            None if provider != Provider::Searxng => Err("this search provider needs an `api_key`"),
            key => Ok(Self { provider, endpoint, key: key.unwrap_or_default() }),
        }
    }
}

pub struct Hit {
    pub title: String,
    pub url: Url,
    pub snippet: String,
}

impl Search {
    /// Returns the best results for `query`.
    pub async fn hits(&self, query: &str) -> Result<Vec<Hit>, String> {
        let options = ClientOptions { use_proxy: true, ..client_options(&self.endpoint) };
        let client = options.build(|client| client.timeout(SEARCH_TIMEOUT)).await;
        let client = client.map_err(|error| error.to_string())?;
        let (url, key) = (self.endpoint.clone(), self.key.expose_secret().trim());
        let request = match self.provider {
            Provider::Searxng => client.get(url).query(&[("q", query), ("format", "json")]),
            Provider::Brave => {
                client.get(url).query(&[("q", query)]).header("X-Subscription-Token", key)
            }
            Provider::Tavily => {
                let body = json!({"query": query, "max_results": MAX_HITS});
                client.post(url).bearer_auth(key).json(&body)
            }
        };
        let response =
            request.header("Accept", "application/json").send().await.map_err(request_cause)?;
        let status = response.status();
        if status != 200 {
            let remedy = match (status.as_u16(), self.provider) {
                (403, Provider::Searxng) => {
                    "; the operator must add json to search.formats in its settings"
                }
                (401 | 403 | 422, _) => "; the operator should check web.search.api_key",
                _ => "",
            };
            return Err(format!("the search service answered {status}{remedy}"));
        }
        let body = read_body(response, MAX_BODY_BYTES).await.map_err(|error| error.to_string())?;
        let Ok(answer) = serde_json::from_slice::<Value>(&body) else {
            return Err(
                "the search service sent no JSON; the operator should check web.search.url".into(),
            );
        };
        let (results, snippet) = match self.provider {
            Provider::Brave => (&answer["web"]["results"], "description"),
            Provider::Searxng | Provider::Tavily => (&answer["results"], "content"),
        };
        let hit = |result: &Value| {
            let url = web_url(result["url"].as_str()?)?;
            // Brave marks the matching words up as HTML.
            let text = |key: &str| match (result[key].as_str().unwrap_or_default(), self.provider) {
                (marked, Provider::Brave) => html_to_markdown(marked, &url),
                (plain, _) => plain.to_owned(),
            };
            Some(Hit { title: text("title"), snippet: text(snippet), url })
        };
        Ok(results.as_array().into_iter().flatten().filter_map(hit).take(MAX_HITS).collect())
    }
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"))
}
