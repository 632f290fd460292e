//! Embedding and reranking models, as OpenAI's `/embeddings` and the common `/rerank` serve them.

use std::time::Duration;

use reqwest::{Client, header::HeaderMap};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamhand_protocol::root_cause;
use url::Url;

use super::{Endpoint, ErrorClass, ModelError, classify, client, decode};

const LARGEST_REPLY: usize = 32 << 20;
/// pgvector takes no more.
const MOST_DIMENSIONS: usize = 16_000;

/// Of length 1, or all zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vector(Vec<f32>);

impl Vector {
    fn new(mut numbers: Vec<f32>) -> Option<Self> {
        let length = numbers.iter().map(|number| number * number).sum::<f32>().sqrt();
        if !length.is_finite() || !(1..=MOST_DIMENSIONS).contains(&numbers.len()) {
            return None;
        }
        for number in numbers.iter_mut().filter(|_| length > 0.0) {
            *number /= length;
            // pgvector refuses what is too small to be written as a float.
            *number = if number.is_normal() { *number } else { 0.0 };
        }
        Some(Self(numbers))
    }

    /// One bit for each number.
    pub fn signs(&self) -> Vec<u8> {
        let byte =
            |numbers: &[f32]| numbers.iter().fold(0, |bits, it| bits << 1 | u8::from(*it > 0.0));
        self.0.chunks(8).map(byte).collect()
    }

    /// Whether one model could have given both for one text. Rounding differs from call to call.
    pub fn is_like(&self, other: &Self) -> bool {
        let apart: f32 = self.0.iter().zip(&other.0).map(|(a, b)| (a - b) * (a - b)).sum();
        self.0.len() == other.0.len() && apart < 0.02
    }
}

pub struct RetrievalModel {
    pub endpoint: Endpoint,
    http: Client,
    headers: HeaderMap,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
struct Ranking {
    results: Vec<Rank>,
}

#[derive(Deserialize)]
struct Rank {
    index: usize,
    relevance_score: f64,
}

impl RetrievalModel {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        let (http, headers) =
            (client::http_client(&endpoint.base_url)?, client::headers(&endpoint)?);
        Ok(Self { endpoint, http, headers })
    }

    /// One vector for each text, all of one size.
    pub async fn embed(&self, texts: &[&str], within: Duration) -> Result<Vec<Vector>, ModelError> {
        let body = json!({"input": texts, "encoding_format": "float"});
        let Embeddings { mut data } = self.post("/embeddings", body, within).await?;
        data.sort_by_key(|item| item.index);
        let is_even =
            data.windows(2).all(|pair| pair[0].embedding.len() == pair[1].embedding.len());
        let vectors: Option<Vec<_>> =
            data.into_iter().map(|it| Vector::new(it.embedding)).collect();
        vectors.filter(|vectors| is_even && vectors.len() == texts.len()).ok_or_else(|| {
            ModelError::new(ErrorClass::BadRequest, "the reply is not one vector for each text")
        })
    }

    /// One score for each text. Higher is better.
    pub async fn rerank(
        &self,
        query: &str,
        texts: &[&str],
        within: Duration,
    ) -> Result<Vec<f64>, ModelError> {
        let body = json!({"query": query, "documents": texts, "top_n": texts.len()});
        let Ranking { mut results } = self.post("/rerank", body, within).await?;
        results.sort_by_key(|rank| rank.index);
        if !results.iter().map(|rank| rank.index).eq(0..texts.len()) {
            let detail = "the reply is not one score for each text";
            return Err(ModelError::new(ErrorClass::BadRequest, detail));
        }
        Ok(results.iter().map(|rank| rank.relevance_score).collect())
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        mut body: Value,
        within: Duration,
    ) -> Result<T, ModelError> {
        body["model"] = self.endpoint.name.as_str().into();
        self.endpoint.extra_body.iter().for_each(|(key, value)| body[key] = value.clone());
        let url = self.endpoint.url_of(path);
        let exchange = self.exchange(url, body.to_string());
        drop(body);
        let reply = tokio::time::timeout(within, exchange).await;
        let reply = reply.unwrap_or_else(|_| Err(decode::silent(within)));
        let reply = reply.map_err(|error| client::presentable(&self.endpoint, error))?;
        serde_json::from_slice(&reply).map_err(|_| {
            let detail = format!("the reply from {path} has another form; check `base_url`");
            ModelError::new(ErrorClass::BadRequest, detail)
        })
    }

    async fn exchange(&self, url: Url, body: String) -> Result<Vec<u8>, ModelError> {
        let address = url[..url::Position::AfterPath].to_owned();
        let sending = self.http.post(url).headers(self.headers.clone()).body(body).send();
        let response = sending.await.map_err(|error| {
            let cause = root_cause(&error.without_url());
            ModelError::new(ErrorClass::Unreachable, format!("cannot reach {address}: {cause}"))
        })?;
        let (status, headers) = (response.status(), response.headers().clone());
        let reply = decode::collect(response.bytes_stream(), LARGEST_REPLY, self.endpoint.timeout);
        match (status.is_success(), reply.await) {
            (true, reply) => reply,
            (false, reply) => Err(classify::response(status, &headers, &reply.unwrap_or_default())),
        }
    }
}
