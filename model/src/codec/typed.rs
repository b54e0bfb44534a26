//! Writes one of k8s-openapi's types as [`json`] would write its value. Every write ends here, and a value costs an
//! allocation for each key and each map.
//!
//! Structs, lists, maps and plain strings go straight to the text. Anything else becomes a value after all, so that the
//! rules for times, quantities and the like stay in one place.

use std::fmt::{self, Display};
use std::ops::Range;

use serde::ser::{self, Impossible, Serialize, SerializeMap, SerializeSeq, SerializeStruct, Serializer};
use serde_json::Value;

use super::{json, unset};
use crate::schema::{Field, Shape, Type};

pub(super) fn write(object: &impl Serialize, of: &'static Type) -> serde_json::Result<Vec<u8>> {
    let mut sheet = Sheet { text: Vec::with_capacity(4096), fields: Vec::with_capacity(64) };
    let place = Place { shape: Shape::Struct(of), packed: Some(json::PACKED) };
    let content = sheet.put(object, place)?;
    sheet.finish(content, place);
    Ok(sheet.text)
}

struct Sheet {
    text: Vec<u8>,
    /// For each field of the structs that are open, its index in its type and where its value is in `text`.
    fields: Vec<(usize, Range<usize>)>,
}

#[derive(Clone, Copy)]
struct Place {
    shape: Shape,
    /// The rest of the way to [`json::PACKED`], for a place on that way.
    packed: Option<&'static [&'static str]>,
}

enum Content {
    Written { is_empty: bool },
    Unwritten(Value),
}

/// The type is not built as the field table's is, and has to go by way of a value.
#[derive(Debug)]
struct Unlike;

impl Sheet {
    fn put<T: Serialize + ?Sized>(&mut self, value: &T, place: Place) -> serde_json::Result<Content> {
        if let Shape::Struct(_) | Shape::List(_) | Shape::Map(_) | Shape::String = place.shape {
            let (text, fields) = (self.text.len(), self.fields.len());
            if let Ok(is_empty) = value.serialize(Node { sheet: self, place }) {
                return Ok(Content::Written { is_empty });
            }
            self.text.truncate(text);
            self.fields.truncate(fields);
        }
        serde_json::to_value(value).map(Content::Unwritten)
    }

    fn finish(&mut self, content: Content, place: Place) {
        if let Content::Unwritten(value) = content {
            json::append(&mut self.text, &value, place.shape, place.packed);
        }
    }
}

/// Writes one value, and tells whether it was empty.
struct Node<'a> {
    sheet: &'a mut Sheet,
    place: Place,
}

macro_rules! unlike {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$output, Unlike> {
            Err(Unlike)
        })*
    };
}

type Never = Impossible<bool, Unlike>;

impl<'a> Serializer for Node<'a> {
    type Ok = bool;
    type Error = Unlike;
    type SerializeStruct = Fields<'a>;
    type SerializeSeq = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    fn serialize_str(self, text: &str) -> Result<bool, Unlike> {
        let Shape::String = self.place.shape else { return Err(Unlike) };
        serde_json::to_writer(&mut self.sheet.text, text).map(|()| text.is_empty()).map_err(|_| Unlike)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Fields<'a>, Unlike> {
        let Shape::Struct(of @ Type { open: false, .. }) = self.place.shape else { return Err(Unlike) };
        let (start, first) = (self.sheet.text.len(), self.sheet.fields.len());
        Ok(Fields { sheet: self.sheet, of, packed: self.place.packed, start, first, is_empty: true })
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Unlike> {
        let Shape::List(&shape) = self.place.shape else { return Err(Unlike) };
        self.sheet.text.push(b'[');
        Ok(Items { sheet: self.sheet, place: Place { shape, ..self.place }, is_empty: true })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'a>, Unlike> {
        let Shape::Map(&shape) = self.place.shape else { return Err(Unlike) };
        self.sheet.text.push(b'{');
        Ok(Items { sheet: self.sheet, place: Place { shape, packed: None }, is_empty: true })
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Unlike> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, _: &T) -> Result<bool, Unlike> {
        Err(Unlike)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Result<bool, Unlike> {
        Err(Unlike)
    }

    unlike! {
        serialize_bool(bool) -> bool;
        serialize_i8(i8) -> bool;
        serialize_i16(i16) -> bool;
        serialize_i32(i32) -> bool;
        serialize_i64(i64) -> bool;
        serialize_u8(u8) -> bool;
        serialize_u16(u16) -> bool;
        serialize_u32(u32) -> bool;
        serialize_u64(u64) -> bool;
        serialize_f32(f32) -> bool;
        serialize_f64(f64) -> bool;
        serialize_char(char) -> bool;
        serialize_bytes(&[u8]) -> bool;
        serialize_none() -> bool;
        serialize_unit() -> bool;
        serialize_unit_struct(&str) -> bool;
        serialize_unit_variant(&str, u32, &str) -> bool;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(&str, usize) -> Never;
        serialize_tuple_variant(&str, u32, &str, usize) -> Never;
        serialize_struct_variant(&str, u32, &str, usize) -> Never;
    }
}

/// An open struct. Its fields come in alphabetical order, and are put in Go's once all are there.
struct Fields<'a> {
    sheet: &'a mut Sheet,
    of: &'static Type,
    packed: Option<&'static [&'static str]>,
    /// Where its own begin in the sheet's `text` and `fields`.
    start: usize,
    first: usize,
    is_empty: bool,
}

