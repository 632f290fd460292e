//! Summarises the middle of a conversation's history with a model, and records the usage in the
//! session's journal. If the model fails or the text is too long, it lists excerpts instead.

use std::time::Duration;

use teamhand_llm::{
    ConfiguredModel, ErrorClass, FinishReason, Message, RecoveryAction, Reply, Request, ToolCall,
};
use teamhand_text::one_line;

use crate::{
    domain::{SummarySource, fence, random_code},
    engine::{
        agent::{model_step::ModelStep, models},
        budgets::estimate_usage,
        session::{ActiveSession, OnShutdown},
    },
    text::tokens,
};

const INSTRUCTIONS: &str =
    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/prompts/summary.md"));
const PERSON: &str = "Person";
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

impl ModelStep<'_> {
    /// Writes the summary. None if it was interrupted. `main_limit` is the size of prompt that the
    /// session's model is known to take.
    pub(super) async fn summarise(
        &self,
        session: &mut ActiveSession<'_>,
        main: &ConfiguredModel,
        main_limit: u64,
        request: &SummaryRequest<'_>,
    ) -> anyhow::Result<Option<(String, SummarySource)>> {
        let (model, limit) = match &self.models.small {
            Some(small) => (small, small.prompt_limit() / 4 * 3),
            None => (main, main_limit),
        };
        let max_tokens = request.tokens.min(limit / 4);
        let part_tokens =
            limit.saturating_sub(tokens::in_text(INSTRUCTIONS) + max_tokens + 200).max(200);
        let lines = transcript_lines(request.turns);
        let transcript = lines.join("\n");
        let by_rule = || Ok(Some((summarise_without_model(request, &lines), SummarySource::Rule)));
        if tokens::in_text(&transcript) > part_tokens * MAX_PARTS {
            return by_rule();
        }

        // What does not fit the summariser's window at once is read in parts, so none is skipped.
        let mut summary = request.earlier.unwrap_or("None").to_owned();
        let mut rest = transcript.as_str();
        while !rest.is_empty() {
            let part = tokens::head(rest, part_tokens);
            let line_end =
                part.rfind('\n').filter(|end| part.len() < rest.len() && *end > part.len() / 2);
            let part = line_end.map_or(part, |end| &part[..=end]);
            rest = &rest[part.len()..];
            let prompt = prompt(&summary, part, request.focus, max_tokens);
            match self.ask_for_summary(session, model, prompt).await? {
                None => return Ok(None),
                Some(written) if written.is_empty() => return by_rule(),
                Some(written) => summary = tokens::shorten(&written, max_tokens),
            }
        }
        Ok(Some((summary, SummarySource::Model)))
    }

    /// Asks the model for a summary. It is empty if the model failed, and None if interrupted.
    async fn ask_for_summary(
        &self,
        session: &mut ActiveSession<'_>,
        model: &ConfiguredModel,
        prompt: String,
    ) -> anyhow::Result<Option<String>> {
        let messages = &[Message::user(prompt)][..];
        let cache_key = &format!("summary{}-1", random_code(10));
        let request =
            Request { system: INSTRUCTIONS, tools: &[], messages: messages.into(), cache_key };
        let mut retries = 0..MAX_RETRIES;
        let input = tokens::in_text(INSTRUCTIONS) + tokens::in_messages(messages);
        let Reply { message, usage, ending, .. } = loop {
            if self.reserve(session, model, input).await?.is_none() {
                return Ok(None);
            }
            let (client, mut ignore_text) = (model.model(), |_: &str| {});
            let call = client.complete(request.clone(), &mut ignore_text);
            let error = match session.wait(call, OnShutdown::Drop).await? {
                Some(Ok(reply)) => break reply,
                unfinished => unfinished.and_then(Result::err),
            };
            let journal = &mut session.journal;
            models::pay_for_unfinished(journal, model, input, String::new(), error.as_ref());
            let Some(error) = error else { return Ok(None) };
            error.window.inspect(|stated| model.learn_window(*stated));
            let delay = error.retry_after.unwrap_or(Duration::from_secs(1));
            let is_busy = matches!(error.class, ErrorClass::RateLimit | ErrorClass::Overloaded);
            if !is_busy || delay > MAX_RETRY_DELAY || retries.next().is_none() {
                models::record_failure(session, model, &error, RecoveryAction::GiveUp);
                return Ok(Some(String::new()));
            }
            models::record_failure(session, model, &error, RecoveryAction::Wait(delay));
            if session.wait(tokio::time::sleep(delay), OnShutdown::Drop).await?.is_none() {
                return Ok(None);
            }
        };
        let usage = usage.unwrap_or_else(|| estimate_usage(model, input, &message));
        models::pay(&mut session.journal, model, usage);
        // A refusal, or a summary without its last headings, must not replace the one before.
        let written = if ending == FinishReason::Finished { message.text.as_str() } else { "" };
        Ok(Some(session.hooks.filter(written).trim().to_owned()))
    }
}

