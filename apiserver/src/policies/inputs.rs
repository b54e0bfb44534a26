//! The names that the expressions of policies and webhooks may use: their types, and their values for one write.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::admissionregistration::v1::Variable;
use serde_json::Value as Json;

use super::definition::Expression;
use super::type_checking::type_of;
use crate::admission::review::Review;
use crate::authorization::{Access, Verdict};
use crate::cel::authorizer::{self, Question};
use crate::cel::{self, Budget, Error, Program, Scope, Type, Value, Variables};
use crate::error::Result;
use crate::registry::Resource;
use crate::schema;
use crate::server::Server;
use crate::store::Key;
use crate::user::User;

static ALWAYS: LazyLock<[(&str, Type); 5]> = LazyLock::new(|| {
    let typed = |api_version, kind| schema::find(api_version, kind).map(type_of);
    let request = typed("admission.k8s.io/v1", "AdmissionReview").and_then(|review| review.field("request"));
    [
        ("object", Type::dynamic()),
        ("oldObject", Type::dynamic()),
        ("request", request.map_or_else(Type::dynamic, |it| it.except(&["uid", "object", "oldObject"]))),
        ("namespaceObject", typed("v1", "Namespace").unwrap_or_else(Type::dynamic)),
        ("authorizer", authorizer::declaration()),
    ]
});

pub struct Declarations(Vec<(&'static str, Type)>);

impl Declarations {
    /// What match conditions may use.
    pub fn new(has_params: bool) -> Self {
        Self(ALWAYS.iter().cloned().chain(has_params.then(|| ("params", Type::dynamic()))).collect())
    }

    /// Adds what the rest of a policy may use.
    pub fn open_variables(&mut self, is_mutating: bool) {
        self.0.push(("variables", Type::object("kubernetes.variables", [])));
        if is_mutating {
            let texts = ["op", "from", "path"].map(|field| (field.to_owned(), Type::named("string")));
            let patch = Type::object("JSONPatch", texts.into_iter().chain([("value".to_owned(), Type::dynamic())]));
            self.0.extend([("JSONPatch", patch), ("Object", Type::named("Object"))]);
        }
    }

    pub fn for_messages(&self) -> Self {
        Self(self.0.iter().filter(|(name, _)| *name != "authorizer").cloned().collect())
    }

    pub fn narrow(&mut self, name: &str, to: &Type) {
        self.0.iter_mut().filter(|(own, _)| *own == name).for_each(|(_, declared)| *declared = to.clone());
    }

    /// Later expressions may use it, even if it does not compile.
    pub fn add_variable(&mut self, variable: &Variable) -> Result<Program, String> {
        let mut program = Program::compile(&variable.expression, &self.0);
        program.iter_mut().for_each(|program| program.result = program.result.without_fields());
        let found = program.as_ref().map_or_else(|_| Type::dynamic(), |program| program.result.clone());
        if let Some((_, variables)) = self.0.iter_mut().find(|(name, _)| *name == "variables") {
            variables.add_field(&variable.name, found);
        }
        program
    }

    /// Its type must be among `wanted`, unless that is empty.
    pub fn compile(&self, source: &str, wanted: &[&str]) -> Result<Program, String> {
        let program = Program::compile(source, &self.0)?;
        let found = program.result.to_string();
        match wanted {
            _ if wanted.is_empty() || wanted.contains(&found.as_str()) => Ok(program),
            [only] => Err(format!("must evaluate to {only} but got {found}")),
            _ => Err(format!(
                "must evaluate to one of [{}] but got {found}",
                wanted.join(" ").replace("null", "null_type")
            )),
        }
    }

    pub(super) fn expression(&self, source: &str, wanted: &[&str]) -> Expression {
        Expression { source: source.to_owned(), program: self.compile(source, wanted) }
    }
}

impl Expression {
    /// An error is worded for the client.
    pub fn evaluate(&self, scope: &mut Scope) -> Result<Value, Error> {
        let program = self.program.as_ref().map_err(|why| Error::Failed(format!("compilation error: {why}")))?;
        scope.evaluate(program).map_err(|error| match error {
            Error::OverBudget => error,
            _ => Error::Failed(format!("expression '{}' resulted in error: {error}", self.source)),
        })
    }
}

#[derive(Clone)]
pub struct Inputs<'a> {
    server: &'a Server,
    user: Arc<User>,
    values: BTreeMap<&'static str, Value>,
}

impl<'a> Inputs<'a> {
    /// For somebody who knows the resource as `known`.
    pub async fn of(server: &'a Server, review: &Review, known: &Arc<Resource>) -> Result<Self> {
        Ok(Self::new(server, review, &review.request(server, known, "").await?))
    }

    /// `request` is that of an AdmissionReview.
    pub fn new(server: &'a Server, review: &Review, request: &Json) -> Self {
        let request = Value::from(request);
        let has_namespace = !review.namespace.is_empty() && review.resource.kind.namespaced;
        let namespace = has_namespace.then(|| server.read::<Json>(&Key::new("namespaces", "", &review.namespace)));
        let kind = &review.resource.kind;
        let own = [
            ("group", &kind.group),
            ("resource", &kind.plural),
            ("namespace", &review.namespace),
            ("name", &review.name),
        ];
        let own =
            own.into_iter().map(|(part, text)| (part, text.as_str())).chain([("subresource", review.subresource)]);
        let values = BTreeMap::from([
            ("object", request.field("object").unwrap_or(Value::Null)),
            ("oldObject", request.field("oldObject").unwrap_or(Value::Null)),
            ("namespaceObject", namespace.flatten().as_ref().map_or(Value::Null, Value::from)),
            ("authorizer", authorizer::value(own)),
            ("params", Value::Null),
            ("request", request),
        ]);
        Self { server, user: review.user.clone(), values }
    }

    pub fn with(&self, name: &'static str, value: Value) -> Self {
        let mut inputs = self.clone();
        inputs.values.insert(name, value);
        inputs
    }

    pub fn run<T>(&self, mut budget: Budget, variables: Option<&Variables>, work: impl FnOnce(&mut Scope) -> T) -> T {
        let authorize = |question: Question| self.authorize(&question);
        let mut scope = Scope::new(&self.values, &mut budget);
        scope.variables = variables;
        scope.authorize = Some(&authorize);
        cel::blocking(|| work(&mut scope))
    }

    fn authorize(&self, question: &Question) -> (bool, String) {
        let part = |name| question.part(name).unwrap_or_default();
        let account = question.part("accountName").map(|name| {
            let namespace = part("accountNamespace");
            let groups = vec!["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
            User::authenticated(&format!("system:serviceaccount:{namespace}:{name}"), "", groups)
        });
        let access = Access {
            verb: part("verb"),
            path: question.part("path"),
            group: part("group"),
            resource: part("resource"),
            subresource: part("subresource"),
            namespace: part("namespace"),
            name: part("name"),
            field_selector: part("fieldSelector"),
            label_selector: part("labelSelector"),
        };
        match self.server.authorizer.decide(&self.server.store, account.as_ref().unwrap_or(&self.user), &access) {
            Verdict::Allowed(grant) => (true, grant.map(|grant| grant.to_string()).unwrap_or_default()),
            Verdict::Refused(reason) => (false, reason),
        }
    }
}
