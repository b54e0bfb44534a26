//! `url('https://example.com/a')` and its methods. A URL is taken apart as written, and nothing is normalised.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::cel::{Budget, Error, Outcome, Value};

const TYPE: &str = "kubernetes.URL";
const UNSAFE_IN_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

pub fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    match (name, arguments) {
        ("url" | "isURL", [Value::String(text)]) => {
            budget.charge(40 + text.len() as u64 / 4 + 10 * text.matches('&').count() as u64)?;
            match name {
                "url" => parse(text).ok_or_else(|| unreadable(text)),
                _ => Ok(Value::Bool(parse(text).is_some())),
            }
        }
        (_, [url]) if url.type_name() == TYPE => url.field(name).ok_or_else(Error::no_overload),
        _ => Err(Error::no_overload()),
    }
}

fn unreadable(text: &str) -> Error {
    let is_relative = !text.starts_with('/') && !text.contains(':');
    let why = if is_relative { "invalid URI for request" } else { "malformed URL" };
    Error::new(format!("URL parse error during conversion from string: parse {:?}: {why}", format!("{text:.512}")))
}

/// An absolute URL or an absolute path, as the answer to each method.
fn parse(text: &str) -> Option<Value> {
    let rest = text.split_once('#').map_or(text, |(rest, _)| rest);
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|it: char| it.is_ascii_alphabetic())
            && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it))
    };
    let (scheme, rest) =
        if rest.starts_with('/') { ("", rest) } else { rest.split_once(':').filter(|(it, _)| is_scheme(it))? };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", if rest.starts_with('/') { rest } else { "" }),
    };
    // Upstream looks for no fragment when it checks the host.
    let is_fragment_next = text.matches(['#', '?']).next() == Some("#");
    let has_fragment_in_host = rest.starts_with("//") && path.is_empty() && is_fragment_next;
    let host = authority.rsplit('@').next()?;
    let (name, port) = host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""));
    let name = name.strip_prefix('[').map_or(Some(name), |inner| inner.strip_suffix(']'))?;
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_valid = !text.contains(|it: char| it.is_ascii_control())
        && !authority.contains([' ', '\\', '^', '`', '{', '|', '}'])
        && !has_fragment_in_host
        && port.bytes().all(|it| it.is_ascii_digit())
        && rest.split('%').skip(1).all(is_escape);
    let mut parameters: BTreeMap<Value, Vec<Value>> = BTreeMap::new();
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        parameters.entry(Value::from(&*key)).or_default().push(Value::from(&*value));
    }
    let answers: [(&str, Value); 6] = [
        ("getScheme", scheme.to_ascii_lowercase().into()),
        ("getHost", host.into()),
        ("getHostname", name.into()),
        ("getPort", port.into()),
        ("getEscapedPath", utf8_percent_encode(path, UNSAFE_IN_PATH).to_string().into()),
        ("getQuery", Value::map("map", parameters.into_iter().map(|(key, all)| (key, Value::list(all))).collect())),
    ];
    is_valid.then(|| Value::record(TYPE, answers))
}
