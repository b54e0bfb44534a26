//! Runs a program, paying for each step.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::check::TYPE_NAMES;
use super::library::authorizer::{self, Authorize};
use super::syntax::{Access, Call, Entry, Expr, Fold, Kind, Loop};
use super::types::unescape;
use super::{Budget, Error, Outcome, Program, Value, library, operators};

/// For the stack's sake: how deep a value may be nested, and an expression together with the variables that it uses.
const MAX_DEPTH: usize = 200;
const LIST_COST: u64 = 10;
const MAP_COST: u64 = 30;

/// A policy's `variables`, by name.
pub type Variables = HashMap<String, Result<Program, String>>;

/// What names mean, to one expression or to several that share their variables.
pub struct Scope<'a> {
    globals: &'a BTreeMap<&'static str, Value>,
    pub budget: &'a mut Budget,
    pub variables: Option<&'a Variables>,
    pub authorize: Option<Authorize<'a>>,
    /// A variable is evaluated when it is first read.
    known: HashMap<Arc<str>, Outcome>,
    locals: Vec<(Arc<str>, Value)>,
    depth: usize,
}

fn truth(value: Value) -> Outcome<bool> {
    if let Value::Bool(truth) = value { Ok(truth) } else { Err(Error::no_overload()) }
}

/// The state of `||` or `&&`. An error counts only if no other term decides the matter.
struct Logic {
    decisive: bool,
    error: Option<Error>,
}

impl Logic {
    fn is_decided_by(&mut self, term: Outcome) -> Outcome<bool> {
        match term.and_then(truth) {
            Ok(truth) => Ok(truth == self.decisive),
            Err(error) if error.is_fatal() => Err(error),
            Err(error) => {
                self.error.get_or_insert(error);
                Ok(false)
            }
        }
    }

    fn undecided(self) -> Outcome {
        self.error.map_or(Ok(Value::Bool(!self.decisive)), Err)
    }
}

impl<'a> Scope<'a> {
    pub fn new(globals: &'a BTreeMap<&'static str, Value>, budget: &'a mut Budget) -> Self {
        Self { globals, budget, variables: None, authorize: None, known: HashMap::new(), locals: Vec::new(), depth: 0 }
    }

    pub fn evaluate(&mut self, program: &Program) -> Outcome {
        self.budget.begin_expression();
        self.value(&program.tree)
    }

