//! Detects a run that has used up its limits or keeps repeating itself, so that the caller can stop
//! it. Before that, it adds a warning for the model to the session's journal.

use crate::{
    domain::{Halt, Limits, Note, Run, StepDigest},
    engine::{session::ActiveSession, tools::Gate},
};

/// The share of a budget at which the model is warned.
const WARNING_SHARE: f64 = 0.85;
/// How many more steps a repetition may last after the warning.
const STEPS_AFTER_WARNING: usize = 2;

/// Warns a model that loops or nears a limit, or says why the run has to stop.
pub fn check(session: &mut ActiveSession<'_>, gate: &Gate) -> Result<(), Halt> {
    let Some(run) = session.state().run.clone() else { return Ok(()) };
    if gate.caller.lineage.iter().any(|role| role.is_gone) {
        return Err(Halt::Undefined);
    }
    let limits = &session.limits.clone();
    exceeded_limit(&run, limits).map_or(Ok(()), Err)?;

    let repetitions = repetitions(&run.trail);
    if let Some(repetition) = repetitions
        .iter()
        .find(|repetition| repetition.length >= repetition.warn_at + STEPS_AFTER_WARNING)
    {
        return Err(repetition.halt);
    }
    if let Some(repetition) =
        repetitions.iter().find(|repetition| repetition.length == repetition.warn_at)
        && !run.notes.contains(&(Note::Rut, run.steps))
    {
        let advice =
            "Use what you have, try something different, or tell the person what is in the way.";
        session.journal.note(
            Note::Rut,
            &format!("{} {advice} If this goes on, you will be stopped.", repetition.warning),
        );
    }

    let steps_left = limits
        .steps_per_run
        .get()
        .min(run.last_round.unwrap_or(u32::MAX))
        .saturating_sub(run.steps);
    let is_budget_low = steps_left == 1
        || shares_used(&run, limits).iter().any(|(_, share)| *share >= WARNING_SHARE);
    if is_budget_low && run.steps > 0 && !run.was_told(Note::BudgetLow) {
        let advice = "Finish now: answer with what you have, and say what is left.";
        session
            .journal
            .note(Note::BudgetLow, &format!("This run's budget is nearly spent. {advice}"));
    }
    Ok(())
}

pub(super) fn exceeded_limit(run: &Run, limits: &Limits) -> Option<Halt> {
    shares_used(run, limits).into_iter().find(|(_, share)| *share >= 1.0).map(|(halt, _)| halt)
}

fn shares_used(run: &Run, limits: &Limits) -> [(Halt, f64); 5] {
    [
        (
            Halt::Rounds,
            run.last_round.map_or(0.0, |last| f64::from(run.steps) / f64::from(last.max(1))),
        ),
        (Halt::Steps, f64::from(run.steps) / f64::from(limits.steps_per_run.get())),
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

fn repetitions(trail: &[StepDigest]) -> [Repetition; 4] {
    let latest: Vec<_> = trail.iter().rev().collect();
    let repeating = |period: usize| {
        let steps = latest.iter().enumerate();
        steps.take_while(|(back, step)| step.calls == latest[back % period].calls).count()
    };
    let same = repeating(1);
    // Successful steps in between do not reset the count of an error that keeps coming back.
    let errors = latest.first().into_iter().flat_map(|step| &step.errors);
    let same_error =
        errors.map(|error| latest.iter().filter(|step| step.errors.contains(error)).count());
    [
        Repetition {
            halt: Halt::SameError,
            length: same_error.max().unwrap_or_default(),
            warn_at: 3,
            warning: "You have had the same error three times.",
        },
        Repetition {
            halt: Halt::SameCall,
            length: same,
            warn_at: 3,
            warning: "You have made the same call three times in a row.",
        },
        Repetition {
            halt: Halt::BackAndForth,
            length: if same == 1 { repeating(2) } else { 0 },
            warn_at: 4,
            warning: "You are going back and forth between the same two calls.",
        },
        Repetition {
            halt: Halt::BackAndForth,
            length: if same < 3 { repeating(3) } else { 0 },
            warn_at: 6,
            warning: "You are going round the same three calls.",
        },
    ]
}
