//! Calls embedding and reranking models, through OpenAI's `/embeddings` and the common `/rerank`.

use std::time::Duration;

use reqwest::{Client, header::HeaderMap};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamhand_net::request_cause;
use url::Url;

use crate::{Endpoint, ErrorClass, ModelError, client, decode, endpoint::api_url};

const MAX_REPLY_BYTES: usize = 32 << 20;
/// pgvector's limit.
const MAX_DIMENSIONS: usize = 16_000;

/// An embedding, normalised to length 1, or all zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vector(Vec<f32>);

impl Vector {
    fn new(mut numbers: Vec<f32>) -> Option<Self> {
        let length = numbers.iter().map(|number| number * number).sum::<f32>().sqrt();
        if !length.is_finite() || !(1..=MAX_DIMENSIONS).contains(&numbers.len()) {
            return None;
        }
        for number in numbers.iter_mut().filter(|_| length > 0.0) {
            *number /= length;
            // Zeroes numbers too small to be written as a float, which pgvector refuses.
            *number = if number.is_normal() { *number } else { 0.0 };
        }
        Some(Self(numbers))
    }

    /// The binary quantization: one bit for each dimension, set if it is positive.
    pub fn binary_quantized(&self) -> Vec<u8> {
        let byte =
            |numbers: &[f32]| numbers.iter().fold(0, |bits, it| bits << 1 | u8::from(*it > 0.0));
        self.0.chunks(8).map(byte).collect()
    }

    /// Whether one model could have given both for one text. Rounding differs from call to call.
    pub fn is_close_to(&self, other: &Self) -> bool {
        let apart: f32 = self.0.iter().zip(&other.0).map(|(a, b)| (a - b) * (a - b)).sum();
        self.0.len() == other.0.len() && apart < 0.02
    }
}

/// An embedding or reranking model. A call is a single attempt.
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
    results: Vec<RankedText>,
}

#[derive(Deserialize)]
struct RankedText {
    index: usize,
    relevance_score: f64,
}

impl RetrievalModel {
    pub fn new(endpoint: Endpoint) -> anyhow::Result<Self> {
        let http = client::http_client(&endpoint.base_url)?;
        Ok(Self { http, headers: client::headers(&endpoint)?, endpoint })
    }

    /// Returns one vector for each text, all of one size.
    pub async fn embed(
        &self,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vector>, ModelError> {
        let body = json!({"input": texts, "encoding_format": "float"});
        let Embeddings { mut data } = self.post("/embeddings", body, timeout).await?;
        data.sort_by_key(|item| item.index);
        let have_one_size = data.iter().all(|it| it.embedding.len() == data[0].embedding.len());
        let vectors = data.into_iter().map(|item| Vector::new(item.embedding));
        (vectors.collect::<Option<Vec<_>>>())
            .filter(|vectors| have_one_size && vectors.len() == texts.len())
            .ok_or_else(|| ModelError::bad_request("the reply is not one vector for each text"))
    }

    /// Returns one score for each text. Higher is better.
    pub async fn rerank(
        &self,
        query: &str,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<f64>, ModelError> {
        let body = json!({"query": query, "documents": texts, "top_n": texts.len()});
        let Ranking { mut results } = self.post("/rerank", body, timeout).await?;
        results.sort_by_key(|rank| rank.index);
        if !results.iter().map(|rank| rank.index).eq(0..texts.len()) {
            return Err(ModelError::bad_request("the reply is not one score for each text"));
        }
        Ok(results.iter().map(|rank| rank.relevance_score).collect())
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        mut body: Value,
        timeout: Duration,
    ) -> Result<T, ModelError> {
        body["model"] = self.endpoint.name.as_str().into();
        self.endpoint.extra_body.iter().for_each(|(key, value)| body[key] = value.clone());
        let exchange = self.exchange(api_url(&self.endpoint.base_url, path), body.to_string());
        drop(body);
        let reply = tokio::time::timeout(timeout, exchange).await;
        let reply = reply.unwrap_or_else(|_| Err(decode::timed_out(timeout)));
        let reply = reply.map_err(|error| client::sanitize(&self.endpoint, error))?;
        serde_json::from_slice(&reply).map_err(|_| {
            let detail = format!("the reply from {path} has another form; check `base_url`");
            ModelError::bad_request(detail)
        })
    }

    async fn exchange(&self, url: Url, body: String) -> Result<Vec<u8>, ModelError> {
        let address = url[..url::Position::AfterPath].to_owned();
        let sending = self.http.post(url).headers(self.headers.clone()).body(body).send();
        let response = sending.await.map_err(|error| {
            let cause = request_cause(error);
            ModelError::new(ErrorClass::Unreachable, format!("cannot reach {address}: {cause}"))
        })?;
        if !response.status().is_success() {
            return Err(client::read_error(response, MAX_REPLY_BYTES, self.endpoint.timeout).await);
        }
        decode::collect(response.bytes_stream(), MAX_REPLY_BYTES, self.endpoint.timeout).await
    }
}
