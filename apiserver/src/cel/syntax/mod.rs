//! From text to a tree. Length and height are limited here, so that whatever walks a tree may recurse.

mod lexer;
mod parser;

use std::sync::Arc;

pub use self::parser::parse;
use super::Value;

pub const MAX_CHARACTERS: usize = 100_000;
pub const MAX_HEIGHT: usize = 100;
pub const RESERVED: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

pub struct Expr {
    pub kind: Kind,
    /// The byte that an error points at.
    pub offset: usize,
    height: usize,
}

pub enum Kind {
    Literal(Value),
    Name(Arc<str>),
    Select(Box<Expr>, Arc<str>, Access),
    /// A function or an operator.
    Call(Call),
    /// A chain of `||`, which `true` decides, or of `&&`, which `false` does.
    Logic(bool, Vec<Expr>),
    Conditional(Box<[Expr; 3]>),
    List(Vec<Entry>),
    /// A map, or an object of the named type.
    Map(Option<String>, Vec<(Expr, Entry)>),
    Loop(Box<Loop>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// `a.b`
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Test,
}

pub struct Call {
    /// An operator is spelled as in upstream's errors: `_+_`, `!_`, `_[_]`, `@in`.
    pub name: String,
    /// Whether the first argument was written before the name.
    pub is_method: bool,
    pub arguments: Vec<Expr>,
}

pub struct Entry {
    pub value: Expr,
    /// Written with `?`: the value is an optional, and is left out if empty.
    pub is_optional: bool,
}

/// A macro that binds names: `range.map(name, filter, body)`.
pub struct Loop {
    pub fold: Fold,
    pub range: Expr,
    /// An item or a key; or an index or a key, and then its value.
    pub names: Vec<Arc<str>>,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntries,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl Expr {
    fn new(kind: Kind, offset: usize) -> Result<Self, Mistake> {
        fn tallest<'a>(parts: impl IntoIterator<Item = &'a Expr>) -> usize {
            parts.into_iter().map(|part| part.height).max().unwrap_or(0)
        }
        let below = match &kind {
            Kind::Literal(_) | Kind::Name(_) => 0,
            Kind::Select(operand, ..) => operand.height,
            Kind::Call(Call { arguments: parts, .. }) | Kind::Logic(_, parts) => tallest(parts),
            Kind::Conditional(parts) => tallest(parts.iter()),
            Kind::List(items) => tallest(items.iter().map(|item| &item.value)),
            Kind::Map(_, entries) => tallest(entries.iter().flat_map(|(key, entry)| [key, &entry.value])),
            Kind::Loop(it) => tallest([&it.range, &it.body].into_iter().chain(&it.filter)),
        };
        if below < MAX_HEIGHT { Ok(Self { kind, offset, height: below + 1 }) } else { Err(Mistake::too_deep(offset)) }
    }

    /// `a.b.c`, if that is all it is.
    pub fn dotted_name(&self) -> Option<String> {
        match &self.kind {
            Kind::Name(name) => Some(name.to_string()),
            Kind::Select(operand, field, Access::Plain) => Some(format!("{}.{field}", operand.dotted_name()?)),
            _ => None,
        }
    }
}

/// Why a text is not a program.
pub struct Mistake {
    offset: usize,
    message: String,
}

impl Mistake {
    pub fn new(offset: usize, message: impl ToString) -> Self {
        Self { offset, message: message.to_string() }
    }

    fn too_deep(offset: usize) -> Self {
        Self::new(offset, format!("expression recursion limit exceeded: {MAX_HEIGHT}"))
    }

    /// With the line that it is in, and a mark below the place.
    pub fn show(&self, source: &str) -> String {
        let (before, after) = source.split_at(source.floor_char_boundary(self.offset));
        let (start, end) = (before.rsplit('\n').next().unwrap_or_default(), after.lines().next().unwrap_or_default());
        let (line, column) = (before.matches('\n').count() + 1, start.chars().count());
        let heading = format!("ERROR: <input>:{line}:{}: {}", column + 1, self.message);
        match start.len() + end.len() {
            0 | 16_384.. => heading,
            _ => format!("{heading}\n | {start}{end}\n | {}^", ".".repeat(column)),
        }
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(lexer::is_word_character)
        && !RESERVED.contains(&text)
}
