//! What the model is given back for a call: scrubbed, bounded and fenced.

use teamhand_protocol::Content;

use super::Work;
use crate::{
    model::{CallId, Image, ToolCall, ToolResult},
    session::{Event, fence, random_code},
    store::{Act, File},
    text::{
        pages::{LineIndex, PageRequest},
        tokens,
    },
    tools::{Effect, Output, Source, Tool},
    workspace::{Changes, LARGEST_FILE, RESULTS, off_thread},
};

const MOST_RESULT_TOKENS: u64 = 20_000;
const FOR_CALL_AND_FENCE: u64 = 100;
const LINES_SHOWN: usize = 10;

impl Work<'_> {
    /// The most that one result may put into the prompt.
    pub(super) fn result_tokens(&self) -> u64 {
        MOST_RESULT_TOKENS.min(self.models.first().window() / 6)
    }

    /// The same, where the results of one step must together survive a compaction unshortened.
    pub(super) fn share_of_step(&self) -> u64 {
        let size = self.size();
        let for_step =
            size.estimated(self.models.first().prompt_limit()).saturating_sub(size.fixed) / 2;
        let share = (for_step / self.state().calls_in_step().max(1) as u64)
            .saturating_sub(FOR_CALL_AND_FENCE);
        share.max(FOR_CALL_AND_FENCE).min(self.result_tokens())
    }

    pub(super) async fn deliver(&mut self, call: &CallId, tool: &Tool, output: Output) {
        let Output { mut text, images, is_error, effects, .. } = output;
        self.agent.hooks.iter().for_each(|hook| hook.after_tool(&mut text));
        let text = match tool.source {
            Source::BuiltIn => text,
            Source::Outside if text.trim().is_empty() => fence::note("The tool returned no text."),
            Source::Outside if tokens::in_text(&text) > self.share_of_step() => {
                let (word, start) = self.put_in_file(text).await;
                format!("{}\n{}", fence::note(&word), fence::data(tool.name(), &start))
            }
            Source::Outside => fence::data(tool.name(), &text),
        };
        let text = if is_error {
            format!("{text}\n{}", fence::note("The tool reports a failure."))
        } else {
            text
        };
        self.finish_call(call, text, images, is_error);
        for effect in effects {
            match effect {
                Effect::Record(event) => self.journal.record(*event),
                Effect::Plan(plan) => self.show_plan(plan),
                Effect::Change(changes) => self.journal.change_files(changes),
                Effect::Remember(change) => self.remember(change),
                Effect::SaveSkill(skill) => self.keep_skill(*skill),
                Effect::Schedule(edit) => self.journal.schedule(edit),
                Effect::Send(file) => self.journal.say(Content::File(file)),
                Effect::Tell(notice) => self.journal.say(Content::Notice(notice)),
            }
        }
    }

    /// Ends a call with our own word on why it has no result.
    pub(super) fn refuse(&mut self, call: &CallId, why: &str) {
        self.finish_call(call, fence::note(why), Vec::new(), true);
    }

    /// Ends a call that was not allowed to start, and is honest about an earlier attempt at it.
    pub(super) fn decline(&mut self, call: &ToolCall, why: &str) {
        let outcome = match self.state().doubts(call) {
            true => "It did not run again, but the attempt that was cut off may have taken effect.",
            false => "It did not run.",
        };
        self.refuse(&call.id, &format!("{why} {outcome}"));
    }

    /// Ends a call with our own word in place of its result.
    pub(super) fn confirm(&mut self, call: &CallId, what: &str) {
        self.finish_call(call, fence::note(what), Vec::new(), false);
    }

    pub(super) fn finish_call(
        &mut self,
        call: &CallId,
        text: String,
        images: Vec<Image>,
        is_error: bool,
    ) {
        let under_way = self.state().calls.iter().find(|it| it.call.id == *call && it.is_under_way);
        if let Some(call) = under_way.map(|open| open.call.clone()) {
            self.audit(if is_error { Act::Failed } else { Act::Succeeded }, &call);
        }
        let (result, worked_ms) =
            (ToolResult { call: call.clone(), text, images, is_error }, self.journal.lap());
        self.journal.record(Event::ToolFinished { result, worked_ms });
    }

    /// A person's message that would crowd out everything else goes to a file as well. The end is
    /// shown too, since that is where the question about a pasted text tends to be.
    pub(super) fn bound_message(&mut self, text: String) -> String {
        if tokens::in_text(&text) <= self.models.first().window() / 3 {
            return text;
        }
        let ends = tokens::shorten(&text, self.result_tokens());
        let path = self.save_result(text);
        format!(
            "{ends}\n\n[This message is too long to show whole. read_file has all of it at {path}]"
        )
    }

    /// Gives a word on where the text is, and its first lines.
    async fn put_in_file(&mut self, mut text: String) -> (String, String) {
        let kept = if text.len() > LARGEST_FILE { "Its first 20 MiB are" } else { "It is" };
        text.truncate(text.floor_char_boundary(LARGEST_FILE));
        let request =
            PageRequest { first: 1, max_lines: LINES_SHOWN, tokens: self.share_of_step() / 2 };
        let paging = off_thread(move || (LineIndex::of(&text).page(&text, request), text));
        let ((start, position), text) = match paging.await {
            Ok(paged) => paged,
            Err(why) => return (format!("The result is long, and was lost. {why}"), String::new()),
        };
        let file = result_file(text);
        let word =
            format!("The result is long. {kept} in {}, for read_file. {position}", file.path);
        // If it cannot be written ahead, it is written with the result.
        let staged = self.tree().stage(std::slice::from_ref(&file)).await;
        let written = staged.unwrap_or_else(|_| vec![file.into()]);
        self.journal.change_files(Changes { written, deleted: Vec::new() });
        (word, start)
    }

    pub(super) fn save_result(&mut self, content: String) -> String {
        let file = result_file(content);
        let path = file.path.clone();
        self.journal.change_files(Changes { written: vec![file.into()], deleted: Vec::new() });
        path
    }
}

fn result_file(content: String) -> File {
    File { path: format!("{RESULTS}/{}.txt", random_code(10)), content: content.into() }
}
