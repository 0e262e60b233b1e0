//! A transform that changes events: it numbers those of each group.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use streamsort::{Batch, Counts, Now, Options, Output, Path, Port, Result, Setting, State};
use streamsort::{Transform, TransformType, Value, async_trait};

const OPTIONS: &[Setting] = &[
    Setting::path("by", "The field whose values are numbered apart").required(),
    Setting::path("field", "Where the number is written").default(".number"),
    Setting::count("max_groups", "Events of further groups get no number").default("10000"),
];

struct Number {
    by: Path,
    field: Path,
    max_groups: usize,
    /// The last number of each group, under its value as JSON.
    last: BTreeMap<String, i64>,
    unnumbered: u64,
}

impl Number {
    fn new(options: &Options) -> Result<Number> {
        let (by, field) = (options.get("by")?, options.get("field")?);
        if by == field {
            return Err(options.refuse("field", "it would overwrite `by`; choose another"));
        }
        Ok(Number { by, field, max_groups: options.get("max_groups")?, last: BTreeMap::new(), unnumbered: 0 })
    }

    fn next(&mut self, group: Value) -> Option<i64> {
        let group = group.to_string();
        (self.last.len() < self.max_groups || self.last.contains_key(&group))
            .then(|| *self.last.entry(group).and_modify(|last| *last += 1).or_insert(1))
    }
}

#[async_trait]
impl Transform for Number {
    /// A bad event is passed on. To fail on it would stop a journaled run at every start.
    async fn process(&mut self, batch: Batch, _: Now, output: &mut dyn Output) -> Result<()> {
        let mut numbered = Batch::new();
        for event in batch.iter() {
            let number = event.get(&self.by).ok().flatten().and_then(|group| self.next(group));
            let mut event = event.to_owned();
            if number.is_none_or(|number| event.set(&self.field, number).is_err()) {
                self.unnumbered += 1;
            }
            numbered.push(event.as_event());
        }
        output.send(Port::Main, numbered).await
    }

    fn counts(&self) -> Vec<Counts> {
        vec![Counts::default().with("groups", self.last.len() as u64).with("unnumbered", self.unnumbered)]
    }
}

impl State for Number {
    fn save(&mut self, out: &mut dyn Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, &self.last)?)
    }

    fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        self.last = serde_json::from_reader(input)?;
        Ok(())
    }
}

pub fn transform_type() -> TransformType {
    TransformType::new("number", "Numbers the events of each group", OPTIONS, Number::new)
}
