//! A schema's regular expressions. They are written for Go, which reads a few things otherwise than the regex crate.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::Regex;

/// Each is compiled when a value first meets it.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<String, Option<Arc<Regex>>>>);

impl Patterns {
    /// A pattern that does not compile matches nothing, but no stored definition has one.
    pub fn is_match(&self, pattern: &str, text: &str) -> bool {
        let known = self.0.lock().get(pattern).cloned();
        let regex = known.unwrap_or_else(|| {
            let regex = compile(pattern).ok().map(Arc::new);
            self.0.lock().insert(pattern.to_owned(), regex.clone());
            regex
        });
        regex.is_some_and(|regex| regex.is_match(text))
    }
}

pub fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(&translate(pattern)).map_err(|error| {
        let text = error.to_string();
        format!("error parsing regexp: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// In Go `\d` and its like are ASCII, classes have no operators and do not nest, and a stray brace is itself.
pub fn translate(pattern: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = r"(?s)\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[:\^?[a-z]+:\]|\{[0-9]+(?:,[0-9]*)?\}|.";
        Regex::new(tokens).expect("it is well formed")
    });
    let mut out = String::new();
    // Where in `out` the members of the open class begin.
    let mut class = None;
    for token in TOKEN.find_iter(pattern).map(|token| token.as_str()) {
        let is_first = class == Some(out.len());
        match (token, class) {
            (r"\d", _) => out.push_str("[0-9]"),
            (r"\D", _) => out.push_str("[^0-9]"),
            (r"\w", _) => out.push_str("[0-9A-Za-z_]"),
            (r"\W", _) => out.push_str("[^0-9A-Za-z_]"),
            (r"\s", _) => out.push_str(r"[\t\n\f\r ]"),
            (r"\S", _) => out.push_str(r"[^\t\n\f\r ]"),
            (r"\b" | r"\B", None) => out.extend(["(?-u:", token, ")"]),
            (r"\<" | r"\>", _) => out.push_str(token.trim_start_matches('\\')),
            ("[", None) => {
                out.push('[');
                class = Some(out.len());
            }
            ("^", Some(_)) if is_first && out.ends_with('[') => {
                out.push('^');
                class = Some(out.len());
            }
            ("]", Some(_)) if !is_first => {
                out.push(']');
                class = None;
            }
            ("-", Some(_)) if is_first || out.ends_with('-') && !out.ends_with(r"\-") => out.push_str(r"\-"),
            ("[" | "]" | "&" | "~", Some(_)) | ("{" | "}", None) => out.extend(["\\", token]),
            _ => match token.strip_prefix(r"\Q") {
                Some(quoted) => out.push_str(&regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted))),
                None => out.push_str(token),
            },
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        let cases = [
            (r"^\d+$", "12", "١٢"),
            (r"^[\w-.]{1,253}$", "a-b.c_d", "é"),
            (r"^[^\s]+$", "a\u{a0}b", "a b"),
            (r"^[]a[]+$", "[a]", "b"),
            (r"^[a&&b~~]+$", "a&b~", "c"),
            (r"^[!#-[\]-~]+$", "a:Z", "a\\"),
            (r"^[+--]$", ",", "."),
            (r"^{{\<x{,2}}}$", "{{<x{,2}}}", "{{<x}}"),
            (r"^\Qa.b\E[[:upper:]]\p{Greek}$", "a.bCα", "axbCα"),
        ];
        for (pattern, good, bad) in cases {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(good) && !regex.is_match(bad), "{pattern}");
        }
        assert!(compile("(?=a)").unwrap_err().starts_with("error parsing regexp: look-around"));
    }
}
