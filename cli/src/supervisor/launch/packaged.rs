//! The command lines of the two programs that docker-compose.ha.yml takes from Debian: etcd and HAProxy.

use std::ffi::OsString;
use std::net::Ipv4Addr;

use super::{Launch, Layout, Program};
use crate::cluster::credentials::{self, Identity};
use crate::container::{Replicas, Service};

/// Where each of them serves `/health`.
pub const HEALTH_PAGE: &str = "127.0.0.1:2381";
const ETCD_PEER_PORT: u16 = 2380;

impl Layout<'_> {
    pub(super) fn etcd(&self, service: Service) -> Launch {
        let (folder, container) = (self.folder, self.site.container());
        let own = container.and_then(|container| container.address).unwrap_or(Ipv4Addr::LOCALHOST);
        let members = container.into_iter().flat_map(|container| &container.replicas.etcd).zip(1..);
        let members = members.map(|(ip, number)| format!("etcd-{number}=https://{ip}:{ETCD_PEER_PORT}"));
        let secured = |launch: Launch, side: &str| {
            launch
                .flag(&format!("{side}cert-file"), Identity::Etcd.certificate(folder))
                .flag(&format!("{side}key-file"), Identity::Etcd.key(folder))
                .flag(&format!("{side}trusted-ca-file"), folder.credential(credentials::ETCD_AUTHORITY))
                .flag(&format!("{side}client-cert-auth"), "true")
        };
        secured(secured(packaged("etcd", Vec::new()), ""), "peer-")
            .flag("name", service.to_string())
            .flag("data-dir", folder.data())
            .flag("initial-cluster", Vec::from_iter(members).join(","))
            .flag("listen-client-urls", format!("https://0.0.0.0:{}", Replicas::ETCD_CLIENT_PORT))
            .flag("advertise-client-urls", format!("https://{own}:{}", Replicas::ETCD_CLIENT_PORT))
            .flag("listen-peer-urls", format!("https://0.0.0.0:{ETCD_PEER_PORT}"))
            .flag("initial-advertise-peer-urls", format!("https://{own}:{ETCD_PEER_PORT}"))
            .flag("listen-metrics-urls", format!("http://{HEALTH_PAGE}"))
            // Or a member that returns from a partition would depose the leader.
            .flag("pre-vote", "true")
            .flag("logger", "zap")
            // It warns of every heartbeat that a lost member misses.
            .flag("log-level", "error")
    }

    /// It passes TLS through, so clients' certificates reach the apiservers.
    pub(super) fn balancer(&self) -> Launch {
        let port = self.settings.api_port;
        let apiservers = self.site.container().into_iter().flat_map(|container| &container.replicas.apiservers);
        let servers: String =
            apiservers.zip(1..).map(|(ip, number)| format!("server apiserver-{number} {ip}:{port}\n")).collect();
        let configuration = format!(
            "global
               maxconn 4000
             defaults
               timeout connect 1s
               timeout check 2s
               timeout client 24h
               timeout server 24h
             frontend health
               mode http
               bind {HEALTH_PAGE}
               monitor-uri /health
               monitor fail if {{ nbsrv(api) eq 0 }}
             listen api
               bind :{port}
               balance roundrobin
               option redispatch 1
               option httpchk GET /readyz
               default-server check check-ssl verify none inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions
               {servers}"
        );
        // HAProxy reads its configuration only from a file.
        let script = r#"printf %s "$0" >/run/haproxy.cfg && exec haproxy -db -f /run/haproxy.cfg"#;
        packaged("sh", ["-c", script, &configuration].map(OsString::from).into())
    }
}

fn packaged(program: &'static str, arguments: Vec<OsString>) -> Launch {
    Launch { name: program.to_owned(), node: None, program: Program::Packaged(program), arguments, namespace: None }
}
