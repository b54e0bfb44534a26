//! Finds hot loops: one writer that writes one object over and over.

use std::collections::{HashMap, VecDeque};

use coracle_apiserver::journal::{Effect, Entry, Repeats};
use jiff::{SignedDuration, Timestamp};

use super::Code;
use super::actor::{Actor, Role};
use super::narrator::Topic;
use super::text::clock;

/// So many writes within [`WINDOW`] are a loop.
const WRITES: usize = 20;
const WINDOW: SignedDuration = SignedDuration::from_secs(Repeats::WINDOW_SECONDS);

#[derive(Default)]
pub struct Loops {
    /// By object and writer. An object goes by its name, so that deleting it and creating it again is a loop too.
    runs: HashMap<(String, String), Run>,
    /// How many writes there have been that a status may be reporting on.
    causes: u64,
}

#[derive(Default)]
struct Run {
    /// Within the window: when, and whether it changed nothing.
    writes: VecDeque<(Timestamp, bool)>,
    peak: usize,
    /// [`Loops::causes`] at the last write.
    causes: u64,
}

impl Loops {
    /// `rival` is a writer whose change this one undoes.
    pub fn see(&mut self, entry: &Entry, actor: &Actor, rival: Option<&Actor>) -> Option<(Topic, String)> {
        let (object, is_idle) = (entry.object.to_string(), entry.effect == Effect::Unchanged);
        let is_status = entry.subresource.as_deref() == Some("status");
        let is_own = actor.role == Role::Component;
        if matches!(entry.effect, Effect::Event(_)) {
            return None;
        }
        self.causes += u64::from(!is_idle && is_own);
        // The components' counts follow hundreds of pods in a second, and an operator's status may follow theirs.
        if is_own && entry.effect == Effect::Changed {
            return None;
        }
        let run = self.runs.entry((object.clone(), actor.name.clone())).or_default();
        if std::mem::replace(&mut run.causes, self.causes) != self.causes && is_status && !is_idle {
            return None;
        }

        run.writes.retain(|(time, _)| entry.time.duration_since(*time) < WINDOW);
        run.writes.push_back((entry.time, is_idle));
        let folded = entry.repeats.as_ref().map_or(0, |repeats| repeats.peak.try_into().unwrap_or(usize::MAX));
        let count = run.writes.len().max(folded);
        if run.writes.len() > 10 * WRITES {
            run.writes.pop_front();
        }
        if count < WRITES || count <= run.peak {
            return None;
        }
        run.peak = count;

        let (actor, seconds, time) = (&actor.name, WINDOW.as_secs(), clock(entry.time));
        let effect = match (folded >= WRITES || run.writes.iter().all(|(_, is_idle)| *is_idle), rival) {
            (true, _) => "and changed nothing. It should compare before it writes, or wait longer between tries",
            (false, Some(rival)) => &format!("in turn with {}, whose changes it undoes", rival.name),
            (false, None) => {
                "and each change may be what wakes it for the next. It should not write a new time or count on every pass"
            }
        };
        let message =
            format!("{actor} wrote {object} at least {count} times in {seconds}s (seen at {time}), {effect}.");
        Some(((Code::HotLoop, format!("{object} {actor}")), message))
    }

    pub fn tidy(&mut self, now: Timestamp) {
        self.runs.retain(|_, run| run.writes.back().is_some_and(|(time, _)| now.duration_since(*time) < WINDOW));
    }
}
