//! Lets a tool fetch and check what a call is about, so that a card shows what would really be used.

use super::{Work, waiting::OnShutdown};
use crate::{
    session::{Event, Stage, fence},
    store::Act,
    text::clip,
    tools::Context,
};

const LONGEST_FAULTS: usize = 4_000;

impl Work<'_> {
    /// Afterwards no call is left unprepared. None if it was interrupted.
    pub(super) async fn prepare_calls(&mut self) -> anyhow::Result<Option<()>> {
        let ready = self.state().calls.iter().filter(|open| {
            matches!(open.stage, Stage::Ready | Stage::Started { repeatable: true })
                && self.gate.awaits_preparing(open, self.state())
        });
        for open in ready.cloned().collect::<Vec<_>>() {
            let outcome = {
                let (conversation, tree, gate) =
                    (&*self.journal.snapshot(), &self.tree(), &*self.gate.clone());
                let (result_tokens, abilities) = (self.share_of_step(), self.abilities);
                let session = self.journal.session();
                let context = Context {
                    session,
                    conversation,
                    tree,
                    gate,
                    result_tokens,
                    abilities,
                    answers: &[],
                };
                self.wait(gate.prepare(&open, &context), OnShutdown::Drop).await?
            };
            let call = &open.call;
            match outcome {
                None => return Ok(None),
                Some(Ok(arguments)) => {
                    self.journal.record(Event::Prepared { call: call.id.clone(), arguments });
                }
                Some(Err(mut faults)) => {
                    self.audit(Act::Failed, call);
                    self.agent.hooks.iter().for_each(|hook| hook.after_tool(&mut faults));
                    // They can quote what was fetched.
                    let faults = fence::data(&call.name, &clip(&faults, LONGEST_FAULTS));
                    let word = fence::note("It did not run, and nobody was asked. The faults:");
                    self.finish_call(&call.id, format!("{word}\n{faults}"), Vec::new(), true);
                }
            }
        }
        Ok(Some(()))
    }
}
