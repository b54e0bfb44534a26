//! The fields that a write can come to own. The server discards the rest of what it sends, such as a status.

use super::set::Set;

#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// Paths such as `metadata.labels`.
    except: &'static [&'static str],
}

/// Of the metadata: what identifies an object, and what the server keeps.
const UNOWNED: [&str; 7] =
    ["f:name", "f:namespace", "f:uid", "f:resourceVersion", "f:generation", "f:creationTimestamp", "f:selfLink"];

impl Scope {
    pub const ALL: Self = Self::all_but(&[]);

    pub const fn all_but(except: &'static [&'static str]) -> Self {
        Self { except }
    }

    pub(super) fn confine(self, fields: &mut Set) {
        self.except.iter().for_each(|path| cut(fields, path));
        fields.edit(|step, child| match step {
            "f:apiVersion" | "f:kind" => *child = Set::default(),
            "f:metadata" => {
                child.member = false;
                child.children.retain(|step, _| step != "f:managedFields" && !UNOWNED.contains(&step.as_str()));
            }
            _ => {}
        });
    }
}

fn cut(fields: &mut Set, path: &str) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    fields.edit(|step, child| match rest {
        _ if step.strip_prefix("f:") != Some(first) => {}
        "" => *child = Set::default(),
        rest => cut(child, rest),
    });
}
