//! An apiserver on its own, which a test starts and kills as it likes.

use std::fs;
use std::path::Path;
use std::process::Command;

use coracle_component::client::Client;
use coracle_component::pki::{self, Authority, Credential};
use coracle_component::process::Announcement;
use tempfile::TempDir;

use crate::harness::{Background, Coracle};

/// What apiservers need besides their data.
pub struct Launcher {
    credentials: TempDir,
    authority: String,
}

impl Launcher {
    pub fn new() -> Self {
        let (credentials, authority) = (TempDir::new().unwrap(), Authority::generate().unwrap());
        let own = authority.issue_server("apiserver", vec!["127.0.0.1".into()]).unwrap();
        for (file, text) in [("crt", &*own.certificate), ("key", &own.key), ("tokens", "secret,admin,1")] {
            fs::write(credentials.path().join(file), text).unwrap();
        }
        Self { credentials, authority: authority.pem().certificate.clone() }
    }

    pub fn command(&self, data: &Path) -> Command {
        let mut command = Command::new(Coracle::program().with_file_name("coracle-apiserver"));
        let flags = "--tls-cert-file crt --tls-private-key-file key --token-auth-file tokens --secure-port 0";
        command.current_dir(self.credentials.path()).env("CORACLE_LOG_LEVEL", "warn");
        command.args(flags.split(' ')).arg("--data-dir").arg(data);
        command
    }

    /// Returns once it serves. Dropping the process kills it.
    pub async fn start(&self, data: &Path) -> (Background, Client) {
        let mut process = Background::start(&mut self.command(data));
        let Announcement { address, .. } = serde_json::from_str(&process.read_until(r#""api""#)).unwrap();
        let config = pki::kubeconfig(&format!("https://{address}"), &self.authority, "u", Credential::Token("secret"));
        (process, Client::from_kubeconfig_text(&config, "test").await.unwrap())
    }
}
