//! A rule's `fieldPath`, such as `.limits['example.com/gpu']`.

use serde_json::Value as Json;

/// The path as errors spell it, if it leads from `schema` to a field or a map's entry.
pub fn resolve(mut path: &str, mut schema: &Json) -> Option<String> {
    let mut resolved = String::new();
    while !path.is_empty() {
        let name;
        (name, path) = match path.strip_prefix('.') {
            Some(rest) => {
                let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
                (Some(name.to_owned()).filter(|name| !name.is_empty())?, rest)
            }
            None => quoted(path.strip_prefix("['")?)?,
        };
        if let Some(properties) = schema.get("properties") {
            schema = properties.get(&name)?;
            resolved += &format!(".{name}");
        } else {
            schema = schema.get("additionalProperties")?;
            resolved += &format!("[{name}]");
        }
    }
    Some(resolved)
}

/// The text up to the closing `']`, and what follows that.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut name, mut rest) = (String::new(), text.chars());
    loop {
        match rest.next()? {
            '\'' => return Some((name, rest.as_str().strip_prefix(']')?)),
            '\\' => name.push(rest.next().filter(|escaped| matches!(escaped, '\'' | '\\'))?),
            plain => name.push(plain),
        }
    }
}
