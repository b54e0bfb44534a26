//! The answer to a question, by the Kubernetes DNS specification and, where that is silent, as CoreDNS gives it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use coracle_api::Key;
use hickory_server::proto::op::ResponseCode;
use hickory_server::proto::rr::rdata::{CNAME, NS, PTR, SOA, SRV, TXT};
use hickory_server::proto::rr::{Name, RData, Record, RecordType};

use super::catalog::{Catalog, cluster_ips};

const TTL: u32 = 30;
const SPECIFICATION: &str = "1.1.0";
const SPECIFICATION_TTL: u32 = 28_800;
const MOST_ALIASES: usize = 8;

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub code: ResponseCode,
    pub answers: Vec<Record>,
    pub authorities: Vec<Record>,
    pub additionals: Vec<Record>,
    /// Where the aliases among the answers lead out of the cluster. That name's records belong after them.
    pub continues_at: Option<Name>,
}

pub struct Zone<'a> {
    pub domain: &'a Name,
    /// Where this server listens.
    pub address: IpAddr,
    pub catalog: &'a Catalog,
}

/// What a name in the cluster's domain stands for.
enum Meaning {
    Apex,
    Version,
    Alias(Name),
    /// A name such as `svc.cluster.local`, which exists only for the sake of those under it, has none.
    Targets(Vec<Target>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    /// The name that has this address.
    name: Name,
    port: Option<u16>,
    address: IpAddr,
}

/// The `_http._tcp` of a name.
#[derive(Clone, Copy)]
struct NamedPort<'a> {
    name: &'a str,
    protocol: &'a str,
}

impl Zone<'_> {
    /// None if the name is for the host's resolvers to answer.
    pub fn answer(&self, name: &Name, kind: RecordType) -> Option<Answer> {
        if !self.domain.zone_of(name) {
            return self.reverse(name, kind);
        }
        let Some(meaning) = self.meaning(name) else { return Some(self.denial(ResponseCode::NXDomain)) };
        let mut answer = Answer::default();
        match (meaning, kind) {
            (Meaning::Apex, RecordType::SOA) => answer.answers.extend(self.start_of_authority()),
            (Meaning::Apex, RecordType::NS) => {
                if let Some(server) = self.name(&["ns", "dns"]) {
                    answer.additionals.push(record(&server, self.address.into()));
                    answer.answers.push(record(name, RData::NS(NS(server))));
                }
            }
            (Meaning::Version, RecordType::TXT) => {
                let version = TXT::try_from(SPECIFICATION.to_owned()).map(RData::TXT);
                answer.answers.extend(version.map(|data| Record::from_rdata(name.clone(), SPECIFICATION_TTL, data)));
            }
            (Meaning::Alias(target), RecordType::CNAME) => {
                answer.answers.push(record(name, RData::CNAME(CNAME(target))))
            }
            (Meaning::Alias(target), RecordType::A | RecordType::AAAA) => {
                answer = self.follow(name, target, kind).unwrap_or_default();
            }
            (Meaning::Targets(targets), RecordType::A | RecordType::AAAA) => {
                answer.answers = addresses(name, &targets, kind);
            }
            (Meaning::Targets(targets), RecordType::SRV) => answer = services(name, &targets),
            _ => {}
        }
        Some(if answer.answers.is_empty() { self.denial(ResponseCode::NoError) } else { answer })
    }

    /// None if there is no such name.
    fn meaning(&self, name: &Name) -> Option<Meaning> {
        let own = name.iter().take(name.iter().len().saturating_sub(self.domain.iter().len()));
        let labels: Vec<_> = own.map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect();
        let only = |address| Meaning::Targets(vec![Target { name: name.clone(), port: None, address }]);
        match labels.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => Some(Meaning::Apex),
            ["dns-version"] => Some(Meaning::Version),
            ["ns", "dns"] => Some(only(self.address)),
            ["svc" | "pod"] => Some(Meaning::Targets(Vec::new())),
            [.., namespace, _] if !self.catalog.has_namespace(namespace) => None,
            [_, "svc" | "pod"] => Some(Meaning::Targets(Vec::new())),
            [dashed, _, "pod"] => [".", ":"].iter().find_map(|mark| dashed.replace('-', mark).parse().ok()).map(only),
            [service, namespace, "svc"] => self.service(&Key::new(namespace, service), None, None),
            [host, service, namespace, "svc"] => self.service(&Key::new(namespace, service), Some(host), None),
            [port, protocol, service, namespace, "svc"] => {
                let [name, protocol] = [port, protocol].map(|label| label.strip_prefix('_').unwrap_or(label));
                self.service(&Key::new(namespace, service), None, Some(NamedPort { name, protocol }))
            }
            _ => None,
        }
    }

    fn service(&self, key: &Key, host: Option<&str>, port: Option<NamedPort>) -> Option<Meaning> {
        let service = self.catalog.service(key)?;
        let spec = service.spec.as_ref()?;
        if spec.type_.as_deref() == Some("ExternalName") {
            let target = spec.external_name.as_deref().filter(|target| target.parse::<IpAddr>().is_err());
            return target.filter(|_| host.is_none() && port.is_none()).and_then(parse_name).map(Meaning::Alias);
        }
        let (cluster_ips, mut targets) = (cluster_ips(service), BTreeSet::new());
        let mut add = |name: Option<Name>, address, ports: &[Option<u16>]| {
            targets.extend(ports.iter().filter_map(|&port| Some(Target { name: name.clone()?, port, address })));
        };
        if cluster_ips.is_empty() || host.is_some() {
            for (host, slice) in self.catalog.hosts(key, host) {
                let ports = slice.ports.iter().flatten().map(|it| (&it.name, &it.protocol, it.port));
                add(self.host_name(key, &host.label), host.address, &numbers(ports, port));
            }
        } else {
            let ports = numbers(spec.ports.iter().flatten().map(|it| (&it.name, &it.protocol, Some(it.port))), port);
            cluster_ips.into_iter().for_each(|address| add(self.service_name(key), address, &ports));
        }
        (!targets.is_empty()).then(|| Meaning::Targets(targets.into_iter().collect()))
    }

    /// None if the aliases go in a circle, or end within the cluster at no address.
    fn follow(&self, name: &Name, mut target: Name, kind: RecordType) -> Option<Answer> {
        let (mut name, mut answers) = (name.clone(), Vec::new());
        for _ in 0..MOST_ALIASES {
            answers.push(record(&name, RData::CNAME(CNAME(target.clone()))));
            if !self.domain.zone_of(&target) {
                return Some(Answer { answers, continues_at: Some(target), ..Answer::default() });
            }
            match self.meaning(&target)? {
                Meaning::Alias(next) => name = std::mem::replace(&mut target, next),
                Meaning::Targets(targets) => {
                    answers.extend(Some(addresses(&target, &targets, kind)).filter(|found| !found.is_empty())?);
                    return Some(Answer { answers, ..Answer::default() });
                }
                Meaning::Apex | Meaning::Version => return None,
            }
        }
        None
    }

    fn reverse(&self, name: &Name, kind: RecordType) -> Option<Answer> {
        let address = reversed(name, kind)?;
        let names: BTreeSet<_> = match self.catalog.service_at(address) {
            Some(service) => self.service_name(service).into_iter().collect(),
            None => self.catalog.hosts_at(address).filter_map(|(key, host)| self.host_name(key, &host.label)).collect(),
        };
        let answers: Vec<_> = names.into_iter().map(|target| record(name, RData::PTR(PTR(target)))).collect();
        (!answers.is_empty()).then(|| Answer { answers, ..Answer::default() })
    }

    /// The SOA tells caches how long to remember that there was nothing.
    fn denial(&self, code: ResponseCode) -> Answer {
        Answer { code, authorities: self.start_of_authority().into_iter().collect(), ..Answer::default() }
    }

    fn start_of_authority(&self) -> Option<Record> {
        let (server, mailbox) = (self.name(&["ns", "dns"])?, self.name(&["hostmaster"])?);
        // Serial numbers wrap around.
        let serial = self.catalog.revision as u32;
        Some(record(self.domain, RData::SOA(SOA::new(server, mailbox, serial, 7200, 1800, 86_400, TTL))))
    }

    fn service_name(&self, service: &Key) -> Option<Name> {
        self.name(&[&service.name, &service.namespace, "svc"])
    }

    fn host_name(&self, service: &Key, host: &str) -> Option<Name> {
        self.name(&[host, &service.name, &service.namespace, "svc"])
    }

    /// None if it would be too long.
    fn name(&self, labels: &[&str]) -> Option<Name> {
        Name::from_labels(labels.iter().map(|label| label.as_bytes()).chain(self.domain.iter())).ok()
    }
}

