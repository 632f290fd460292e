//! Turns the bytes of a successful response into a reply, with size limits and an idle timeout.
//! Each wire format has a module that reads its JSON.

mod chat;
mod cut_off;
mod messages;
mod reader;
mod responses;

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

pub(crate) use self::reader::list;
use self::reader::{EventEffect, PartialReply, ReplyReader, text};
use crate::{
    Api, Endpoint, ErrorClass, FinishReason, ModelError, OnText, Reasoning, Reply, classify,
};

/// The stream's size limit for each output token. Every token comes wrapped in an event, and
/// Responses repeats the tools in several events.
const BYTES_PER_TOKEN: usize = 1024;
const SPARE_BYTES: usize = 4 << 20;
/// The limit on the model's own text for each output token, which is about four bytes.
const CONTENT_BYTES_PER_TOKEN: usize = 16;
const SPARE_CONTENT_BYTES: usize = 256 * 1024;
/// How long to wait for the body's end after the last event, so that the connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Decoder<'a>(pub &'a Endpoint);

impl Decoder<'_> {
    /// Reads a stream of server-sent events.
    pub async fn events<B: AsRef<[u8]>, E: Error>(
        &self,
        body: impl Stream<Item = Result<B, E>>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let max_event_bytes = self.max_event_bytes();
        let max_content_bytes = self.max_bytes(CONTENT_BYTES_PER_TOKEN, SPARE_CONTENT_BYTES);
        let (event_bytes, mut content_bytes) = (AtomicUsize::new(0), 0);
        let body = bounded(body, self.max_bytes(BYTES_PER_TOKEN, SPARE_BYTES)).map(|chunk| {
            let chunk = chunk?;
            match event_bytes.fetch_add(chunk.len(), Ordering::Relaxed) > max_event_bytes {
                true => Err(too_long(max_event_bytes)),
                false => Ok(io::Cursor::new(chunk)),
            }
        });
        // Some servers leave out the blank line that ends their last event.
        let body = body.chain(stream::iter([Ok(io::Cursor::new(b"\n\n".to_vec()))]));
        let mut events = pin!(SseStream::from_bytes_stream(body));
        let (mut reader, mut out) = self.begin(on_text);
        let mut deadline = Instant::now() + self.0.timeout;
        while let Some(event) =
            timeout_at(deadline, events.next()).await.map_err(|_| timed_out(self.0.timeout))?
        {
            let event = event.map_err(|error| interrupted(root_cause(&error)))?;
            event_bytes.store(0, Ordering::Relaxed);
            let effect = match event.data.as_deref().unwrap_or_default().trim() {
                "" => EventEffect::Idle,
                "[DONE]" if self.0.api == Api::Chat => EventEffect::End,
                "[DONE]" => break,
                data => {
                    let event = parse(data.as_bytes(), event.event.as_deref())?;
                    content_bytes += added_content(&event);
                    if content_bytes > max_content_bytes {
                        // The server ignores the output limit, so the limit is applied here.
                        out.reply.ending = FinishReason::Length;
                        return Ok(self.finish(reader, out.reply));
                    }
                    reader.event(&event, &mut out)?
                }
            };
            match effect {
                EventEffect::Idle => {}
                EventEffect::Progress => deadline = Instant::now() + self.0.timeout,
                EventEffect::End => {
                    let _ = timeout(DRAIN_TIMEOUT, events.next()).await;
                    return Ok(self.finish(reader, out.reply));
                }
            }
        }
        if !out.is_finished {
            return Err(interrupted("the stream ended before the model did"));
        }
        Ok(self.finish(reader, out.reply))
    }

    /// Reads one JSON body, from a server that does not stream.
    pub async fn whole<B: AsRef<[u8]>, E: Error>(
        &self,
        body: impl Stream<Item = Result<B, E>>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let body = parse(&collect(body, self.max_event_bytes(), self.0.timeout).await?, None)?;
        let (mut reader, mut out) = self.begin(on_text);
        reader.whole(&body, &mut out)?;
        if !out.is_finished {
            let detail = "the server's answer is no model reply; check `base_url` and `api`";
            return Err(ModelError::bad_request(detail));
        }
        Ok(self.finish(reader, out.reply))
    }

    /// A size limit that grows with the number of output tokens asked for.
    fn max_bytes(&self, bytes_per_token: usize, spare_bytes: usize) -> usize {
        let tokens = usize::try_from(self.0.max_output_tokens).unwrap_or(usize::MAX);
        tokens.saturating_mul(bytes_per_token).saturating_add(spare_bytes)
    }

    /// The limit for one event, or for a body that is not streamed.
    fn max_event_bytes(&self) -> usize {
        self.max_bytes(CONTENT_BYTES_PER_TOKEN, SPARE_BYTES)
    }

    fn begin<'a>(&self, on_text: OnText<'a>) -> (Box<dyn ReplyReader>, PartialReply<'a>) {
        let reader: Box<dyn ReplyReader> = match self.0.api {
            Api::Chat => Box::<chat::ChatReader>::default(),
            Api::Responses => Box::<responses::ResponsesReader>::default(),
            Api::Anthropic => Box::<messages::MessagesReader>::default(),
        };
        (reader, PartialReply { reply: Reply::default(), is_finished: false, on_text })
    }

    fn finish(&self, reader: Box<dyn ReplyReader>, mut reply: Reply) -> Reply {
        let Endpoint { api, origin, max_output_tokens, price, .. } = self.0;
        let reasoning = reader.finish(&mut reply);
        reply.message.reasoning = reasoning.map(|data| Reasoning { origin: origin.clone(), data });
        // Infers the cut from the count, since llama.cpp calls even a cut response completed.
        if *api == Api::Responses && reply.usage.is_some_and(|it| it.output == *max_output_tokens) {
            reply.ending = FinishReason::Length;
        }
        cut_off::mark(&mut reply.message.calls, reply.ending);
        if let Some(usage) = &mut reply.usage {
            usage.cost = usage.cost.or(price.map(|price| price.cost(usage)));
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
    let delta = event.get("delta").unwrap_or(&event["choices"][0]["delta"]);
    let answer = ["content", "refusal", "text", "partial_json"];
    let fields = answer.iter().chain(&["reasoning", "reasoning_content", "thinking"]);
    let arguments = list(&delta["tool_calls"]).iter().map(|call| &call["function"]["arguments"]);
    let values = fields.map(|field| &delta[field]).chain(arguments).chain([delta]);
    values.map(|value| text(value).len()).sum()
}

fn too_long(max_bytes: usize) -> io::Error {
    io::Error::other(format!("it ran past {max_bytes} bytes"))
}

/// Makes a body fail once it is longer than `max_bytes`.
fn bounded<B: AsRef<[u8]>, E: Error>(
    body: impl Stream<Item = Result<B, E>>,
    max_bytes: usize,
) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let mut total = 0;
    body.map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(root_cause(&error)))?;
        total += chunk.as_ref().len();
        if total > max_bytes { Err(too_long(max_bytes)) } else { Ok(chunk.as_ref().to_vec()) }
    })
}

/// Reads a whole body of up to `max_bytes`. Fails once the server has been idle for too long.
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
