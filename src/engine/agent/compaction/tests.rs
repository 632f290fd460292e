//! Where a history is cut, for each allowance.

use teamhand_llm::{AssistantMessage, CallId, Message, ToolCall, ToolResult};

use super::cut::{cut, fair_share};
use crate::text::tokens;

/// One message for each letter: the user, an answer, a call, a result, and a result of some
/// 2,000 tokens. The short ones have about 100.
fn history(letters: &str) -> Vec<Message> {
    let (id, text) = (CallId::new("c"), "word ".repeat(80));
    let call =
        ToolCall { id: id.clone(), name: "read".into(), arguments: "{}".into(), cut_off: false };
    let reply =
        |calls| Message::Assistant(AssistantMessage { text: text.clone(), calls, reasoning: None });
    let result = |text| {
        Message::Tool(ToolResult { call: id.clone(), text, images: Vec::new(), is_error: false })
    };
    let message = |letter| match letter {
        'u' => Message::user(text.clone()),
        'a' => reply(Vec::new()),
        'c' => reply(vec![call.clone()]),
        'r' => result(text.clone()),
        _ => result(text.repeat(20)),
    };
    letters.chars().map(message).collect()
}

#[test]
fn the_tail_keeps_whole_turns_within_its_allowance() {
    // The history, the allowances of the latest turns and of the whole tail, and the tail's length.
    let cases = [
        ("u", 0, 1_000, 1),
        ("uaua", 0, 1_000, 0),
        ("uauau", 0, 1_000, 1),
        ("uauau", 250, 1_000, 3),
        ("uauau", 1_000, 250, 2),
        ("uauau", 1_000, 1_000, 5),
        ("uaucrr", 0, 1_000, 3),
        ("ucrrau", 350, 1_000, 2),
        ("ucrrau", 480, 1_000, 5),
        ("ucRau", 600, 1_000, 5),
        ("uaucRR", 1_000, 1_000, 3),
    ];
    for (letters, latest_turns, whole_tail, length) in cases {
        let messages = history(letters);
        let cut = cut(&messages, latest_turns, whole_tail);
        let case = format!("{letters} with {latest_turns} and {whole_tail}");
        assert_eq!((cut.middle.len(), cut.tail.len()), (letters.len() - length, length), "{case}");
        assert!(!matches!(cut.tail.first(), Some(Message::Tool(_))), "{case}");
        // Shortening goes by the text, and each message's framing comes on top.
        assert!(tokens::in_messages(&cut.tail) <= whole_tail + 50, "{case}");
    }
}

#[test]
fn what_small_things_leave_is_shared_by_the_large_ones() {
    let cases: [(&[u64], u64, u64); 5] = [
        (&[], 0, u64::MAX),
        (&[10, 20], 30, u64::MAX),
        (&[100, 100], 50, 25),
        (&[500, 10, 300], 110, 50),
        (&[5], 0, 0),
    ];
    for (sizes, total, share) in cases {
        assert_eq!(fair_share(sizes.to_vec(), total), share, "{sizes:?} in {total}");
    }
}
