//! Summarises the middle of a history, with a model if one will, and otherwise by rule.

use std::time::Duration;

use crate::{
    agent::{Work, paying::estimate, waiting::OnShutdown},
    model::{Candidate, Ending, ErrorClass, Message, Remedy, Request},
    session::{Summarised, fence, random_code},
    text::{one_line, tokens},
};

const INSTRUCTIONS: &str = include_str!("../../../config/prompts/summary.md");
const MOST_PARTS: u64 = 24;
const TOKENS_IN_A_LINE: u64 = 300;
const RETRIES: u32 = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Job<'a> {
    pub earlier: Option<&'a str>,
    pub turns: &'a [Message],
    pub focus: &'a str,
    /// How long the summary may be.
    pub tokens: u64,
}

impl Work<'_> {
    /// None if it was interrupted. `main_limit` is the size of prompt that `main` is known to take.
    pub(super) async fn summarise(
        &mut self,
        main: &Candidate,
        main_limit: u64,
        job: &Job<'_>,
    ) -> anyhow::Result<Option<(String, Summarised)>> {
        let (model, limit) = match &self.models.small {
            Some(small) => (small, small.prompt_limit() / 4 * 3),
            None => (main, main_limit),
        };
        let longest = job.tokens.min(limit / 4);
        let part_tokens =
            limit.saturating_sub(tokens::in_text(INSTRUCTIONS) + longest + 200).max(200);
        let lines: Vec<_> = job.turns.iter().flat_map(lines).collect();
        let transcript = lines.iter().map(Line::in_transcript).collect::<Vec<_>>().join("\n");
        let by_rule = || Ok(Some((by_rule(job, &lines), Summarised::Rule)));
        if tokens::in_text(&transcript) > part_tokens * MOST_PARTS {
            return by_rule();
        }

        // What does not fit the summariser's window at once is read in parts, so none is skipped.
        let (mut summary, mut rest) =
            (job.earlier.unwrap_or("None").to_owned(), transcript.as_str());
        while !rest.is_empty() {
            let part = tokens::head(rest, part_tokens);
            let line_end =
                part.rfind('\n').filter(|end| part.len() < rest.len() && *end > part.len() / 2);
            let part = line_end.map_or(part, |end| &part[..=end]);
            rest = &rest[part.len()..];
            match self.ask_for_summary(model, prompt(&summary, part, job.focus, longest)).await? {
                None => return Ok(None),
                Some(written) if written.is_empty() => return by_rule(),
                Some(written) => summary = tokens::shorten(&written, longest),
            }
        }
        Ok(Some((summary, Summarised::Model)))
    }

    /// An empty text if the model failed.
    async fn ask_for_summary(
        &mut self,
        candidate: &Candidate,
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
        let mut retries = 0..RETRIES;
        let input = tokens::in_text(INSTRUCTIONS) + tokens::in_messages(&messages);
        let reply = loop {
            if self.reserve(candidate, input).await?.is_none() {
                return Ok(None);
            }
            let (model, mut unseen) = (candidate.model(), |_: &str| {});
            let outcome =
                self.wait(model.complete(request.clone(), &mut unseen), OnShutdown::Drop).await?;
            let error = match outcome {
                Some(Ok(reply)) => break reply,
                unfinished => unfinished.and_then(Result::err),
            };
            self.pay_for_unfinished(candidate, (input, String::new()), error.as_ref());
            let Some(error) = error else { return Ok(None) };
            error.window.inspect(|stated| candidate.learn_window(*stated));
            let delay = error.retry_after.unwrap_or(Duration::from_secs(1));
            let may_pass = matches!(error.class, ErrorClass::RateLimit | ErrorClass::Overloaded)
                && delay <= LONGEST_WAIT;
            if !may_pass || retries.next().is_none() {
                self.record_failure(candidate, &error, Remedy::GiveUp);
                return Ok(Some(String::new()));
            }
            self.record_failure(candidate, &error, Remedy::Wait(delay));
            if self.wait(tokio::time::sleep(delay), OnShutdown::Drop).await?.is_none() {
                return Ok(None);
            }
        };
        let usage = reply.usage.unwrap_or_else(|| estimate(candidate, input, &reply.message));
        self.pay(candidate, usage);
        // A refusal, or a summary without its last headings, must not replace the one before.
        let written =
            if reply.ending == Ending::Finished { reply.message.text.as_str() } else { "" };
        Ok(Some(self.scrubbed(written).trim().to_owned()))
    }
}

fn prompt(earlier: &str, turns: &str, focus: &str, longest: u64) -> String {
    let mut task = format!("Write the new summary now, in at most {} words.", longest / 2);
    if !focus.is_empty() {
        task += &format!(" Keep most detail on: {focus}");
    }
    let earlier = fence::data("last summary", &tokens::shorten(earlier, longest));
    format!("{earlier}\n{}\n{task}", fence::data("turns", turns))
}

enum Line {
    Person(String),
    Assistant(String),
    Call(String),
    Result(String),
}

impl Line {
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
fn telling(text: &str) -> String {
    one_line(&tokens::shorten(text, TOKENS_IN_A_LINE), usize::MAX - 1)
}

fn lines(message: &Message) -> Vec<Line> {
    match message {
        Message::User { text, .. } => {
            let said = fence::after_fences(text);
            let around = &text[..text.len() - said.len()];
            // The note that only gives the time of a message is of no interest.
            let matters =
                said.is_empty() || fence::holds_data(around) || around.contains("/workspace/");
            let around = matters.then(|| Line::Result(telling(&fence::without_tags(around))));
            around
                .into_iter()
                .chain((!said.is_empty()).then(|| Line::Person(said.to_owned())))
                .collect()
        }
        Message::Assistant(assistant) => {
            let said =
                (!assistant.text.is_empty()).then(|| Line::Assistant(assistant.text.clone()));
            let calls = assistant
                .calls
                .iter()
                .map(|call| Line::Call(telling(&format!("{} {}", call.name, call.arguments))));
            said.into_iter().chain(calls).collect()
        }
        Message::Tool(result) => {
            vec![Line::Result(telling(&fence::without_tags(&result.text)))]
        }
    }
}

/// The newest of what was asked and done, a line each, after what the last summary held.
fn by_rule(job: &Job<'_>, lines: &[Line]) -> String {
    let share = job.tokens / if job.earlier.is_some() { 3 } else { 2 };
    let newest = |from_person: bool| {
        let mut left = share.saturating_sub(10);
        let chosen =
            lines.iter().rev().filter(|line| matches!(line, Line::Person(_)) == from_person);
        let chosen = chosen.map(|line| format!("- {}\n", one_line(&line.in_transcript(), 160)));
        let fitting = chosen.take_while(|line| {
            left.checked_sub(tokens::in_text(line)).map(|rest| left = rest).is_some()
        });
        fitting.collect::<Vec<_>>().into_iter().rev().collect::<String>()
    };
    let earlier = job
        .earlier
        .map(|earlier| format!("## Facts to keep\n{}\n", tokens::shorten(earlier, share)));
    format!("{}## Goal\n{}## Done\n{}", earlier.unwrap_or_default(), newest(true), newest(false))
}