    fn value(&mut self, expr: &Expr) -> Outcome {
        self.budget.charge(1)?;
        if self.depth >= MAX_DEPTH {
            return Err(Error::new("the variables are nested too deeply"));
        }
        self.depth += 1;
        let outcome = match &expr.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Name(name) => self.name(name),
            Kind::Select(operand, field, access) => self.select(operand, field, *access),
            Kind::Call(call) => self.call(call),
            Kind::Logic(decisive, terms) => self.logic(*decisive, terms),
            Kind::Conditional(parts) => self.conditional(parts),
            Kind::List(items) => self.list(items),
            Kind::Map(type_name, entries) => self.map(type_name.as_deref(), entries),
            Kind::Loop(it) => self.repeat(it),
        };
        self.depth -= 1;
        match &outcome {
            Ok(value) if value.extent().depth > MAX_DEPTH => Err(Error::new("a value is nested too deeply")),
            _ => outcome,
        }
    }

    fn local(&self, name: &str) -> Option<&Value> {
        self.locals.iter().rfind(|(local, _)| **local == *name).map(|(_, value)| value)
    }

    fn name(&self, name: &str) -> Outcome {
        let type_name = || TYPE_NAMES.into_iter().find(|it| *it == name).map(Value::Type);
        let value = self.local(name).or_else(|| self.globals.get(name)).cloned().or_else(type_name);
        value.ok_or_else(|| Error::new(format!("no such attribute(s): {name}")))
    }

    fn variable(&mut self, name: &Arc<str>) -> Outcome {
        if let Some(known) = self.known.get(name) {
            let bytes = if let Err(Error::Failed(why)) = known { why.len() } else { 0 };
            return self.budget.charge_bytes(bytes as u64).and_then(|()| known.clone());
        }
        let outer = std::mem::take(&mut self.locals);
        let outcome = match self.variables.and_then(|variables| variables.get(&**name)) {
            Some(Ok(program)) => self.value(&program.tree),
            Some(Err(why)) => Err(Error::new(why)),
            None => Err(Error::new(format!("no such key: {name}"))),
        };
        self.locals = outer;
        let outcome = match outcome {
            Err(Error::Failed(why)) => {
                self.budget.charge_bytes(why.len() as u64)?;
                Err(Error::new(format!("composited variable {name:?} fails to evaluate: {why}")))
            }
            outcome => Ok(outcome?),
        };
        self.known.insert(name.clone(), outcome.clone());
        outcome
    }

    fn select(&mut self, operand: &Expr, field: &Arc<str>, access: Access) -> Outcome {
        let found = match &operand.kind {
            Kind::Name(name) if **name == *"variables" && self.local(name).is_none() => Some(self.variable(field)?),
            _ => match self.value(operand)? {
                Value::Optional(inner) => {
                    let found = inner.map_or(Ok(None), |inner| lookup(&inner, field, Access::Optional))?;
                    return Ok(if access == Access::Test {
                        Value::Bool(found.is_some())
                    } else {
                        Value::optional(found)
                    });
                }
                holder => lookup(&holder, field, access)?,
            },
        };
        match access {
            Access::Plain => found.ok_or_else(|| Error::new(format!("no such key: {field}"))),
            Access::Optional => Ok(Value::optional(found)),
            Access::Test => Ok(Value::Bool(found.is_some())),
        }
    }

    fn call(&mut self, call: &Call) -> Outcome {
        let (name, mut arguments) = (call.name.as_str(), Vec::with_capacity(call.arguments.len()));
        for argument in &call.arguments {
            // The alternative is evaluated only if it is needed.
            match (name, &arguments[..]) {
                ("orValue", [Value::Optional(Some(present))]) => return Ok(Value::clone(present)),
                ("or", [present @ Value::Optional(Some(_))]) => return Ok(present.clone()),
                _ => arguments.push(self.value(argument)?),
            }
        }
        match &arguments[..] {
            _ if !name.starts_with(char::is_alphabetic) => operators::apply(name, &arguments, self.budget),
            [Value::Map(target), rest @ ..] if call.is_method && target.type_name.starts_with("authorization.") => {
                authorizer::call(name, target, rest, self.authorize, self.budget)
            }
            _ => library::call(name, call.is_method, &arguments, self.budget),
        }
    }

    fn logic(&mut self, decisive: bool, terms: &[Expr]) -> Outcome {
        let mut logic = Logic { decisive, error: None };
        for term in terms {
            if logic.is_decided_by(self.value(term))? {
                return Ok(Value::Bool(decisive));
            }
        }
        logic.undecided()
    }

    fn conditional(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Outcome {
        let branch = if truth(self.value(condition)?)? { then } else { otherwise };
        self.value(branch)
    }

    fn entry(&mut self, entry: &Entry) -> Outcome<Option<Value>> {
        match self.value(&entry.value)? {
            value if !entry.is_optional => Ok(Some(value)),
            Value::Optional(inner) => Ok(inner.as_deref().cloned()),
            _ => Err(Error::no_overload()),
        }
    }

    fn list(&mut self, entries: &[Entry]) -> Outcome {
        self.budget.charge(LIST_COST)?;
        let mut items = Vec::new();
        for entry in entries {
            items.extend(self.entry(entry)?);
        }
        Ok(Value::list(items))
    }

    fn map(&mut self, type_name: Option<&str>, written: &[(Expr, Entry)]) -> Outcome {
        self.budget.charge(MAP_COST)?;
        let mut entries = BTreeMap::new();
        for (key, entry) in written {
            let key = match (self.value(key)?, type_name) {
                (Value::String(field), Some(_)) => Value::from(&*unescape(&field)),
                (key, _) => key,
            };
            if let Some(value) = self.entry(entry)? {
                self.insert(&mut entries, key, value)?;
            }
        }
        Ok(Value::map(if type_name.is_some() { "object" } else { "map" }, entries))
    }

    fn insert(&mut self, entries: &mut BTreeMap<Value, Value>, key: Value, value: Value) -> Outcome<()> {
        self.budget.charge(3 + key.weight() / 10)?;
        if !matches!(key, Value::String(_) | Value::Int(_) | Value::Uint(_) | Value::Bool(_)) {
            return Err(Error::new("unsupported key type"));
        }
        entries.insert(key, value).map_or(Ok(()), |_| Err(Error::new("insert failed: key already exists")))
    }

    /// The body of a loop for one element, unless the filter leaves that out.
    fn turn(&mut self, it: &Loop, first: &Value, second: &Value) -> Outcome<Option<Value>> {
        let outer = self.locals.len();
        self.locals.extend(it.names.iter().cloned().zip([first.clone(), second.clone()]));
        let is_wanted = it.filter.as_ref().map_or(Ok(true), |filter| self.value(filter).and_then(truth));
        let outcome = is_wanted.and_then(|is_wanted| is_wanted.then(|| self.value(&it.body)).transpose());
        self.locals.truncate(outer);
        outcome
    }

    fn repeat(&mut self, it: &Loop) -> Outcome {
        let range = self.value(&it.range)?;
        let elements = elements(it, &range)?;
        if let Fold::All | Fold::Exists = it.fold {
            let mut logic = Logic { decisive: it.fold == Fold::Exists, error: None };
            for (first, second) in elements {
                if logic.is_decided_by(self.turn(it, &first, second).map(|body| body.unwrap_or(Value::Null)))? {
                    return Ok(Value::Bool(logic.decisive));
                }
            }
            return logic.undecided();
        }
        self.budget.charge(LIST_COST)?;
        let mut results = Vec::new();
        for (first, second) in elements {
            self.budget.charge(2)?;
            results.extend(self.turn(it, &first, second)?.map(|body| (first, body)));
        }
        self.gather(it.fold, results)
    }

    /// Makes the result of a loop from its elements, each with what the body gave for it.
    fn gather(&mut self, fold: Fold, mut results: Vec<(Value, Value)>) -> Outcome {
        let mut entries = BTreeMap::new();
        match fold {
            Fold::List => return Ok(Value::list(results.into_iter().map(|(_, body)| body).collect())),
            Fold::OptMap => return Ok(Value::optional(results.pop().map(|(_, body)| body))),
            Fold::OptFlatMap => return Ok(results.pop().map_or(Value::Optional(None), |(_, body)| body)),
            Fold::SortBy => {
                library::pay_to_sort(results.iter().map(|(_, key)| key), self.budget)?;
                results.sort_by(|(_, one), (_, other)| one.cmp(other));
                return Ok(Value::list(results.into_iter().map(|(item, _)| item).collect()));
            }
            Fold::Map => results.into_iter().try_for_each(|(key, body)| self.insert(&mut entries, key, body))?,
            Fold::MapEntries => {
                for (_, body) in results {
                    let Value::Map(more) = body else { return Err(Error::no_overload()) };
                    more.entries.iter().try_for_each(|(key, it)| self.insert(&mut entries, key.clone(), it.clone()))?;
                }
            }
            Fold::All | Fold::Exists | Fold::ExistsOne | Fold::Filter => {
                let mut kept = Vec::new();
                for (item, body) in results {
                    kept.extend(truth(body)?.then_some(item));
                }
                return Ok(if fold == Fold::Filter { Value::list(kept) } else { Value::Bool(kept.len() == 1) });
            }
        }
        self.budget.charge(MAP_COST).map(|()| Value::map("map", entries))
    }
}

