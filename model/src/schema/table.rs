//! Reads `fields.txt`. The text stays in the executable's read-only pages: the first look-up indexes its headings, and
//! a type's rows are parsed when it is first used. The tests parse every row, so a malformed one cannot ship.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use super::{Field, Layout, Shape, Type};

/// Sorted by name.
pub(super) static TYPES: LazyLock<Vec<Type>> =
    LazyLock::new(|| include_str!("fields.txt").split("\n\n").skip(1).map(heading).collect());

/// Sorted by `kind` and `apiVersion`.
static KINDS: LazyLock<Vec<((&str, &str), &Type)>> = LazyLock::new(|| {
    let mut kinds: Vec<_> = TYPES.iter().filter_map(|of| Some(((of.short_name(), of.api_version?), of))).collect();
    kinds.sort_unstable_by_key(|(key, _)| *key);
    kinds
});

pub(super) fn kind(api_version: &str, kind: &str) -> Option<&'static Type> {
    let index = KINDS.binary_search_by(|(key, _)| key.cmp(&(kind, api_version))).ok()?;
    Some(KINDS[index].1)
}

/// Each name is made once, and takes a few hundred bytes for as long as the process lives.
pub(super) fn custom(api_version: &str, kind: &str) -> &'static Type {
    static MADE: Mutex<BTreeMap<String, &Type>> = Mutex::new(BTreeMap::new());
    let block = format!("custom.{kind} apiVersion={api_version}\n metadata 1 meta.v1.ObjectMeta omitempty");
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    made.entry(block)
        .or_insert_with_key(|block| Box::leak(Box::new(Type { open: true, ..heading(block.clone().leak()) })))
}

fn heading(block: &'static str) -> Type {
    let (heading, rows) = block.split_once('\n').unwrap_or((block, ""));
    let mut words = heading.split(' ');
    Type {
        name: words.next().unwrap_or_default(),
        api_version: words.find_map(|word| word.strip_prefix("apiVersion=")),
        atomic: heading.ends_with(" atomic"),
        open: false,
        rows,
        layout: OnceLock::new(),
    }
}

pub(super) fn layout(of: &Type) -> Layout {
    let parse = |line| row(line).unwrap_or_else(|| panic!("the field table has a malformed row: {line}"));
    let declared: Vec<_> = of.rows.lines().map(parse).collect();
    let mut flattened = Vec::with_capacity(declared.len());
    if of.api_version.is_some() {
        let type_meta = |name| Field { name, shape: Shape::String, omit_empty: true, ..Field::default() };
        flattened.extend(["kind", "apiVersion"].map(type_meta));
    }
    for field in &declared {
        match field.shape {
            Shape::Struct(inner) if field.inline => flattened.extend(inner.fields()),
            _ => flattened.push(*field),
        }
    }
    Layout { declared, flattened }
}

fn row(line: &'static str) -> Option<Field> {
    let mut words = line.split_ascii_whitespace();
    let (name, tag, go_type) = (words.next()?, words.next()?.parse().ok()?, words.next()?);
    let (pointer, inline) = (go_type.starts_with('*'), name == "-");
    let mut field = Field { name, tag, shape: shape(go_type)?, pointer, inline, ..Field::default() };
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("omitempty", _) => field.omit_empty = true,
            ("omitzero", _) => field.omit_zero = true,
            ("required", _) => field.required = true,
            ("list", value) => field.list_type = Some(value),
            ("keys", value) => field.list_map_keys = Some(value),
            ("map", value) => field.map_type = Some(value),
            ("patch", value) => field.patch_strategy = Some(value),
            ("mergeKey", value) => field.patch_merge_key = Some(value),
            _ => return None,
        }
    }
    Some(field)
}

fn shape(text: &str) -> Option<Shape> {
    // Each row is parsed once, and its type lives as long as the process.
    let inner = |text| Some(&*Box::leak(Box::new(shape(text)?)));
    let named = |text| Some(&TYPES[TYPES.binary_search_by(|of| of.name.cmp(text)).ok()?]);
    Some(match text.trim_start_matches('*') {
        "bool" => Shape::Bool,
        "int32" => Shape::Int32,
        "int64" => Shape::Int64,
        "float64" => Shape::Float64,
        "string" => Shape::String,
        "bytes" => Shape::Bytes,
        "time" => Shape::Time,
        "microtime" => Shape::MicroTime,
        "quantity" => Shape::Quantity,
        "intorstring" => Shape::IntOrString,
        "any" => Shape::Any,
        text if text.starts_with('|') => Shape::Union(named(&text[1..])?),
        text => match text.split_at_checked(2)? {
            ("[]", item) => Shape::List(inner(item)?),
            ("{}", value) => Shape::Map(inner(value)?),
            _ => Shape::Struct(named(text)?),
        },
    })
}
