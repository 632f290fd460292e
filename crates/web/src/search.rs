//! Web search through the service that the operator has configured.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use teamhand_documents::html_to_markdown;
use teamhand_net::{ClientOptions, Tls, USER_AGENT, read_body, request_cause};
use url::Url;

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
        let endpoint = Url::parse(&format!(
            "{}/{path}",
            base.trim_end_matches('/').trim_end_matches("/search")
        ));
        let endpoint = endpoint
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or("`url` must start with http:// or https://")?;
        match api_key {
            None if provider != Provider::Searxng => Err("this search provider needs an `api_key`"),
            key => Ok(Self { provider, endpoint, key: key.unwrap_or_default() }),
        }
    }
}

/// One search result.
pub struct Hit {
    pub title: String,
    pub url: Url,
    pub snippet: String,
}

impl Search {
    /// Returns the best results for `query`.
    pub async fn hits(&self, query: &str) -> Result<Vec<Hit>, String> {
        let options = ClientOptions {
            tls: Tls::for_url(&self.endpoint),
            use_proxy: true,
            allow_http2: true,
            user_agent: Some(USER_AGENT),
            timeout: Some(SEARCH_TIMEOUT),
            ..ClientOptions::default()
        };
        let client = options.build().await.map_err(|error| error.to_string())?;
        let (url, key) = (self.endpoint.clone(), self.key.expose_secret().trim());
        let (request, list, snippet) = match self.provider {
            Provider::Searxng => {
                (client.get(url).query(&[("q", query), ("format", "json")]), "/results", "content")
            }
            Provider::Brave => (
                client.get(url).query(&[("q", query)]).header("X-Subscription-Token", key),
                "/web/results",
                "description",
            ),
            Provider::Tavily => (
                client
                    .post(url)
                    .bearer_auth(key)
                    .json(&json!({"query": query, "max_results": MAX_HITS})),
                "/results",
                "content",
            ),
        };
        let response =
            request.header("Accept", "application/json").send().await.map_err(request_cause)?;
        let status = response.status();
        let remedy = match (status.as_u16(), self.provider) {
            (200, _) => None,
            (403, Provider::Searxng) => {
                Some("; the operator must add json to search.formats in its settings")
            }
            (401 | 403 | 422, _) => Some("; the operator should check web.search.api_key"),
            _ => Some(""),
        };
        if let Some(remedy) = remedy {
            return Err(format!("the search service answered {status}{remedy}"));
        }
        let body = read_body(response, MAX_BODY_BYTES).await.map_err(|error| error.to_string())?;
        let answer: Value = serde_json::from_slice(&body).map_err(
            |_| "the search service sent no JSON; the operator should check web.search.url",
        )?;
        let hit = |result: &Value| {
            let url = Url::parse(result["url"].as_str()?)
                .ok()
                .filter(|url| url.scheme().starts_with("http"))?;
            // Brave marks the matching words up as HTML.
            let text = |key: &str| match (result[key].as_str().unwrap_or_default(), self.provider) {
                (marked, Provider::Brave) => html_to_markdown(marked, &url),
                (plain, _) => plain.to_owned(),
            };
            Some(Hit { title: text("title"), snippet: text(snippet), url })
        };
        Ok(answer
            .pointer(list)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(hit)
            .take(MAX_HITS)
            .collect())
    }
}
