//! Recognises the markers that models' chat templates put around reasoning, tool calls and turns.
//!
//! A server turns them into fields of its reply. One that has no parser for the model, or whose
//! parser fails, leaves them in the text. Any server may run any model, so all are always known.

use std::sync::LazyLock;

use regex::Regex;

use self::{Block::*, Marker::*};
use crate::{domain::fence, text::pattern};

const MAX_MARKER_BYTES: usize = 200;

const REASONING: [&str; 4] = ["think", "thinking", "thought", "reasoning"];
#[rustfmt::skip]
const CALLS: [&str; 11] = [
    "tool_call", "tool_calls", "toolcall", "tool_use", "tool_code", "function_call", "function_calls",
    "use_mcp_tool", "longcat_tool_call", "arg_key", "arg_value",
];
/// Ordinary XML has these too, so they are part of a call only when they name something.
const NAMED_CALLS: [&str; 3] = ["function", "invoke", "parameter"];
const FENCES: [&str; 6] =
    [fence::NOTE, fence::DATA, "tool_result", "tool_response", fence::MEMORY, "memory_context"];

/// Markers of several tokens: the first, and what ends them.
const HEADERS: [(&str, &str); 7] = [
    ("<|open|>", "<|sep|>"),
    ("<|close|>", "<|sep|>"),
    ("<|start|>", "<|message|>"),
    ("<|channel|>", "<|message|>"),
    ("<|start_header_id|>", "<|end_header_id|>"),
    ("<|im_start|>", "\n"),
    ("<start_of_turn>", "\n"),
];

/// A closer that never comes: the block runs to the end of the reply.
const REST: &str = "";

/// Markers that are not in angle brackets.
const LITERALS: [(&str, Marker<&str>); 13] = [
    ("[THINK]", Opens(Reasoning, "[/THINK]")),
    ("[/THINK]", EndsReasoning),
    ("[TOOL_CALLS]", Opens(Call, REST)),
    ("[ARGS]{", Opens(Call, REST)),
    ("[TOOL_CALL]", Opens(Call, "[/TOOL_CALL]")),
    ("[TOOL_REQUEST]", Opens(Call, "[END_TOOL_REQUEST]")),
    ("[BEGIN FINAL RESPONSE]", EndsReasoning),
    ("[END FINAL RESPONSE]", Stray),
    ("]<]minimax[>[", Stray),
    ("◁think▷", Opens(Reasoning, "◁/think▷")),
    ("◁/think▷", EndsReasoning),
    ("✿FUNCTION✿", Opens(Call, REST)),
    // What is left of gpt-oss's header when a server removes the special tokens.
    ("assistantfinal", EndsReasoning),
];

/// Literal markers that count only at the start of a line.
const LINE_LITERALS: [(&str, Marker<&str>); 5] = [
    ("```tool_code", Opens(Call, "\n```")),
    ("```tool_call", Opens(Call, "\n```")),
    ("print(default_api.", Opens(Call, "\n")),
    ("call:default_api:", Opens(Call, REST)),
    ("to=functions.", Opens(Call, REST)),
];

/// What stands between two markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    Reasoning,
    Call,
    /// The model's copy of a tagged section of the prompt, such as a tool result or a note.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker<Closer = String> {
    /// Starts a block to remove, which runs up to this closer.
    Opens(Block, Closer),
    /// Closes reasoning, whose opener the model may have left out.
    EndsReasoning,
    /// Either tag of an element that some models put around the answer, after their reasoning.
    Wrapper { opens: bool },
    /// Encloses nothing that has to be hidden.
    Stray,
}

pub enum Match {
    No,
    Partial,
    Whole(Marker),
}

/// Matches text against the markers. Every shorter prefix of it must have been a partial match.
pub fn recognise(text: &str, starts_line: bool) -> Match {
    if text.starts_with('<') {
        return in_angle_brackets(text);
    }
    let mut literals = LITERALS.iter().chain(LINE_LITERALS.iter().filter(|_| starts_line));
    match literals.find(|(literal, _)| literal.starts_with(text)) {
        None => Match::No,
        Some((literal, _)) if literal.len() > text.len() => Match::Partial,
        Some((_, marker)) => Match::Whole(match *marker {
            Opens(block, closer) => Opens(block, closer.into()),
            EndsReasoning => EndsReasoning,
            Wrapper { opens } => Wrapper { opens },
            Stray => Stray,
        }),
    }
}

/// Whether it is a tokenizer's special token, which no ordinary text has, and not an XML tag.
pub fn is_special(marker: &str) -> bool {
    marker.starts_with('<') && marker.contains(['|', '｜'])
}

/// A character as closers are compared: models vary in their case, bars and spaces.
pub fn folded(c: char) -> Option<char> {
    match c {
        '|' | '｜' | ' ' => None,
        '▁' => Some('_'),
        _ => Some(c.to_ascii_lowercase()),
    }
}

