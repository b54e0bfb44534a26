use std::process::ExitCode;

use clap::Parser;
use coracle_controller_manager::Options;

fn main() -> ExitCode {
    coracle_controller_manager::main(Options::parse())
}
