//! Who may use the dashboard: a page that it served itself, under a loopback name, and that has the token.

use http::{HeaderMap, header};
use subtle::ConstantTimeEq;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const TOKEN_BYTES: usize = 24;

/// It has neither `Debug` nor `Display`, so that it cannot be logged by accident.
pub struct Token(String);

impl Token {
    pub fn generate() -> Self {
        Self(rand::random::<[u8; TOKEN_BYTES]>().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// None for text that [`Self::generate`] could not have made, such as that of an emptied file.
    pub fn parse(text: &str) -> Option<Self> {
        let is_whole = text.len() == 2 * TOKEN_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_whole.then(|| Self(text.to_owned()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// A browser sends the fragment to no server, and puts it in no `Referer`.
    pub fn address(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}/#token={}", self.0)
    }

    pub fn admits(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

/// Another site can point its own name at loopback, which `Host` gives away, or call across origins, which `Origin`
/// does. Any port will do, since a tunnel or Docker may have changed it.
pub fn check(headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(|host| is_loopback(host));
    let host = host.ok_or("the dashboard answers only at 127.0.0.1 and localhost")?;
    match headers.get(header::ORIGIN) {
        None if !headers.contains_key(header::UPGRADE) => Ok(()),
        Some(origin) if origin.as_bytes().strip_prefix(b"http://") == Some(host.as_bytes()) => Ok(()),
        _ => Err("the dashboard answers only its own page"),
    }
}

fn is_loopback(host: &str) -> bool {
    let is_port = |rest: &str| rest.is_empty() || rest.strip_prefix(':').is_some_and(|it| it.parse::<u16>().is_ok());
    LOOPBACK_NAMES.into_iter().any(|name| host.strip_prefix(name).is_some_and(is_port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(headers: &[(&str, &str)]) -> bool {
        check(&headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()).is_ok()
    }

    #[test]
    fn only_loopback_names_are_answered() {
        for host in ["127.0.0.1:80", "localhost", "localhost:9000", "[::1]:1"] {
            assert!(passes(&[("host", host)]), "{host}");
        }
        for host in ["", "a.example", "localhost.a.example", "127.0.0.10", "localhost:1@a.example", "localhost:"] {
            assert!(!passes(&[("host", host)]), "{host}");
        }
        assert!(!passes(&[]));
    }

    #[test]
    fn a_socket_must_come_from_the_same_origin() {
        let (host, upgrade) = (("host", "localhost:1"), ("upgrade", "websocket"));
        assert!(passes(&[host, upgrade, ("origin", "http://localhost:1")]));
        assert!(!passes(&[host, upgrade]));
        for origin in ["null", "http://localhost:2", "http://localhost:10", "https://localhost:1", "http://a.example"] {
            assert!(!passes(&[host, upgrade, ("origin", origin)]) && !passes(&[host, ("origin", origin)]), "{origin}");
        }
    }

    #[test]
    fn only_the_whole_token_is_admitted() {
        let token = Token::generate();
        let text = token.reveal();
        assert!(Token::parse(text).unwrap().admits(text) && Token::parse("").is_none());
        for wrong in ["", &text[1..], &format!("{text}0"), Token::generate().reveal()] {
            assert!(!token.admits(wrong));
        }
    }
}