fn prompt(earlier: &str, turns: &str, focus: &str, max_tokens: u64) -> String {
    let mut task = format!("Write the new summary now, in at most {} words.", max_tokens / 2);
    if !focus.is_empty() {
        task += &format!(" Keep most detail on: {focus}");
    }
    let earlier = fence::data("last summary", &tokens::shorten(earlier, max_tokens));
    format!("{earlier}\n{}\n{task}", fence::data("turns", turns))
}

/// The turns as the summariser reads them. Each line starts with its speaker.
fn transcript_lines(turns: &[Message]) -> Vec<String> {
    // Further lines are indented, so that no text can pass for another speaker's turn.
    let said = |speaker: &str, text: &str| {
        (!text.is_empty()).then(|| format!("{speaker}: {}", text.replace('\n', "\n  ")))
    };
    let result = |text: &str| format!("Result: {}", excerpt(&fence::without_tags(text)));
    let call =
        |it: &ToolCall| format!("Call: {}", excerpt(&format!("{} {}", it.name, it.arguments)));
    let mut lines = Vec::new();
    for message in turns {
        match message {
            Message::User { text, .. } => {
                let words = fence::after_fences(text);
                let around = &text[..text.len() - words.len()];
                // The note that only gives the time of a message is of no interest.
                if words.is_empty()
                    || fence::contains_data(around)
                    || around.contains("/workspace/")
                {
                    lines.push(result(around));
                }
                lines.extend(said(PERSON, words));
            }
            Message::Assistant(assistant) => {
                lines.extend(said("Assistant", &assistant.text));
                lines.extend(assistant.calls.iter().map(call));
            }
            Message::Tool(tool) => lines.push(result(&tool.text)),
        }
    }
    lines
}

/// The start and the end of a call or a result, on one line.
fn excerpt(text: &str) -> String {
    one_line(&tokens::shorten(text, MAX_LINE_TOKENS), usize::MAX - 1)
}

/// Lists the previous summary, then the newest requests and actions, one line each.
fn summarise_without_model(request: &SummaryRequest<'_>, lines: &[String]) -> String {
    let share = request.tokens / if request.earlier.is_some() { 3 } else { 2 };
    let newest = |from_person: bool| {
        let mut left = share.saturating_sub(10);
        let chosen = lines.iter().rev().filter(|line| line.starts_with(PERSON) == from_person);
        let chosen = chosen.map(|line| format!("- {}\n", one_line(line, 160)));
        let fits =
            |it: &String| left.checked_sub(tokens::in_text(it)).map(|rest| left = rest).is_some();
        Vec::from_iter(chosen.take_while(fits)).into_iter().rev().collect::<String>()
    };
    let facts = |earlier| format!("## Facts to keep\n{}\n", tokens::shorten(earlier, share));
    let earlier = request.earlier.map(facts).unwrap_or_default();
    format!("{earlier}## Goal\n{}## Done\n{}", newest(true), newest(false))
}
