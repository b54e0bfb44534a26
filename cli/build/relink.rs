//! Stands between the C compiler and the linker, and links twice: once to learn the program's symbols, and once more
//! with the functions that a cluster runs side by side.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::order;

/// Written by `scripts/record-hot-functions`.
const HOT: &str = include_str!("hot-functions");

pub fn run(linker: &OsStr, arguments: &[OsString]) -> Result<ExitCode, Box<dyn Error>> {
    let link = |more: &[String]| Command::new(linker).args(arguments).args(more).status();
    if !link(&[])?.success() {
        return Ok(ExitCode::FAILURE);
    }
    // A very long command line comes in a file. The program then works as it is, in some more memory.
    let Some(program) = arguments.iter().skip_while(|argument| *argument != "-o").nth(1) else {
        return Ok(ExitCode::SUCCESS);
    };
    let symbols = Command::new("nm").args(["--print-size", "--no-sort"]).arg(program).output()?.stdout;
    let file = Path::new(program).with_extension("order");
    std::fs::write(&file, order::of(HOT, &String::from_utf8_lossy(&symbols)).join("\n"))?;
    let linked = link(&[format!("--symbol-ordering-file={}", file.display()), "--no-warn-symbol-ordering".into()])?;
    Ok(if linked.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
