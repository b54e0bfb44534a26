//! The ranges that cluster IPs and node ports come from.
//!
//! The start of each is handed out last, so that those who ask for a particular value there rarely find it taken.

use std::fmt;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::str::FromStr;

use ipnet::Ipv4Net;

#[derive(Clone, Debug, clap::Args)]
pub struct Ranges {
    /// The IPv4 range of Services' cluster IPs, from /12 to /30
    #[arg(long = "service-cluster-ip-range", value_name = "CIDR", default_value = "10.96.0.0/12")]
    pub ips: IpRange,
    /// The ports that Services may take on every node, both ends included
    #[arg(long = "service-node-port-range", value_name = "FIRST-LAST", default_value = "30000-32767")]
    pub ports: PortRange,
}

#[derive(Clone, Copy, Debug)]
pub struct IpRange(Ipv4Net);

impl IpRange {
    /// The address of the `kubernetes` Service.
    pub fn first(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0.network().to_bits() + 1)
    }

    pub fn contains(self, ip: Ipv4Addr) -> bool {
        (self.first()..self.0.broadcast()).contains(&ip)
    }

    /// Every address but the first, in the order in which to try them.
    pub fn candidates(self, luck: u32) -> impl Iterator<Item = Ipv4Addr> {
        let size = self.0.hostmask().to_bits() + 1;
        let usable = self.first().to_bits() + 1..self.0.broadcast().to_bits();
        candidates(usable, (size / 16).clamp(16, 256) - 1, luck).map(Ipv4Addr::from_bits)
    }
}

impl fmt::Display for IpRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.trunc().fmt(f)
    }
}

impl FromStr for IpRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = text.parse::<Ipv4Net>().ok().filter(|range| (12..=30).contains(&range.prefix_len()));
        range.map(Self).ok_or("expected one IPv4 range from /12 to /30, such as 10.96.0.0/12")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PortRange {
    first: u16,
    last: u16,
}

impl PortRange {
    pub fn contains(self, port: i32) -> bool {
        (self.first.into()..=self.last.into()).contains(&port)
    }

    /// Every port, in the order in which to try them.
    pub fn candidates(self, luck: u32) -> impl Iterator<Item = i32> {
        let all = u32::from(self.first)..u32::from(self.last) + 1;
        let last_resort = ((all.end - all.start) / 32).clamp(16, 128);
        candidates(all, last_resort, luck).map(u32::cast_signed)
    }
}

impl FromStr for PortRange {
    type Err = &'static str;

    /// `30000-32767`, `30000+2767` or a single port.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (first, second) = text.split_once(['-', '+']).unwrap_or((text, text));
            let (first, second) = (first.parse::<u16>().ok()?, second.parse().ok()?);
            let last = if text.contains('+') { first.checked_add(second)? } else { second };
            (1..=last).contains(&first).then_some(Self { first, last })
        };
        parse().ok_or("expected a range of ports between 1 and 65535, such as 30000-32767")
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

/// Starts at a random place, so that a value which was just released is unlikely to be the next one given out.
fn candidates(all: Range<u32>, last_resort: u32, luck: u32) -> impl Iterator<Item = u32> {
    let split = all.start.saturating_add(last_resort).min(all.end);
    [split..all.end, all.start..split].into_iter().flat_map(move |band| {
        let start = band.start + luck.checked_rem(band.end - band.start).unwrap_or(0);
        (start..band.end).chain(band.start..start)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_malformed_range_is_refused() {
        assert!(
            ["10.0.0.0/8", "10.0.0.0/31", "fd00::/112", "10.0.0.0"].iter().all(|it| it.parse::<IpRange>().is_err())
        );
        assert!(["0-9", "9-8", "1-65536", "65535+1", ""].iter().all(|it| it.parse::<PortRange>().is_err()));
        assert_eq!("30000+5".parse::<PortRange>().unwrap().to_string(), "30000-30005");
    }

    #[test]
    fn the_start_of_a_range_is_left_for_those_who_ask() {
        assert_eq!("10.96.0.0/12".parse::<IpRange>().unwrap().candidates(0).next(), Some([10, 96, 1, 1].into()));
        assert_eq!("30000-32767".parse::<PortRange>().unwrap().candidates(0).next(), Some(30086));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

        #[test]
        fn every_usable_value_is_tried_once(prefix in 24..=30_u8, first in 65400..=65535_i32, luck: u32) {
            let range: IpRange = format!("255.255.255.255/{prefix}").parse().unwrap();
            let mut ips: Vec<_> = range.candidates(luck).collect();
            ips.sort();
            prop_assert_eq!(ips, Vec::from_iter(range.0.hosts().skip(1)));

            let mut ports: Vec<_> = format!("{first}-65535").parse::<PortRange>().unwrap().candidates(luck).collect();
            ports.sort();
            prop_assert_eq!(ports, Vec::from_iter(first..=65535));
        }
    }
}
