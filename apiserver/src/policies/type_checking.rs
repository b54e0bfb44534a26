//! A policy's `status.typeChecking`: what is wrong with its expressions, given the kinds that its rules name.

use k8s_openapi::api::admissionregistration::v1::{ExpressionWarning, ValidatingAdmissionPolicySpec};

use super::{Declarations, params};
use crate::cel::{Type, rules};
use crate::kinds::Kind;
use crate::kinds::zero::Items;
use crate::registry::Resource;
use crate::schema::{self, Shape};
use crate::server::Server;

const MAX_KINDS: usize = 10;

pub fn type_of(of: &'static schema::Type) -> Type {
    convert(&Shape::Struct(of), &mut Vec::new())
}

/// `open` has the structs around it, since one may contain itself.
fn convert(shape: &Shape, open: &mut Vec<&'static str>) -> Type {
    match shape {
        Shape::Bool => Type::named("bool"),
        Shape::Int32 | Shape::Int64 => Type::named("int"),
        Shape::String => Type::named("string"),
        Shape::List(item) => Type::list(convert(item, open)),
        Shape::Map(value) => Type::map(Type::named("string"), convert(value, open)),
        Shape::Struct(of) if !open.contains(&of.name) => {
            open.push(of.name);
            let fields: Vec<_> = of.fields().iter().map(|it| (it.name.to_owned(), convert(&it.shape, open))).collect();
            open.pop();
            let own = ["apiVersion", "kind"].map(|name| (name.to_owned(), Type::named("string")));
            Type::object(of.name, fields.into_iter().chain(own.into_iter().filter(|_| of.api_version.is_some())))
        }
        _ => Type::dynamic(),
    }
}

fn object_type(resource: &Resource) -> Option<Type> {
    let Some(custom) = &resource.custom else {
        return schema::find(&resource.api_version, &resource.kind.kind).map(type_of);
    };
    let mut object = rules::type_of(custom.version.schema()).filter(Type::is_object)?;
    object.add_field("metadata", convert(&resource.schema.field("metadata")?.shape, &mut Vec::new()));
    Some(object)
}

pub fn warnings(server: &Server, spec: &ValidatingAdmissionPolicySpec) -> Vec<ExpressionWarning> {
    let rules = spec.match_constraints.iter().flat_map(|it| it.resource_rules.items());
    let names = |list: &Option<Vec<String>>, name: &String| list.items().contains(name);
    let is_named = |kind: &Kind| {
        rules.clone().any(|rule| {
            names(&rule.api_groups, &kind.group)
                && names(&rule.api_versions, &kind.version)
                && names(&rule.resources, &kind.plural)
        })
    };
    let param = spec.param_kind.as_ref().and_then(|kind| params::resource(server, kind));
    let param = param.and_then(|it| object_type(&it));
    let mut resources = server.registry.all();
    resources.retain(|it| !it.kind.measured && !it.kind.answered && is_named(&it.kind));
    resources.sort_by_cached_key(|it| [&it.kind.group, &it.kind.version, &it.kind.kind].map(String::clone));
    let checkers = resources.iter().take(MAX_KINDS).filter_map(|resource| {
        let (object, Kind { group, version, kind, .. }) = (object_type(resource)?, &resource.kind);
        let mut declared = Declarations::new(spec.param_kind.is_some());
        declared.narrow("object", &object);
        declared.narrow("oldObject", &object);
        param.iter().for_each(|param| declared.narrow("params", param));
        declared.open_variables(false);
        spec.variables.items().iter().for_each(|variable| drop(declared.add_variable(variable)));
        Some((format!("{group}/{version}, Kind={kind}"), declared))
    });
    let checkers: Vec<_> = checkers.collect();
    let mut warnings = Vec::new();
    for (index, validation) in spec.validations.items().iter().enumerate() {
        let sources = [
            ("expression", Some(&validation.expression)),
            ("messageExpression", validation.message_expression.as_ref()),
        ];
        for (field, source) in sources {
            let problems = checkers.iter().filter_map(|(kind, declared)| {
                let why = declared.compile(source?, &[]).err()?;
                Some(format!("{kind}: {}\n", why.trim_start_matches("compilation failed: ")))
            });
            let warning = problems.collect::<Vec<_>>().join("\n");
            if !warning.is_empty() {
                warnings.push(ExpressionWarning { field_ref: format!("spec.validations[{index}].{field}"), warning });
            }
        }
    }
    warnings
}
