//! Reads the journal's lines. When following, it takes a broken answer up again where it stopped.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use coracle_apiserver::journal::{Line, PATH, Sequence};
use coracle_component::backoff::Backoff;
use coracle_component::client::{Client, Error};
use http::Method;
use jiff::Timestamp;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use crate::explain::Subject;

/// How long a follower waits for an apiserver that has gone away.
const PATIENCE: Duration = Duration::from_secs(120);

type Answer = Box<dyn AsyncBufRead + Send + Unpin>;

pub struct Reader {
    client: Client,
    /// `None` for all.
    subject: Option<Subject>,
    follows: bool,
    answer: Option<Answer>,
    /// Which journal it is reading, and how far it has got in it.
    place: Option<(Timestamp, Sequence)>,
    backoff: Backoff,
}

impl Reader {
    pub fn new(client: Client, subject: Option<Subject>, follows: bool) -> Self {
        Self { client, subject, follows, answer: None, place: None, backoff: Backoff::reconnecting() }
    }

    pub async fn next(&mut self) -> Result<Line> {
        loop {
            let mut answer = match self.answer.take() {
                Some(answer) => answer,
                None => self.connect().await?,
            };
            let mut text = String::new();
            if answer.read_line(&mut text).await.is_ok() && text.ends_with('\n') {
                let line = serde_json::from_str(&text).context("cannot read the apiserver's journal")?;
                self.answer = Some(answer);
                self.note_place(&line);
                return Ok(line);
            }
            anyhow::ensure!(self.follows && self.place.is_some(), "the apiserver broke off its answer; try again");
            self.backoff.wait().await;
        }
    }

    fn note_place(&mut self, line: &Line) {
        match (line, &mut self.place) {
            (Line::Head(head), Some((began, _))) if head.began == *began => {}
            (Line::Head(head), place) => *place = Some((head.began, 0)),
            (Line::Entry(entry), Some((_, reached))) => *reached = entry.sequence,
            (Line::Reached(sequence), Some((_, reached))) => {
                *reached = *sequence;
                self.backoff.reset();
            }
            _ => {}
        }
    }

    async fn connect(&mut self) -> Result<Answer> {
        let since = Instant::now();
        let [began, after] =
            self.place.map(|(began, after)| [began.to_string(), after.to_string()]).unwrap_or_default();
        loop {
            let request = self.client.request(Method::GET, PATH.to_owned());
            let request = match &self.subject {
                Some(Subject { kind, key }) => request
                    .query("group", kind.group())
                    .query("resource", &kind.plural)
                    .query("namespace", &key.namespace)
                    .query("name", &key.name),
                None => request.query("all", "true"),
            };
            let request = request
                .query("follow", if self.follows { "true" } else { "" })
                .query("began", &began)
                .query("after", &after);
            match request.stream().await {
                Ok(answer) => return Ok(Box::new(answer)),
                Err(error) if self.place.is_some() && error.is_transient() && since.elapsed() < PATIENCE => {
                    self.backoff.wait().await;
                }
                Err(error) => return Err(explained(error, self.subject.as_ref())),
            }
        }
    }
}

/// Other apiservers do not know the path. They say so to an administrator, and refuse it to anybody else.
pub fn explained(error: Error, subject: Option<&Subject>) -> anyhow::Error {
    const NEEDS: &str = "trace reads a journal that only Coracle's apiserver keeps";
    let instead = match subject {
        Some(subject) => format!("For the object's Events, try: kubectl events --for {}", subject.arguments()),
        None => "Try: kubectl events --all-namespaces".to_owned(),
    };
    match error.code() {
        Some(404) => anyhow!("{NEEDS}, and this cluster has none. {instead}"),
        Some(403) if error.to_string().contains(PATH) => {
            anyhow!("{NEEDS}, and this cluster has none or keeps you from it ({error}). {instead}")
        }
        _ => error.into(),
    }
}
