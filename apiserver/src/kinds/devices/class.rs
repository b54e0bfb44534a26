//! DeviceClasses, and the selectors and configuration that claims have too.

use k8s_openapi::api::resource::v1::{DeviceClass, DeviceSelector, OpaqueDeviceConfiguration};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;

use super::{MAX_ITEMS, list, names};
use crate::cel::{Program, Type};
use crate::kinds::parts::{Differs, generation};
use crate::kinds::table::Printer;
use crate::kinds::typed::Rules;
use crate::kinds::zero::Items;
use crate::validation::{Field, syntax};

/// The limit on an expression, and on a driver's own data.
const MAX_BYTES: usize = 10 << 10;

impl Rules for DeviceClass {
    const GENERATION: Option<Differs<Self>> = generation!(spec);
    const NAMESPACED: bool = false;
    const STORED_ONLY: Option<&'static str> = super::STORED_ONLY;
    const COLUMNS: &'static [Printer<Self>] = &[Printer::NAME, Printer::AGE];

    fn set_defaults(&mut self) {
        self.spec.get_or_insert_default();
    }

    fn validate(&self, at: Field) {
        let (Some(spec), at) = (&self.spec, at.child("spec")) else { return };
        validate_selectors(spec.selectors.items(), at);
        list(at, "config", spec.config.items(), MAX_ITEMS, |config, at| validate_config(&config.opaque, at));
        if let Some(name) = spec.extended_resource_name.as_ref().filter(|name| !is_extended_resource(name)) {
            at.child("extendedResourceName").invalid(name, "must be a valid extended resource name");
        }
    }
}

fn is_extended_resource(name: &str) -> bool {
    let is_foreign = name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.");
    is_foreign && syntax::qualified_name(&format!("requests.{name}")).is_empty()
}

/// `at` is what holds them.
pub fn validate_selectors(selectors: &[DeviceSelector], at: Field) {
    list(at, "selectors", selectors, MAX_ITEMS, |selector, at| {
        let Some(cel) = &selector.cel else { return at.child("cel").required("") };
        let (text, at) = (&cel.expression, at.child("cel.expression"));
        if at.passes(|| at.max_bytes(text.len(), MAX_BYTES)) {
            validate_expression(text, at);
        }
    });
}

fn validate_expression(text: &str, at: Field) {
    // Only selectors have these, so the compiler does not know them.
    if text.contains("cel.bind(") || text.contains(".includes(") {
        return;
    }
    let by_name = |value| Type::map(Type::named("string"), value);
    let fields = [
        ("driver", Type::named("string")),
        ("allowMultipleAllocations", Type::named("bool")),
        ("attributes", by_name(by_name(Type::dynamic()))),
        ("capacity", by_name(by_name(Type::dynamic()))),
    ];
    let device = Type::object("kubernetes.DRADevice", fields.map(|(name, type_)| (name.to_owned(), type_)));
    match Program::compile(text, &[("device", device)]) {
        Ok(program) if program.result.name == "bool" || program.result.is_unknown() => {}
        Ok(program) => {
            at.invalid(text, format!("must evaluate to bool or the unknown type, not {}", program.result.name))
        }
        Err(problem) => at.invalid(text, problem),
    }
}

/// `at` is what holds it.
pub fn validate_config(opaque: &Option<OpaqueDeviceConfiguration>, at: Field) {
    let Some(opaque) = opaque else { return at.child("opaque").required("") };
    names::driver(&opaque.driver, at.child("opaque.driver"));
    validate_data(&opaque.parameters, at.child("opaque.parameters"));
}

pub fn validate_data(RawExtension(data): &RawExtension, at: Field) {
    if data.is_null() {
        at.required("");
    } else if at.passes(|| at.max_bytes(data.to_string().len(), MAX_BYTES)) && !data.is_object() {
        at.invalid("<value omitted>", "must be a valid JSON object");
    }
}
