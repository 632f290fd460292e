//! Summarises the middle of a conversation's history with a model, and records the usage in the
//! session's journal. If the model fails or the text is too long, it lists excerpts instead.

use std::time::Duration;

use teamhand_llm::{ConfiguredModel, ErrorClass, FinishReason, Message, RecoveryAction, Request};
use teamhand_text::one_line;

use super::Compactor;
use crate::{
    domain::{Summarised, fence, random_code},
    engine::{
        agent::models,
        budgets::estimate_usage,
        session::{ActiveSession, OnShutdown},
    },
    text::tokens,
};

const INSTRUCTIONS: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/summary.md"));
const MAX_PARTS: u64 = 24;
const MAX_LINE_TOKENS: u64 = 300;
const MAX_RETRIES: u32 = 2;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);

pub(super) struct SummaryRequest<'a> {
    pub earlier: Option<&'a str>,
    pub turns: &'a [Message],
    pub focus: &'a str,
    /// How long the summary may be.
    pub tokens: u64,
}

/// Writes the summary. None if it was interrupted. `main_limit` is the size of prompt that the
/// session's model is known to take.
pub async fn summarise(
    compactor: &Compactor<'_>,
    session: &mut ActiveSession<'_>,

    main_limit: u64,
    summary_request: &SummaryRequest<'_>,
) -> anyhow::Result<Option<(String, Summarised)>> {
    let (model, limit) = match &compactor.models.roster.small {
        Some(small) => (small, small.prompt_limit() / 4 * 3),
        None => (compactor.model, main_limit),
    };
    let max_tokens = summary_request.tokens.min(limit / 4);
    let part_tokens =
        limit.saturating_sub(tokens::in_text(INSTRUCTIONS) + max_tokens + 200).max(200);
    let lines: Vec<_> = summary_request.turns.iter().flat_map(lines).collect();
    let transcript = lines.iter().map(TranscriptLine::in_transcript).collect::<Vec<_>>().join("\n");
    let summarise_without_model =
        || Ok(Some((summarise_without_model(summary_request, &lines), Summarised::Rule)));
    if tokens::in_text(&transcript) > part_tokens * MAX_PARTS {
        return summarise_without_model();
    }

    // What does not fit the summariser's window at once is read in parts, so none is skipped.
    let (mut summary, mut rest) =
        (summary_request.earlier.unwrap_or("None").to_owned(), transcript.as_str());
    while !rest.is_empty() {
        let part = tokens::head(rest, part_tokens);
        let line_end =
            part.rfind('\n').filter(|end| part.len() < rest.len() && *end > part.len() / 2);
        let part = line_end.map_or(part, |end| &part[..=end]);
        rest = &rest[part.len()..];
        match ask_for_summary(
            compactor,
            session,
            model,
            prompt(&summary, part, summary_request.focus, max_tokens),
        )
        .await?
        {
            None => return Ok(None),
            Some(written) if written.is_empty() => return summarise_without_model(),
            Some(written) => summary = tokens::shorten(&written, max_tokens),
        }
    }
    Ok(Some((summary, Summarised::Model)))
}

/// Asks the model for a summary. It is empty if the model failed, and None if interrupted.
async fn ask_for_summary(
    compactor: &Compactor<'_>,
    session: &mut ActiveSession<'_>,
    candidate: &ConfiguredModel,
    text: String,
) -> anyhow::Result<Option<String>> {
    let messages = [Message::user(text)];
    let cache_key = format!("summary{}-1", random_code(10));
    let request = Request {
        system: INSTRUCTIONS,
        tools: &[],
        messages: messages[..].into(),
        cache_key: &cache_key,
    };
    let mut retries = 0..MAX_RETRIES;
    let input = tokens::in_text(INSTRUCTIONS) + tokens::in_messages(&messages);
    let reply = loop {
        if compactor.models.reserve(session, compactor.features, candidate, input).await?.is_none()
        {
            return Ok(None);
        }
        let (model, mut ignore_text) = (candidate.model(), |_: &str| {});
        let outcome = session
            .wait(model.complete(request.clone(), &mut ignore_text), OnShutdown::Drop)
            .await?;
        let error = match outcome {
            Some(Ok(reply)) => break reply,
            unfinished => unfinished.and_then(Result::err),
        };
        models::pay_for_unfinished(
            &mut session.journal,
            candidate,
            (input, String::new()),
            error.as_ref(),
        );
        let Some(error) = error else { return Ok(None) };
        error.window.inspect(|stated| candidate.learn_window(*stated));
        let delay = error.retry_after.unwrap_or(Duration::from_secs(1));
        let is_retryable = matches!(error.class, ErrorClass::RateLimit | ErrorClass::Overloaded)
            && delay <= MAX_RETRY_DELAY;
        if !is_retryable || retries.next().is_none() {
            models::record_failure(session, candidate, &error, RecoveryAction::GiveUp);
            return Ok(Some(String::new()));
        }
        models::record_failure(session, candidate, &error, RecoveryAction::Wait(delay));
        if session.wait(tokio::time::sleep(delay), OnShutdown::Drop).await?.is_none() {
            return Ok(None);
        }
    };
    let usage = reply.usage.unwrap_or_else(|| estimate_usage(candidate, input, &reply.message));
    models::pay(&mut session.journal, candidate, usage);
    // A refusal, or a summary without its last headings, must not replace the one before.
    let written =
        if reply.ending == FinishReason::Finished { reply.message.text.as_str() } else { "" };
    Ok(Some(session.hooks.filter(written).trim().to_owned()))
}

