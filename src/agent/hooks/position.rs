//! Where streamed Markdown has got to.

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub mid_line: bool,
    /// The backticks in the run being read, and in the run that opened the code we are in.
    ticks: usize,
    code: usize,
}

impl Position {
    pub fn in_code(self) -> bool {
        self.code > 0
    }

    pub fn advance(&mut self, c: char) {
        self.mid_line = c != '\n' && (self.mid_line || !c.is_whitespace());
        if c == '`' {
            self.ticks += 1;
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
}
