//! What the wrapper does for a plugin, and what a plugin can read.

use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;

use super::*;
use crate::transform::Share;
use crate::{Batch, Chain, Counts, Now, Output, Paths, Port, Registry, Value};

/// Finds every event late.
struct Strict;

#[async_trait]
impl Transform for Strict {
    async fn process(&mut self, batch: Batch, _: Now, output: &mut dyn Output) -> Result<()> {
        output.send(Port::Late, batch).await
    }
}

impl State for Strict {
    fn save(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &mut dyn Read) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn events_for_an_output_with_no_sink_go_to_the_main_one() {
    let registry = Registry::new().with(TransformType::new("strict", "", &[], |_| Ok(Strict)));
    for (has_sink, port) in [([true; 3], Port::Late), ([true, false, true], Port::Main)] {
        let environment = Environment { has_sink, ..Environment::default() };
        let mut chain = registry.chain("[[transforms]]\ntype = 'strict'", &environment).unwrap();
        let (mut batch, mut output) = (Batch::new(), Vec::<(Port, Batch)>::new());
        batch.push_json("{}");
        chain.process(batch, Now::default(), &mut output).await.unwrap();
        assert!(output.iter().map(|(port, batch)| (*port, batch.len())).eq([(port, 1)]));
    }
}

/// Sorts each batch, and marks each event with its time and with the budget.
struct SortBatch(Reader, Budget);

#[async_trait]
impl Transform for SortBatch {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        let mut rows = Vec::new();
        for (event, row) in self.0.read(&batch, now) {
            match row {
                Ok(row) => rows.push((row, event.to_owned())),
                Err(cause) => output.reject(event, cause).await?,
            }
        }
        rows.sort_by(|a, b| a.0.key.cmp(&b.0.key));
        for (row, event) in &mut rows {
            let seconds = row.time.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs();
            event.set(&".t".parse()?, seconds as i64)?;
        }
        output.send(Port::Main, rows.iter().map(|(_, event)| event.as_event()).collect()).await
    }

    fn counts(&self) -> Vec<Counts> {
        vec![Counts::default().with("budget", self.1.bytes() as u64)]
    }
}

impl State for SortBatch {
    fn save(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &mut dyn Read) -> io::Result<()> {
        Ok(())
    }
}

fn sort_batch(options: &str) -> Result<Chain> {
    let own = [Setting::keys("by", "").required(), Setting::time("time_path", "").default(".t")];
    let build = |options: &Options| {
        Ok(SortBatch(Reader::default().keys(options.get("by")?).time(options.get("time_path")?), options.budget()?))
    };
    let registry = Registry::new().with(TransformType::new("batch", "", &[&own, Setting::BUDGET].concat(), build));
    registry.chain(&format!("[[transforms]]\ntype = 'batch'\n{options}"), &Environment::default())
}

#[tokio::test]
async fn keys_times_and_errors_are_those_of_the_built_in_transforms() {
    let options =
        "by = [{ path = '.d', order = 'descending' }]\ntime_path = { path = '.t', timezone = 'Europe/Vienna' }";
    let mut chain = sort_batch(&format!("{options}\non_error = 'route'")).unwrap();
    let (mut batch, mut output) = (Batch::new(), Vec::<(Port, Batch)>::new());
    for line in
        [r#"{"d":"980µs","t":"1970-01-01 01:00:07"}"#, r#"{"d":"3s","t":"soon"}"#, r#"{"d":"1.2s","t":1700000000123}"#]
    {
        batch.push_json(line);
    }
    chain.process(batch, Now::default(), &mut output).await.unwrap();
    let [(Port::Errors, errors), (Port::Main, sorted)] = &output[..] else { panic!("{output:?}") };
    let texts: Vec<_> = sorted.iter().map(|event| String::from_utf8(event.json().into()).unwrap()).collect();
    assert_eq!(texts, [r#"{"d":"1.2s","t":1700000000}"#, r#"{"d":"980µs","t":7}"#]);
    let paths: Paths =
        [".error.code", ".none", ".event.d", ".error.code"].iter().map(|path| path.parse().unwrap()).collect();
    let code = Some(Value::from("bad_timestamp"));
    assert_eq!(errors.event(0).get_all(&paths).unwrap(), [code.clone(), None, Some("3s".into()), code]);
    let counts = &chain.counts()[0];
    assert_eq!((counts.received, counts.placed, counts.errors, counts.emitted), (3, 2, 1, 2));

    let refusal = sort_batch("by = []\ntime_path = { path = '.t', type = 'string' }").err().unwrap().to_string();
    assert!(
        refusal.contains("by: it is empty") && refusal.contains("time_path: it is always read as a timestamp"),
        "{refusal}"
    );
}

#[test]
fn the_budget_follows_the_share_of_its_partition() {
    let mut chain = sort_batch("by = ['.d']\nmemory_limit = '8M'").unwrap();
    assert_eq!(chain.counts()[0].custom["budget"], 8 << 20);
    chain.set_share(Share::taken_by(1, 4));
    assert_eq!((chain.counts()[0].custom["budget"], chain.counts()[0].budget), (2 << 20, 8 << 20));
}
