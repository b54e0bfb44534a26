use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    coracle_scheduler::main(Parser::parse())
}
