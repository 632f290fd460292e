//! Detects a run that has used up its limits or keeps repeating itself, so that the caller can stop
//! it. Before that, it adds a warning for the model to the session's journal.

use crate::{
    domain::{Halt, Limits, Note, Run, StepDigest},
    engine::session::ActiveSession,
};

/// The share of a budget at which the model is warned.
const WARNING_SHARE: f64 = 0.85;
/// How many more steps a repetition may last after the warning.
const STEPS_AFTER_WARNING: usize = 2;
const REPETITION_ADVICE: &str = "Use what you have, try something different, or tell the person \
    what is in the way. If this goes on, you will be stopped.";
const BUDGET_WARNING: &str = "This run's budget is nearly spent. Finish now: answer with what you \
    have, and say what is left.";

/// Warns a model that loops or nears a limit, or says why the run has to stop.
pub fn check(session: &mut ActiveSession<'_>) -> Result<(), Halt> {
    let (Some(run), limits) = (&session.state().run, &session.limits) else { return Ok(()) };
    // The definition file of this subagent, or of one above it, has been removed.
    if session.gate.caller.lineage.iter().any(|role| role.is_gone) {
        return Err(Halt::Undefined);
    }
    let repetitions = repetitions(&run.recent_steps);
    let endless = repetitions.iter().find(|it| it.length >= it.warn_at + STEPS_AFTER_WARNING);
    exceeded_limit(run, limits).or(endless.map(|it| it.halt)).map_or(Ok(()), Err)?;

    let was_warned = run.notes.contains(&(Note::Repetition, run.steps));
    let repetition = repetitions.iter().find(|it| it.length == it.warn_at && !was_warned);
    let last_step = limits.steps_per_run.get().min(run.last_round.unwrap_or(u32::MAX));
    let is_budget_low = last_step.saturating_sub(run.steps) == 1
        || shares_used(run, limits).iter().any(|(_, share)| *share >= WARNING_SHARE);
    let warns_of_budget = is_budget_low && run.steps > 0 && !run.was_told(Note::BudgetLow);

    if let Some(Repetition { warning, .. }) = repetition {
        session.journal.note(Note::Repetition, &format!("{warning} {REPETITION_ADVICE}"));
    }
    if warns_of_budget {
        session.journal.note(Note::BudgetLow, BUDGET_WARNING);
    }
    Ok(())
}

pub(super) fn exceeded_limit(run: &Run, limits: &Limits) -> Option<Halt> {
    shares_used(run, limits).into_iter().find(|(_, share)| *share >= 1.0).map(|(halt, _)| halt)
}

fn shares_used(run: &Run, limits: &Limits) -> [(Halt, f64); 5] {
    let steps = f64::from(run.steps);
    [
        (Halt::Rounds, run.last_round.map_or(0.0, |last| steps / f64::from(last.max(1)))),
        (Halt::Steps, steps / f64::from(limits.steps_per_run.get())),
        (Halt::Tokens, run.tokens as f64 / f64::from(limits.tokens_per_run.get())),
        (Halt::Cost, run.dollars / limits.dollars_per_run),
        (Halt::Time, run.worked_ms as f64 / 1000.0 / f64::from(limits.seconds_per_run.get())),
    ]
}

/// A pattern, and for how many of the latest steps it has held.
struct Repetition {
    halt: Halt,
    length: usize,
    warn_at: usize,
    warning: &'static str,
}

fn repetitions(recent_steps: &[StepDigest]) -> [Repetition; 4] {
    let latest: Vec<_> = recent_steps.iter().rev().collect();
    let repeating = |period: usize| {
        let steps = latest.iter().enumerate();
        steps.take_while(|(back, step)| step.calls == latest[back % period].calls).count()
    };
    let same = repeating(1);
    let of_two = if same == 1 { repeating(2) } else { 0 };
    let of_three = if same < 3 { repeating(3) } else { 0 };
    // Successful steps in between do not reset the count of an error that keeps coming back.
    let errors = latest.first().into_iter().flat_map(|step| &step.errors);
    let counts = errors.map(|error| latest.iter().filter(|it| it.errors.contains(error)).count());
    let same_error = counts.max().unwrap_or_default();
    [
        (Halt::SameError, same_error, 3, "You have had the same error three times."),
        (Halt::SameCall, same, 3, "You have made the same call three times in a row."),
        (Halt::BackAndForth, of_two, 4, "You are going back and forth between the same two calls."),
        (Halt::BackAndForth, of_three, 6, "You are going round the same three calls."),
    ]
    .map(|(halt, length, warn_at, warning)| Repetition { halt, length, warn_at, warning })
}
