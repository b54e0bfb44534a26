//! Which of a CronJob's runs is due, and when the next will be.

use coracle_api::cron::{Schedule, zone};
use coracle_api::{ObjectExt, time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::CronJob;

use crate::kind::Target;
use crate::plan::Event;

/// More missed runs than this get a warning.
const MANY: usize = 100;

#[derive(Default)]
pub struct Timetable {
    /// The latest run that has not been started, if it still may be. Earlier ones never will.
    pub due: Option<Timestamp>,
    pub next: Option<Timestamp>,
}

pub fn consult(cron: &CronJob, local_zone: &TimeZone, now: Timestamp, events: &mut Vec<Event>) -> Timetable {
    let mut warn = |reason, message: String| events.push(Event::warning(Target::of(cron), reason, message));
    let schedule = match schedule(cron, local_zone) {
        Ok(schedule) => schedule,
        Err((reason, message)) => {
            warn(reason, message);
            return Timetable::default();
        }
    };
    let last_run = cron.status.as_ref().and_then(|status| status.last_schedule_time.as_ref());
    let previous = last_run.map_or(cron.created(), |time| time.0);
    let latest = schedule.latest(previous, now);
    let next = match schedule {
        Schedule::Every(_) => schedule.next(latest.unwrap_or(previous)),
        Schedule::Calendar(..) => schedule.next(now.max(previous)),
    };
    if next.is_none() && previous <= now {
        let why = "time difference between two schedules is less than 1 second";
        warn("InvalidSchedule", format!("invalid schedule: {} : {why}", cron.spec.schedule));
    }

    let deadline = cron.spec.starting_deadline_seconds.map(|seconds| time::after(now, seconds.saturating_neg()));
    let earliest = deadline.map_or(previous, |deadline| deadline.max(previous));
    let due = latest.filter(|run| *run > earliest);
    let missed = std::iter::successors(due.and_then(|_| schedule.next(earliest)), |run| schedule.next(*run));
    if missed.take_while(|run| *run <= now).nth(MANY).is_some() {
        let advice = "Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        warn("TooManyMissedTimes", format!("too many missed start times. {advice}"));
    }
    Timetable { due, next }
}

/// Fails with an event's reason and message. Another apiserver may have accepted what ours would refuse.
fn schedule(cron: &CronJob, local_zone: &TimeZone) -> Result<Schedule, (&'static str, String)> {
    let zone = match &cron.spec.time_zone {
        Some(name) => {
            zone::named(name).map_err(|why| ("UnknownTimeZone", format!("invalid timeZone: {name:?}: {why}")))?
        }
        None => local_zone.clone(),
    };
    let text = &cron.spec.schedule;
    Schedule::parse(text, zone)
        .map_err(|why| ("UnparseableSchedule", format!("unparseable schedule: {text:?} : {why}")))
}
