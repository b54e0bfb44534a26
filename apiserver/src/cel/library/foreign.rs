//! The functions that `kube-cel` provides: addresses, ranges, semantic versions and named formats.

use std::sync::{Arc, LazyLock};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, Expr, IdedExpr};
use kube_cel::cel::objects::OptionalValue;
use kube_cel::cel::{self, Context, ExecutionError};

use crate::cel::{Budget, Error, Outcome, Value};
use crate::validation::syntax;

const CALL_COST: u64 = 10;
const TYPES: [&str; 3] = ["net.IP", "net.CIDR", "kubernetes.Semver"];

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::empty().with_all());

/// A value that only those functions can look into.
#[derive(Debug)]
pub struct Foreign {
    value: cel::Value,
    pub type_name: &'static str,
    /// Equal for equal values.
    pub identity: String,
}

pub fn serves(name: &str, arguments: &[Value]) -> bool {
    match name {
        "ip" | "isIP" | "ip.isCanonical" | "cidr" | "isCIDR" | "semver" | "isSemver" => true,
        _ => name.starts_with("format.") || matches!(arguments, [Value::Foreign(_), ..]),
    }
}

pub fn call(name: &str, is_method: bool, arguments: &[Value], budget: &mut Budget) -> Outcome {
    budget.charge(CALL_COST)?;
    if let ("validate", [Value::Foreign(format), Value::String(text)]) = (name, arguments)
        && let Some(problems) = check_name(&format.identity, text)
    {
        let problems = Some(problems).filter(|all| !all.is_empty());
        return Ok(Value::optional(problems.map(|all| Value::list(all.into_iter().map(Value::from).collect()))));
    }
    let (mut scope, mut names) = (FUNCTIONS.new_inner_scope(), Vec::new());
    for (argument, variable) in arguments.iter().zip(["a", "b"]) {
        let argument = match argument {
            Value::Bool(it) => cel::Value::Bool(*it),
            // The crate slices dates by the byte. A tilde is allowed in the same formats as such characters are.
            Value::String(text) if name == "validate" => text.replace(|it: char| !it.is_ascii(), "~").into(),
            Value::String(text) => cel::Value::from(&**text),
            Value::Foreign(foreign) => foreign.value.clone(),
            _ => return Err(Error::no_overload()),
        };
        scope.add_variable_from_value(variable, argument);
        names.push(IdedExpr { id: 0, expr: Expr::Ident(variable.to_owned()) });
    }
    let target = (is_method && !names.is_empty()).then(|| Box::new(names.remove(0)));
    let call = Expr::Call(CallExpr { func_name: name.to_owned(), target, args: names });
    match scope.resolve(&IdedExpr { id: 0, expr: call }) {
        Ok(format) if name == "format.named" => {
            Ok(Value::optional(named_format(format, arguments.first().and_then(Value::as_str))))
        }
        Ok(format) if name.starts_with("format.") => {
            named_format(format, name.strip_prefix("format.")).ok_or_else(Error::no_overload)
        }
        Ok(result) => adopt(&result),
        Err(ExecutionError::FunctionError { message, .. }) => Err(Error::Failed(message)),
        Err(_) => Err(Error::no_overload()),
    }
}

fn named_format(value: cel::Value, name: Option<&str>) -> Option<Value> {
    let identity = name.filter(|_| matches!(value, cel::Value::Opaque(_)))?.to_owned();
    Some(Value::Foreign(Arc::new(Foreign { value, type_name: "kubernetes.NamedFormat", identity })))
}

/// The formats that built-in kinds have too, for which the crate has other limits and other words.
fn check_name(format: &str, text: &str) -> Option<Vec<String>> {
    let whole = text.strip_suffix('-').filter(|stem| format.ends_with("Prefix") && !stem.is_empty());
    let whole = whole.map_or_else(|| text.to_owned(), |stem| format!("{stem}a"));
    Some(match format.trim_end_matches("Prefix") {
        "dns1123Label" => syntax::dns_label(&whole),
        "dns1123Subdomain" => syntax::dns_subdomain(&whole),
        "qualifiedName" => syntax::qualified_name(text),
        "labelValue" => syntax::label_value(text),
        _ => return None,
    })
}

fn adopt(value: &cel::Value) -> Outcome {
    Ok(match value {
        cel::Value::Bool(it) => Value::Bool(*it),
        cel::Value::Int(it) => Value::Int(*it),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => Value::list(items.iter().map(adopt).collect::<Outcome<_>>()?),
        cel::Value::Opaque(opaque) => match opaque.downcast_ref::<OptionalValue>() {
            Some(optional) => Value::optional(optional.value().map(adopt).transpose()?),
            None => {
                let type_name = TYPES.into_iter().find(|name| *name == opaque.runtime_type_name());
                let type_name = type_name.ok_or_else(Error::no_overload)?;
                Value::Foreign(Arc::new(Foreign { value: value.clone(), type_name, identity: format!("{value:?}") }))
            }
        },
        _ => return Err(Error::no_overload()),
    })
}