fn prompt(earlier: &str, turns: &str, focus: &str, max_tokens: u64) -> String {
    let mut task = format!("Write the new summary now, in at most {} words.", max_tokens / 2);
    if !focus.is_empty() {
        task += &format!(" Keep most detail on: {focus}");
    }
    let earlier = fence::data("last summary", &tokens::shorten(earlier, max_tokens));
    format!("{earlier}\n{}\n{task}", fence::data("turns", turns))
}

enum TranscriptLine {
    Person(String),
    Assistant(String),
    Call(String),
    Result(String),
}

impl TranscriptLine {
    fn in_transcript(&self) -> String {
        // Further lines are indented, so that no text can pass for another speaker's turn.
        let (speaker, text) = match self {
            Self::Person(text) => ("Person", text),
            Self::Assistant(text) => ("Assistant", text),
            Self::Call(text) => ("Call", text),
            Self::Result(text) => ("Result", text),
        };
        format!("{speaker}: {}", text.replace('\n', "\n  "))
    }
}

/// The start and the end of a call or a result, on one line.
fn excerpt(text: &str) -> String {
    one_line(&tokens::shorten(text, MAX_LINE_TOKENS), usize::MAX - 1)
}

fn lines(message: &Message) -> Vec<TranscriptLine> {
    match message {
        Message::User { text, .. } => {
            let words = fence::after_fences(text);
            let around = &text[..text.len() - words.len()];
            // The note that only gives the time of a message is of no interest.
            let is_relevant =
                words.is_empty() || fence::contains_data(around) || around.contains("/workspace/");
            let around =
                is_relevant.then(|| TranscriptLine::Result(excerpt(&fence::without_tags(around))));
            around
                .into_iter()
                .chain((!words.is_empty()).then(|| TranscriptLine::Person(words.to_owned())))
                .collect()
        }
        Message::Assistant(assistant) => {
            let words = (!assistant.text.is_empty())
                .then(|| TranscriptLine::Assistant(assistant.text.clone()));
            let calls = assistant.calls.iter().map(|call| {
                TranscriptLine::Call(excerpt(&format!("{} {}", call.name, call.arguments)))
            });
            words.into_iter().chain(calls).collect()
        }
        Message::Tool(result) => {
            vec![TranscriptLine::Result(excerpt(&fence::without_tags(&result.text)))]
        }
    }
}

/// Summarises without a model: the previous summary, then the newest requests and actions, one line
/// each.
fn summarise_without_model(
    summary_request: &SummaryRequest<'_>,
    lines: &[TranscriptLine],
) -> String {
    let share = summary_request.tokens / if summary_request.earlier.is_some() { 3 } else { 2 };
    let newest = |from_person: bool| {
        let mut left = share.saturating_sub(10);
        let chosen = lines
            .iter()
            .rev()
            .filter(|line| matches!(line, TranscriptLine::Person(_)) == from_person);
        let chosen = chosen.map(|line| format!("- {}\n", one_line(&line.in_transcript(), 160)));
        let fitting = chosen.take_while(|line| {
            left.checked_sub(tokens::in_text(line)).map(|rest| left = rest).is_some()
        });
        fitting.collect::<Vec<_>>().into_iter().rev().collect::<String>()
    };
    let earlier = summary_request
        .earlier
        .map(|earlier| format!("## Facts to keep\n{}\n", tokens::shorten(earlier, share)));
    format!("{}## Goal\n{}## Done\n{}", earlier.unwrap_or_default(), newest(true), newest(false))
}
