//! Finds the type of an expression and the most that it can cost, or else its first mistake.

mod estimate;
pub mod signatures;

use super::library::{pattern, time};
use super::syntax::{Access, Call, Entry, Expr, Fold, Kind, Loop, Mistake};
use super::{Program, Type, Value};

/// Each step of an expression can double a type. One with more parts than this is left to run time.
const MAX_COMPLEXITY: usize = 64;
pub const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

type Checked<T = Type> = Result<T, Mistake>;

pub fn check(tree: Expr, declared: &[(&'static str, Type)]) -> Checked<Program> {
    let mut checker = Checker { declared, locals: Vec::new(), globals: Vec::new(), cost: 0, may_mix: false };
    let result = checker.check(&tree)?;
    let Checker { globals, cost: estimate, .. } = checker;
    Ok(Program { tree, result, estimate, globals })
}

struct Checker<'a> {
    declared: &'a [(&'static str, Type)],
    locals: Vec<(&'a str, Type)>,
    globals: Vec<&'static str>,
    cost: u64,
    /// Whether the items of a literal may differ in type, as the arguments of `format` do.
    may_mix: bool,
}

fn undeclared(name: &str, at: &Expr) -> Mistake {
    Mistake::new(at.offset, format!("undeclared reference to '{name}' (in container '')"))
}

fn no_overload(name: &str, is_method: bool, arguments: &[Type], at: &Expr) -> Mistake {
    let mut names: Vec<_> = arguments.iter().map(Type::to_string).collect();
    let target = if is_method && !names.is_empty() { names.remove(0) + "." } else { String::new() };
    let applied = format!("{target}({})", names.join(", "));
    Mistake::new(at.offset, format!("found no matching overload for '{name}' applied to '{applied}'"))
}

fn mismatch(wanted: impl std::fmt::Display, found: &Type, at: &Expr) -> Mistake {
    Mistake::new(at.offset, format!("expected type '{wanted}' but found '{found}'"))
}

fn literal(value: &Value) -> Type {
    match value {
        Value::Null => Type::named("null"),
        Value::String(text) => Type::named("string").sized(text.chars().count() as u64),
        Value::Bytes(bytes) => Type::named("bytes").sized(bytes.len() as u64),
        _ => Type::named(value.type_name()).sized(1),
    }
}

/// Whether it names a place in the object, rather than computing something.
fn is_path(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Name(_) | Kind::Select(_, _, Access::Plain) => true,
        Kind::Call(call) => call.name == "_[_]",
        _ => false,
    }
}

impl<'a> Checker<'a> {
    /// Upstream looks a size up by its path, whose first step it takes for `self`. So whatever is the first step into a
    /// computed value, such as an item of `a.split(b)`, counts as large as `self`.
    fn as_root(&self, part: Type) -> Type {
        part.measured_as(self.declared.iter().find(|(name, _)| *name == "self").map(|(_, root)| root.clone()))
    }

    /// The type of a `part` of what `whole` gives.
    fn within(&self, whole: &Expr, part: Type) -> Type {
        if is_path(whole) { part } else { self.as_root(part) }
    }

    fn pay(&mut self, cost: u64) {
        self.cost = self.cost.saturating_add(cost);
    }

    /// Gives the cost of what `work` checks, rather than adding it.
    fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<(T, u64)> {
        let before = std::mem::take(&mut self.cost);
        Ok((work(self)?, std::mem::replace(&mut self.cost, before)))
    }

    fn check(&mut self, expr: &'a Expr) -> Checked {
        let found = match &expr.kind {
            Kind::Literal(value) => Ok(literal(value)),
            Kind::Name(name) => self.name(name, expr),
            Kind::Select(operand, field, access) => self.select(operand, field, *access, expr),
            Kind::Call(call) => self.call(call, expr),
            Kind::Logic(_, terms) => terms.iter().try_fold(Type::dynamic(), |_, term| self.condition(term)),
            Kind::Conditional(parts) => self.conditional(parts, expr),
            Kind::List(items) => self.list(items),
            Kind::Map(None, entries) => self.map(entries),
            Kind::Map(Some(name), entries) => self.object(name, entries, expr),
            Kind::Loop(it) => self.repeat(it),
        };
        found.map(|found| if found.complexity() > MAX_COMPLEXITY { Type::dynamic() } else { found })
    }

    fn condition(&mut self, expr: &'a Expr) -> Checked {
        match self.check(expr)? {
            found if found.is_unknown() || found.name == "bool" => Ok(Type::named("bool").sized(1)),
            found => Err(mismatch("bool", &found, expr)),
        }
    }

