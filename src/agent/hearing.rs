//! Takes a person's message into the conversation, with all that surrounds it.

use std::time::Duration;

use teamhand_protocol::Content;
use tokio::time::timeout;

use super::{
    Work,
    surroundings::{Gatherer, Piece, Surroundings},
    waiting::OnShutdown,
};
use crate::session::{Event, Heard, Said, fence};

const TIME_FOR_A_THREAD: Duration = Duration::from_secs(15);
const TIME_FOR_FILES: Duration = Duration::from_secs(120);
const MOST_THREAD_TOKENS: u64 = 6_000;

impl Work<'_> {
    /// None if the process is shutting down, so that the next worker should do it.
    pub(super) async fn look_around(
        &mut self,
        heard: &Heard,
    ) -> anyhow::Result<Option<Surroundings>> {
        self.attend_to(heard.message.clone());
        if !heard.in_thread && heard.files.is_empty() && heard.quote.is_none() {
            return Ok(Some(Surroundings::default()));
        }
        let session = self.journal.session();
        let gatherer = Gatherer {
            adapter: self.adapter,
            store: &self.agent.store,
            session,
            audience: self.agent.access.audience(session),
            since: self.state().last_heard.clone(),
            tokens: MOST_THREAD_TOKENS.min(self.result_tokens() / 2),
            sees_images: self.agent.models.first().endpoint.vision,
        };
        let patience = if heard.files.is_empty() { TIME_FOR_A_THREAD } else { TIME_FOR_FILES };
        Ok(match self.wait(timeout(patience, gatherer.gather(heard)), OnShutdown::Drop).await? {
            Some(gathered) => Some(gathered.unwrap_or_else(|_| Surroundings::missed(heard))),
            None if self.signals.closing.is_cancelled() => None,
            None => Some(Surroundings::default()),
        })
    }

    pub(super) fn hear(&mut self, heard: Heard, surroundings: Surroundings) {
        let Heard { by, mut text, at, plan_first, message, .. } = heard;
        if self.state().with.is_none() {
            self.open_conversation(by.clone(), None);
        }
        self.withdraw_invitation();
        self.ensure_run();
        self.agent.hooks.iter().for_each(|hook| hook.before_run(&mut text));
        let Surroundings { pieces, images, files, notices } = surroundings;
        if !plan_first && files.is_empty() && self.takes_as_field(&text) {
            return;
        }
        self.close_questions();

        files.into_iter().for_each(|file| self.journal.save(file));
        notices.into_iter().for_each(|notice| self.journal.say(Content::Notice(notice)));
        let context: Vec<_> = pieces.into_iter().map(|piece| self.fenced(piece)).collect();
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
