//! How commands print: as a table for people, or as JSON.

use std::{
    fmt::Display,
    io::{self, Write},
};

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Output {
    /// How to print it
    #[arg(short = 'o', long = "output", value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn print<T: Serialize>(
        &self,
        facts: &T,
        text: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        let text = match self.format {
            Format::Text => text(facts),
            Format::Json => serde_json::to_string_pretty(facts)?,
        };
        say(text.trim_end())
    }
}

/// Prints a line of a command's result.
pub fn say(line: impl Display) -> io::Result<()> {
    unless_closed(writeln!(io::stdout(), "{line}"))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

/// No cell can steer a terminal.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| cell.replace(char::is_control, " ")));
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt()
}
