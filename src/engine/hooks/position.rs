//! Tracks the position in streamed Markdown: whether it is mid-line, and whether it is in code.

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub mid_line: bool,
    /// The backticks in the run being read, and in the run that opened the code we are in.
    ticks: usize,
    code: usize,
    /// The tildes that start this line, while nothing else has come.
    tildes: usize,
    in_tilde_fence: bool,
    indent: usize,
    /// The last line was blank or indented code, so an indented line is code.
    may_indent_code: bool,
}

impl Position {
    pub fn in_code(self) -> bool {
        self.code > 0 || self.in_tilde_fence || self.in_indented_code()
    }

    pub fn in_fence(self) -> bool {
        self.code >= 3 || self.in_tilde_fence
    }

    pub fn in_indented_code(self) -> bool {
        self.may_indent_code && self.indent >= 4
    }

    pub fn advance(&mut self, c: char) {
        self.follow_line(c);
        if c == '`' {
            self.ticks += usize::from(!self.in_tilde_fence);
            return;
        }
        match (self.code, std::mem::take(&mut self.ticks)) {
            (0, ticks) => self.code = ticks,
            (code, ticks) if ticks >= code => self.code = 0,
            _ => {}
        }
        // Only a fence of three or more goes past the end of a line.
        if c == '\n' && self.code < 3 {
            self.code = 0;
        }
    }

    fn follow_line(&mut self, c: char) {
        let counts = c == '~' && self.code == 0 && (!self.mid_line || self.tildes > 0);
        self.tildes = if counts { self.tildes + 1 } else { 0 };
        self.in_tilde_fence ^= self.tildes == 3;
        match c {
            '\n' => {
                self.may_indent_code = !self.mid_line || self.in_indented_code();
                self.indent = 0;
            }
            ' ' if !self.mid_line => self.indent += 1,
            '\t' if !self.mid_line => self.indent += 4,
            _ => {}
        }
        self.mid_line = c != '\n' && (self.mid_line || !c.is_whitespace());
    }
}
