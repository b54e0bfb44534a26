//! Two machines on one cable, as network namespaces that have no other link.

use std::process::Command;

use super::{Background, succeeds};

pub struct Host {
    pub address: &'static str,
    holder: Background,
}

pub fn two_hosts() -> [Host; 2] {
    let hosts = ["192.0.2.1", "192.0.2.2"].map(|address| {
        let mut holder =
            Background::start(Command::new("unshare").args(["--net", "sh", "-c", "echo in; exec sleep 1d"]));
        holder.read_until("in");
        Host { address, holder }
    });
    // In the words that BusyBox's `ip` knows too.
    hosts[0].ip("link add type veth");
    hosts[0].ip(&format!("link set veth1 netns {}", hosts[1].holder.pid()));
    for (host, end) in hosts.iter().zip(["veth0", "veth1"]) {
        host.ip(&format!("link set {end} name eth0"));
        host.ip(&format!("address add {}/24 dev eth0", host.address));
        ["lo", "eth0"].into_iter().for_each(|link| host.ip(&format!("link set {link} up")));
    }
    hosts
}

impl Host {
    /// Runs `work` on a thread that is on this host, as is every program that it starts.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = std::fs::File::open(format!("/proc/{}/ns/net", self.holder.pid())).unwrap();
        let visit = || {
            rustix::thread::move_into_link_name_space(std::os::fd::AsFd::as_fd(&namespace), None).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(visit).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn ip(&self, line: &str) {
        self.run(|| succeeds(Command::new("ip").args(line.split(' '))));
    }
}
