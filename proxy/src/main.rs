use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    coracle_proxy::main(Parser::parse())
}
