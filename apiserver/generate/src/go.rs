//! Reads type declarations from Go source. The source is in gofmt's layout, so looking at a line at a time is enough.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Package {
    /// The API group, which is empty for the core group.
    pub group: String,
    pub types: BTreeMap<String, Declaration>,
}

pub struct Declaration {
    pub markers: Markers,
    pub body: Body,
}

pub enum Body {
    Struct(Vec<Field>),
    /// Another name for a type, such as `type Protocol string`.
    Named(GoType),
}

pub struct Field {
    pub go_type: GoType,
    pub markers: Markers,
    tags: String,
}

#[derive(Debug, PartialEq)]
pub enum GoType {
    Pointer(Box<GoType>),
    Slice(Box<GoType>),
    Map(Box<GoType>),
    /// Built in, or declared in the same package.
    Local(String),
    Imported {
        package: String,
        name: String,
    },
}

/// The `// +name=value` lines above a declaration.
#[derive(Default)]
pub struct Markers(Vec<(String, String)>);

/// Package names by the alias that one file gives them.
type Imports = BTreeMap<String, String>;

/// The last two segments of an import path or a folder: `k8s.io/api/core/v1` is `core.v1`.
pub fn package_name(path: &str) -> String {
    let mut segments = path.rsplit('/');
    let last = segments.next().unwrap_or_default();
    format!("{}.{last}", segments.next().unwrap_or_default())
}

impl Package {
    pub fn read(&mut self, source: &str) {
        let mut imports = Imports::new();
        let mut markers = Markers::default();
        let mut lines = source.lines();
        while let Some(line) = lines.next() {
            if markers.absorb(line) {
                continue;
            }
            let markers = std::mem::take(&mut markers);
            let (name, body) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["const", "GroupName", "=", group] => {
                    self.group = group.trim_matches('"').into();
                    continue;
                }
                ["import", "("] => {
                    imports.extend(lines.by_ref().take_while(|line| *line != ")").filter_map(import));
                    continue;
                }
                ["import", ..] => {
                    imports.extend(import(line.trim_start_matches("import")));
                    continue;
                }
                _ if !line.starts_with("type ") => continue,
                [_, name, "struct", "{"] => (name, Body::Struct(fields(&mut lines, &imports))),
                [_, name, "struct{}", ..] => (name, Body::Struct(Vec::new())),
                [_, name, "=", target, ..] | [_, name, target, ..] => {
                    (name, Body::Named(GoType::parse(target, &imports)))
                }
                _ => continue,
            };
            self.types.insert(name.into(), Declaration { markers, body });
        }
    }
}

fn import(line: &str) -> Option<(String, String)> {
    let mut parts = line.split('"');
    let (alias, path) = (parts.next()?.trim(), parts.next()?);
    let alias = if alias.is_empty() { path.rsplit('/').next()? } else { alias };
    Some((alias.into(), package_name(path)))
}

/// The fields with struct tags, up to the closing brace.
fn fields<'a>(lines: impl Iterator<Item = &'a str>, imports: &Imports) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut markers = Markers::default();
    for line in lines.take_while(|line| *line != "}") {
        if markers.absorb(line) {
            continue;
        }
        let markers = std::mem::take(&mut markers);
        if let Some((declaration, tags)) = line.split_once('`')
            && let Some(go_type) = declaration.split_whitespace().last()
        {
            fields.push(Field { go_type: GoType::parse(go_type, imports), markers, tags: format!(" {tags}") });
        }
    }
    fields
}

impl Field {
    /// The value of one struct tag, such as `json`.
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.split_once(&format!(" {name}:\""))?.1.split('"').next()
    }
}

impl GoType {
    fn parse(text: &str, imports: &Imports) -> Self {
        let inner = |text| Box::new(Self::parse(text, imports));
        if let Some(target) = text.strip_prefix('*') {
            Self::Pointer(inner(target))
        } else if let Some(item) = text.strip_prefix("[]") {
            Self::Slice(inner(item))
        } else if let Some((_key, value)) = text.strip_prefix("map[").and_then(|rest| rest.split_once(']')) {
            Self::Map(inner(value))
        } else if let Some((alias, name)) = text.split_once('.') {
            Self::Imported { package: imports.get(alias).map_or(alias, String::as_str).into(), name: name.into() }
        } else {
            Self::Local(text.into())
        }
    }
}

impl Markers {
    /// Whether `line` is a comment, keeping its marker if it has one.
    fn absorb(&mut self, line: &str) -> bool {
        let Some(comment) = line.trim().strip_prefix("//") else { return false };
        if let Some(marker) = comment.trim().strip_prefix('+') {
            let (name, value) = marker.split_once('=').unwrap_or((marker, ""));
            self.0.push((name.into(), value.into()));
        }
        true
    }

    /// The values of a marker, joined by commas if it is repeated.
    pub fn get(&self, wanted: &str) -> Option<String> {
        let values: Vec<_> = self.0.iter().filter(|(name, _)| name == wanted).map(|(_, value)| &value[..]).collect();
        (!values.is_empty()).then(|| values.join(","))
    }
}
