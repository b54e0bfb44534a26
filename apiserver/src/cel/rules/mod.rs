//! The rules in a custom resource's schema (`x-kubernetes-validations`).
//!
//! [`check`] judges them when a definition is written, and [`Rules`] applies them to objects. Both take the
//! `openAPIV3Schema` as JSON.

mod defaults;
mod definition;
mod field_path;
mod schema;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;
use serde_json::Value as Json;

pub use self::definition::check;
use self::schema::Node;
use super::{Budget, Error, Program, Scope, Type, Value, blocking};
use crate::kinds::zero::Text;
use crate::validation::{self, Field, FieldError, Reason};

/// What upstream calls the place of an error about the whole object.
const ROOT: &str = "<nil>";

/// The compiled rules of one schema.
pub struct Rules(Option<Node>);

struct Rule {
    source: ValidationRule,
    program: Result<Program, String>,
    message: Option<Result<Program, String>>,
    /// Where it reports, as a suffix to the path of its own field. `None` if there is no such place.
    field_path: Option<String>,
}

impl Rule {
    fn new(source: ValidationRule, own: &Type, schema: &Json) -> Self {
        let old = if source.optional_old_self == Some(true) { Type::optional(own.clone()) } else { own.clone() };
        let declared = [("self", own.clone()), ("oldSelf", old)];
        let compile = |text: &str, wanted: &str, prefix: &str, subject: &str| match Program::compile(text, &declared) {
            Ok(program) if program.result.name == wanted => Ok(program),
            Ok(_) => Err(format!("{subject} must evaluate to a {wanted}")),
            Err(why) => Err(format!("{prefix}{why}")),
        };
        let message = source.message_expression.as_deref().filter(|text| !text.is_empty());
        Self {
            program: compile(&source.rule, "bool", "", "cel expression"),
            message: message.map(|text| compile(text, "string", "messageExpression ", "messageExpression")),
            field_path: field_path::resolve(source.field_path.text(), schema),
            source,
        }
    }

    fn reads_old(&self) -> bool {
        self.program.iter().chain(self.message.iter().flatten()).any(|program| program.reads("oldSelf"))
    }

    /// How errors refer to it.
    fn name(&self) -> &str {
        Some(self.source.message.text()).filter(|text| !text.is_empty()).unwrap_or(&self.source.rule).trim()
    }
}

impl Rules {
    /// This compiles every rule, so call it when the first object is written and keep the result.
    pub fn new(schema: &Json) -> Self {
        Self(schema::has_rules(schema).then(|| blocking(|| Node::root(schema))))
    }

    /// Adds to `errors`, which holds what the rest of the schema found wrong, and returns warnings: the failures of
    /// fields that an update leaves as they were. The objects must be pruned and have their defaults.
    pub fn validate(&self, object: &Json, old: Option<&Json>, errors: &mut Vec<FieldError>) -> Vec<String> {
        let Some(root) = &self.0 else { return Vec::new() };
        // Rules count on the types, the required fields and the bounds.
        let blocks = [Reason::Required, Reason::NotSupported, Reason::TooLong, Reason::TooMany, Reason::TypeInvalid];
        if errors.iter().any(|error| blocks.contains(&error.reason)) {
            let why = "some validation rules were not checked because the object was invalid; \
                       correct the existing errors to complete validation";
            errors.push(FieldError::invalid(ROOT, (), why));
            return Vec::new();
        }
        let mut warnings = Vec::new();
        errors.extend(validation::collect(|at| {
            let mut walk = Walk { budget: Budget::default(), root: at, warnings: Some(&mut warnings) };
            blocking(|| walk.visit(root, Side::new(object), old.map(Side::new), &|| false, at));
        }));
        warnings
    }
}

/// The type that a schema gives to its objects.
pub fn type_of(schema: &Json) -> Option<Type> {
    Node::root(schema).cel_type
}

/// A part of the new or the old object. It is converted where the first rule needs it, and only once.
struct Side<'a> {
    json: &'a Json,
    value: Option<Value>,
}

impl<'a> Side<'a> {
    fn new(json: &'a Json) -> Self {
        Self { json, value: None }
    }

    fn value(&mut self, node: &Node) -> Value {
        self.value.get_or_insert_with(|| node.convert(self.json)).clone()
    }

    fn field(&self, name: &str) -> Option<Self> {
        let json = self.json.get(name).filter(|json| !json.is_null())?;
        Some(Self { json, value: self.value.as_ref().and_then(|value| value.field(name)) })
    }

    fn items(&self) -> impl Iterator<Item = Self> {
        let values = self.value.as_ref().and_then(Value::as_list).unwrap_or_default();
        let items = self.json.as_array().into_iter().flatten().enumerate();
        items.map(|(index, json)| Self { json, value: values.get(index).cloned() })
    }
}

struct Walk<'a> {
    budget: Budget,
    root: Field<'a>,
    /// Takes the failures of unchanged values. Without it they are errors too.
    warnings: Option<&'a mut Vec<String>>,
}

