//! Checks the quotes of a CSV file as it is read. The parser takes a stray one for the start of a cell that runs on
//! over the rows below, and says nothing.

use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// At the start of a cell, and whether a separator came just before.
    Start(bool),
    Plain,
    Quoted,
    Closed,
}

pub struct Checked<R> {
    text: R,
    separator: u8,
    /// Whether the file was typed with a space after each separator, which is then dropped.
    is_spaced: bool,
    state: State,
    line: u64,
    opened_on: u64,
}

impl<R> Checked<R> {
    pub fn new(text: R, separator: u8, is_spaced: bool) -> Self {
        Self { text, separator, is_spaced, state: State::Start(false), line: 1, opened_on: 1 }
    }

    /// Gives whether the byte is kept.
    fn step(&mut self, byte: u8) -> io::Result<bool> {
        let was = self.state;
        self.line += u64::from(byte == b'\n');
        self.state = match (was, byte) {
            (State::Quoted, b'"') => State::Closed,
            (State::Quoted, _) | (State::Closed, b'"') => State::Quoted,
            (State::Start(_), b'"') => {
                self.opened_on = self.line;
                State::Quoted
            }
            (_, b'\r' | b'\n') => State::Start(false),
            _ if byte == self.separator => State::Start(true),
            (State::Start(true), b' ') if self.is_spaced => State::Start(false),
            (State::Closed, b' ') => State::Closed,
            (State::Closed, _) => {
                let cure = "Put the whole cell in quotes, and double each quote inside it";
                return Err(io::Error::other(format!(
                    "on line {} a cell starts with a quote, and goes on after the next one. {cure}",
                    self.opened_on
                )));
            }
            _ => State::Plain,
        };
        Ok(byte != b' ' || matches!(self.state, State::Plain | State::Quoted))
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.text.read(buffer)?, 0);
            for at in 0..count {
                buffer[kept] = buffer[at];
                kept += usize::from(self.step(buffer[at])?);
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
