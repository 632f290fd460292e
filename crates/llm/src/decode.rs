//! Turns the bytes of a successful response into a reply, with size limits and an idle timeout.

use std::{
    error::Error,
    io,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use serde_json::Value;
use sse_stream::SseStream;
use teamhand_net::root_cause;
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    Api, Endpoint, ErrorClass, FinishReason, ModelError, OnText, Origin, Price, Reasoning, Reply,
    classify, cut_off,
    wire::{self, EventEffect, ReplyReader},
};

/// The stream's size limit for each output token. Every token comes wrapped in an event, and
/// Responses repeats the tools in several events.
const BYTES_PER_TOKEN: usize = 1024;
const SPARE_BYTES: usize = 4 << 20;
/// The limit on the model's own text for each output token, which is about four bytes.
const CONTENT_BYTES_PER_TOKEN: usize = 16;
const SPARE_CONTENT_BYTES: usize = 256 * 1024;
/// How long to wait for the body's end after the last event. Only then can the connection be
/// reused.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

/// Decodes the responses of one endpoint.
pub struct Decoder {
    api: Api,
    origin: Origin,
    price: Option<Price>,
    idle_timeout: Duration,
    max_tokens: u64,
    /// The limit for the whole stream.
    max_bytes: usize,
    /// The limit for text, reasoning and arguments, which are kept.
    max_content_bytes: usize,
    /// The limit for one event, or for a body that is not streamed.
    max_event_bytes: usize,
}

impl Decoder {
    pub fn new(endpoint: &Endpoint) -> Self {
        let tokens = usize::try_from(endpoint.max_output_tokens).unwrap_or(usize::MAX);
        let content_bytes = tokens.saturating_mul(CONTENT_BYTES_PER_TOKEN);
        Self {
            api: endpoint.api,
            origin: endpoint.origin(),
            price: endpoint.price,
            idle_timeout: endpoint.timeout,
            max_tokens: endpoint.max_output_tokens,
            max_bytes: tokens.saturating_mul(BYTES_PER_TOKEN).saturating_add(SPARE_BYTES),
            max_content_bytes: content_bytes.saturating_add(SPARE_CONTENT_BYTES),
            max_event_bytes: content_bytes.saturating_add(SPARE_BYTES),
        }
    }

    /// Reads a stream of server-sent events.
    pub async fn events<B: AsRef<[u8]>, E: Error>(
        &self,
        body: impl Stream<Item = Result<B, E>>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let (event_bytes, mut content_bytes) = (AtomicUsize::new(0), 0);
        let body = bounded(body, self.max_bytes).map(|chunk| {
            let chunk = chunk?;
            match event_bytes.fetch_add(chunk.len(), Ordering::Relaxed) > self.max_event_bytes {
                true => Err(too_long(self.max_event_bytes)),
                false => Ok(chunk),
            }
        });
        // Some servers leave out the blank line that ends their last event.
        let closed = body.chain(stream::iter([Ok(b"\n\n".to_vec())]));
        let mut events =
            pin!(SseStream::from_bytes_stream(closed.map(|it| it.map(io::Cursor::new))));
        let mut reader = wire::reader(self.api);
        let mut deadline = Instant::now() + self.idle_timeout;
        let ended = loop {
            let next = timeout_at(deadline, events.next()).await;
            let event = match next.map_err(|_| timed_out(self.idle_timeout))? {
                Some(event) => event.map_err(|error| interrupted(root_cause(&error)))?,
                None => break reader.is_finished(),
            };
            event_bytes.store(0, Ordering::Relaxed);
            let flow = match event.data.as_deref().unwrap_or_default().trim() {
                "" => EventEffect::Idle,
                "[DONE]" if self.api == Api::Chat => EventEffect::End,
                "[DONE]" => break reader.is_finished(),
                data => {
                    let event = parse(data.as_bytes(), event.event.as_deref())?;
                    content_bytes += added_content(&event);
                    if content_bytes > self.max_content_bytes {
                        // The server ignores the output limit, so the limit is applied here.
                        return Ok(self.finish(reader, Some(FinishReason::Length)));
                    }
                    reader.event(&event, on_text)?
                }
            };
            match flow {
                EventEffect::Idle => {}
                EventEffect::Progress => deadline = Instant::now() + self.idle_timeout,
                EventEffect::End => {
                    let _ = timeout(DRAIN_TIMEOUT, events.next()).await;
                    break true;
                }
            }
        };
        if !ended {
            return Err(interrupted("the stream ended before the model did"));
        }
        Ok(self.finish(reader, None))
    }

