//! Tells the model that a message which it is still working on was edited or deleted.

use super::Work;
use crate::{
    schedules::shown,
    session::{Event, Revised, RunId, Stage, fence},
    text::one_line,
};

const OPENING_CHARACTERS: usize = 60;

impl Work<'_> {
    /// The run that has read the old words, unless it had ended before they changed.
    pub(super) async fn run_to_tell(&self, revised: &Revised) -> anyhow::Result<Option<RunId>> {
        if revised.is_applied {
            return Ok(None);
        }
        let state = self.state();
        let runs = state.run.iter().chain(&state.suspended).map(|run| &run.id);
        let open: Vec<_> = runs
            .chain(state.calls.iter().filter_map(|open| open.made_in.as_ref()))
            .chain(state.invitation.as_ref().and_then(|approval| state.run_awaiting(approval)))
            .collect();
        let store = &self.agent.store;
        match store.run_of_message(&revised.key, &open).await? {
            // The change came while the answer was being written.
            None if revised.was_unanswered => store.last_run_of_message(&revised.key).await,
            run => Ok(run),
        }
    }

    pub(super) async fn take_revision(&mut self, revised: Revised) -> anyhow::Result<()> {
        let Some(run) = self.run_to_tell(&revised).await? else { return Ok(()) };
        let (which, opening) = self.describe_message(&revised).await?;
        if self.state().invitation.as_ref().and_then(|it| self.state().run_awaiting(it))
            == Some(&run)
        {
            self.withdraw_invitation();
        }
        self.enter_run(Some(run));
        // The model chose these for the old words. One that a person has approved goes ahead.
        for open in self.state().own_calls() {
            if open.stage == Stage::Ready && open.granted_by.is_empty() && !open.is_under_way {
                self.decline(&open.call, "The person changed their message first.");
            }
        }
        let aftermath = "Say so if any of it has been done already or still waits for approval, \
            which they can withdraw with `!stop`.";
        let text = match revised.text {
            None => fence::note(&format!(
                "The person has deleted {which}. Do nothing more that it asked for. {aftermath}"
            )),
            Some(mut text) => {
                self.agent.hooks.iter().for_each(|hook| hook.before_run(&mut text));
                let note = format!(
                    "The person has edited {which}, so its old words no longer hold. {aftermath} It now reads:"
                );
                format!("{}\n{}", fence::note(&note), fence::defuse(&self.bound_message(text)))
            }
        };
        self.journal.record(Event::Told { text: text + &opening });
        Ok(())
    }

    /// Names the message by the time in its heading. Several can share a minute, so its opening
    /// words are given too.
    async fn describe_message(&self, revised: &Revised) -> anyhow::Result<(String, String)> {
        let state = self.state();
        if state.last_heard.as_ref().is_some_and(|it| it.message == revised.message) {
            return Ok(("their latest message".into(), String::new()));
        }
        let Some(said) = self.journal.find_said(&revised.message).await? else {
            return Ok(("an earlier message".into(), String::new()));
        };
        let time = shown(said.at, &state.preferences.time_zone());
        let heading = fence::note("Before that change, the message began:");
        let words = fence::defuse(&one_line(&said.text, OPENING_CHARACTERS));
        Ok((format!("their message of {time}"), format!("\n{heading}\n{words}")))
    }
}
