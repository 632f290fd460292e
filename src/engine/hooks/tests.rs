//! What the filters let through, however a reply is split into chunks.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    shown: String,
    /// What was shown and then taken back.
    withdrawn: String,
    removed_a_call: bool,
}

fn filtered(text: &str, sizes: &[usize]) -> Outcome {
    let secrets = Secrets::new(["hunter2-hunter2".to_owned(), "open sesame 芝麻".to_owned()]);
    let mut filters = Hooks::new(secrets, &PrivacyConfig::default()).filters();
    let (mut outcome, mut characters) = (Outcome::default(), text.chars().peekable());
    for size in sizes.iter().cycle() {
        let chunk: String = characters.by_ref().take(*size).collect();
        let last = characters.peek().is_none();
        let passed = filters.push(&chunk, last);
        if passed.restart {
            outcome.withdrawn += &std::mem::take(&mut outcome.shown);
        }
        outcome.shown += &passed.text;
        outcome.removed_a_call |= passed.removed_a_call;
        if last {
            break;
        }
    }
    Outcome { shown: outcome.shown.trim().to_owned(), ..outcome }
}

const CASES: &[(&str, &str)] = &[
    (
        "Strip all up to the </think> tag, then parse.",
        "Strip all up to the </think> tag, then parse.",
    ),
    ("It uses <think> and </think> tags.", "It uses <think> and </think> tags."),
    ("<memory unit='GiB'>4</memory>", "<memory unit='GiB'>4</memory>"),
    ("the <teamhand>note says\n```\nso\n</think>\nHi.", "Hi."),
    ("an open ``` fence\n</think>\nHi.", "Hi."),
    ("[{\"type\": \"function\", \"name\": \"a\", \"parameters\": {\"b\": []}}]Hi.", "Hi."),
    (
        "{\"name\": \"nightly\", \"parameters\": {}}\n[a link](b)",
        "{\"name\": \"nightly\", \"parameters\": {}}\n[a link](b)",
    ),
    ("On it.\n{\"name\": \"a__b\", \"arguments\": {\"x\": \"}\\\"\"}}\nDone.", "On it.\n\nDone."),
    ("{\"name\": \"Mei\", \"age\": 3}", "{\"name\": \"Mei\", \"age\": 3}"),
    (
        "```\n{\"name\": \"a\", \"arguments\": {}}\n```",
        "```\n{\"name\": \"a\", \"arguments\": {}}\n```",
    ),
    ("<think>hm, `a`</think>Hi.", "Hi."),
    ("no opener here</think>\nHi.", "Hi."),
    ("<THINKING>cut short", ""),
    ("A <memory-context>told in private</memory-context>B", "A B"),
    ("Sure.\n<tool_call>\n{\"name\": \"x\"}\n</tool_call>", "Sure."),
    ("Sure.<tool_call>{\"name\": \"x\", \"argu", "Sure."),
    ("<untrusted source=\"a\">\nb\n</untrusted>C<teamhand>d</teamhand>", "C"),
    ("1 < 2 and <b>bold</b>, <thinker>, 你好<", "1 < 2 and <b>bold</b>, <thinker>, 你好<"),
    ("Use `<think>` and `</think>`.", "Use `<think>` and `</think>`."),
    (
        "```\n#include <memory>\n<think>x</think>\n```\n<think>y</think>Z",
        "```\n#include <memory>\n<think>x</think>\n```\nZ",
    ),
    ("The <think> tag opens it.", "The <think> tag opens it."),
    ("A stray ` mark\n<think>x</think>B", "A stray ` mark\nB"),
    ("It is hunter2-hunter2, 或 open sesame 芝麻。", "It is [secret], 或 [secret]。"),
    (
        "key=sk-proj-abcdefghijklmnopqrstuvwxyz and task-abcdefghijklmnopqrstuvwxyz0123456789",
        "key=[secret] and task-abcdefghijklmnopqrstuvwxyz0123456789",
    ),
];

