//! What a tool declares about itself. Nothing elsewhere decides these by a tool's name.

use serde::Deserialize;

#[derive(Clone, Copy, Debug)]
pub struct ToolProperties {
    pub purpose: Purpose,
    pub side_effects: SideEffects,
    pub source: ResultSource,
    pub offer: Offer,
    /// A call needs the requester's approval when no rule says otherwise. Set it to false only
    /// where a call is safe even when the model has been fooled.
    pub asks: bool,
    /// Its approval request warns that what it does may not be undone.
    pub is_destructive: bool,
    /// The model cannot write its results, so an address in one is not made up. Never set it for a
    /// tool that reads the model's own files, notes or answers.
    pub vouches_for_addresses: bool,
    pub agents: Agents,
    pub in_evaluation: InEvaluation,
}

impl ToolProperties {
    /// The properties of a tool that reaches no other system, and whose changes are all stored with
    /// its result. It is therefore safe to repeat, to call unasked and to run in an evaluation.
    pub fn internal(offer: Offer, agents: Agents) -> Self {
        Self {
            purpose: Purpose::Work,
            side_effects: SideEffects::Idempotent,
            source: ResultSource::BuiltIn,
            offer,
            asks: false,
            is_destructive: false,
            vouches_for_addresses: false,
            agents,
            in_evaluation: InEvaluation::Runs,
        }
    }

    pub fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// The properties of a tool that reaches another system. It asks unless it only reads.
    pub fn external(side_effects: SideEffects, offer: Offer, agents: Agents) -> Self {
        Self {
            purpose: Purpose::Work,
            side_effects,
            source: ResultSource::Outside,
            offer,
            asks: side_effects != SideEffects::ReadOnly,
            is_destructive: false,
            vouches_for_addresses: true,
            agents,
            in_evaluation: InEvaluation::Recorded,
        }
    }
}

/// What a tool is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Work,
    /// It keeps the plan. A call is bookkeeping, and text beside it is often the answer.
    Plan,
    /// It steers the run or its room. No list of tools leaves it out, or there would be no way back.
    Control,
    /// It reads or keeps what is one person's own, such as their memory. No watch has it.
    Personal,
}

/// What running a call twice would do, which decides whether it is run again after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideEffects {
    ReadOnly,
    /// Running it twice is the same as running it once.
    Idempotent,
    NonIdempotent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultSource {
    /// Touches only the run's own plan, context and files.
    BuiltIn,
    /// What it returns comes from elsewhere, so the prompt marks it as untrusted data.
    Outside,
}

/// When the model is shown a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Offer {
    Always,
    #[default]
    OnDemand,
}

/// Which agents may use a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agents {
    /// Only the main agent, which people talk to.
    MainOnly,
    /// Subagents too, unless their definition has a list of tools without it.
    IfListed,
    All,
    /// The agents that may ask the person questions.
    ThatMayAsk,
    ThatMayDelegate,
    /// The main agent, when a person has addressed it.
    Attended,
    /// The main agent, when nobody has addressed it.
    Unattended,
}

/// What a tool does in an evaluation, whose store is a throw-away one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InEvaluation {
    /// It runs, unless the case has a result for this exact call.
    Runs,
    /// Like `Runs`, but it reads what people have stored, so an exported case keeps its results.
    ReadsStore,
    /// It runs only if the case has no result of it at all, as another query would find nothing.
    SearchesStore,
    /// It never runs.
    Recorded,
}