    fn name(&mut self, name: &str, at: &Expr) -> Checked {
        self.pay(1);
        if let Some((_, local)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return Ok(local.clone());
        }
        match self.declared.iter().find(|(global, _)| *global == name) {
            Some((global, declared)) => {
                if !self.globals.contains(global) {
                    self.globals.push(global);
                }
                Ok(if declared.name == "optional" { self.as_root(declared.clone()) } else { declared.clone() })
            }
            None if TYPE_NAMES.contains(&name) => Ok(self.as_root(Type::named("type"))),
            None => Err(undeclared(name, at)),
        }
    }

    fn select(&mut self, operand: &'a Expr, field: &str, access: Access, at: &Expr) -> Checked {
        let outer = self.check(operand)?;
        let is_optional = outer.name == "optional";
        let holder = if is_optional { outer.parameter(0) } else { outer };
        let found = match holder.name {
            _ if holder.is_object() => holder.field(field).ok_or_else(|| format!("undefined field '{field}'")),
            "map" => Ok(holder.parameter(1).measured_as(None)),
            "dyn" | "_" | "Object" => Ok(Type::dynamic().measured_as(None)),
            _ => Err(format!("type '{holder}' does not support field selection")),
        };
        let found = found.map_err(|why| Mistake::new(at.offset, why))?;
        if access == Access::Test {
            return Ok(Type::named("bool").sized(1));
        }
        if access == Access::Optional {
            self.pay(1);
            return Ok(Type::optional(found).measured_as(None));
        }
        self.pay(u64::from(!is_optional && !holder.is_unknown()));
        Ok(self.within(operand, if is_optional { Type::optional(found) } else { found }))
    }

    fn call(&mut self, call: &'a Call, at: &Expr) -> Checked {
        let may_mix = self.may_mix;
        self.may_mix |= call.name == "format";
        let mut arguments = Vec::new();
        for argument in &call.arguments {
            arguments.push(self.check(argument)?);
        }
        self.may_mix = may_mix;
        let (cost, result) = estimate::call(call, &arguments, resolve(call, &arguments, at)?);
        self.pay(cost);
        Ok(match (call.name.as_str(), call.arguments.first().zip(arguments.first())) {
            ("_[_]", Some((whole, holder))) if matches!(holder.name, "list" | "map") => {
                let part = holder.parameter(usize::from(holder.name == "map"));
                let is_written_out = matches!(whole.kind, Kind::List(_) | Kind::Map(..));
                if is_written_out { part } else { self.within(whole, part) }
            }
            _ => result,
        })
    }

    fn conditional(&mut self, [condition, then, otherwise]: &'a [Expr; 3], at: &Expr) -> Checked {
        let condition = self.check(condition)?;
        let (then, then_cost) = self.apart(|checker| checker.check(then))?;
        let (otherwise, other_cost) = self.apart(|checker| checker.check(otherwise))?;
        self.pay(then_cost.max(other_cost));
        let joined = condition.join(&Type::named("bool")).and(then.join(&otherwise));
        joined.ok_or_else(|| no_overload("_?_:_", false, &[condition, then, otherwise], at))
    }

    fn entry(&mut self, entry: &'a Entry) -> Checked {
        match self.check(&entry.value)? {
            found if !entry.is_optional => Ok(found),
            found if found.is_unknown() || found.name == "optional" => Ok(found.parameter(0)),
            found => Err(mismatch(Type::optional(found.clone()), &found, &entry.value)),
        }
    }

    /// The type of a literal's items, with one more among them.
    fn widen(&self, all: &Type, next: &Type, at: &Expr) -> Checked {
        let is_alike = all.name == "_" || all.is_unknown() == next.is_unknown();
        all.join(next)
            .filter(|_| is_alike)
            .or_else(|| self.may_mix.then(Type::dynamic))
            .ok_or_else(|| mismatch(all, next, at))
    }

    fn list(&mut self, items: &'a [Entry]) -> Checked {
        let mut all = Type::named("_");
        for item in items {
            let next = self.entry(item)?;
            all = self.widen(&all, &next, &item.value)?;
        }
        self.pay(10);
        Ok(Type::list(all).sized(items.len() as u64))
    }

    fn map(&mut self, entries: &'a [(Expr, Entry)]) -> Checked {
        let (mut keys, mut values) = (Type::named("_"), Type::named("_"));
        for (key, entry) in entries {
            let next = (self.check(key)?, self.entry(entry)?);
            (keys, values) = (self.widen(&keys, &next.0, key)?, self.widen(&values, &next.1, &entry.value)?);
        }
        self.pay(30);
        Ok(Type::map(keys, values).sized(entries.len() as u64))
    }

