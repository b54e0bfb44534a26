//! A timeline, for people.

use std::time::Duration;

use anstyle::Style;
use coracle_api::duration;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::actor::Role;
use super::{Code, Note, Step, Timeline};
use crate::explain::style::{COMMAND, FAINT, STRONG, WARNING, paint, plain};

/// That of `replicaset-controller`. The column grows when a longer name comes.
const ACTOR_WIDTH: usize = 21;
const WIDEST_ACTOR: usize = 40;
/// The width of the two times, with the space after each.
const MARGIN: usize = 12 + 1 + 8 + 2;

/// Steps come in paragraphs. One begins when a person acts after others have, and times count from its start.
#[derive(Default)]
pub struct Page {
    actor_width: usize,
    day: Option<Date>,
    /// The start of the paragraph, and who took the last step.
    paragraph: Option<(Timestamp, Role)>,
}

pub fn render(Timeline { object, steps, notes, .. }: &Timeline) -> String {
    let mut page = Page::default();
    steps.iter().for_each(|step| page.make_room(step));
    let mut text: String = steps.iter().map(|step| page.step(step)).collect();
    if steps.is_empty() {
        text += &format!("The journal has no step of {}.\n", plain(object));
    }
    // Last, where a long trace leaves the reader's eye.
    if !notes.is_empty() {
        text.extend(["\n".to_owned()].into_iter().chain(notes.iter().map(note)));
    }
    text
}

pub fn note(Note { code, message }: &Note) -> String {
    let label = match code {
        Code::HotLoop => "Hot loop:",
        Code::Fight => "Fight:",
        Code::CutByRestart | Code::CutByBound => "History is cut:",
        Code::NotYet => return format!("{}\n", paint(FAINT, message)),
    };
    format!("{} {}\n", paint(if code.is_trouble() { WARNING.bold() } else { STRONG }, label), plain(message))
}

/// In the local time zone.
pub fn clock(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%H:%M:%S%.3f").to_string()
}

impl Page {
    pub fn step(&mut self, step: &Step) -> String {
        self.make_room(step);
        let mut text = String::new();
        let start = match self.paragraph {
            Some((start, last)) if step.role != Role::Person || last == Role::Person => start,
            earlier => {
                text.extend(earlier.map(|_| '\n'));
                step.time
            }
        };
        self.paragraph = Some((start, step.role));
        let day = step.time.to_zoned(TimeZone::system()).date();
        if self.day.replace(day).is_some_and(|last| last != day) {
            text += &format!("{}\n", paint(FAINT, day));
        }

        let actor = match step.role {
            Role::Person => STRONG,
            Role::Component => COMMAND,
            Role::Program => COMMAND.bold(),
        };
        let width = self.actor_width;
        text += &format!(
            "{} {:>8}  {}  {}\n",
            paint(FAINT, clock(step.time)),
            offset(step.time.as_millisecond() - start.as_millisecond()),
            paint(actor, format_args!("{:width$}", plain(&step.actor))),
            paint(if step.warning { WARNING } else { Style::new() }, &step.action),
        );
        if let Some(reason) = &step.reason {
            text += &format!("{:1$}{2}\n", "", MARGIN + width + 4, paint(FAINT, format_args!("because {reason}")));
        }
        text
    }

    fn make_room(&mut self, step: &Step) {
        self.actor_width = self.actor_width.max(step.actor.chars().count().clamp(ACTOR_WIDTH, WIDEST_ACTOR));
    }
}

fn offset(millis: i64) -> String {
    match u64::try_from(millis).unwrap_or(0) {
        millis @ 0..1000 => format!("+{millis}ms"),
        millis @ 1000..60_000 => format!("+{}.{:03}s", millis / 1000, millis % 1000),
        millis @ 60_000..3_600_000 => format!("+{}", duration::format(Duration::from_secs(millis / 1000))),
        millis => format!("+{}h{}m", millis / 3_600_000, millis / 60_000 % 60),
    }
}
