//! Begins, ends and withdraws the calls whose result a feature gives later. All of it is written
//! through the session's journal.

use async_trait::async_trait;
use teamhand_llm::ToolCall;

use super::{CallRunner, results};
use crate::{
    domain::{AddressKey, CallStage, Event, Session, WaitId, fence},
    engine::{
        session::{ActiveSession, enter_run},
        tools::{FeatureWrite, ToolOutput},
        waits,
    },
    store::Tx,
};

#[derive(Debug)]
enum WaitChange {
    Open { wait: WaitId, tool: String },
    Remove(WaitId),
}

#[async_trait]
impl FeatureWrite for WaitChange {
    async fn store(&self, tx: &mut Tx<'_>, session: &Session) -> anyhow::Result<()> {
        match self {
            Self::Open { wait, tool } => waits::open(tx, session, wait, tool).await,
            Self::Remove(wait) => waits::remove(tx, wait).await.map(drop),
        }
    }
}

/// Makes the call wait. `start` is stored after the wait's row, so it may end the wait at once.
pub fn begin(
    session: &mut ActiveSession<'_>,
    call: &ToolCall,
    wait: WaitId,
    start: Box<dyn FeatureWrite>,
) {
    let open = WaitChange::Open { wait: wait.clone(), tool: call.name.clone() };
    session.journal.pending.of_features.extend([Box::new(open) as _, start]);
    session.journal.record(Event::Deferred { call: call.id.clone(), wait });
}

/// Gives the model the result: as that of its call, or after `!new` as a message.
pub async fn end(
    runner: &CallRunner<'_>,
    session: &mut ActiveSession<'_>,
    (wait, tool): (&WaitId, &str),
    result: String,
) {
    let addresses = Event::addresses_read(AddressKey::all_in(&result));
    let text = match session.gate.registry.get(tool).cloned() {
        Some(tool) => runner.fence_result(session, &tool, result).await,
        None => fence::data(tool, &result),
    };
    let waited = session.state().deferred_call(wait);
    let (call, made_in) = waited.map(|open| (open.call.id.clone(), open.made_in.clone())).unzip();
    enter_run(session, made_in.flatten());
    session.journal.record_all(addresses);
    match call {
        Some(call) => results::deliver(session, &call, ToolOutput::text(text)),
        None => {
            let note = format!("An earlier call of {tool} has ended. Pass on its result:");
            let text = format!("{}\n{text}", fence::note(&note));
            session.journal.record(Event::ContextAdded { text });
        }
    }
}

/// The session's open waits, each with its tool.
pub async fn open_waits(session: &mut ActiveSession<'_>) -> anyhow::Result<Vec<(WaitId, String)>> {
    session.journal.flush_feature_writes().await?;
    waits::open_in(session.journal.store(), session.journal.session().id).await
}

/// Has the features withdraw what these waits are for, and ends every call that waited.
pub fn withdraw(session: &mut ActiveSession<'_>, waits: Vec<(WaitId, String)>) {
    for (wait, tool) in waits {
        let withdrawal = session.gate.registry.get(&tool).and_then(|it| it.withdrawal(&wait));
        let writes = &mut session.journal.pending.of_features;
        writes.push(Box::new(WaitChange::Remove(wait)));
        writes.extend(withdrawal);
    }
    for open in session.state().calls.clone() {
        if matches!(open.stage, CallStage::Deferred(_)) {
            let why =
                "The person stopped this call while it waited. What it had begun was not undone.";
            results::refuse(session, &open.call.id, why);
        }
    }
}
