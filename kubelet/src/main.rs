//! The `coracle-kubelet` program.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    coracle_kubelet::run_shim_if_invoked();
    coracle_kubelet::main(coracle_kubelet::Options::parse())
}
