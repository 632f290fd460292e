//! Asks questions and reads the answers, at a terminal or through a pipe.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    Shown,
    Hidden,
}

pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "\n{}", text.trim_end())?)
}

/// Asks until `read` accepts the answer, which is trimmed first.
pub fn ask<T>(
    question: &str,
    echo: Echo,
    read: impl Fn(&str) -> Result<T, String>,
) -> anyhow::Result<T> {
    loop {
        let line = read_line(&format!("{question}: "), echo).context("cannot read the answer")?;
        let Some(line) = line else {
            bail!(
                "the input ended at \"{question}\", so nothing was written. Run `teamhand \
                 init` again, with one line for each question."
            );
        };
        let answer = line.trim();
        let outcome = if answer.contains(char::is_control) {
            Err("that holds a control character, as an arrow key makes; type it again".into())
        } else {
            read(answer)
        };
        match outcome {
            Ok(value) => return Ok(value),
            Err(fault) => writeln!(io::stdout(), "  Not taken: {fault}.")?,
        }
    }
}

/// Asks for a value that may be blank only if it has a default.
pub fn text(question: &str, default: Option<&str>) -> anyhow::Result<String> {
    let hint = default.map(|default| format!(" [{default}]")).unwrap_or_default();
    ask(&format!("{question}{hint}"), Echo::Shown, |answer| {
        let answer = if answer.is_empty() { default } else { Some(answer) };
        answer.map(str::to_owned).ok_or_else(|| "this one needs an answer".into())
    })
}

/// Lists the names, to be chosen from with [`pick`].
pub fn menu(title: &str, names: &[&str]) -> anyhow::Result<()> {
    let lines = names.iter().zip(1..).map(|(name, number)| format!("\n{number:>4}. {name}"));
    say(&format!("{title}{}", lines.collect::<String>()))
}

/// Prompts, and reads one line. None at the end of the input.
fn read_line(prompt: &str, echo: Echo) -> io::Result<Option<String>> {
    let is_terminal = io::stdin().is_terminal();
    if is_terminal && echo == Echo::Hidden {
        return match rpassword::prompt_password(prompt) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                writeln!(io::stdout()).map(|()| None)
            }
            typed => typed.map(Some),
        };
    }
    let mut out = io::stdout();
    write!(out, "{prompt}")?;
    out.flush()?;
    let line = io::stdin().lines().next().transpose()?;
    if !is_terminal || line.is_none() {
        writeln!(out)?;
    }
    Ok(line)
}

/// Which of the names an answer means, by name or by its number in the menu.
pub fn pick(answer: &str, names: &[&str]) -> Option<usize> {
    let by_number = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let by_name = || names.iter().position(|name| name.eq_ignore_ascii_case(answer));
    by_number.filter(|&index| index < names.len()).or_else(by_name)
}
