//! Regular expressions, in the syntax of RE2.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use regex::{Regex, RegexBuilder};

use super::limit;
use crate::cel::{Budget, Error, Outcome, Value};
use crate::custom::schema::pattern::translate;

const MAX_SOURCE_BYTES: usize = 10_000;
/// The sizes that a compiled pattern is held against in turn, in KiB, since a short one such as `a{1000}` can be large.
const SIZES: [usize; 5] = [4, 16, 64, 256, 1024];
const MAX_KEPT: usize = 128;

static KEPT: Mutex<BTreeMap<Arc<str>, Arc<Pattern>>> = Mutex::new(BTreeMap::new());

pub struct Pattern {
    regex: Regex,
    kibibytes: u64,
}

fn build(source: &str, bytes: usize) -> Result<Regex, regex::Error> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(regex::Error::Syntax(format!("a pattern may not be more than {MAX_SOURCE_BYTES} bytes")));
    }
    RegexBuilder::new(&translate(source)).octal(true).size_limit(bytes).dfa_size_limit(128 << 10).build()
}

pub fn is_well_formed(source: &str) -> bool {
    !matches!(build(source, 0), Err(regex::Error::Syntax(_)))
}

/// The price does not depend on whether another request has compiled it already.
fn compile(source: &Arc<str>, budget: &mut Budget) -> Outcome<Arc<Pattern>> {
    if let Some(paid) = budget.patterns.get(source) {
        return Ok(paid.clone());
    }
    // Folding the case of a large class is slow.
    budget.charge(source.len() as u64 * if source.contains("(?i") { 100 } else { 10 })?;
    let mut kept = KEPT.lock().get(source).cloned();
    for kibibytes in SIZES {
        budget.charge_bytes(kibibytes as u64 * 1024)?;
        let pattern = match kept.take_if(|kept| kept.kibibytes == kibibytes as u64) {
            Some(pattern) => pattern,
            None if kept.is_some() => continue,
            None => match build(source, kibibytes << 10) {
                Ok(regex) => Arc::new(Pattern { regex, kibibytes: kibibytes as u64 }),
                Err(regex::Error::CompiledTooBig(_)) => continue,
                Err(error) => return Err(Error::new(format!("error parsing regexp: {error}"))),
            },
        };
        let mut all = KEPT.lock();
        if all.insert(source.clone(), pattern.clone()).is_none() && all.len() > MAX_KEPT {
            all.clear();
        }
        budget.patterns.insert(source.clone(), pattern.clone());
        return Ok(pattern);
    }
    Err(Error::new("error parsing regexp: expression too large"))
}

pub fn call(name: &str, text: &str, source: &Arc<str>, rest: &[Value], budget: &mut Budget) -> Outcome {
    let pattern = compile(source, budget)?;
    let (regex, rate) = (&pattern.regex, (source.len() as u64).div_ceil(4).max(pattern.kibibytes / 4));
    budget.charge((text.len() as u64 / 10 + 1) * rate)?;
    match name {
        "matches" => Ok(Value::Bool(regex.is_match(text))),
        "find" => Ok(regex.find(text).map_or("", |found| found.as_str()).into()),
        _ => {
            // Each search may read all that is left before it settles for a short match.
            let matches = regex.find_iter(text).take(limit(rest)?).map(|found| {
                budget.charge(2 + (text.len() - found.end()) as u64 * rate / 100).map(|()| found.as_str().into())
            });
            Ok(Value::list(matches.collect::<Outcome<_>>()?))
        }
    }
}
