//! Where in an object the decoder is. A path is a chain on the call stack, and costs nothing until it is printed.

use std::fmt;

use crate::schema::Type;

#[derive(Clone, Copy)]
pub(super) struct Path<'a> {
    last: Option<(&'a Path<'a>, Step<'a>)>,
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Field(&'static Type, &'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub const ROOT: Self = Self { last: None, depth: 0 };

    pub fn then(&'a self, step: Step<'a>) -> Self {
        Self { last: Some((self, step)), depth: self.depth + 1 }
    }

    /// The place as Go's decoder names it: the innermost struct, then the fields without indices or keys.
    pub fn in_go(&self) -> String {
        let mut fields = Vec::new();
        let mut rest = self;
        while let Some((parent, step)) = rest.last {
            if let Step::Field(of, name) = step {
                fields.push((of, name));
            }
            rest = parent;
        }
        let Some((innermost, _)) = fields.first() else { return "value".into() };
        let start = format!("struct field {}", innermost.short_name());
        fields.iter().rev().fold(start, |text, (_, name)| text + "." + name)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            None => Ok(()),
            Some((parent, Step::Index(index))) => write!(formatter, "{parent}[{index}]"),
            Some((parent, Step::Field(_, name) | Step::Key(name))) if parent.depth == 0 => formatter.write_str(name),
            Some((parent, Step::Field(_, name) | Step::Key(name))) => write!(formatter, "{parent}.{name}"),
        }
    }
}
