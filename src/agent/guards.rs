//! Budgets, and the ruts that a model can get into. Each gives a word of warning before a stop.

use super::Work;
use crate::{
    config::Limits,
    session::{Halt, Note, Run, Step},
};

/// The share of a budget at which the model is warned.
const NEAR_THE_END: f64 = 0.85;
/// How many more steps a rut may last after the nudge.
const GRACE: usize = 2;

impl Work<'_> {
    pub(super) fn check_guards(&mut self) -> Result<(), Halt> {
        let Some(run) = self.state().run.clone() else { return Ok(()) };
        if self.gate.asker.lineage.iter().any(|role| role.is_gone) {
            return Err(Halt::Undefined);
        }
        let limits = &self.limits.clone();
        spent(&run, limits).map_or(Ok(()), Err)?;

        let ruts = ruts(&run.trail);
        if let Some(rut) = ruts.iter().find(|rut| rut.length >= rut.nudge_at + GRACE) {
            return Err(rut.halt);
        }
        if let Some(rut) = ruts.iter().find(|rut| rut.length == rut.nudge_at)
            && !run.notes.contains(&(Note::Rut, run.steps))
        {
            let advice = "Use what you have, try something different, or tell the person what is in the way.";
            self.note(
                Note::Rut,
                &format!("{} {advice} If this goes on, you will be stopped.", rut.word),
            );
        }

        let steps_left = limits
            .steps_per_run
            .get()
            .min(run.last_round.unwrap_or(u32::MAX))
            .saturating_sub(run.steps);
        let low =
            steps_left == 1 || shares(&run, limits).iter().any(|(_, share)| *share >= NEAR_THE_END);
        if low && run.steps > 0 && !run.was_told(Note::BudgetLow) {
            let advice = "Finish now: answer with what you have, and say what is left.";
            self.note(Note::BudgetLow, &format!("This run's budget is nearly spent. {advice}"));
        }
        Ok(())
    }
}

pub(super) fn spent(run: &Run, limits: &Limits) -> Option<Halt> {
    shares(run, limits).into_iter().find(|(_, share)| *share >= 1.0).map(|(halt, _)| halt)
}

fn shares(run: &Run, limits: &Limits) -> [(Halt, f64); 5] {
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
struct Rut {
    halt: Halt,
    length: usize,
    nudge_at: usize,
    word: &'static str,
}

fn ruts(trail: &[Step]) -> [Rut; 4] {
    let latest: Vec<_> = trail.iter().rev().collect();
    let repeating = |period: usize| {
        let steps = latest.iter().enumerate();
        steps.take_while(|(back, step)| step.calls == latest[back % period].calls).count()
    };
    let same = repeating(1);
    // Steps that went well in between do not mend an error that keeps coming back.
    let errors = latest.first().into_iter().flat_map(|step| &step.errors);
    let same_error =
        errors.map(|error| latest.iter().filter(|step| step.errors.contains(error)).count());
    [
        Rut {
            halt: Halt::SameError,
            length: same_error.max().unwrap_or_default(),
            nudge_at: 3,
            word: "You have had the same error three times.",
        },
        Rut {
            halt: Halt::SameCall,
            length: same,
            nudge_at: 3,
            word: "You have made the same call three times in a row.",
        },
        Rut {
            halt: Halt::BackAndForth,
            length: if same == 1 { repeating(2) } else { 0 },
            nudge_at: 4,
            word: "You are going back and forth between the same two calls.",
        },
        Rut {
            halt: Halt::BackAndForth,
            length: if same < 3 { repeating(3) } else { 0 },
            nudge_at: 6,
            word: "You are going round the same three calls.",
        },
    ]
}
