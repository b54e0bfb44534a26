//! What a call costs at most, by upstream's tariff, which decides whether a definition is accepted.

use crate::cel::syntax::{Call, Kind};
use crate::cel::{Type, Value};

/// What checking a name's format costs for each ten bytes.
const NAME_FORMAT: u64 = 32;

/// Reading text costs a unit for ten bytes.
fn scan(size: u64) -> u64 {
    size.div_ceil(10)
}

struct Operands<'a> {
    call: &'a Call,
    types: &'a [Type],
}

impl Operands<'_> {
    fn size(&self, index: usize) -> u64 {
        self.types.get(index).map_or(0, |it| it.size)
    }

    fn is(&self, index: usize, names: &[&str]) -> bool {
        self.types.get(index).is_some_and(|it| names.contains(&it.name))
    }

    fn literal(&self, index: usize) -> Option<&Value> {
        if let Kind::Literal(value) = &self.call.arguments.get(index)?.kind { Some(value) } else { None }
    }

    /// The size of an item of the first, if that is a list of text.
    fn item_size(&self) -> u64 {
        let item = self.types.first().map(|list| list.parameter(0));
        item.filter(|item| matches!(item.name, "string" | "bytes")).map_or(0, |item| item.size)
    }

    /// The cost of an operator that reads `bytes` if its operands are text, and is otherwise one step.
    fn by_text(&self, bytes: u64) -> u64 {
        let all_are = |names| self.is(0, names) && self.is(1, names);
        match () {
            () if all_are(&["dyn"]) => scan(bytes).max(1),
            () if all_are(&["string", "bytes", "dyn"]) => scan(bytes),
            () => 1,
        }
    }

    /// How long `text.replace(old, new)` can get.
    fn replaced_size(&self) -> u64 {
        let (text, new) = (self.size(0), self.size(2));
        match self.literal(1).map_or(0, |_| self.size(1)) {
            0 => text.saturating_add(1).saturating_mul(new).saturating_add(text),
            old if new <= old => text,
            old => text.div_ceil(old).saturating_mul(new),
        }
    }

    /// The cost, and the size of the result if the tariff gives one.
    fn price(&self) -> (u64, Option<u64>) {
        let (first, second) = (self.size(0), self.size(1));
        let (sum, product) = (first.saturating_add(second), first.saturating_mul(second));
        let search = scan(first.saturating_add(1)).saturating_mul(second.div_ceil(4));
        let parsed_text = if self.is(1, &["string"]) { scan(second) } else { 0 };
        match self.call.name.as_str() {
            "_==_" if self.is(0, &["net.IP", "net.CIDR", "kubernetes.Quantity", "kubernetes.Semver"]) => (1, None),
            "_==_" if self.is(0, &["kubernetes.NamedFormat"]) => (7, None),
            "_==_" | "_!=_" => (scan(first.min(second)), None),
            "_<_" | "_<=_" | "_>_" | "_>=_" => (self.by_text(first.min(second)), None),
            "_+_" if self.is(0, &["string", "bytes", "list", "dyn"]) => (self.by_text(sum), Some(sum)),
            "@in" if self.is(1, &["list", "dyn"]) => (second, None),
            "startsWith" | "endsWith" => (scan(second), None),
            "contains" => (scan(first).saturating_mul(scan(second)), None),
            "matches" if self.call.is_method => (search, None),
            "find" | "findAll" => (search, Some(first)),
            "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf" if self.is(0, &["list"]) => {
                (first.saturating_mul(1 + scan(self.item_size())), None)
            }
            "string" if self.is(0, &["bytes", "dyn"]) => (scan(first), Some(first)),
            "bytes" if self.is(0, &["string", "dyn"]) => (scan(first), Some(first.saturating_mul(4))),
            "strings.quote" => (scan(first), Some(first.saturating_mul(2).saturating_add(2))),
            "lowerAscii" | "upperAscii" | "substring" | "trim" | "url" | "jsonpatch.escapeKey" => {
                (scan(first), Some(first))
            }
            "ip" if self.call.is_method => (1, None),
            "indexOf" | "lastIndexOf" | "quantity" | "isQuantity" | "ip" | "isIP" | "cidr" | "isCIDR" | "semver"
            | "isSemver" | "format" => (scan(first), None),
            "ip.isCanonical" => (first.div_ceil(5), None),
            "containsIP" => (4 + parsed_text, None),
            "containsCIDR" => (7 + parsed_text, None),
            "validate" => (scan(second).saturating_mul(NAME_FORMAT), None),
            "split" => match self.literal(2) {
                Some(Value::Int(limit)) => (first.div_ceil(5), Some(limit.cast_unsigned())),
                _ => (first.div_ceil(5), Some(first)),
            },
            "replace" => (first.div_ceil(5), Some(self.replaced_size())),
            "join" => {
                let separators = first.saturating_sub(1).saturating_mul(second);
                let bytes = first.saturating_mul(self.item_size()).saturating_add(separators);
                (scan(bytes), Some(bytes))
            }
            "sets.contains" | "sets.intersects" => (product.saturating_add(1), None),
            "sets.equivalent" => (product.saturating_mul(2).saturating_add(1), None),
            "distinct" | "sort" | "reverse" | "slice" | "flatten" | "lists.range" => (first, Some(first)),
            "dyn" => (1, Some(first)),
            _ => (1, None),
        }
    }
}

/// The cost of the call itself, and its result with the size that it can reach.
pub fn call(call: &Call, types: &[Type], result: Type) -> (u64, Type) {
    let (cost, size) = Operands { call, types }.price();
    let result = result.measured_as(None);
    let size = size.unwrap_or(result.size);
    (cost, result.sized(size))
}