/// The address whose name a PTR question asks for.
pub fn reversed(name: &Name, kind: RecordType) -> Option<IpAddr> {
    let range = (kind == RecordType::PTR).then(|| name.parse_arpa_name().ok())??;
    (range.prefix_len() == range.max_prefix_len()).then(|| range.addr())
}

/// Takes the text as a full name, whether or not it ends with a dot.
pub fn parse_name(text: &str) -> Option<Name> {
    Name::from_labels(text.strip_suffix('.').unwrap_or(text).split('.').map(str::as_bytes)).ok()
}

/// The numbers of the wanted ports, from each port's name, protocol and number. With no ports, a host still has its name.
fn numbers<'a>(
    ports: impl Iterator<Item = (&'a Option<String>, &'a Option<String>, Option<i32>)>,
    wanted: Option<NamedPort>,
) -> Vec<Option<u16>> {
    let chosen = ports.filter(|(name, protocol, _)| {
        wanted.is_none_or(|wanted| {
            name.as_deref() == Some(wanted.name)
                && protocol.as_deref().unwrap_or("TCP").eq_ignore_ascii_case(wanted.protocol)
        })
    });
    let numbers: Vec<_> = chosen.map(|(.., number)| u16::try_from(number?).ok()).collect();
    if numbers.is_empty() && wanted.is_none() { vec![None] } else { numbers }
}

fn addresses(name: &Name, targets: &[Target], kind: RecordType) -> Vec<Record> {
    let distinct: BTreeSet<_> = targets.iter().map(|target| target.address).collect();
    let of_family = distinct.into_iter().filter(|address| address.is_ipv4() == (kind == RecordType::A));
    of_family.map(|address| record(name, address.into())).collect()
}

fn services(name: &Name, targets: &[Target]) -> Answer {
    let with_port: Vec<_> = targets.iter().filter_map(|it| Some((&it.name, it.port?, it.address))).collect();
    let weight = u16::try_from(with_port.len()).ok().and_then(|count| 100_u16.checked_div(count)).unwrap_or(0).max(1);
    let ports: BTreeSet<_> = with_port.iter().map(|&(target, port, _)| (target, port)).collect();
    let hosts: BTreeSet<_> = with_port.iter().map(|&(target, _, address)| (target, address)).collect();
    let service = |(target, port): (&Name, u16)| record(name, RData::SRV(SRV::new(0, weight, port, target.clone())));
    Answer {
        answers: ports.into_iter().map(service).collect(),
        additionals: hosts.into_iter().map(|(target, address)| record(target, address.into())).collect(),
        ..Answer::default()
    }
}

fn record(name: &Name, data: RData) -> Record {
    Record::from_rdata(name.clone(), TTL, data)
}
