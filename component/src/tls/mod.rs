//! TLS for both ends of a connection.

mod idleness;
mod peer;
mod server;
mod trust;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

pub use self::peer::{ClientCertificate, Identity, Peer};
pub use self::server::Server;
pub(crate) use self::trust::Trust;
pub use self::trust::{Trusted, client};

/// The one crypto provider that is linked.
#[expect(deprecated, reason = "ring has no post-quantum key exchange; the provider that has takes minutes to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Its own first choice is P-384, which would be most of the cost of a connection.
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    Arc::new(provider)
}

/// Makes `crypto` the process's default, which reqwest and kube rely on.
pub fn install_crypto() {
    // This fails only when a provider is already installed.
    Arc::unwrap_or_clone(crypto()).install_default().ok();
}