/// The values of a loop's first and second name, for each turn.
fn elements<'a>(it: &Loop, range: &'a Value) -> Outcome<Box<dyn Iterator<Item = (Value, &'a Value)> + 'a>> {
    Ok(match (range, matches!(it.fold, Fold::OptMap | Fold::OptFlatMap)) {
        (Value::List(list), false) if it.names.len() == 2 => Box::new((0..).map(Value::Int).zip(&list.items)),
        (Value::List(list), false) => Box::new(list.items.iter().map(|item| (item.clone(), item))),
        (Value::Map(map), false) => Box::new(map.entries.iter().map(|(key, value)| (key.clone(), value))),
        (Value::Optional(inner), true) => Box::new(inner.as_deref().into_iter().map(|item| (item.clone(), item))),
        _ => return Err(Error::no_overload()),
    })
}

fn lookup(holder: &Value, field: &Arc<str>, access: Access) -> Outcome<Option<Value>> {
    match holder {
        Value::Map(map) if map.type_name == "object" && field.contains("__") => Ok(holder.field(&unescape(field))),
        Value::Map(map) => Ok(map.entries.get(&Value::String(field.clone())).cloned()),
        _ if access == Access::Plain => Err(Error::new(format!("no such key: {field}"))),
        _ => Ok(None),
    }
}
