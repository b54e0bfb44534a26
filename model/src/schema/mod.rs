//! The field table: what Kubernetes' API types look like, field by field. It drives decoding, encoding, strategic
//! merge and OpenAPI, so none of those knows any particular kind. docs/field-table.md describes the file.

mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::OnceLock;

/// The type of the objects with this `apiVersion` and `kind`. `DeleteOptions`, `Status` and the other kinds that every
/// group shares are under `meta.k8s.io/v1`.
pub fn find(api_version: &str, kind: &str) -> Option<&'static Type> {
    table::kind(api_version, kind)
}

/// The type of a custom resource: `kind`, `apiVersion` and `metadata`, and any other field as it comes.
pub fn custom(api_version: &str, kind: &str) -> &'static Type {
    table::custom(api_version, kind)
}

/// A struct of the API: a kind such as `Pod`, or a part of one such as `Container`.
pub struct Type {
    /// Package and name, as in `core.v1.Pod`.
    pub name: &'static str,
    /// Set if the type is a kind.
    pub api_version: Option<&'static str>,
    /// Server-side apply treats the struct as a single value.
    pub atomic: bool,
    /// Fields that the table does not list are kept.
    pub open: bool,
    rows: &'static str,
    layout: OnceLock<Layout>,
}

/// A type's parsed rows.
struct Layout {
    declared: Vec<Field>,
    flattened: Vec<Field>,
}

impl Type {
    /// The name without its package, which for a kind is its `kind`.
    pub fn short_name(&self) -> &'static str {
        self.name.rsplit('.').next().unwrap_or(self.name)
    }

    /// The fields as JSON has them, in the order that upstream writes them.
    pub fn fields(&self) -> &[Field] {
        &self.layout().flattened
    }

    /// The fields as protobuf has them: an inlined struct is one field, and `kind` and `apiVersion` are absent.
    pub fn declared_fields(&self) -> &[Field] {
        &self.layout().declared
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| table::layout(self))
    }
}

// Not derived, because types may refer to each other in a cycle.
impl fmt::Debug for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Field {
    /// The name in JSON.
    pub name: &'static str,
    /// The number in protobuf.
    pub tag: u32,
    pub shape: Shape,
    /// A pointer tells "unset" from zero: `replicas: 0` is a value, `minReadySeconds: 0` is not.
    pub pointer: bool,
    /// In JSON, the fields of this struct appear directly in its parent.
    pub inline: bool,
    /// Left out of JSON when unset, unless it is a struct that is not a pointer.
    pub omit_empty: bool,
    /// Left out of JSON when unset, even if it is a struct.
    pub omit_zero: bool,
    pub required: bool,
    /// For server-side apply: `atomic`, `set` or `map`.
    pub list_type: Option<&'static str>,
    /// For server-side apply: the fields that identify an item of a `map` list, joined by commas.
    pub list_map_keys: Option<&'static str>,
    /// For server-side apply: `atomic` or `granular`, on a map or a struct.
    pub map_type: Option<&'static str>,
    /// For strategic merge: any of `merge`, `replace` and `retainKeys`, joined by commas.
    pub patch_strategy: Option<&'static str>,
    /// For strategic merge: the field that identifies an item of a merged list.
    pub patch_merge_key: Option<&'static str>,
}

impl Field {
    pub fn has_patch_strategy(&self, wanted: &str) -> bool {
        self.patch_strategy.is_some_and(|all| all.split(',').any(|strategy| strategy == wanted))
    }
}

/// What a field holds.
#[derive(Clone, Copy, Debug, Default)]
pub enum Shape {
    Bool,
    Int32,
    Int64,
    Float64,
    String,
    /// Base64 in JSON.
    Bytes,
    /// RFC 3339, in whole seconds.
    Time,
    /// RFC 3339, in microseconds.
    MicroTime,
    Quantity,
    IntOrString,
    /// Any JSON, kept as it is.
    #[default]
    Any,
    Struct(&'static Type),
    /// In JSON, one of the type's fields with no name around it: a struct, a list or a boolean.
    Union(&'static Type),
    List(&'static Shape),
    /// A map with strings as its keys.
    Map(&'static Shape),
}

impl Shape {
    /// For a union, its alternative that `fits`, if it has one. Any other shape stands for itself.
    pub fn alternative(self, fits: fn(Self) -> bool) -> Self {
        let Self::Union(of) = self else { return self };
        of.fields().iter().map(|field| field.shape).find(|&shape| fits(shape)).unwrap_or(self)
    }
}
