//! Facts about the machine that the kubelet runs on.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use coracle_api::quantity::Quantity;
use coracle_api::resources::{CPU, MEMORY, PODS};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;

const MOST_PODS: i64 = 110;
pub const STORAGE: &str = "ephemeral-storage";

#[derive(Debug, Default)]
pub struct Machine {
    pub cpus: i64,
    pub memory_bytes: i64,
    pub storage_bytes: i64,
    /// Amounts to report in place of, or beside, those found.
    pub declared: Vec<(String, Quantity)>,
    /// What of its capacity is not for pods. A resource may be named more than once.
    pub withheld: Vec<(String, Quantity)>,
    pub architecture: &'static str,
    pub kernel_version: String,
    pub os_image: String,
    pub boot_id: String,
}

impl Machine {
    /// `folder` is on the filesystem that holds the containers, or will be once it is made.
    pub fn inspect(folder: &Path) -> Self {
        // These only describe the node, so a machine that lacks one is described without it.
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (memory, release) = (rustix::system::sysinfo(), read("/etc/os-release"));
        let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
        let product = |count: u64, unit: u64| i64::try_from(count.saturating_mul(unit)).unwrap_or(i64::MAX);
        let pretty_name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
        Self {
            cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get().try_into().unwrap_or(i64::MAX)),
            memory_bytes: product(memory.totalram, memory.mem_unit.into()),
            storage_bytes: disk.map_or(0, |disk| product(disk.f_blocks, disk.f_frsize)),
            declared: Vec::new(),
            withheld: Vec::new(),
            architecture: match std::env::consts::ARCH {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                other => other,
            },
            kernel_version: rustix::system::uname().release().to_string_lossy().into_owned(),
            os_image: pretty_name.unwrap_or("Linux").trim_matches('"').to_owned(),
            boot_id: read("/proc/sys/kernel/random/boot_id").trim().to_owned(),
        }
    }

    /// The machine as its operator says it is. What is worked out from its size follows suit.
    pub fn declaring(mut self, capacity: &[(String, Quantity)]) -> Self {
        for (name, amount) in capacity {
            match name.as_str() {
                CPU => self.cpus = amount.value(),
                MEMORY => self.memory_bytes = amount.value(),
                STORAGE => self.storage_bytes = amount.value(),
                _ => {}
            }
        }
        Self { declared: capacity.to_vec(), ..self }
    }

    pub fn capacity(&self) -> BTreeMap<String, Text> {
        self.less(&[])
    }

    pub fn allocatable(&self) -> BTreeMap<String, Text> {
        self.less(&self.withheld)
    }

    fn less(&self, withheld: &[(String, Quantity)]) -> BTreeMap<String, Text> {
        let amounts = [
            (CPU, Quantity::from_value(self.cpus)),
            (MEMORY, Quantity::from_bytes(self.memory_bytes)),
            (STORAGE, Quantity::from_bytes(self.storage_bytes)),
            (PODS, Quantity::from_value(MOST_PODS)),
        ];
        let declared = self.declared.iter().map(|(name, amount)| (name.as_str(), *amount));
        let left = |(name, whole): (&str, Quantity)| {
            let left = withheld.iter().filter(|(of, _)| of == name).fold(whole, |left, (_, part)| left - *part);
            (name.to_owned(), left.max(Quantity::default()).into())
        };
        amounts.into_iter().chain(declared).map(left).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_amounts_replace_those_found_and_leave_the_rest() {
        let declared = [(CPU, "1500m"), (MEMORY, "1Gi"), ("example.com/gpu", "2")];
        let declared = declared.map(|(name, amount)| (name.to_owned(), amount.parse().unwrap()));
        let machine = Machine { cpus: 8, ..Machine::default() }.declaring(&declared);
        let reported = [CPU, MEMORY, "example.com/gpu", PODS].map(|name| machine.capacity()[name].0.clone());
        assert_eq!(reported, ["1500m", "1Gi", "2", "110"]);
        assert_eq!((machine.cpus, machine.memory_bytes), (2, 1 << 30));
    }
}
