//! A transform that holds events: every so often, it sends the latest event of each key.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use streamsort::{Batch, Budget, Counts, Now, Options, Output, OwnedEvent, Port, Reader, Result, Setting, State};
use streamsort::{Transform, TransformType, async_trait};

const OPTIONS: &[Setting] = &[
    Setting::paths("by", "The fields that make an event's key").required(),
    Setting::time("time_path", "The time that says which event is the latest").default(".timestamp"),
    Setting::duration("every", "How long events are gathered").default("10s"),
];

/// About what a key takes beside its own bytes and those of its event.
const OVERHEAD: usize = 200;

pub fn transform_type() -> TransformType {
    let settings = [OPTIONS, Setting::BUDGET].concat();
    TransformType::new("latest", "Sends the latest event of each key", &settings, Latest::new).keeping_events()
}

struct Latest {
    reader: Reader,
    every: Duration,
    budget: Budget,
    /// It is ordered, so that a replay sends the same.
    held: BTreeMap<Vec<u8>, (SystemTime, OwnedEvent)>,
    held_bytes: usize,
    /// When what is held leaves, on the clock of [`Now::waited`].
    due: Option<Duration>,
}

impl Latest {
    fn new(options: &Options) -> Result<Latest> {
        Ok(Latest {
            reader: Reader::default().group_by(options.get("by")?).time(options.get("time_path")?),
            every: options.get("every")?,
            budget: options.budget()?,
            held: BTreeMap::new(),
            held_bytes: 0,
            due: None,
        })
    }

    fn hold(&mut self, key: Vec<u8>, time: SystemTime, event: OwnedEvent) {
        if self.held.get(&key).is_none_or(|(latest, _)| *latest <= time) {
            let key_size = key.len() + OVERHEAD;
            self.held_bytes += key_size + event.size();
            self.held_bytes -= self.held.insert(key, (time, event)).map_or(0, |(_, older)| key_size + older.size());
        }
    }

    /// Sends all that is held, in order of time.
    async fn release(&mut self, output: &mut dyn Output) -> Result<()> {
        let mut events: Vec<_> = std::mem::take(&mut self.held).into_values().collect();
        (self.held_bytes, self.due) = (0, None);
        events.sort_by_key(|(time, _)| *time);
        for some in events.chunks(1000) {
            output.send(Port::Main, some.iter().map(|(_, event)| event.as_event()).collect()).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Transform for Latest {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        for (event, row) in self.reader.read(&batch, now) {
            match row {
                Ok(row) => {
                    self.hold(row.group, row.time, event.to_owned());
                    self.due.get_or_insert(now.waited().saturating_add(self.every));
                }
                Err(cause) => output.reject(event, cause).await?,
            }
            if self.held_bytes > self.budget.bytes() {
                self.release(output).await?;
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Duration> {
        self.due
    }

    /// It is woken for other reasons too, such as a budget that has shrunk.
    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let is_due = self.due.is_some_and(|due| due <= now.waited());
        if is_due || self.held_bytes > self.budget.bytes() { self.release(output).await } else { Ok(()) }
    }

    async fn finish(&mut self, _: Now, output: &mut dyn Output) -> Result<()> {
        self.release(output).await
    }

    fn counts(&self) -> Vec<Counts> {
        let mut counts = Counts::default();
        (counts.held_events, counts.held_bytes) = (self.held.len() as u64, self.held_bytes as u64);
        vec![counts]
    }
}

/// The events, and then their keys and times as JSON.
impl State for Latest {
    fn save(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.held.values().map(|(_, event)| event.as_event()).collect::<Batch>().write_to(out)?;
        // A time may be before 1970, which is written as the span until then.
        let since_1970 = |time: &SystemTime| time.duration_since(UNIX_EPOCH).map_err(|before| before.duration());
        let rows: Vec<_> = self.held.iter().map(|(key, (time, _))| (key, since_1970(time))).collect();
        Ok(serde_json::to_writer(out, &(self.due, rows))?)
    }

    fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let events = Batch::read_from(input)?;
        let rows: Vec<(Vec<u8>, std::result::Result<Duration, Duration>)>;
        (self.due, rows) = serde_json::from_reader(input)?;
        (self.held, self.held_bytes) = Default::default();
        for ((key, time), event) in rows.into_iter().zip(events.iter()) {
            let time = time.map_or_else(|before| UNIX_EPOCH - before, |since| UNIX_EPOCH + since);
            self.hold(key, time, event.to_owned());
        }
        Ok(())
    }
}
