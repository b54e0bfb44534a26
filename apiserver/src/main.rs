use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    coracle_apiserver::main(coracle_apiserver::Options::parse())
}
