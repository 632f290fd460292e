//! What a conversation holds, and what comes next, after each sequence of events.

use serde_json::{Value, json};
use teamhand_llm::Message;

use crate::domain::{Conversation, Event, NextStep};

/// The event for a step such as `reply:a,b` (a reply with the calls `a` and `b`) or `ask:a`.
fn event(step: &str) -> Value {
    let (verb, id) = step.split_once(':').unwrap_or((step, ""));
    let mei = json!({"id": "slack:U0MEI", "name": "Mei"});
    match verb {
        "say" => json!({"type": "said", "by": mei, "text": "hello", "plan_first": false,
            "at": "2026-01-05T09:00:00Z", "context": "", "images": []}),
        "start" => json!({"type": "run_started", "run": "r1"}),
        "reply" => {
            let call = |id| json!({"id": id, "name": "order", "arguments": "{}"});
            let calls = Vec::from_iter(id.split_terminator(',').map(call));
            json!({"type": "model_replied", "model": "m", "worked_ms": 1,
                "message": {"text": "ok", "calls": calls},
                "usage": {"input": 9, "cache_read": 0, "cache_write": 0, "output": 3}})
        }
        "ask" | "doubt" => json!({"type": "asked", "call": id, "approval": id,
            "outcome_unknown": verb == "doubt"}),
        "approve" | "reject" => {
            json!({"type": "decided", "approval": id, "choice": verb, "by": [mei], "words": []})
        }
        "edit" => json!({"type": "amended", "call": id, "arguments": "{\"count\":2}",
            "how": {"edited_by": mei}}),
        "route" | "reroute" => json!({"type": "routed", "call": id, "server": verb}),
        "finish" => json!({"type": "tool_finished", "worked_ms": 1,
            "result": {"call": id, "text": "done"}}),
        "stand_in" => json!({"type": "stood_in"}),
        "compact" => json!({"type": "compaction_wanted", "focus": ""}),
        "stop" => json!({"type": "run_ended", "outcome": "stopped", "worked_ms": 1}),
        _ => panic!("{step} is no step"),
    }
}

fn after(steps: &str) -> Conversation {
    let mut conversation = Conversation::default();
    for step in ["start", "say"].into_iter().chain(steps.split_whitespace()) {
        conversation.apply(&serde_json::from_value::<Event>(event(step)).unwrap());
    }
    conversation
}

#[test]
fn the_next_step_follows_from_the_events() {
    use NextStep::*;
    let cases = [
        ("", AskModel),
        ("reply", Idle),
        ("reply:a,b finish:a", SettleCalls),
        ("reply:a,b finish:a finish:b", AskModel),
        ("reply:a ask:a", Idle),
        ("reply:a,b ask:a finish:b", Idle),
        ("reply:a ask:a approve:a", SettleCalls),
        ("reply:a ask:a approve:other", Idle),
        ("reply:a ask:a say", AskModel),
        ("reply:a compact", SettleCalls),
        ("reply:a compact finish:a", Compact),
        ("compact stop", Idle),
    ];
    for (steps, expected) in cases {
        assert_eq!(after(steps).next(), expected, "{steps}");
    }
}

#[test]
fn results_follow_their_calls_in_order_and_a_late_one_is_appended() {
    let cases = [
        ("reply:a,b,c finish:c finish:a finish:b", "user model a b c"),
        ("reply:a,b finish:b say finish:a", "user model a b user"),
        ("reply:a finish:a finish:a", "user model a"),
        ("reply:a ask:a stand_in say reply approve:a finish:a", "user model a user model user"),
        ("reply:a,b finish:b stop", "user model a b user"),
    ];
    for (steps, expected) in cases {
        let roles = after(steps).messages.into_iter().map(|message| match message {
            Message::User { .. } => "user".into(),
            Message::Assistant(_) => "model".into(),
            Message::Tool(result) => result.call.to_string(),
        });
        assert_eq!(Vec::from_iter(roles).join(" "), expected, "{steps}");
    }
}

#[test]
fn an_approval_holds_only_for_the_call_and_the_server_that_were_shown() {
    let cases = [
        ("approve:a", 1),
        ("reject:a", 0),
        ("approve:a approve:a", 1),
        ("approve:a route:a", 1),
        ("approve:a reroute:a", 0),
        ("approve:a edit:a", 0),
        ("approve:a doubt:a", 0),
    ];
    for (steps, approvals) in cases {
        let conversation = after(&format!("reply:a route:a ask:a {steps}"));
        assert_eq!(conversation.calls[0].granted_by.len(), approvals, "{steps}");
    }
}
