//! Turns bytes into objects that are mostly right, since random JSON would never get past the first check.

use coracle_model::schema::{Shape, Type};
use serde_json::{Map, Value, json};

/// Few, so that keys meet.
const WORDS: [&str; 6] = ["a", "b", "c", "", "TCP", "a.b/\"c"];
const DIRECTIVES: [&str; 4] = ["delete", "replace", "merge", "other"];
const DEPTH: usize = 7;

/// Gives zeros once its bytes have run out.
pub struct Dice<'a>(pub &'a [u8]);

impl Dice<'_> {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(*byte) % bound.max(1))
    }

    pub fn word(&mut self) -> &'static str {
        WORDS[self.below(WORDS.len())]
    }

    /// With `is_patch`, it has strategic merge's directives in it.
    pub fn object(&mut self, of: &'static Type, is_patch: bool) -> Value {
        self.fields(of, is_patch, DEPTH)
    }

    fn value(&mut self, shape: Shape, is_patch: bool, depth: usize) -> Value {
        let Some(depth) = depth.checked_sub(1) else { return Value::Null };
        match (self.below(256), shape) {
            (255, _) => Value::Null,
            (254, _) => json!([self.word(), {self.word(): 1.5}]),
            (253, _) => json!({self.word(): [null]}),
            (_, Shape::Struct(of)) => self.fields(of, is_patch, depth),
            (_, Shape::List(item)) => (0..self.below(4)).map(|_| self.value(*item, is_patch, depth)).collect(),
            (_, Shape::Map(item)) => {
                (0..self.below(3)).map(|_| (self.word(), self.value(*item, is_patch, depth))).collect()
            }
            (roll, Shape::Bool) => (roll % 2 == 1).into(),
            (roll, Shape::Int32 | Shape::Int64 | Shape::IntOrString | Shape::Quantity) => (roll % 3).into(),
            (_, Shape::Time | Shape::MicroTime) => "2000-01-01T00:00:00Z".into(),
            _ => self.word().into(),
        }
    }

    fn fields(&mut self, of: &'static Type, is_patch: bool, depth: usize) -> Value {
        let mut object = Map::new();
        for _ in 0..self.below(5) {
            let Some(field) = of.fields().get(self.below(of.fields().len())) else { break };
            let name = match if is_patch { self.below(12) } else { 0 } {
                8 => format!("$setElementOrder/{}", field.name),
                9 => format!("$deleteFromPrimitiveList/{}", field.name),
                10 => {
                    object.insert("$retainKeys".into(), object.keys().cloned().chain([field.name.into()]).collect());
                    field.name.to_owned()
                }
                11 => {
                    object.insert("$patch".into(), DIRECTIVES[self.below(DIRECTIVES.len())].into());
                    continue;
                }
                _ => field.name.to_owned(),
            };
            object.insert(name, self.value(field.shape, is_patch, depth));
        }
        object.into()
    }
}
