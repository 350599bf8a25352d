//! Standard output.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use super::Error;

pub struct Output(BufWriter<io::Stdout>);

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(64 << 10, io::stdout()))
    }

    pub fn write(&mut self, text: &str) -> Result<(), Error> {
        self.0.write_all(text.as_bytes()).map_err(cannot_print)
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.0.flush().map_err(cannot_print)
    }
}

pub fn say(line: impl Display) -> Result<(), Error> {
    writeln!(io::stdout(), "{line}").map_err(cannot_print)
}

fn cannot_print(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::NoReader,
        _ => Error::Failed(format!("cannot print: {error}")),
    }
}
