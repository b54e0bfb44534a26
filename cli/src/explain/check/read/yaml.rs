//! YAML documents. kubectl cuts a file at each `---` line and parses the pieces apart, so anchors do not cross them.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag, options};

use super::node::{Fields, Repeat};
use super::{Allowance, Broken, Node, scalar};

pub fn documents(text: &str) -> Vec<Result<Node, Broken>> {
    let (mut documents, mut allowance) = (Vec::new(), Allowance::default());
    let (mut start, mut end, mut lines_before) = (0, 0, 0);
    for (index, line) in text.split_inclusive('\n').chain(["---"]).enumerate() {
        if let Some(rest) = line.strip_prefix("---").map(str::trim) {
            let piece = &text[start..end];
            if !piece.trim().is_empty() {
                documents.push(
                    document(piece, lines_before, &mut allowance).map_err(|it| explained(it, piece, lines_before)),
                );
            }
            if !rest.is_empty() && !rest.starts_with('#') && !allowance.is_spent() {
                let broken = allowance.begin_document(index + 1).err();
                documents.push(Err(
                    broken.unwrap_or_else(|| Broken::new(index + 1, "only a comment may follow --- on its line"))
                ));
            }
            if allowance.is_spent() {
                break;
            }
            (start, lines_before) = (end + line.len(), index + 1);
        }
        end += line.len();
    }
    documents
}

/// Adds a likely cause that cannot be seen in an editor.
fn explained(Broken { line, why }: Broken, text: &str, lines_before: usize) -> Broken {
    let near = text.lines().zip(lines_before + 1..=line).filter(|(_, number)| number + 1 >= line);
    let hint = match near.filter(|(text, _)| text.contains('\u{a0}')).last() {
        Some((_, number)) => format!("; line {number} has a non-breaking space"),
        None if text.contains("\r---") => "; the lines end in CR alone, and need LF".to_owned(),
        None => String::new(),
    };
    Broken::new(line, why + &hint)
}

fn document(text: &str, lines_before: usize, allowance: &mut Allowance) -> Result<Node, Broken> {
    allowance.begin_document(lines_before + 1)?;
    let is_forbidden = |it: char| it.is_control() && !matches!(it, '\t' | '\r' | '\u{85}');
    if let Some((index, control)) = text
        .lines()
        .enumerate()
        .find_map(|(index, line)| line.chars().find(|it| is_forbidden(*it)).map(|control| (index, u32::from(control))))
    {
        let hint = if control == 0 { "; is it UTF-16 without a byte-order mark, or not text?" } else { "" };
        return Err(Broken::new(
            lines_before + index + 1,
            format!("it has the control character U+{control:04X}{hint}"),
        ));
    }
    let options = options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let events = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { events, lines_before, allowance, anchors: HashMap::new() };
    let mut document = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, line) => return Ok(document.unwrap_or_else(|| Node::scalar(line, Value::Null))),
            (event, _) if !event.is_node() => {}
            (_, line) if document.is_some() => {
                return Err(Broken::new(line, "kubectl would pass over this document, since no --- line opens it"));
            }
            (event, line) => document = Some(reader.node(event, line, 0)?),
        }
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    allowance: &'a mut Allowance,
    anchors: HashMap<usize, Node>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Broken> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line();
                let is_too_deep = matches!(error.kind(), ErrorKind::RecursionLimitExceeded);
                Err(if is_too_deep { Broken::too_deep(line) } else { Broken::new(line, error.info()) })
            }
            None => Ok((Event::StreamEnd, self.lines_before + 1)),
        }
    }

    /// The value that `event` opens, inside `depth` lists and maps.
    fn node(&mut self, event: Event, line: usize, depth: usize) -> Result<Node, Broken> {
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar(text, style, _, tag) => {
                let value = typed(&text, style, tag.as_deref());
                let value = value.ok_or_else(|| Broken::new(line, format!("{text:.40} cannot be sent as JSON")))?;
                self.allowance.admit(Node::scalar(line, value), depth)?
            }
            Event::Alias(id) => {
                let node = self.anchors.get(&id).ok_or_else(|| Broken::new(line, "an anchor contains itself"))?;
                self.allowance.admit(node.clone().on_line(line), depth)?
            }
            Event::SequenceStart(..) => self.list(line, depth)?,
            Event::MappingStart(..) => self.map(line, depth)?,
            _ => return Err(Broken::new(line, "a value is missing")),
        };
        self.anchors.extend(anchor.map(|id| (id, node.clone())));
        Ok(node)
    }

    fn list(&mut self, line: usize, depth: usize) -> Result<Node, Broken> {
        self.allowance.open(line, depth)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Node::list(line, items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn map(&mut self, line: usize, depth: usize) -> Result<Node, Broken> {
        self.allowance.open(line, depth)?;
        // To override what was merged is the point of merging, so only the map's own keys can be lost by mistake.
        let (mut fields, mut own) = (Fields::default(), BTreeMap::new());
        loop {
            let (event, key_line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(Node::map(line, fields)),
                key => key,
            };
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = name(&self.node(event, key_line, depth + 1)?)?;
            let (event, value_line) = self.next()?;
            let value = self.node(event, value_line, depth + 1)?.on_line(key_line);
            for (key, value) in if is_merge { merged(&value)? } else { vec![(key, value)] } {
                let lost = if is_merge { own.remove(&key) } else { own.insert(key.clone(), key_line) };
                if let Some(lost_line) = lost {
                    fields.note(Repeat { key: key.clone(), lost_line, kept_line: key_line });
                }
                fields.set(key, value);
            }
        }
    }
}

fn name(key: &Node) -> Result<String, Broken> {
    match key.as_scalar() {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(Value::Null) => Err(Broken::new(key.line, "a key is empty or null")),
        Some(other) => Ok(other.to_string()),
        None => Err(Broken::new(key.line, "a key is a list or a map, as in a {{ template }} that is not rendered")),
    }
}

/// What `<<` brings in, in the order in which to set it: of several maps, the first wins.
fn merged(source: &Node) -> Result<Vec<(String, Node)>, Broken> {
    let mut entries = Vec::new();
    for map in source.as_list().unwrap_or(std::slice::from_ref(source)).iter().rev() {
        let map = map.as_map().ok_or_else(|| Broken::new(source.line, "<< takes a map, or a list of maps"))?;
        entries.extend(map.clone());
    }
    Ok(entries)
}

fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()).as_deref() {
        None if style == ScalarStyle::Plain => scalar::resolve(text),
        Some("int" | "float" | "bool" | "null") => scalar::resolve(text).filter(|value| !value.is_string()),
        Some("binary") => Some(String::from_utf8_lossy(&BASE64.decode(text.replace(['\n', ' '], "")).ok()?).into()),
        _ => Some(text.into()),
    }
}
