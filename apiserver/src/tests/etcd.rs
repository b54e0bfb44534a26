//! Members of a real etcd, each at a loopback address of its own, so that no port has to be found.

use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use coracle_proto::etcd::kv_client::KvClient;
use coracle_proto::etcd::{CompactionRequest, RangeRequest};
use tempfile::TempDir;

pub struct Member {
    pub url: String,
    flags: Vec<String>,
    process: Option<Child>,
    directory: TempDir,
}

impl Member {
    pub fn alone(flags: &[&str]) -> Self {
        let [member] = Self::cluster(&[flags, &["--heartbeat-interval=10", "--election-timeout=50"]].concat());
        member
    }

    pub fn three() -> [Self; 3] {
        Self::cluster(&["--pre-vote"])
    }

    fn cluster<const N: usize>(flags: &[&str]) -> [Self; N] {
        let addresses =
            [(); N].map(|()| Ipv4Addr::new(127, rand::random_range(1..255), rand::random(), rand::random()));
        let peers = addresses.map(|ip| format!("{ip}=http://{ip}:2380")).join(",");
        addresses.map(|ip| {
            let own = format!(
                "--name={ip} --initial-cluster={peers} --listen-peer-urls=http://{ip}:2380 \
                 --initial-advertise-peer-urls=http://{ip}:2380"
            );
            let flags = own.split(' ').chain(flags.iter().copied()).map(str::to_owned).collect();
            let mut member =
                Self { url: format!("http://{ip}:2379"), flags, process: None, directory: TempDir::new().unwrap() };
            member.start();
            member
        })
    }

    pub fn start(&mut self) {
        let mut etcd = Command::new("etcd");
        etcd.args(&self.flags).arg("--data-dir").arg(self.directory.path().join("data")).stderr(Stdio::null());
        etcd.args(["--listen-client-urls", &self.url, "--advertise-client-urls", &self.url]);
        // These tests cut no power, and a slow disk would count against the apiserver's deadlines.
        etcd.arg("--unsafe-no-fsync");
        self.process = Some(etcd.spawn().expect("scripts/test puts etcd on PATH"));
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    pub fn move_to(&mut self, url: String) {
        self.kill();
        self.url = url;
        self.start();
    }

    /// Stops for as long as `change` works on the folder that holds the folder `data`.
    pub fn offline(&mut self, change: &str) {
        self.kill();
        assert!(Command::new("sh").args(["-c", change]).current_dir(&self.directory).status().unwrap().success());
        self.start();
    }

    /// How many keys there are, whether or not an apiserver would show them.
    pub async fn keys(&self) -> usize {
        let mut client = KvClient::connect(self.url.clone()).await.unwrap();
        let all = RangeRequest { key: "/".into(), range_end: "0".into(), ..Default::default() };
        client.range(all).await.unwrap().into_inner().entries.len()
    }

    pub async fn compact(&self, revision: u64) {
        let mut client = KvClient::connect(self.url.clone()).await.unwrap();
        client.compact(CompactionRequest { revision: revision.try_into().unwrap() }).await.unwrap();
    }

    /// Waits until what there was at `revision` can no longer be read.
    pub async fn until_compacted(&self, revision: u64) {
        let mut client = KvClient::connect(self.url.clone()).await.unwrap();
        let range = RangeRequest { key: "any".into(), revision: revision.try_into().unwrap(), ..Default::default() };
        while !client.range(range.clone()).await.is_err_and(|status| status.message().contains("compacted")) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}