fn in_angle_brackets(text: &str) -> Match {
    if text.len() > MAX_MARKER_BYTES || text.ends_with('`') {
        return Match::No;
    }
    let header = HEADERS.iter().find_map(|(first, end)| Some((text.strip_prefix(first)?, end)));
    match header {
        Some((rest, _)) if rest.starts_with(|c: char| !c.is_ascii_alphabetic()) => Match::No,
        Some((rest, end)) if rest.ends_with(end) => Match::Whole(header_marker(text)),
        _ if text.ends_with('\n') => Match::No,
        Some(_) => Match::Partial,
        None if text.len() > 1 && text.ends_with('<') => Match::No,
        None if !text.ends_with('>') => Match::Partial,
        None => {
            let tag = text.to_lowercase().replace('｜', "|").replace('▁', "_");
            let marker = dsml(&tag).or_else(|| special_token(&tag)).or_else(|| xml(&tag));
            marker.map_or(Match::No, Match::Whole)
        }
    }
}

/// Kimi K3's elements, gpt-oss's channels, and the starts of turns.
fn header_marker(header: &str) -> Marker {
    if let Some(element) = header.strip_prefix("<|open|>") {
        let name = element.split([' ', '<']).next().unwrap_or_default();
        let closer = format!("<|close|>{name}<|sep|>");
        return match name {
            "think" => Opens(Reasoning, closer),
            "tools" | "call" | "argument" | "json" => Opens(Call, closer),
            _ => Stray,
        };
    }
    match header {
        "<|close|>think<|sep|>" => EndsReasoning,
        _ if header.contains(" to=") => Opens(Call, "<|call|>".into()),
        _ if header.contains("<|channel|>analysis") => Opens(Reasoning, "<|end|>".into()),
        _ if header.contains("<|channel|>final") => EndsReasoning,
        _ => Stray,
    }
}

/// DeepSeek's calls, from V3.2 on.
fn dsml(tag: &str) -> Option<Marker> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"^<(/?)[| ]*dsml[| ]+([a-z_]+)"));
    let (_, [slash, name]) = TAG.captures(tag)?.extract();
    Some(if slash.is_empty() { Opens(Call, format!("</dsml{name}>")) } else { Stray })
}

fn special_token(tag: &str) -> Option<Marker> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^<(?:\|/?[a-z0-9_:]+\|?|[a-z_]+\||(?:start|end)_[a-z_]+)>$"));
    let name = TOKEN.is_match(tag).then(|| tag.trim_matches(['<', '|', '>']))?;
    let opens = |block, closer: &str| Some(Opens(block, format!("<{closer}>")));
    match tag {
        // Gemma's tokens come in pairs whose bar is on the side of what they enclose.
        "<|channel>" => return opens(Reasoning, "channel"),
        "<channel|>" => return Some(EndsReasoning),
        "<|tool_call>" => return opens(Call, name),
        "<|tool_response>" => return opens(Fence, name),
        "<|python_tag|>" => return opens(Call, "eom_id"),
        "<|tool_call|>" => return opens(Call, "/tool_call"),
        "<start_function_call>" | "<end_of_turn>" => {}
        _ if !is_special(tag) => return None,
        _ => {}
    }
    let words: Vec<_> = name.split('_').collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let block = if has(&["think", "thinking", "thought", "inner"]) {
        Reasoning
    } else if has(&["output", "outputs", "result", "results"]) {
        Fence
    } else if has(&["tool", "tools", "call", "calls", "action"]) {
        Call
    } else {
        return Some(Stray);
    };
    let closer = name.replace("begin", "end").replace("start", "end").replace("prefix", "suffix");
    match block {
        _ if closer != name => opens(block, &closer),
        Reasoning if has(&["end", "suffix"]) => Some(EndsReasoning),
        _ => Some(Stray),
    }
}

fn xml(tag: &str) -> Option<Marker> {
    let opens = !tag.starts_with("</");
    let inner = tag.trim_start_matches(['<', '/']);
    let (name, attributes) = inner.split_at(inner.find([' ', '>', '='])?);
    // As in `seed:think` and `minimax:tool_call`.
    let local = name.rsplit(':').next()?;
    let is_named = attributes.starts_with('=') || attributes.starts_with(" name=");
    let block = match local {
        "answer" | "response" if attributes == ">" => return Some(Wrapper { opens }),
        _ if REASONING.contains(&local) => Reasoning,
        _ if CALLS.contains(&local) || (is_named && NAMED_CALLS.contains(&local)) => Call,
        _ if FENCES.contains(&local) => Fence,
        _ => return None,
    };
    Some(match (opens, block) {
        (true, _) => Opens(block, format!("</{name}>")),
        (false, Reasoning) => EndsReasoning,
        (false, Call | Fence) => Stray,
    })
}
