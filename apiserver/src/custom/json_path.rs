//! kubectl's dialect of JSONPath, in which printer columns are written. It differs from RFC 9535 in its escapes.

use std::cmp::Ordering;

use serde_json::Value;

/// Repeated `..` would otherwise multiply the matches without bound.
const MAX_MATCHES: usize = 10_000;
const OPERATORS: [(&str, Test); 6] = [
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    ("<=", Ordering::is_le),
    (">=", Ordering::is_ge),
    ("<", Ordering::is_lt),
    (">", Ordering::is_gt),
];

pub struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    /// `*`
    Children,
    /// `..`: the value itself and all within it.
    Descendants,
    /// `[1]` or `[1:3]`. Negative positions count from the end.
    Slice(i64, Option<i64>),
    /// `[0,2]`
    Union(Vec<Step>),
    /// `[?(@.type=="Ready")]`, or with no comparison `[?(@.type)]`.
    Filter(JsonPath, Option<Comparison>),
}

type Test = fn(Ordering) -> bool;
type Comparison = (Test, Operand);

enum Operand {
    Literal(Value),
    Path(JsonPath),
}

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let (step, after) = if let Some(inner) = rest.strip_prefix("[?(") {
                // It ends at the first bracket that closes one, so filters cannot nest.
                inner.split_once(")]").and_then(|(test, after)| Some((filter(test)?, after)))?
            } else if let Some(inner) = rest.strip_prefix('[') {
                let (choices, after) = inner.split_once(']')?;
                (Step::Union(choices.split(',').map(subscript).collect::<Option<_>>()?), after)
            } else if let Some(after) = rest.strip_prefix("..") {
                steps.push(Step::Descendants);
                field(after)
            } else {
                field(rest.strip_prefix('.')?)
            };
            steps.extend(Some(step).filter(|step| !matches!(step, Step::Field(name) if name.is_empty())));
            rest = after.trim_start();
        }
        Some(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let matches = self.0.iter().fold(vec![root], |values, step| {
            let mut found = Vec::new();
            values.into_iter().for_each(|value| step.apply(value, &mut found));
            found
        });
        matches.first().copied()
    }
}

fn field(text: &str) -> (Step, &str) {
    let (mut name, mut rest) = (String::new(), text.chars());
    while let Some(next) = rest.clone().next().filter(|&next| !".[ ".contains(next)) {
        rest.next();
        name.extend(if next == '\\' { rest.next() } else { Some(next) });
    }
    (if name == "*" { Step::Children } else { Step::Field(name) }, rest.as_str())
}

fn subscript(text: &str) -> Option<Step> {
    let number = |text: &str| if text.is_empty() { Ok(None) } else { text.parse::<i64>().map(Some) };
    Some(match (text.trim(), text.trim().split_once(':')) {
        ("*", _) => Step::Children,
        (text, _) if text.starts_with('\'') => Step::Field(unquote(text)?.replace('\\', "")),
        (_, Some((from, to))) => Step::Slice(number(from).ok()?.unwrap_or(0), number(to).ok()?),
        (text, None) => text.parse().ok().map(|at: i64| Step::Slice(at, at.checked_add(1).filter(|&end| end != 0)))?,
    })
}

fn unquote(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn filter(test: &str) -> Option<Step> {
    let path = |text: &str| JsonPath::parse(text.trim().strip_prefix('@')?);
    let Some((left, rest)) = test.find(['=', '!', '<', '>']).map(|at| test.split_at(at)) else {
        return Some(Step::Filter(path(test)?, None));
    };
    let (holds, right) = OPERATORS.iter().find_map(|(sign, holds)| Some((*holds, rest.strip_prefix(sign)?.trim())))?;
    let literal = unquote(right).map(Value::from).or_else(|| right.parse().ok());
    let operand = literal.map(Operand::Literal).or_else(|| path(right).map(Operand::Path))?;
    Some(Step::Filter(path(left)?, Some((holds, operand))))
}

impl Step {
    fn apply<'a>(&self, value: &'a Value, found: &mut Vec<&'a Value>) {
        if found.len() >= MAX_MATCHES {
            return;
        }
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let children = items.iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        match self {
            Self::Field(name) => found.extend(value.get(name)),
            Self::Children => found.extend(children),
            Self::Descendants => {
                found.push(value);
                children.for_each(|child| self.apply(child, found));
            }
            Self::Slice(from, to) => {
                let place = |at: i64| usize::try_from(if at < 0 { at + items.len() as i64 } else { at }).ok();
                let range = place(*from).zip(to.map_or(Some(items.len()), place));
                found.extend(range.and_then(|(from, to)| items.get(from..to)).unwrap_or_default());
            }
            Self::Union(choices) => choices.iter().for_each(|choice| choice.apply(value, found)),
            Self::Filter(path, comparison) => found.extend(items.iter().filter(|item| {
                path.first(item).is_some_and(|left| comparison.as_ref().is_none_or(|it| compare(left, it, item)))
            })),
        }
    }
}

fn compare(left: &Value, (holds, operand): &Comparison, item: &Value) -> bool {
    let right = match operand {
        Operand::Literal(value) => Some(value),
        Operand::Path(path) => path.first(item),
    };
    let order = match (left, right) {
        (Value::String(left), Some(Value::String(right))) => Some(left.cmp(right)),
        (Value::Number(left), Some(Value::Number(right))) => left.as_f64().partial_cmp(&right.as_f64()),
        (Value::Bool(left), Some(Value::Bool(right))) => Some(left.cmp(right)),
        _ => None,
    };
    order.is_some_and(holds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_finds_its_first_match() {
        let list = json!([{"type": "A", "n": 1}, {"type": "B", "n": 2, "on": true}, {"type": "C", "n": 3}]);
        let object = json!({"labels": {"a.io/b": "x"}, "list": list});
        let cases = [
            (r".labels.a\.io/b", json!("x")),
            (r".labels['a\.io/b']", json!("x")),
            (".labels.*", json!("x")),
            (".list[*].n", json!(1)),
            (".list[-1].n", json!(3)),
            (".list[-1:].n", json!(3)),
            (".list[2,0].n", json!(3)),
            (r#".list[?(@.type=="B")].n"#, json!(2)),
            (".list[?(@.type != 'A')].n", json!(2)),
            (".list[?(@.n>2)].type", json!("C")),
            (".list[?(@.on)].type", json!("B")),
            ("..on", json!(true)),
        ];
        for (path, expected) in cases {
            assert_eq!(JsonPath::parse(path).unwrap().first(&object), Some(&expected), "{path}");
        }
        for path in [".absent.x", ".list[3]", ".list[-4]", ".labels[0]", ".list[9223372036854775807]"] {
            assert_eq!(JsonPath::parse(path).unwrap().first(&object), None, "{path}");
        }
        assert!([".a[", ".a[x]", ".a[?(@.b=)]", "a"].into_iter().all(|path| JsonPath::parse(path).is_none()));
    }
}
