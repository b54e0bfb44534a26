use anyhow::{Context, Result};
use clap::{Args, Command, FromArgMatches};

use super::{ResolvConf, SYSTEMD_FILE, Settings, read};

const WITH_DNS: &str = "--cluster-dns=10.96.0.10";
const NODES: &str = "search corp.test\nnameserver 192.0.2.1\noptions rotate timeout:1\n";
const STUB: &str = "search corp.test\nnameserver 127.0.0.53\n";
const CLUSTERS: &str =
    "search ns.svc.cluster.local svc.cluster.local cluster.local corp.test\nnameserver 10.96.0.10\noptions ndots:5\n";

fn settings(flags: &str) -> Result<Settings, clap::Error> {
    let command = Settings::augment_args(Command::new("kubelet").no_binary_name(true));
    Settings::from_arg_matches(&command.try_get_matches_from(flags.split_whitespace())?)
}

/// `files` are the node's and then, if there is one, systemd's.
fn formed(settings: &Settings, files: &[&str], spec: &str) -> ResolvConf {
    let pod = serde_saphyr::from_str(&format!("{{metadata: {{namespace: ns}}, spec: {{containers: [], {spec}}}}}"));
    let read = |file: &str| -> Result<_> {
        files.get(usize::from(file == SYSTEMD_FILE)).map(|text| ResolvConf::parse(text)).context("no such file")
    };
    settings.of_pod(&pod.unwrap(), read).unwrap()
}

fn file(flags: &str, files: &[&str], spec: &str) -> String {
    formed(&settings(flags).unwrap(), files, spec).to_string()
}

#[test]
fn the_policy_and_the_network_choose_the_base() {
    for (spec, expected) in [
        ("dnsPolicy: ClusterFirst", CLUSTERS),
        ("dnsPolicy: ClusterFirst, hostNetwork: true", NODES),
        ("dnsPolicy: ClusterFirstWithHostNet", CLUSTERS),
        ("dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true", CLUSTERS),
        ("dnsPolicy: Default", NODES),
        ("dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.9]}", "nameserver 192.0.2.9\n"),
    ] {
        assert_eq!(file(WITH_DNS, &[NODES], spec), expected, "{spec}");
    }
}

#[test]
fn the_flags_change_the_base() {
    assert_eq!(file("", &[NODES], "dnsPolicy: ClusterFirst"), NODES);
    assert_eq!(file("--resolv-conf=", &[], "dnsPolicy: Default"), "search .\nnameserver 127.0.0.1\n");
    assert_eq!(
        file("--cluster-dns=10.0.0.2,10.0.0.3 --cluster-domain=K8s.test.", &[""], "dnsPolicy: ClusterFirst"),
        "search ns.svc.k8s.test svc.k8s.test k8s.test\nnameserver 10.0.0.2\nnameserver 10.0.0.3\noptions ndots:5\n"
    );
    assert!(settings("--cluster-domain=a..b").is_err() && settings("--cluster-dns=here").is_err());
}

#[test]
fn a_loopback_resolver_is_kept_only_for_a_pod_that_can_reach_it() {
    let (relayed, on_node) = ("search corp.test\nnameserver 10.96.0.10\n", "dnsPolicy: Default, hostNetwork: true");
    assert_eq!(file(WITH_DNS, &[STUB, NODES], "dnsPolicy: Default"), NODES);
    assert_eq!(file(WITH_DNS, &[STUB], "dnsPolicy: Default"), relayed);
    assert_eq!(file(&format!("{WITH_DNS} --resolv-conf=/mine"), &[STUB, NODES], "dnsPolicy: Default"), relayed);
    assert_eq!(file(WITH_DNS, &[STUB], on_node), relayed);
    let on_host = settings(WITH_DNS).unwrap().on_hosts_network(true);
    assert_eq!(formed(&on_host, &[STUB], on_node).to_string(), STUB);
    assert_eq!(formed(&on_host, &[STUB], "dnsPolicy: Default").to_string(), relayed);
}

#[test]
fn a_pods_own_settings_are_appended_and_its_options_win() {
    let config = r#"dnsPolicy: Default, dnsConfig: {nameservers: [192.0.2.1, 192.0.2.2], searches: [a.test, corp.test],
        options: [{name: timeout, value: "3"}, {name: edns0}, {name: "x\nnameserver", value: ""}]}"#;
    assert_eq!(
        file(WITH_DNS, &[NODES], config),
        "search corp.test a.test\nnameserver 192.0.2.1\nnameserver 192.0.2.2\noptions rotate timeout:3 edns0 x nameserver\n"
    );
}

#[test]
fn the_last_search_line_counts_and_comments_do_not() {
    let text = "# nameserver 192.0.2.7\nnameserver\nsearch old.test\n search a.test. . b.test ; c.test\n\
                nameserver\t::1 # near\noptions a\noptions b:1\n";
    assert_eq!(ResolvConf::parse(text).to_string(), "search a.test b.test\nnameserver ::1\noptions a b:1\n");
}

fn search_line(count: usize, width: usize) -> String {
    (0..count).fold("search".to_owned(), |line, number| format!("{line} {number:0width$}"))
}

#[test]
fn what_is_beyond_the_limits_is_dropped_with_a_warning() {
    for (count, width, kept) in [(32, 2, 32), (33, 2, 32), (8, 253, 8), (9, 253, 8), (1, 254, 0)] {
        let mut settings = ResolvConf::parse(&search_line(count, width));
        let warnings = settings.fit_limits();
        assert_eq!((settings.searches.len(), warnings.len()), (kept, usize::from(kept < count)), "{count} of {width}");
    }
    let spec = "dnsConfig: {nameservers: [192.0.2.1, 192.0.2.2, 192.0.2.3]}";
    let warnings = formed(&settings(WITH_DNS).unwrap(), &[NODES], spec).fit_limits();
    assert!(warnings[0].ends_with("the applied nameserver line is: 10.96.0.10 192.0.2.1 192.0.2.2"), "{warnings:?}");
}

#[test]
fn a_nodes_file_that_is_missing_or_leaves_no_room_is_objected_to() {
    let objection =
        |count, width| settings("").unwrap().objection(|_| Ok(ResolvConf::parse(&search_line(count, width))));
    assert_eq!(objection(29, 2), None);
    assert!(objection(30, 2).unwrap().ends_with("more than 29 domains!"));
    assert!(objection(9, 253).unwrap().ends_with("more than allowed 2048 chars!"));
    let missing = settings("--resolv-conf=/no/such/file").unwrap().objection(read);
    assert!(missing.unwrap().starts_with("cannot read /no/such/file"));
    assert_eq!(settings("--resolv-conf=").unwrap().objection(read), None);
}