impl Walk<'_> {
    /// `None` once the cost allows no more rules.
    fn visit(
        &mut self,
        node: &Node,
        mut new: Side,
        mut old: Option<Side>,
        is_parent_unchanged: &dyn Fn() -> bool,
        at: Field,
    ) -> Option<()> {
        if !node.leads_to_rules || new.json.is_null() {
            return Some(());
        }
        let (json, old_json, unchanged) = (new.json, old.as_ref().map(|old| old.json), OnceCell::new());
        let is_unchanged = || *unchanged.get_or_init(|| old_json.map_or_else(is_parent_unchanged, |old| old == json));
        for rule in &node.rules {
            let old = old.as_mut().filter(|_| rule.reads_old()).map(|old| old.value(node));
            self.apply(rule, node, &mut new, old, &is_unchanged, at)?;
        }
        for (name, child) in &node.properties {
            if let Some(field) = new.field(name) {
                self.visit(child, field, old.as_ref().and_then(|old| old.field(name)), &is_unchanged, at.child(name))?;
            }
        }
        let Some(child) = node.elements.as_ref().filter(|child| child.leads_to_rules) else { return Some(()) };
        for key in json.as_object().into_iter().flat_map(|entries| entries.keys()) {
            if let Some(entry) = new.field(key) {
                self.visit(child, entry, old.as_ref().and_then(|old| old.field(key)), &is_unchanged, at.key(key))?;
            }
        }
        let old_items = old.iter().flat_map(Side::items);
        let mut old_items: HashMap<_, _> = old_items.filter_map(|it| Some((node.identity(it.json)?, it))).collect();
        for (index, item) in new.items().enumerate() {
            let old = node.identity(item.json).and_then(|identity| old_items.remove(&identity));
            self.visit(child, item, old, &is_unchanged, at.key(&index.to_string()))?;
        }
        Some(())
    }

    fn apply(
        &mut self,
        rule: &Rule,
        node: &Node,
        new: &mut Side,
        old: Option<Value>,
        is_unchanged: &dyn Fn() -> bool,
        at: Field,
    ) -> Option<()> {
        let fail = |why: String| match at.to_string().as_str() {
            "" => at.child(ROOT).invalid(&node.type_name, why),
            _ => at.invalid(&node.type_name, why),
        };
        let program = match &rule.program {
            Ok(program) => program,
            Err(why) => {
                fail(format!("rule compile error: {why}"));
                return Some(());
            }
        };
        let is_transition = program.reads("oldSelf");
        let old = if rule.source.optional_old_self == Some(true) { Some(Value::optional(old)) } else { old };
        let mut globals = BTreeMap::from([("self", new.value(node))]);
        globals.extend(old.map(|old| ("oldSelf", old)));
        let mut scope = Scope::new(&globals, &mut self.budget);
        let outcome = match is_transition && !globals.contains_key("oldSelf") {
            true => scope.budget.spend(1).map(|()| Value::Bool(true)),
            false => scope.evaluate(program),
        };
        match outcome {
            Ok(Value::Bool(true)) => return Some(()),
            Ok(_) => {}
            Err(error) => {
                fail(describe(&error, rule.name()));
                return (!error.is_fatal()).then_some(());
            }
        }
        let message = match rule.message.iter().flatten().next().map(|message| scope.evaluate(message)) {
            Some(Err(error)) if error.is_fatal() => {
                fail(format!("messageExpression evaluation failed due to: {error}"));
                return None;
            }
            message => message.and_then(|message| message.ok()?.into_message()),
        };
        let message = message.unwrap_or_else(|| match rule.source.message.text() {
            "" => format!("failed rule: {}", rule.name()),
            _ => rule.name().to_owned(),
        });
        let path = format!("{at}{}", rule.field_path.text());
        // An answer stays in proportion to the budget, however long the messages and however many the items.
        let paid = self.budget.spend((path.len() + message.len()) as u64);
        if let Err(error) = &paid {
            fail(error.to_string());
        } else if let Some(warnings) = self.warnings.as_mut().filter(|_| !is_transition && is_unchanged()) {
            let errors = validation::collect(|root| report(rule, new.json, &message, &path, root));
            warnings.extend(errors.iter().map(ToString::to_string));
        } else {
            report(rule, new.json, &message, &path, self.root);
        }
        paid.ok()
    }
}

fn describe(error: &Error, rule: &str) -> String {
    match error {
        Error::OverBudget => error.to_string(),
        Error::TooCostly => {
            format!(
                "'{error}': no further validation rules will be run due to call cost exceeds limit for rule: {rule}"
            )
        }
        Error::Failed(why) if why.starts_with("no such overload") => format!(
            "'{why}': call arguments did not match a supported operator, function or macro signature for rule: {rule}"
        ),
        Error::Failed(why) => format!("{why} evaluating rule: {rule}"),
    }
}

fn report(rule: &Rule, value: &Json, message: &str, path: &str, root: Field) {
    let at = root.child(if path.is_empty() { ROOT } else { path.trim_start_matches('.') });
    match (rule.source.reason.text(), value) {
        ("FieldValueForbidden", _) => at.forbidden(message),
        ("FieldValueRequired", _) => at.required(message),
        ("FieldValueDuplicate", Json::Object(_) | Json::Array(_)) => at.repeated(),
        ("FieldValueDuplicate", _) => at.duplicate(value),
        (_, Json::Object(_) | Json::Array(_)) => at.inconsistent(message),
        _ => at.invalid(value, message),
    }
}
