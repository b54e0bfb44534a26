//! Text for people: messages, progress, tables, and words that can be pasted into a shell.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

pub const REDRAW: Duration = Duration::from_millis(100);

/// A remark on work that must go on even if nobody is reading, which is when `println!` would panic.
pub fn say(message: impl Display) {
    writeln!(io::stdout(), "{message}").ok();
}

pub fn notice(message: impl Display) {
    writeln!(io::stderr(), "{message}").ok();
}

/// Counts bytes on standard error, if that is a terminal, until it is dropped.
pub fn progress_bar(message: String, length: Option<u64>) -> ProgressBar {
    static ALL: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
    let style = ProgressStyle::with_template("{spinner} {msg} {bar:30} {bytes}/{total_bytes}");
    let bar = ALL.add(length.map_or_else(ProgressBar::no_length, ProgressBar::new));
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = bar.with_message(message).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.tick();
        bar.enable_steady_tick(REDRAW);
    }
    bar
}

/// Some libraries' errors quote their cause, which is then not said again.
pub fn with_causes(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(error.to_string(), |said, cause| if said.ends_with(&cause) { said } else { format!("{said}: {cause}") })
}

pub fn print_table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.len() + 3)).collect();
        writeln!(io::stdout(), "{}", line.trim_end())
    })
}

pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let text = word.as_ref().to_string_lossy();
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+@".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_said_once() {
        let error = anyhow::anyhow!("no such file").context("cannot read: no such file").context("cannot connect");
        assert_eq!(with_causes(&error), "cannot connect: cannot read: no such file");
    }

    #[test]
    fn a_path_is_quoted_only_when_a_shell_would_change_it() {
        assert_eq!(shell_word("/tmp/a-1/kubeconfig"), "/tmp/a-1/kubeconfig");
        assert_eq!(shell_word("/tmp/Ann's $HOME"), r"'/tmp/Ann'\''s $HOME'");
    }
}