impl Fields<'_> {
    fn find(&mut self, name: &str) -> Option<(usize, &'static Field, Place)> {
        self.is_empty = false;
        let (index, field) = self.of.fields().iter().enumerate().find(|(_, field)| field.name == name)?;
        let packed = self.packed.and_then(|way| way.strip_prefix(&[field.name]));
        Some((index, field, Place { shape: field.shape, packed }))
    }

    fn keep_if_set(&mut self, (index, field, place): (usize, &Field, Place), start: usize, content: Content) {
        let is_unset = match &content {
            Content::Written { is_empty } => *is_empty && !field.pointer,
            Content::Unwritten(value) => unset::is_unset(value, field),
        };
        if !is_unset {
            self.sheet.finish(content, place);
            self.sheet.fields.push((index, start..self.sheet.text.len()));
        }
    }
}

impl SerializeStruct for Fields<'_> {
    type Ok = bool;
    type Error = Unlike;

    // One copy for each type of field, rather than one for each field of the API.
    #[inline(never)]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Unlike> {
        let Some(found @ (.., place)) = self.find(name) else { return Ok(()) };
        let start = self.sheet.text.len();
        let content = self.sheet.put(value, place).map_err(|_| Unlike)?;
        self.keep_if_set(found, start, content);
        Ok(())
    }

    fn end(self) -> Result<bool, Unlike> {
        let Sheet { text, fields } = self.sheet;
        let ordered = text.len();
        fields[self.first..].sort_unstable_by_key(|(index, _)| *index);
        let mut set = fields.drain(self.first..).peekable();
        text.push(b'{');
        for (index, field) in self.of.fields().iter().enumerate() {
            let value = set.next_if(|(next, _)| *next == index);
            if value.is_none() && json::is_omitted(field) {
                continue;
            }
            let opening = if text.len() == ordered + 1 { "\"" } else { ",\"" };
            [opening, field.name, "\":"].iter().for_each(|part| text.extend_from_slice(part.as_bytes()));
            match value {
                Some((_, at)) => text.extend_from_within(at),
                None => json::append_unset(text, field),
            }
        }
        text.push(b'}');
        text.drain(self.start..ordered);
        Ok(self.is_empty)
    }
}

/// An open list or map.
struct Items<'a> {
    sheet: &'a mut Sheet,
    place: Place,
    is_empty: bool,
}

impl Items<'_> {
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.sheet.text.push(b',');
        }
    }

    fn close(self, bracket: u8) -> Result<bool, Unlike> {
        self.sheet.text.push(bracket);
        Ok(self.is_empty)
    }
}

impl SerializeSeq for Items<'_> {
    type Ok = bool;
    type Error = Unlike;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Unlike> {
        self.separate();
        self.serialize_value(item)
    }

    fn end(self) -> Result<bool, Unlike> {
        self.close(b']')
    }
}

impl SerializeMap for Items<'_> {
    type Ok = bool;
    type Error = Unlike;

    /// k8s-openapi's maps are sorted, as Go's are when written.
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Unlike> {
        self.separate();
        key.serialize(Node { sheet: self.sheet, place: Place { shape: Shape::String, packed: None } })?;
        self.sheet.text.push(b':');
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Unlike> {
        let content = self.sheet.put(value, self.place).map_err(|_| Unlike)?;
        self.sheet.finish(content, self.place);
        Ok(())
    }

    fn end(self) -> Result<bool, Unlike> {
        self.close(b'}')
    }
}

impl Display for Unlike {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the type differs from the field table's")
    }
}

impl std::error::Error for Unlike {}

/// The way by a value meets the same error, and reports it.
impl ser::Error for Unlike {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}
