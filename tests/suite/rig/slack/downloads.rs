//! Lets a test see and delay the bot's file downloads from the fake Slack.

use super::{FakeSlack, faults::Hold, state::State};

const NOTE: &str = "-- download of ";

fn downloads(state: &State) -> Vec<String> {
    state.transcript.iter().filter_map(|line| line.strip_prefix(NOTE)).map(Into::into).collect()
}

impl FakeSlack {
    /// Downloads of the files with this name hang until the hold is released or dropped.
    pub fn hold_downloads(&self, name: &str) -> Hold {
        self.hold(&format!("{NOTE}{name}"))
    }

    /// The names of the files whose downloads have begun, in order.
    pub fn downloads(&self) -> Vec<String> {
        self.change(|state| downloads(state))
    }

    pub async fn downloads_begun(&self, count: usize) {
        self.wait("downloads", |state| (downloads(state).len() >= count).then_some(())).await;
    }

    pub(super) async fn begin_download(&self, id: &str) {
        let note = self.change(|state| {
            let note = format!("{NOTE}{}", state.files.get(id).map_or(id, |it| &it.upload.name));
            state.note(note.clone());
            note
        });
        self.until(|state| (!state.faults.holds(&note)).then_some(())).await;
    }
}