    /// Reads one JSON body, from a server that does not stream.
    pub async fn whole<B: AsRef<[u8]>, E: Error>(
        &self,
        body: impl Stream<Item = Result<B, E>>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let body = parse(&collect(body, self.max_event_bytes, self.idle_timeout).await?, None)?;
        let mut reader = wire::reader(self.api);
        reader.whole(&body, on_text)?;
        if !reader.is_finished() {
            let detail = "the server's answer is no model reply; check `base_url` and `api`";
            return Err(ModelError::new(ErrorClass::BadRequest, detail));
        }
        Ok(self.finish(reader, None))
    }

    fn finish(&self, reader: Box<dyn ReplyReader>, finish_reason: Option<FinishReason>) -> Reply {
        let (mut reply, replay) = reader.finish();
        reply.ending = finish_reason.unwrap_or(reply.ending);
        reply.message.reasoning =
            replay.map(|data| Reasoning { origin: self.origin.clone(), data });
        // llama.cpp calls a response completed even when the limit ended it.
        if self.api == Api::Responses && reply.usage.is_some_and(|it| it.output == self.max_tokens)
        {
            reply.ending = FinishReason::Length;
        }
        cut_off::mark(&mut reply.message.calls, reply.ending);
        if let Some(usage) = &mut reply.usage {
            usage.cost = usage.cost.or(self.price.map(|price| price.cost(usage)));
        }
        reply
    }
}

/// Parses an event's JSON. Any event can be an error, even one after the model has finished.
fn parse(data: &[u8], event: Option<&str>) -> Result<Value, ModelError> {
    let named_error = event == Some("error");
    match serde_json::from_slice::<Value>(data) {
        Ok(value) if named_error || classify::is_error(&value) => Err(classify::event(&value)),
        Ok(value) => Ok(value),
        Err(_) if named_error => Err(classify::event(&String::from_utf8_lossy(data).into())),
        Err(error) => Err(interrupted(format!("it is not JSON ({error})"))),
    }
}

/// The bytes of text, reasoning and arguments that an event of any format adds to a reply.
fn added_content(event: &Value) -> usize {
    const FIELDS: [&str; 7] = [
        "content",
        "refusal",
        "reasoning",
        "reasoning_content",
        "text",
        "thinking",
        "partial_json",
    ];
    let length = |value: &Value| value.as_str().map_or(0, str::len);
    let delta = event.get("delta").unwrap_or(&event["choices"][0]["delta"]);
    let calls = delta["tool_calls"].as_array().into_iter().flatten();
    let arguments = calls.map(|call| &call["function"]["arguments"]);
    FIELDS.iter().map(|field| &delta[field]).chain(arguments).chain([delta]).map(length).sum()
}

fn too_long(max_bytes: usize) -> io::Error {
    io::Error::other(format!("it ran past {max_bytes} bytes"))
}

fn bounded<B: AsRef<[u8]>, E: Error>(
    body: impl Stream<Item = Result<B, E>>,
    max_bytes: usize,
) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let mut total = 0;
    body.map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(root_cause(&error)))?;
        total += chunk.as_ref().len();
        if total > max_bytes {
            return Err(too_long(max_bytes));
        }
        Ok(chunk.as_ref().to_vec())
    })
}

/// Reads a whole body. Unlike a plain bounded read, it fails once the server has been idle too
/// long.
pub(crate) async fn collect<B: AsRef<[u8]>, E: Error>(
    body: impl Stream<Item = Result<B, E>>,
    max_bytes: usize,
    idle_timeout: Duration,
) -> Result<Vec<u8>, ModelError> {
    let mut body = pin!(bounded(body, max_bytes));
    let mut bytes = Vec::new();
    let mut deadline = Instant::now() + idle_timeout;
    while let Some(chunk) =
        timeout_at(deadline, body.next()).await.map_err(|_| timed_out(idle_timeout))?
    {
        let chunk = chunk.map_err(interrupted)?;
        // Blank lines are how a server that does not stream keeps the connection alive.
        if !chunk.trim_ascii().is_empty() {
            deadline = Instant::now() + idle_timeout;
        }
        bytes.extend(chunk);
    }
    Ok(bytes)
}

pub(crate) fn timed_out(idle_timeout: Duration) -> ModelError {
    let detail =
        format!("the model wrote nothing for {} s (`timeout_seconds`)", idle_timeout.as_secs());
    ModelError::new(ErrorClass::Interrupted, detail)
}

fn interrupted(cause: impl std::fmt::Display) -> ModelError {
    ModelError::new(ErrorClass::Interrupted, format!("the reply broke off: {cause}"))
}
