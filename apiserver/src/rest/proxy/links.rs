//! A server behind the proxy takes itself for the root. This moves its redirects, and its pages' links, below the proxy.

use std::io::Read;
use std::sync::LazyLock;

use axum::body::{Body, HttpBody};
use axum::response::Response;
use flate2::read::GzDecoder;
use http::{HeaderName, HeaderValue, StatusCode, header};
use regex::bytes::{Captures, Regex};

use crate::error::Result;
use crate::remote::relay;

/// A page is held whole to be rewritten.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// A comment, or a tag and any script that it opens. Each also ends with the page, which keeps the search linear.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is-u)<!--.*?(?:-->|\z)|(<script\b[^>]*)(.*?(?:</script|\z))|(<[a-z][^>]*)").expect("it is valid")
});
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    let names = "action|background|cite|codebase|data|formaction|href|icon|longdesc|manifest|poster|profile|src|usemap";
    Regex::new(&format!(r#"(?i-u)(\s(?:{names})\s*=\s*["']?)([^"'\s]+)"#)).expect("it is valid")
});

pub struct Links<'a> {
    /// Has only characters that are plain in a URL and in HTML, since it names a port of an object that exists.
    pub prefix: &'a str,
    /// Those that mean the server itself.
    pub hosts: [&'a str; 2],
}

impl Links<'_> {
    pub async fn mend(&self, mut answer: Response) -> Result<Response> {
        if let Some(location) =
            self.moved(text(&answer, header::LOCATION)).and_then(|it| HeaderValue::try_from(it).ok())
        {
            answer.headers_mut().insert(header::LOCATION, location);
            return Ok(answer);
        }
        let is_page = text(&answer, header::CONTENT_TYPE).split(';').next().is_some_and(|it| it.trim() == "text/html")
            && !matches!(answer.status(), StatusCode::PARTIAL_CONTENT | StatusCode::SWITCHING_PROTOCOLS)
            && !answer.body().is_end_stream();
        let is_packed = match text(&answer, header::CONTENT_ENCODING) {
            "" if is_page => false,
            "gzip" if is_page => true,
            _ => return Ok(answer),
        };
        let (mut head, body) = answer.into_parts();
        head.headers.remove(header::CONTENT_ENCODING);
        let page =
            read(body, is_packed).await.map_err(|why| relay::unreachable(why.context("cannot read the page")))?;
        Ok(Response::from_parts(head, self.in_page(&page).into()))
    }

    fn in_page(&self, page: &[u8]) -> Vec<u8> {
        let link = |found: &Captures| {
            let moved = str::from_utf8(&found[2]).ok().and_then(|url| self.moved(url));
            [&found[1], moved.as_ref().map_or(&found[2], String::as_bytes)].concat()
        };
        let markup = |found: &Captures| match found.get(1).or(found.get(3)) {
            Some(tag) => {
                [&*LINK.replace_all(tag.as_bytes(), link), found.get(2).map_or(&[][..], |it| it.as_bytes())].concat()
            }
            None => found[0].to_vec(),
        };
        MARKUP.replace_all(page, markup).into_owned()
    }

    /// `None` for a URL that is relative, or another server's.
    fn moved(&self, url: &str) -> Option<String> {
        let path = match ["//", "http://", "https://"].iter().find_map(|start| url.strip_prefix(start)) {
            Some(rest) => {
                let (host, path) = rest.split_at(rest.find('/')?);
                self.hosts.contains(&host).then_some(path)?
            }
            None => url.starts_with('/').then_some(url)?,
        };
        Some(if path.starts_with(self.prefix) { path.to_owned() } else { format!("{}{path}", self.prefix) })
    }
}

fn text(answer: &Response, name: HeaderName) -> &str {
    answer.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn read(body: Body, is_packed: bool) -> anyhow::Result<Vec<u8>> {
    let sent = axum::body::to_bytes(body, MAX_PAGE_BYTES).await?;
    if !is_packed || sent.is_empty() {
        return Ok(sent.into());
    }
    let mut page = Vec::new();
    GzDecoder::new(&sent[..]).take(MAX_PAGE_BYTES as u64 + 1).read_to_end(&mut page)?;
    anyhow::ensure!(page.len() <= MAX_PAGE_BYTES, "length limit exceeded");
    Ok(page)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    const LINKS: Links = Links { prefix: "/p", hosts: ["api:6443", "10.0.0.1:80"] };

    #[test]
    fn only_links_to_the_servers_own_root_are_moved() {
        let moved = [
            (r#"<a href="/x?y">/x</a>"#, r#"<a href="/p/x?y">/x</a>"#),
            ("<IMG alt=a SRC = /x><form action='/'>", "<IMG alt=a SRC = /p/x><form action='/p/'>"),
            ("<a href=http://10.0.0.1:80/x><a href=//api:6443/p/x>", "<a href=/p/x><a href=/p/x>"),
            ("<script src=/x>'<a href=/x>'</script><a href=/x", "<script src=/p/x>'<a href=/x>'</script><a href=/p/x"),
        ];
        let kept = ["<a href=x><a href=//other/x><a href=https://other/>", "<!-- <a href=/x> --> href=/x <a title=/x>"];
        for (page, expected) in moved.into_iter().chain(kept.map(|page| (page, page))) {
            assert_eq!(String::from_utf8(LINKS.in_page(page.as_bytes())).unwrap(), expected);
        }
        assert_eq!(LINKS.in_page(b"\xff<a href=/\xff>"), b"\xff<a href=/\xff>");
    }

    #[tokio::test]
    async fn a_compressed_page_is_unpacked_within_the_limit() {
        let mend = async |page: &[u8]| {
            let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packed.write_all(page).unwrap();
            let answer = Response::builder().header("content-type", "text/html").header("content-encoding", "gzip");
            LINKS.mend(answer.body(packed.finish().unwrap().into()).unwrap()).await
        };
        let (head, body) = mend(b"<a href=/x>").await.unwrap().into_parts();
        assert!(!head.headers.contains_key("content-encoding"));
        assert_eq!(read(body, false).await.unwrap(), b"<a href=/p/x>");
        assert_eq!(mend(&vec![0; MAX_PAGE_BYTES + 1]).await.unwrap_err().code, 503);
    }
}
