//! Fuzz targets. Each takes any bytes, and panics if the code under test does or if one of its laws is broken.
//!
//! This library is internal to Coracle and changes without notice.

mod decoders;
mod dice;
mod merges;
mod wire;

// These are private to their components, and are compiled here again so that the rest of those need not be.
#[allow(dead_code)]
#[path = "../../apiserver/src/patch/mod.rs"]
mod patch;

#[allow(dead_code)]
#[path = "../../kubelet/src/server"]
mod server {
    pub mod streams {
        pub mod spdy;
        pub mod stream;

        mod handshake {
            use tokio::io::{AsyncRead, AsyncWrite};

            pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

            impl Socket for tokio::io::DuplexStream {}
        }
    }
}

use coracle_model::{codec, schema};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 6] = [
    ("protobuf", decoders::protobuf),
    ("selectors", decoders::selectors),
    ("quantities", decoders::quantities),
    ("strategic-merge", merges::strategic),
    ("apply", merges::apply),
    ("spdy", wire::spdy),
];
