//! Takes a person's message into the conversation, with all that surrounds it.

use rust_i18n::t;
use teamhand_protocol::Content;

use super::{
    Work,
    delegation::Passed,
    surroundings::{Gatherer, Piece, Surroundings},
    waiting::OnShutdown,
};
use crate::{
    memory::EntryId,
    session::{Event, Heard, Manner, Said, fence},
};

const MOST_THREAD_TOKENS: u64 = 6_000;

impl Work<'_> {
    /// None if the process is shutting down, so that the next worker should do it.
    pub(super) async fn take_message(&mut self, heard: Heard) -> anyhow::Result<Option<()>> {
        // A message after a question is taken for its answer, and so is part of that request.
        let asking = self.state().calls.iter().rfind(|open| open.asking.is_some());
        let mut answers = asking.and_then(|open| open.made_in.clone());
        self.suspend_run_unless(answers.as_ref());
        // What was just written is read back from the store below.
        self.journal.flush_news().await?;
        self.refresh_own_skills().await?;
        let Some(surroundings) = self.look_around(&heard).await? else { return Ok(None) };
        self.refresh_memory().await?;
        let recalled = self.recall(&heard.text).await?;
        let note = match self.pass_on_reply(&heard).await? {
            Passed::Whole => return Ok(Some(())),
            Passed::Copied { note, run } => {
                answers = run;
                Some(note)
            }
            Passed::Not => None,
        };
        let is_shared = match &answers {
            Some(run) => self.agent.store.is_run_shared(run).await?,
            None => false,
        };
        if self.state().with.is_none() {
            self.open_conversation(heard.by.clone(), None);
        }
        self.withdraw_invitation();
        let run = self.enter_run(answers);
        // It may well be about something else, and its person never chose to share it.
        if is_shared {
            self.journal.unshare(run, t!("feedback.no_longer_shared").into());
        }
        self.note_age_of_request(heard.at);
        self.hear(heard, surroundings, &recalled, note);
        Ok(Some(()))
    }

    async fn look_around(&mut self, heard: &Heard) -> anyhow::Result<Option<Surroundings>> {
        self.attend_to(heard.message.clone());
        let mut skill = None;
        if let Manner::WithSkill(name) = &heard.manner {
            self.refresh_tools(vec!["load_skill".into()]).await?;
            skill = self.skill_by_request(name).await;
        }
        Ok(self.gather(heard).await?.map(|found| Surroundings { skill, ..found }))
    }

    async fn gather(&mut self, heard: &Heard) -> anyhow::Result<Option<Surroundings>> {
        if !heard.in_thread && heard.files.is_empty() && heard.quote.is_none() {
            return Ok(Some(Surroundings::default()));
        }
        let session = self.journal.session();
        let gatherer = Gatherer {
            adapter: self.adapter,
            tree: self.tree(),
            session,
            since: self.state().last_heard.clone(),
            tokens: MOST_THREAD_TOKENS.min(self.result_tokens() / 2),
            sees_images: self.models.first().endpoint.vision,
        };
        Ok(match self.wait(gatherer.gather(heard), OnShutdown::Drop).await? {
            Some(gathered) => Some(gathered),
            None if self.signals.closing.is_cancelled() => None,
            None => Some(Surroundings { thread_unread: true, ..Surroundings::default() }),
        })
    }

    fn hear(
        &mut self,
        heard: Heard,
        surroundings: Surroundings,
        recalled: &[EntryId],
        note: Option<String>,
    ) {
        let Heard { by, mut text, at, manner, message, .. } = heard;
        self.agent.hooks.iter().for_each(|hook| hook.before_run(&mut text));
        let Surroundings { pieces, images, files, skill, notices, thread_unread } = surroundings;
        // The next message then reads the thread from where this one would have.
        let message = message.filter(|_| !thread_unread);
        if manner == Manner::Plain && files.written.is_empty() && self.takes_as_field(&text) {
            return;
        }
        self.close_questions();

        if !files.written.is_empty() {
            self.journal.change_files(files);
        }
        notices.into_iter().for_each(|notice| self.journal.say(Content::Notice(notice)));
        let mut context = self.news_of_memory(recalled);
        context.extend(self.news_of_skills());
        context.extend(pieces.into_iter().map(|piece| self.fenced(piece)).chain(note));
        if let Some(skill) = skill {
            context.extend([
                skill.text.clone(),
                fence::note("The person asks you to use that skill now."),
            ]);
            self.journal.record(Event::SkillLoaded(skill));
        }
        let plan_first = manner == Manner::PlanFirst;
        let (text, context) = (self.bound_message(text), context.join("\n"));
        self.journal.record(Event::Said(Said {
            by,
            text,
            at,
            plan_first,
            message,
            context,
            images,
        }));
    }

    fn fenced(&self, piece: Piece) -> String {
        let heading = fence::note(&piece.heading);
        let Some((source, mut text)) = piece.data else { return heading };
        self.agent.hooks.iter().for_each(|hook| hook.after_tool(&mut text));
        format!("{heading}\n{}", fence::data(source, &text))
    }
}
