//! An explanation, for people: the chain of causes from the object down, and then what to do, from the root up.

use super::answer::{Cause, Explanation};
use super::fix::{Effect, Fix};
use crate::explain::style::{BAD, COMMAND, FAINT, GOOD, STRONG, WARNING, paint, plain};

pub fn render(explanation: &Explanation) -> String {
    let Explanation { object, namespace, summary, causes, unread, .. } = explanation;
    let (mut lines, mut fixes) = (Vec::new(), Vec::new());
    if explanation.healthy {
        lines.push(format!("{} is {}. {}", paint(STRONG, object), paint(GOOD, "fine"), plain(summary)));
    }
    for cause in causes {
        branch(cause, namespace, ["", ""], &mut lines);
        collect(cause, &mut fixes);
    }
    if !fixes.is_empty() {
        lines.extend([String::new(), paint(STRONG, "What to do")]);
    }
    for Fix { description, command, effect } in fixes {
        let description = if *effect == Effect::Loses { paint(WARNING, description) } else { plain(description) };
        lines.extend([format!("  {description}"), format!("    {}", paint(COMMAND, command))]);
    }
    lines.extend((!unread.is_empty()).then(String::new));
    for group in unread.chunk_by(|one, other| one.reason == other.reason) {
        let what = super::words::list(group.iter().map(|it| &it.what));
        lines.push(paint(WARNING, format_args!("Could not read {what} ({}), so there may be more.", group[0].reason)));
    }
    lines.join("\n") + "\n"
}

/// A namespace is shown where it differs from `home`. `first` goes before the cause's own line, and `rest`
/// before all that is under it.
fn branch(cause: &Cause, home: &str, [first, rest]: [&str; 2], lines: &mut Vec<String>) {
    let place = match cause.namespace.as_str() {
        namespace if namespace.is_empty() || namespace == home => String::new(),
        namespace => format!(" in {}", plain(namespace)),
    };
    let message = if cause.causes.is_empty() { paint(BAD, &cause.message) } else { plain(&cause.message) };
    lines.push(format!("{}{}{place}: {message}", paint(FAINT, first), paint(STRONG, cause.objects())));
    let margin = paint(FAINT, format_args!("{rest}{}", if cause.causes.is_empty() { "   " } else { "│  " }));
    lines.extend(cause.details.iter().map(|detail| format!("{margin}{}", plain(detail))));
    for (position, deeper) in cause.causes.iter().enumerate() {
        let [fork, stem] = if position + 1 == cause.causes.len() { ["└─ ", "   "] } else { ["├─ ", "│  "] };
        branch(
            deeper,
            if cause.namespace.is_empty() { home } else { &cause.namespace },
            [&format!("{rest}{fork}"), &format!("{rest}{stem}")],
            lines,
        );
    }
}

fn collect<'a>(cause: &'a Cause, fixes: &mut Vec<&'a Fix>) {
    cause.causes.iter().for_each(|deeper| collect(deeper, fixes));
    for fix in &cause.fixes {
        if !fixes.contains(&fix) {
            fixes.push(fix);
        }
    }
}
