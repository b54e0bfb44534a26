//! Compiles the definitions with protox, so that building needs no `protoc`.

use std::path::PathBuf;

use prost::Message;

const FILES: [&str; 2] = ["coracle/component/v1/component.proto", "coracle/supervisor/v1/supervisor.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=coracle");
    println!("cargo::rerun-if-changed=etcd");
    let reflected = protox::compile(["coracle/component/v1/component.proto"], ["."])?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("component.bin"), reflected.encode_to_vec())?;
    let etcd = protox::compile(["etcd/client.proto"], ["."])?;
    tonic_prost_build::configure().build_server(false).bytes(".").compile_fds(etcd)?;
    Ok(tonic_prost_build::configure().compile_fds(protox::compile(FILES, ["."])?)?)
}
