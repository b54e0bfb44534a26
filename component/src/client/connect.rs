//! From a kubeconfig to a client.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{AuthInfo, Config, KubeConfigOptions, Kubeconfig};
use tower::Service;

use super::{Client, Servers, request};
use crate::pki;
use crate::reloaded::Reloaded;
use crate::tls::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A watch is silent when nothing changes, so only the kernel's probes can tell that its server is gone.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const UNANSWERED_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, since a burst leaves dozens of connections, and each holds buffers at both ends.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// The flags by which a component finds the API.
#[derive(Clone, Debug, clap::Args)]
pub struct ConnectOptions {
    /// How to reach the apiserver
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Apiservers to use instead of the kubeconfig's. When one fails, the next takes over
    #[arg(long, value_name = "URL,...", value_delimiter = ',', value_parser = server_url)]
    master: Vec<Uri>,
}

impl ConnectOptions {
    /// `agent` names the caller to the server, as in `coracle-scheduler`. No connection is made yet.
    pub async fn client(&self, agent: &str) -> anyhow::Result<Client> {
        let Self { kubeconfig: path, master } = self;
        let connect = async { Client::configured(Kubeconfig::read_from(path)?, Some(path), master, agent).await };
        connect.await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
    }
}

fn server_url(text: &str) -> Result<Uri, &'static str> {
    let is_usable = |url: &Uri| matches!(url.scheme_str(), Some("https" | "http"));
    text.parse().ok().filter(is_usable).ok_or("expected a URL such as https://10.0.0.1:6443")
}

impl Client {
    pub async fn from_kubeconfig(path: &Path, agent: &str) -> anyhow::Result<Self> {
        Self::at(&[], path, agent).await
    }

    /// With any `servers`, those stand in for the kubeconfig's.
    pub async fn at(servers: &[Uri], kubeconfig: &Path, agent: &str) -> anyhow::Result<Self> {
        ConnectOptions { kubeconfig: kubeconfig.to_owned(), master: servers.to_vec() }.client(agent).await
    }

    /// For a person's command. With no `path` it reads what kubectl would: `$KUBECONFIG`, or else `~/.kube/config`.
    pub async fn from_context(path: Option<&Path>, context: Option<&str>, agent: &str) -> anyhow::Result<Self> {
        let connect = async {
            let mut kubeconfig = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            kubeconfig.current_context = context.map(str::to_owned).or(kubeconfig.current_context);
            Self::configured(kubeconfig, None, &[], agent).await
        };
        connect.await.with_context(|| match path {
            Some(path) => format!("cannot use the kubeconfig {}", path.display()),
            None => "cannot use kubectl's kubeconfig; pass --kubeconfig, or start a cluster with `coracle up`".into(),
        })
    }

    pub async fn from_kubeconfig_text(text: &str, agent: &str) -> anyhow::Result<Self> {
        Self::configured(Kubeconfig::from_yaml(text)?, None, &[], agent).await
    }

    /// For a first look at a server, by a caller who has another way to judge what it is told.
    pub async fn unverified(server: &str, agent: &str) -> anyhow::Result<Self> {
        let kubeconfig = serde_json::json!({
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only"}}],
            "clusters": [{"name": "only", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        });
        Self::from_kubeconfig_text(&kubeconfig.to_string(), agent).await
    }

    async fn configured(
        kubeconfig: Kubeconfig,
        path: Option<&Path>,
        servers: &[Uri],
        agent: &str,
    ) -> anyhow::Result<Self> {
        crate::tls::install_crypto();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let agent = format!("{agent}/{}", coracle_api::KUBERNETES_VERSION);
        config.headers.push((http::header::USER_AGENT, request::header_text(&agent)));

        let server = config.cluster_url.to_string().into();
        let authorities: String = config.root_cert.iter().flatten().map(|der| pki::certificate_pem(der)).collect();
        let urls = if servers.is_empty() { vec![config.cluster_url.clone()] } else { servers.to_vec() };
        let transports = |config: &Config, path| {
            let each = urls.iter().map(|url| {
                let mut config = config.clone();
                config.cluster_url = url.clone();
                transport(&config, path)
            });
            each.collect::<anyhow::Result<_>>()
        };
        let own = Servers::new(transports(&config, path)?);
        config.auth_info = AuthInfo::default();
        let anonymous = own.through(transports(&config, None)?);
        Ok(Self { server, authorities: authorities.into(), anonymous, ..Self::of(own) })
    }
}

/// A pool of connections that carry the credentials in `config`.
fn transport(config: &Config, path: Option<&Path>) -> anyhow::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(PROBE_INTERVAL));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    tcp.set_tcp_user_timeout(Some(UNANSWERED_TIMEOUT));
    let connector = Arc::new(renewable(tcp, config, path)?);
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(tower::service_fn(move |uri: Uri| connector.current().call(uri)));
    // kube's own stack would add retries, which can create an object twice.
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// Takes up a renewed certificate. The whole connector is replaced, since a resumed session would bring the old one back.
fn renewable(
    tcp: HttpConnector,
    config: &Config,
    path: Option<&Path>,
) -> anyhow::Result<Reloaded<HttpsConnector<HttpConnector>>> {
    let AuthInfo { client_certificate, client_certificate_data, client_key, .. } = &config.auth_info;
    let Some(path) = path.filter(|_| client_certificate.is_some() || client_certificate_data.is_some()) else {
        let fixed = secured(tcp, config)?;
        return Reloaded::new(Vec::new(), move || Ok(fixed.clone()));
    };
    let (path, named) = (path.to_owned(), client_certificate.iter().chain(client_key).map(PathBuf::from));
    Reloaded::new(named.chain([path.clone()]).collect(), move || {
        // The parser's own message could quote the key.
        let kubeconfig =
            Kubeconfig::read_from(&path).ok().with_context(|| format!("cannot read {}", path.display()))?;
        secured(tcp.clone(), &Config::try_from(kubeconfig)?)
    })
}

fn secured(tcp: HttpConnector, config: &Config) -> anyhow::Result<HttpsConnector<HttpConnector>> {
    let mut tls = config.rustls_client_config()?;
    if let Some(authorities) = config.root_cert.clone().filter(|_| !config.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(Arc::new(Trust::new(authorities)?));
    }
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    Ok(builder.enable_http1().wrap_connector(tcp))
}
