//! The built module inside Fluvio's engine, fed as a broker feeds it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fluvio_protocol::record::Record;
use fluvio_smartengine::{SmartEngine, SmartModuleChainBuilder, SmartModuleChainInstance, SmartModuleConfig};
use fluvio_smartmodule::dataplane::smartmodule::SmartModuleInput;

/// The protocol version that a 0.18 broker speaks with its consumers' modules.
const VERSION: i16 = 25;

pub struct Loaded {
    engine: SmartModuleChainInstance,
    /// The offset of the next batch.
    pub offset: i64,
    /// The time of the next batch, in milliseconds.
    pub time: i64,
}

impl Loaded {
    /// Starts the module at `STREAMSORT_MODULE`, or where `cargo smartmodule` puts it.
    pub fn new(params: &[(&str, &str)], memory_limit: usize) -> Result<Loaded> {
        let built = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../../target/wasm32-unknown-unknown/release/streamsort_smartmodule.wasm"
        );
        let path = std::env::var_os("STREAMSORT_MODULE").map_or_else(|| built.into(), PathBuf::from);
        let wasm =
            std::fs::read(&path).with_context(|| format!("cannot read {}; run `cargo smartmodule`", path.display()))?;
        let mut config = SmartModuleConfig::builder();
        config.version(VERSION).smartmodule_names(vec!["streamsort".to_owned()]);
        for (name, value) in params {
            config.param(*name, *value);
        }
        let mut builder = SmartModuleChainBuilder::from((config.build()?, wasm));
        builder.set_store_memory_limit(memory_limit);
        Ok(Loaded { engine: builder.initialize(&SmartEngine::new())?, offset: 0, time: 1_700_000_000_000 })
    }

    /// The records as the next batch of the log.
    pub fn batch(&mut self, records: Vec<Record>) -> Result<SmartModuleInput> {
        let count = records.len() as i64;
        let mut input = SmartModuleInput::try_from_records(records, VERSION)?;
        input.set_base_offset(self.offset);
        input.set_base_timestamp(self.time);
        self.offset += count;
        Ok(input)
    }

    pub fn call(&mut self, input: SmartModuleInput) -> Result<Vec<Record>> {
        let output = self.engine.process(input)?;
        output.error.map_or(Ok(output.successes), |error| Err(error.into()))
    }

    /// Feeds the values as the next batch, and gives the values that come back.
    pub fn feed(&mut self, values: &[impl AsRef<str>]) -> Result<Vec<String>> {
        let input = self.batch(records(values))?;
        Ok(texts(&self.call(input)?))
    }

    /// Sends the control record until it brings nothing more.
    pub fn flush(&mut self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        loop {
            match self.feed(&[r#"{"streamsort":"flush"}"#])? {
                more if more.is_empty() => return Ok(values),
                more => values.extend(more),
            }
        }
    }
}

pub fn records(values: &[impl AsRef<str>]) -> Vec<Record> {
    values.iter().map(|value| Record::new(value.as_ref())).collect()
}

pub fn texts(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| record.value.as_utf8_lossy_string().into_owned()).collect()
}
