//! `coracle trace`: the story of an object and everything it owns, from the apiserver's journal.

mod actor;
mod fights;
mod loops;
mod narrator;
mod pod;
mod reader;
mod sentence;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Write};

use anyhow::{Result, bail};
use coracle_apiserver::journal::{Change, Line};
use futures::{Stream, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Serialize, Serializer};

use self::narrator::Narrator;
use self::reader::Reader;
use self::text::Page;
use super::{Connection, ConnectionOptions, Format, Subject, SubjectOptions, Verdict};
use crate::interrupts::Interrupts;

#[derive(clap::Args)]
#[command(mut_arg("words", |words| words.required(false).required_unless_present("all")))]
pub struct Options {
    #[command(flatten)]
    subject: SubjectOptions,
    /// In place of one object, every one that a person or a program of theirs has written
    #[arg(long, conflicts_with_all = ["words", "follow"])]
    all: bool,
    /// Go on with what happens next, until Ctrl-C
    #[arg(short, long)]
    follow: bool,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: ConnectionOptions,
}

#[derive(Debug, Serialize)]
pub struct Timeline {
    pub object: String,
    pub namespace: String,
    pub steps: Vec<Step>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    #[serde(serialize_with = "in_milliseconds")]
    pub time: Timestamp,
    pub actor: String,
    pub lane: String,
    pub user: String,
    pub object: String,
    pub namespace: String,
    /// The request's verb, or `event`.
    pub verb: String,
    pub subresource: Option<String>,
    pub action: String,
    pub reason: Option<String>,
    pub changes: Vec<Change>,
    /// How many equal writes or Events it stands for. The time is that of the last.
    pub count: u64,
    pub warning: bool,
    #[serde(skip)]
    pub role: actor::Role,
}

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    HotLoop,
    Fight,
    CutByRestart,
    CutByBound,
    NotYet,
}

impl Code {
    fn is_trouble(self) -> bool {
        matches!(self, Self::HotLoop | Self::Fight)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    Step(Box<Step>),
    Note(Note),
}

pub async fn run(options: Options) -> Result<Verdict> {
    let connection = options.connection.connect().await?;
    let is_troubled = if options.follow {
        print_as_it_happens(&connection, options.subject.resolve(&connection)?, options.output).await?
    } else {
        let timeline = match options.all {
            true => timeline_of_all(&connection).await?,
            false => timeline(&connection, &options.subject.resolve(&connection)?).await?,
        };
        options.output.print(&timeline, text::render)?;
        timeline.notes.iter().any(|note| note.code.is_trouble())
    };
    Ok(if is_troubled { Verdict::Troubled } else { Verdict::Fine })
}

/// Fails for an object that neither exists nor is remembered.
pub async fn timeline(connection: &Connection, subject: &Subject) -> Result<Timeline> {
    let mut narrator = Narrator::new(subject);
    let steps = past(Reader::new(connection.client.clone(), Some(subject.clone()), false), &mut narrator).await?;
    let notes = narrator.notes();
    if narrator.knows_nothing() {
        let gaps: String = notes.iter().map(|note| format!(". {}", note.message.trim_end_matches('.'))).collect();
        bail!("there is no {}, and the journal remembers none{gaps}", narrator.subject());
    }
    Ok(Timeline { object: subject.to_string(), namespace: subject.key.namespace.clone(), steps, notes })
}

async fn timeline_of_all(connection: &Connection) -> Result<Timeline> {
    let mut narrator = Narrator::default();
    let steps = past(Reader::new(connection.client.clone(), None, false), &mut narrator).await?;
    Ok(Timeline { object: "anything".to_owned(), namespace: String::new(), steps, notes: narrator.notes() })
}

async fn past(mut reader: Reader, narrator: &mut Narrator) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    loop {
        match reader.next().await? {
            Line::Reached(_) => return Ok(steps),
            line => steps.extend(narrator.hear(line)),
        }
    }
}

/// The past steps and notes, and then new ones. It waits for an object that does not exist yet, and outlasts a restart of the
/// apiserver.
pub fn follow(connection: &Connection, subject: Subject) -> impl Stream<Item = Result<Item>> + Send + use<> {
    let start = (Narrator::new(&subject), Reader::new(connection.client.clone(), Some(subject), true));
    let batches = stream::try_unfold(start, |(mut narrator, mut reader)| async move {
        let items: Vec<_> = match reader.next().await? {
            Line::Reached(_) => narrator.fresh_notes().into_iter().map(Item::Note).collect(),
            line => narrator.hear(line).into_iter().map(|step| Item::Step(step.into())).collect(),
        };
        anyhow::Ok(Some((stream::iter(items.into_iter().map(Ok)), (narrator, reader))))
    });
    batches.try_flatten()
}

/// Tells whether it saw trouble.
async fn print_as_it_happens(connection: &Connection, subject: Subject, format: Format) -> Result<bool> {
    let (mut interrupts, mut page, mut is_troubled) = (Interrupts::catch()?, Page::default(), false);
    let mut items = std::pin::pin!(follow(connection, subject));
    loop {
        let item = tokio::select! {
            () = interrupts.next() => None,
            item = items.try_next() => item?,
        };
        let Some(item) = item else { return Ok(is_troubled) };
        is_troubled |= matches!(&item, Item::Note(note) if note.code.is_trouble());
        match (format, &item) {
            (Format::Json, _) => writeln!(io::stdout(), "{}", serde_json::to_string(&item)?)?,
            (Format::Text, Item::Step(step)) => write!(anstream::stdout(), "{}", page.step(step))?,
            (Format::Text, Item::Note(note)) => write!(anstream::stdout(), "{}", text::note(note))?,
        }
    }
}

fn in_milliseconds<S: Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{time:.3}"))
}
