//! Prints a prompt and reads standard input, on a thread of its own. It reads one line for each
//! request, so that piped lines wait for the agent too.

use std::{
    io::{IsTerminal, Write},
    sync::mpsc,
};

use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::sync::mpsc::{Receiver, channel};

pub struct Keyboard {
    prompts: mpsc::Sender<String>,
    lines: Receiver<Option<String>>,
    reading: bool,
}

impl Keyboard {
    /// With `editing`, a terminal gets line editing and history, drawn on standard output.
    pub fn new(editing: bool) -> Self {
        let ((prompts, asked), (typed, lines)) = (mpsc::channel::<String>(), channel(1));
        std::thread::spawn(move || {
            let interactive = std::io::stdin().is_terminal();
            let mut editor = (editing && interactive).then(DefaultEditor::new).and_then(Result::ok);
            for prompt in asked {
                let line = match &mut editor {
                    Some(editor) => edit(editor, &prompt),
                    None => read(if interactive { &prompt } else { "" }),
                };
                if typed.blocking_send(line).is_err() {
                    return;
                }
            }
        });
        Self { prompts, lines, reading: false }
    }

    /// Reads a line, or None at the end of input. If it is cancelled, the next call gets the line.
    pub async fn line(&mut self, prompt: &str) -> Option<String> {
        if !std::mem::replace(&mut self.reading, true) {
            self.prompts.send(prompt.to_owned()).ok()?;
        }
        let line = self.lines.recv().await.flatten();
        self.reading = false;
        line
    }
}

fn edit(editor: &mut DefaultEditor, prompt: &str) -> Option<String> {
    match editor.readline(prompt) {
        Ok(line) => {
            let _ = editor.add_history_entry(&line);
            Some(line)
        }
        Err(ReadlineError::Interrupted) => Some(String::new()),
        Err(_) => None,
    }
}

fn read(prompt: &str) -> Option<String> {
    let _ = write!(std::io::stderr(), "{prompt}");
    let mut line = Vec::new();
    let read = std::io::BufRead::read_until(&mut std::io::stdin().lock(), b'\n', &mut line).ok()?;
    (read > 0).then(|| String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned())
}