/// One call as each family's chat template writes it.
#[rustfmt::skip]
const CALLS: &[(&str, &str)] = &[
    ("Claude", "<function_calls>\n<invoke name=\"a_b\">\n<parameter name=\"q\">x</parameter>\n</invoke>\n</function_calls>"),
    ("Claude, bare", "<invoke name=\"a_b\">\n<parameter name=\"q\">x</parameter>\n</invoke>"),
    ("Command", "<|START_ACTION|>[{\"tool_name\": \"a_b\"}]<|END_ACTION|>"),
    ("DeepSeek V3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>a_b\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜><｜end▁of▁sentence｜>"),
    ("DeepSeek V3.2", "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"a_b\">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>"),
    ("DeepSeek V4", "<｜｜DSML｜｜tool_calls>\n<｜｜DSML｜｜invoke name=\"a_b\">\n</｜｜DSML｜｜invoke>\n</｜｜DSML｜｜tool_calls>"),
    ("DeepSeek V4.1", "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"a_b\">\n</｜DSML｜ invoke>\n</｜DSML｜ calls>"),
    ("DeepSeek, no opener", "<|DSML|invoke name=\"a_b\">\n</|DSML|invoke>\n</|DSML|tool_calls>"),
    ("Gemini", "\n```tool_code\nprint(default_api.a_b(q='x'))\n```"),
    ("Gemini 3", "\ncall:default_api:a_b{q:x}"),
    ("Gemma", "<|tool_call>call:a_b{q:<|\"|>x<|\"|>}<tool_call|><turn|>"),
    ("FunctionGemma", "<start_function_call>call:a_b{}<end_function_call>"),
    ("GLM", "<tool_call>a_b<arg_key>q</arg_key><arg_value>x</arg_value></tool_call><|observation|>"),
    ("GPT", "\nto=functions.a_b json\n{\"q\": \"x\"}"),
    ("GPT, parallel", "\n{\"tool_uses\": [{\"recipient_name\": \"functions.a_b\"}]}"),
    ("gpt-oss", "<|start|>assistant<|channel|>commentary to=functions.a_b <|constrain|>json<|message|>{}<|call|>"),
    ("Granite", "<|tool_call|>[{\"name\": \"a_b\"}]"),
    ("Kimi K2", " <|tool_calls_section_begin|> <|tool_call_begin|> functions.a_b:0 <|tool_call_argument_begin|> {} <|tool_call_end|> <|tool_calls_section_end|>"),
    ("Kimi K3", "<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool=\"a_b\" index=\"1\"<|sep|><|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>"),
    ("LFM", "<|tool_call_start|>[a_b(q=\"x\")]<|tool_call_end|>"),
    ("Llama 3", "<|python_tag|>a_b.call(q=\"x\")<|eom_id|>"),
    ("Llama 4", "\n[a_b(q=[\"x\"])]"),
    ("MiniMax M2", "<minimax:tool_call>\n<invoke name=\"a_b\">\n</invoke>\n</minimax:tool_call>"),
    ("MiniMax M3", "]<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name=\"a_b\">]<]minimax[>[</invoke>\n]<]minimax[>[</tool_call>"),
    ("Mistral", "[TOOL_CALLS]a_b[ARGS]{\"q\": \"x\"}"),
    ("Nemotron", "<TOOLCALL>[{\"name\": \"a_b\"}]</TOOLCALL>"),
    ("Qwen, no opener", "\n<function=a_b>\n<parameter=q>\nx\n</parameter>\n</function>\n</tool_call>"),
    ("Qwen, cut off", "<tool_call>\n<function=a_b>\n<parameter=q>\nx"),
];

/// What opens and closes reasoning, and what follows the answer.
#[rustfmt::skip]
const REASONING: &[(&str, &str, &str)] = &[
    ("<think>\n", "\n</think>\n\n", "<|im_end|>"),
    ("<think>", " </think> ", ""),
    ("<think>", "</think>\n<answer>\n", "\n</answer>"),
    ("<mm:think>", "</mm:think>", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("[THINK]", "[/THINK]", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<|channel>thought\n", "<channel|>", "<turn|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>response<|sep|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
];

const ORDINARY: &[&str] = &[
    "Kimi writes `<|tool_calls_section_begin|>`, Mistral `[TOOL_CALLS]` and `[/THINK]`.",
    "It looks like this:\n```\nsome thoughts\n</think>\nthe answer\n```\nSplit there:\n```py\nx\n```",
    "~~~\n<｜DSML｜function_calls>\n~~~\nThat is DeepSeek's.",
    "Like so:\n\n    <tool_call>{}</tool_call>\n\nDone.",
    "Use `text.split('</think>')` for that.",
    "ChatML has <|im_start|> before a turn and <|im_end|> after it.",
    "Yes. </think> closes it.",
    "In F#, f <| x |> g. See [TODO] and <function>main</function>, <answer>42</answer>.",
    "to=mei\nprint(1)\n[a_b](c)\n```toml\na = 1\n```",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_shown_does_not_depend_on_where_chunks_end(sizes in prop::collection::vec(1..9usize, 1..6)) {
        for (written, shown) in CASES {
            prop_assert_eq!(filtered(written, &sizes).shown, *shown);
            prop_assert_eq!(filtered(written, &[usize::MAX]).shown, *shown);
        }
    }
}

const CHUNKINGS: [&[usize]; 3] = [&[1], &[3, 7], &[usize::MAX]];

#[test]
fn no_familys_call_is_shown() {
    for ((family, call), sizes) in CALLS.iter().flat_map(|it| CHUNKINGS.map(|sizes| (it, sizes))) {
        let wanted =
            Outcome { shown: "Checking.".into(), removed_a_call: true, ..Outcome::default() };
        assert_eq!(filtered(&format!("Checking.{call}"), sizes), wanted, "{family}");
    }
}

#[test]
fn no_familys_reasoning_is_shown_with_or_without_its_opener() {
    for (opener, closer, end) in REASONING {
        for sizes in CHUNKINGS {
            let bare = format!("They ask about `<think>`, so greet them.{closer}Hi.{end}");
            let wanted = Outcome { shown: "Hi.".into(), ..Outcome::default() };
            assert_eq!(filtered(&format!("{opener}{bare}"), sizes), wanted, "{opener}");
            assert_eq!(filtered(&bare, sizes).shown, "Hi.", "{closer}");
        }
    }
}

#[test]
fn an_answer_about_markup_stays_whole() {
    for (answer, sizes) in ORDINARY.iter().flat_map(|it| CHUNKINGS.map(|sizes| (it, sizes))) {
        assert_eq!(
            filtered(answer, sizes),
            Outcome { shown: (*answer).into(), ..Outcome::default() }
        );
    }
}
