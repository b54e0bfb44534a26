//! What the tests are written with. Everything here panics on failure, and says what it saw.

mod browser;
mod compose;
mod coracle;
pub mod dashboard;
mod dialogue;
mod kubectl;
pub mod lan;
pub mod machine;
pub mod manifests;
mod program;
mod rights;
mod wait;
pub mod web;

use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;

use coracle_testkit::{Builder, Cluster, Runtime};

pub use browser::Browser;
pub use compose::Compose;
pub use coracle::Coracle;
pub use dialogue::Dialogue;
pub use kubectl::Kubectl;
pub use program::{Background, fails, succeeds};
pub use wait::{until, until_equal, until_text};

/// Three simulated nodes.
pub fn simulated() -> (Cluster, Kubectl) {
    start(Cluster::builder())
}

/// Nodes with real containers, and the busybox and nginx images.
pub fn with_containers(nodes: usize) -> (Cluster, Kubectl) {
    let builder = Cluster::builder().runtime(Runtime::Oci).nodes(nodes);
    start(builder.image(test_image("busybox.tar")).image(test_image("nginx.tar")))
}

pub fn start(builder: Builder) -> (Cluster, Kubectl) {
    let cluster = block_on(builder.start()).unwrap();
    let kubectl = Kubectl::of_cluster(cluster.dir());
    (cluster, kubectl)
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// The top of the checkout.
pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn test_image(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CORACLE_TEST_IMAGES").expect("CORACLE_TEST_IMAGES is set by scripts/test"))
        .join(file)
}

/// The `/metrics` page at a component's health address.
pub fn metrics(health_address: &str) -> String {
    let mut connection = TcpStream::connect(health_address).unwrap();
    connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(connection).unwrap()
}
