use crate::image::Digest;
use crate::image::name::Name;

#[test]
fn short_names_are_completed() {
    let digest = Digest::of(b"");
    for (short, full) in [
        ("nginx", "docker.io/library/nginx:latest"),
        ("index.docker.io/nginx:1.14.2", "docker.io/library/nginx:1.14.2"),
        ("team/my__web.app--2", "docker.io/team/my__web.app--2:latest"),
        ("localhost/web", "localhost/web:latest"),
        ("registry:5000/a/b:V_1", "registry:5000/a/b:V_1"),
        ("[::1]:5000/web", "[::1]:5000/web:latest"),
        (&format!("nginx:1@{digest}"), &format!("docker.io/library/nginx@{digest}")),
    ] {
        assert_eq!(short.parse::<Name>().unwrap().to_string(), full);
    }
}

#[test]
fn malformed_names_are_refused() {
    for name in
        ["", "Nginx", "a b", "a:", "a/", "../a", "a/../b", "a..b", "a:-1", "a@sha256:12", "h:x/a", "u@h.io/a", "a?b"]
    {
        assert!(name.parse::<Name>().is_err(), "{name:?}");
    }
}

#[test]
fn only_loopback_registries_count_as_local() {
    let is_local = |registry| format!("{registry}/web").parse::<Name>().unwrap().is_on_loopback();
    assert!(["localhost", "localhost:5000", "127.0.0.2:1", "[::1]:5000"].into_iter().all(is_local));
    assert!(!["localhost.example", "127.0.0.1.example", "192.0.2.1:5000"].into_iter().any(is_local));
}
