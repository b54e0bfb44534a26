//! Files things under what a filter demands, so that a change finds those whose demand it meets without a scan.

use std::collections::HashMap;

use coracle_api::selector::Operator;

use super::history::Change;
use crate::store::{Filter, Stored};

/// One thing that every object which passes some filter has.
#[derive(Clone)]
pub(super) struct Heading {
    /// Empty for any.
    namespace: String,
    attribute: Attribute,
    value: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Attribute {
    Nothing,
    Field(String),
    Label(String),
}

impl Heading {
    /// One for each field and label of which `filter` demands one value.
    pub fn all_of(filter: &Filter) -> impl Iterator<Item = Self> {
        let fields = filter.fields.requirements().iter().filter(|it| it.equal && it.field != "metadata.namespace");
        let labels = filter.labels.requirements().iter().filter_map(|it| match &it.operator {
            Operator::Equals(value) => Some((Attribute::Label(it.key.clone()), value)),
            Operator::In(values) if let [value] = &values[..] => Some((Attribute::Label(it.key.clone()), value)),
            _ => None,
        });
        let demands = fields.map(|it| (Attribute::Field(it.field.clone()), &it.value)).chain(labels);
        demands.map(|(attribute, value)| Self { attribute, value: value.clone(), ..Self::widest(filter) })
    }

    pub fn widest(filter: &Filter) -> Self {
        let namespace = filter.required_namespace().unwrap_or_default().to_owned();
        Self { namespace, attribute: Attribute::Nothing, value: String::new() }
    }
}

impl Attribute {
    fn of<'a>(&self, object: &'a Stored) -> Option<&'a str> {
        match self {
            Self::Nothing => Some(""),
            Self::Field(name) => Some(object.field(name)),
            Self::Label(name) => object.attributes.labels.get(name),
        }
    }
}

/// By namespace, attribute and value. A change costs a look-up for each attribute in use, of which there are few.
#[derive(Default)]
pub(super) struct Index<T>(HashMap<String, HashMap<Attribute, HashMap<String, T>>>);

impl<T: Default> Index<T> {
    pub fn get(&self, Heading { namespace, attribute, value }: &Heading) -> Option<&T> {
        self.0.get(namespace)?.get(attribute)?.get(value)
    }

    pub fn entry(&mut self, Heading { namespace, attribute, value }: Heading) -> &mut T {
        self.0.entry(namespace).or_default().entry(attribute).or_default().entry(value).or_default()
    }

    /// `edit` says whether the entry is still wanted.
    pub fn edit(&mut self, Heading { namespace, attribute, value }: &Heading, edit: impl FnOnce(&mut T) -> bool) {
        let Some(attributes) = self.0.get_mut(namespace) else { return };
        let Some(values) = attributes.get_mut(attribute) else { return };
        if values.get_mut(value).is_some_and(|entry| !edit(entry)) {
            values.remove(value);
        }
        if values.is_empty() {
            attributes.remove(attribute);
        }
        if attributes.is_empty() {
            self.0.remove(namespace);
        }
    }

    /// Visits, once each, the entries whose heading the object came under before `change` or comes under after it.
    pub fn visit(&mut self, change: &Change, mut visit: impl FnMut(&mut T)) {
        let own = Some(change.key.namespace()).filter(|namespace| !namespace.is_empty());
        for namespace in own.into_iter().chain([""]) {
            for (attribute, values) in self.0.get_mut(namespace).into_iter().flatten() {
                let [left, entered] = [&change.before, &change.after].map(|object| attribute.of(object.as_ref()?));
                for value in left.filter(|_| left != entered).into_iter().chain(entered) {
                    values.get_mut(value).into_iter().for_each(&mut visit);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::{Attributes, Encoded, Key};

    fn labelled(key: &Key, app: &str) -> Option<Arc<Stored>> {
        let encoded = Encoded::new(r#"{"metadata":{"resourceVersion":"1"}}"#.into()).unwrap();
        let attributes = Attributes { labels: [("app", app)].into_iter().collect(), ..Attributes::default() };
        Some(Arc::new(Stored { key: key.clone(), revision: 1, encoded, attributes, expires: None }))
    }

    #[test]
    fn a_change_visits_only_what_it_leaves_or_enters() {
        let filed = [
            (Some("x"), "app=old", true),
            (Some("x"), "app in (new)", true),
            (None, "app=new", true),
            (Some("x"), "app!=old", true),
            (None, "", true),
            (Some("x"), "app=other", false),
            (Some("x"), "tier=new", false),
            (Some("y"), "app=new", false),
            (Some("y"), "", false),
        ];
        let mut index = Index::<usize>::default();
        let headings = filed.map(|(namespace, labels, _)| {
            let filter =
                Filter { namespace: namespace.map(Into::into), labels: labels.parse().unwrap(), ..Filter::default() };
            Heading::all_of(&filter).next().unwrap_or_else(|| Heading::widest(&filter))
        });
        headings.iter().for_each(|heading| *index.entry(heading.clone()) = 0);
        let key = Key::new("pods", "x", "p");
        index.visit(&Change::new(key.clone(), 2, labelled(&key, "old"), labelled(&key, "new")), |visits| *visits += 1);
        assert_eq!(headings.each_ref().map(|it| *index.get(it).unwrap()), filed.map(|it| usize::from(it.2)));

        headings.iter().for_each(|heading| index.edit(heading, |_| false));
        assert!(index.0.is_empty());
    }
}
