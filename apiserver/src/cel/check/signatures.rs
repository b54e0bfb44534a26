//! Every function and operator, with its types, from `signatures.txt`.
//!
//! There, a leading dot marks a method, `|` separates alternatives, `$` repeats the type of the first argument,
//! `?` marks a last argument that may be left out, and `A` and `B` stand for any type.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::cel::Type;

pub struct Signature {
    pub is_method: bool,
    parameters: Vec<Type>,
    result: Type,
}

static TABLE: LazyLock<HashMap<&str, Vec<Signature>>> = LazyLock::new(|| {
    let mut table: HashMap<_, Vec<_>> = HashMap::new();
    for (name, signature) in include_str!("signatures.txt").lines().filter_map(read_line).flatten() {
        table.entry(name).or_default().push(signature);
    }
    table
});

pub fn of(name: &str) -> &'static [Signature] {
    let name = if matches!(name, "_<=_" | "_>_" | "_>=_") { "_<_" } else { name };
    TABLE.get(name).map_or(&[], Vec::as_slice)
}

fn read_line(line: &'static str) -> Option<Vec<(&'static str, Signature)>> {
    let (names, rest) = line.split_once('(')?;
    let (parameters, result) = rest.split_once(") ")?;
    let mut forms: Vec<Vec<&str>> = vec![Vec::new()];
    for parameter in parameters.split(", ").filter(|parameter| !parameter.is_empty()) {
        let shorter = if parameter.starts_with('?') { forms.clone() } else { Vec::new() };
        let choices = || parameter.trim_start_matches('?').split('|');
        forms = forms.iter().flat_map(|form| choices().map(move |it| [&form[..], &[it]].concat())).collect();
        forms.extend(shorter);
    }
    let mut signatures = Vec::new();
    for (name, form) in names.split('|').flat_map(|name| forms.iter().map(move |form| (name, form))) {
        let read = |text: &'static str| read_type(form.first().copied().filter(|_| text == "$").unwrap_or(text));
        let (is_method, parameters) = (name.starts_with('.'), form.iter().copied().map(read).collect());
        signatures.push((name.trim_start_matches('.'), Signature { is_method, parameters, result: read(result) }));
    }
    Some(signatures)
}

fn read_type(text: &'static str) -> Type {
    match text.strip_suffix('>').and_then(|text| text.split_once('<')) {
        Some(("map", inner)) => Type::generic("map", inner.splitn(2, ',').map(read_type)),
        Some((name, inner)) => Type::generic(name, [read_type(inner)]),
        None => Type::named(text),
    }
}

impl Signature {
    /// The type of the result, if it takes these arguments.
    pub fn apply(&self, arguments: &[Type]) -> Option<Type> {
        let mut bound = HashMap::new();
        let fits = self.parameters.len() == arguments.len()
            && self.parameters.iter().zip(arguments).all(|(wanted, given)| bind(wanted, given, &mut bound));
        fits.then(|| substitute(&self.result, &bound))
    }
}

fn bind(wanted: &Type, given: &Type, bound: &mut HashMap<&'static str, Type>) -> bool {
    match wanted.name {
        "A" | "B" => {
            let joined = bound.get(wanted.name).map_or(Some(given.clone()), |earlier| earlier.join(given));
            joined.map(|joined| bound.insert(wanted.name, joined)).is_some()
        }
        "dyn" => true,
        _ if given.is_unknown() => wanted.parameters.iter().all(|wanted| bind(wanted, given, bound)),
        name => {
            let mut pairs = wanted.parameters.iter().zip(&*given.parameters);
            name == given.name && pairs.all(|(wanted, given)| bind(wanted, given, bound))
        }
    }
}

fn substitute(result: &Type, bound: &HashMap<&'static str, Type>) -> Type {
    let generic = || Type::generic(result.name, result.parameters.iter().map(|it| substitute(it, bound)));
    bound.get(result.name).cloned().unwrap_or_else(generic)
}
