//! What to call a writer.

use coracle_apiserver::journal::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Somebody at kubectl or `coracle`.
    Person,
    /// One of the cluster's own.
    Component,
    /// Any other program, such as an operator.
    Program,
}

/// Two writers with the same name count as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actor {
    pub name: String,
    pub lane: String,
    pub role: Role,
}

impl Actor {
    /// `you` is the user who is asking.
    pub fn of(Writer { user, program, component }: &Writer, you: &str) -> Self {
        let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        if let Some(component) = component {
            let name = account.map_or(component.as_str(), |(_, controller)| controller).to_owned();
            return Self { name, lane: component.clone(), role: Role::Component };
        }
        let who = match account {
            _ if user == you => "you".to_owned(),
            Some((namespace, name)) => format!("{namespace}/{name}"),
            None => user.clone(),
        };
        // An operator under development tends to run with its author's kubeconfig.
        let is_by_hand =
            matches!(program.as_str(), "kubectl" | "coracle" | "unknown") || program.starts_with("kubectl-");
        match is_by_hand {
            true => Self { name: who.clone(), lane: who, role: Role::Person },
            false => Self { name: format!("{program} (as {who})"), lane: program.clone(), role: Role::Program },
        }
    }
}
