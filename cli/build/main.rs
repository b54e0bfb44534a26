//! Links `coracle` so that a cluster's processes, which all run this one file, take less memory.

mod order;
mod relink;

use std::env::{self, VarError, var};
use std::error::Error;
use std::process::{Command, ExitCode, Stdio};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    // Cargo passes no arguments. The C compiler does, when it runs this same program as its `-wrapper`.
    if let [_, linker, arguments @ ..] = &Vec::from_iter(env::args_os())[..] {
        return relink::run(linker, arguments);
    }
    println!("cargo::rerun-if-changed=build");
    if var("PROFILE")? != "release" || var("HOST")? != var("TARGET")? {
        return Ok(ExitCode::SUCCESS);
    }
    let itself = env::current_exe()?.display().to_string();
    let wishes: [&[&str]; 3] = [
        // At a fixed address, as Go's programs are, its 2 MiB of tables of pointers need no copy in each process.
        &["-no-pie"],
        // Much generic code comes out the same for every kind, and is then kept once.
        &["-Wl,--icf=all"],
        // The kernel loads code 64 KiB at a time, so what runs should not lie scattered among what does not.
        &["-wrapper", &itself],
    ];
    let probe = format!("{}/probe", var("OUT_DIR")?);
    std::fs::write(format!("{probe}.rs"), "fn main() {}")?;
    for flags in wishes {
        if works(flags, &probe)? {
            flags.iter().for_each(|flag| println!("cargo::rustc-link-arg-bins={flag}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether a program that this toolchain links with `flags` runs. Not every linker knows every flag.
fn works(flags: &[&str], probe: &str) -> Result<bool, VarError> {
    let mut compile = Command::new(var("RUSTC")?);
    compile.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|word| !word.is_empty()));
    compile.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    compile.args(flags.iter().map(|flag| format!("-Clink-arg={flag}"))).args([&format!("{probe}.rs"), "-o", probe]);
    let succeeds = |command: &mut Command| command.stderr(Stdio::null()).status().is_ok_and(|status| status.success());
    Ok(succeeds(&mut compile) && succeeds(&mut Command::new(probe)))
}
