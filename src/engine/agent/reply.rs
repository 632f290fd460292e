//! Records a model's reply and its cost in the journal, and acts on it: repairs its tool calls,
//! posts its answer, asks the model to try again, or halts the run after repeated empty replies.

use teamhand_llm::{CallId, ConfiguredModel, Reply, ToolCall, Usage};

use super::{calls::results, ending, feature_states::FeatureStates};
use crate::{
    domain::{Event, Halt, Note, random_code},
    engine::session::ActiveSession,
};

const MAX_CALLS_PER_STEP: usize = 64;

/// A reply whose text is what the hooks' filters let through.
pub struct FilteredReply {
    pub reply: Reply,
    /// The filters took out a tool call that was written as text.
    pub wrote_a_call: bool,
}

pub async fn accept(
    session: &mut ActiveSession<'_>,
    features: &FeatureStates,
    model: &ConfiguredModel,
    usage: Usage,
    filtered: FilteredReply,
) {
    let FilteredReply { reply: Reply { mut message, ending, .. }, wrote_a_call } = filtered;
    session.hooks.after_model(&mut message.calls);
    let refusals = repair_calls(session, &mut message.calls);
    let (text, has_calls) = (message.text.clone(), !message.calls.is_empty());
    let (model, worked_ms) = (model.endpoint.name.clone(), session.journal.take_elapsed_ms());
    session.journal.spend(&model, usage);
    let only_plans = has_calls && message.calls.iter().all(|it| session.gate.keeps_plan(&it.name));
    session.journal.record(Event::ModelReplied { model, message, usage, worked_ms, only_plans });
    for (call, why) in refusals {
        results::refuse(session, &call, &why);
    }

    if has_calls || text.is_empty() {
        session.discard_draft();
    }
    if has_calls {
        return;
    }
    if wrote_a_call && !text.is_empty() && ending::may_send_back(session, Note::CallAsText) {
        session.discard_draft();
        let note = "You wrote a tool call as text, so nothing ran and the person has seen nothing. Make it as a real call, or answer without it.";
        session.journal.note(Note::CallAsText, note);
    } else if !text.is_empty() {
        ending::answer(session, features, text, ending).await;
    } else if session.state().run.as_ref().is_none_or(|run| run.empty_replies > 1) {
        ending::halt(session, features, Halt::EmptyReplies);
    } else {
        let note = "Your reply was empty. Answer the person, or make a real tool call.";
        session.journal.note(Note::EmptyReply, note);
    }
}

/// Gives each call an id that any provider takes, and returns the calls that must not run.
fn repair_calls(session: &ActiveSession<'_>, calls: &mut [ToolCall]) -> Vec<(CallId, String)> {
    let (mut ids, mut refusals) = (Vec::new(), Vec::new());
    for call in calls {
        let is_valid = !call.id.as_str().is_empty() && call.id.is_portable();
        if !is_valid || ids.contains(&call.id) || session.state().uses_id(&call.id) {
            call.id = CallId::new(random_code(9));
        }
        ids.push(call.id.clone());
        let too_many = (ids.len() > MAX_CALLS_PER_STEP).then(|| {
            format!("A step makes at most {MAX_CALLS_PER_STEP} calls. This one did not run.")
        });
        let why = session.gate.repair(call).err().or(too_many);
        refusals.extend(why.map(|why| (call.id.clone(), why)));
    }
    refusals
}
