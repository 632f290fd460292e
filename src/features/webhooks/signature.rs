//! Verifies a webhook request's HMAC-SHA256 signature, in GitHub's or the Standard Webhooks scheme.

use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use axum::http::HeaderMap;
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use teamhand_text::digest;

const MIN_KEY_BYTES: usize = 16;
const TOLERANCE_SECONDS: u64 = 300;

/// A webhook's key and signature scheme. Each secret signs in one way only. Otherwise the signature
/// of a timestamped delivery would also pass, for ever, as that of a longer body.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Signer {
    GitHub(hmac::Key),
    Standard(hmac::Key),
}

impl TryFrom<String> for Signer {
    type Error = &'static str;

    fn try_from(secret: String) -> Result<Self, Self::Error> {
        let key = |bytes: &[u8]| {
            (bytes.len() >= MIN_KEY_BYTES).then(|| hmac::Key::new(hmac::HMAC_SHA256, bytes)).ok_or(
                "a webhook's secret needs at least 16 bytes; make one with `openssl rand -hex 32`",
            )
        };
        match secret.strip_prefix("whsec_").map(|encoded| STANDARD.decode(encoded)) {
            None => key(secret.as_bytes()).map(Self::GitHub),
            Some(Ok(bytes)) => key(&bytes).map(Self::Standard),
            Some(Err(_)) => Err("what follows `whsec_` in a webhook's secret must be base64"),
        }
    }
}

impl Signer {
    /// Verifies the signature, and returns a key that is the same for every duplicate of the
    /// delivery. Only what is signed goes into the key, so a replay cannot change it.
    pub fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        now: Timestamp,
    ) -> Result<String, &'static str> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        match self {
            Self::GitHub(key) => {
                let hex = header("x-hub-signature-256").and_then(|it| it.strip_prefix("sha256="));
                let tag = hex.and_then(|hex| hex::decode(hex).ok());
                let tag = tag.ok_or("sign the body in X-Hub-Signature-256, as sha256=<hex>")?;
                hmac::verify(key, body, &tag).map_err(|_| "the signature does not match")?;
                Ok(digest([hex::encode(tag)]))
            }
            Self::Standard(key) => {
                let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
                let [Some(id), Some(sent), Some(signatures)] = names.map(header) else {
                    return Err("send webhook-id, webhook-timestamp and webhook-signature");
                };
                let skew = sent.parse::<i64>().map(|sent| sent.abs_diff(now.as_second()));
                if !skew.is_ok_and(|skew| skew <= TOLERANCE_SECONDS) {
                    return Err("webhook-timestamp is not within five minutes of now");
                }
                let tag = hmac::sign(key, &[format!("{id}.{sent}.").as_bytes(), body].concat());
                // There are several while the sender changes its secret.
                let mut given = signatures
                    .split(' ')
                    .filter_map(|signature| STANDARD.decode(signature.strip_prefix("v1,")?).ok());
                let matches = given.any(|it| verify_slices_are_equal(&it, tag.as_ref()).is_ok());
                matches.then(|| digest([id])).ok_or("the signature does not match")
            }
        }
    }
}