    /// `Object.spec{…}` is an `Object` too, and may have any fields.
    fn object(&mut self, name: &str, entries: &'a [(Expr, Entry)], at: &Expr) -> Checked {
        let wanted = if name.starts_with("Object.") { "Object" } else { name };
        let declared = self.declared.iter().find(|(global, it)| *global == wanted && it.name == wanted);
        let (_, declared) = declared.ok_or_else(|| undeclared(name, at))?;
        let may_mix = std::mem::replace(&mut self.may_mix, true);
        for (key, entry) in entries {
            let found = self.entry(entry)?;
            if let (true, Kind::Literal(Value::String(field))) = (declared.is_object(), &key.kind) {
                let undefined = || Mistake::new(key.offset, format!("undefined field '{field}'"));
                let wanted = declared.field(field).ok_or_else(undefined)?;
                wanted.join(&found).ok_or_else(|| mismatch(&wanted, &found, &entry.value))?;
            }
        }
        self.may_mix = may_mix;
        Ok(declared.clone())
    }

    fn repeat(&mut self, it: &'a Loop) -> Checked {
        let range = self.check(&it.range)?;
        let bound = match (bound_types(it, &range)?, range.parameters.first()) {
            ([_, second], Some(inner)) if range.name == "optional" => [inner.clone(), second],
            (parts, _) => parts.map(|part| self.within(&it.range, part)),
        };
        let outer = self.locals.len();
        self.locals.extend(it.names.iter().map(|name| &**name).zip(bound.clone()));
        let (body, each) = self.apart(|checker| {
            it.filter.iter().try_for_each(|filter| checker.condition(filter).map(drop))?;
            match it.fold {
                Fold::All | Fold::Exists | Fold::ExistsOne | Fold::Filter => checker.condition(&it.body),
                _ => checker.check(&it.body),
            }
        })?;
        self.locals.truncate(outer);
        let ([first, _], size) = (bound, range.size);
        let (once, overhead, result) = match it.fold {
            Fold::All => (1, 3, body),
            Fold::Exists => (1, 4, body),
            Fold::ExistsOne => (2, 2, body),
            Fold::Filter | Fold::SortBy => (11, 13, Type::list(first).sized(size)),
            Fold::List => (11, 12, Type::list(body).sized(size)),
            Fold::Map => (31, 3, Type::map(first, body).sized(size)),
            Fold::MapEntries => (31, 2, Type::map(body.parameter(0), body.parameter(1)).sized(size)),
            Fold::OptMap => (14, 1, Type::optional(body).measured_as(None)),
            Fold::OptFlatMap => (13, 1, Type::optional(body.parameter(0)).measured_as(None)),
        };
        let turns = if range.name == "optional" { 1 } else { size };
        self.pay(each.saturating_add(overhead).saturating_mul(turns).saturating_add(once));
        Ok(result)
    }
}

/// The types of a loop's first and second name.
fn bound_types(it: &Loop, range: &Type) -> Checked<[Type; 2]> {
    let wants_optional = matches!(it.fold, Fold::OptMap | Fold::OptFlatMap);
    match (range.name, wants_optional) {
        ("list", false) if it.names.len() == 2 => Ok([Type::named("int"), range.parameter(0)]),
        ("list" | "map", false) | ("optional", true) | ("dyn" | "_", _) => Ok([range.parameter(0), range.parameter(1)]),
        (_, true) => Err(mismatch("optional", range, &it.range)),
        (_, false) => Err(Mistake::new(
            it.range.offset,
            format!("expression of type '{range}' cannot be range of a comprehension (must be list, map, or dynamic)"),
        )),
    }
}

/// The result of a call. If several signatures fit and their results differ, it is `dyn`.
fn resolve(call: &Call, arguments: &[Type], at: &Expr) -> Checked {
    let signatures = signatures::of(&call.name);
    if signatures.is_empty() {
        return Err(undeclared(&call.name, at));
    }
    let results = signatures.iter().filter(|it| it.is_method == call.is_method).filter_map(|it| it.apply(arguments));
    let result = results.reduce(|one, other| one.join(&other).unwrap_or_else(Type::dynamic));
    let result = result.ok_or_else(|| no_overload(&call.name, call.is_method, arguments, at))?;
    for (index, argument) in call.arguments.iter().enumerate() {
        let is_readable = match (call.name.as_str(), index, &argument.kind) {
            ("matches" | "find" | "findAll", 1, Kind::Literal(Value::String(text))) => pattern::is_well_formed(text),
            ("duration", 0, Kind::Literal(Value::String(text))) => time::duration(text).is_ok(),
            ("timestamp", 0, Kind::Literal(Value::String(text))) => time::timestamp(text).is_ok(),
            _ => true,
        };
        if !is_readable {
            return Err(Mistake::new(argument.offset, format!("invalid {} argument", call.name)));
        }
    }
    Ok(result)
}
