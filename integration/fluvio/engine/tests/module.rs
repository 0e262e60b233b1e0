//! The module in the real engine. `STREAMSORT_BIN` names the command line to compare it with.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fluvio_protocol::Encoder;
use fluvio_protocol::record::Record;
use streamsort_engine_tests::{Loaded, records, texts};

const ROOMY: usize = 256 << 20;
const HOLD_THREE: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_events = 3";

fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|n| format!(r#"{{"n":{n}}}"#)).collect()
}

/// The same scattered number for the same index, on every run.
fn scatter(index: u64, below: u64) -> u64 {
    (index.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % below
}

fn command_line(config: &str, events: &[String]) -> Result<Vec<String>> {
    let binary = std::env::var_os("STREAMSORT_BIN").context("set STREAMSORT_BIN to the streamsort binary")?;
    let (mut file, mut input) = (tempfile::NamedTempFile::new()?, tempfile::tempfile()?);
    file.write_all(config.as_bytes())?;
    input.write_all(events.join("\n").as_bytes())?;
    input.rewind()?;
    let output = Command::new(binary).args(["run", "-c"]).arg(file.path()).stdin(input).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.lines().map(str::to_owned).collect())
}

/// Runs each kind of transform over events shaped like the UMTS recording's, cut in several ways.
fn assert_same_as_command_line(events: &[String]) -> Result<()> {
    let window = "window = { type = 'tumbling', size = '1m', time_path = '.detected', allowed_lateness = '2s' }";
    for transform in [
        "type = 'reorder'\nsort_paths = ['.detected']\nrange = '5s'".to_owned(),
        "type = 'reorder'\nsort_paths = ['.detected']\nmax_events = 2\ngroup_by = ['.device']".to_owned(),
        format!("type = 'sort'\nsort_paths = ['.device', '.detected']\n{window}"),
        format!("type = 'top_k'\nk = 3\nsort_paths = ['.round_trip_ms']\n{window}"),
    ] {
        let config = format!("[[transforms]]\n{transform}");
        let expected = command_line(&config, events)?;
        assert!(!expected.is_empty() && expected != events, "{config}");
        let mut module = Loaded::new(&[("config", &config)], ROOMY)?;
        for (longest, twice) in [(50, true), (1, false), (1, true), (7, false), (1000, true), (1 << 30, false)] {
            let (mut rest, mut output) = (events, Vec::new());
            while !rest.is_empty() {
                let len = rest.len().min(1 + scatter(rest.len() as u64, longest) as usize);
                let input = module.batch(records(rest.split_off(..len).context("a cut past the end")?))?;
                if twice {
                    module.call(input.clone())?;
                }
                output.extend(texts(&module.call(input)?));
            }
            output.extend(module.flush()?);
            assert!(output == expected, "batches of up to {longest}, twice: {twice}, with\n{config}");
        }
    }
    Ok(())
}

#[test]
fn it_matches_the_command_line_however_batches_are_cut_or_repeated() -> Result<()> {
    let event = |index| {
        let (device, detected) = (scatter(index, 5), 1_415_624_000_000 + index * 100 - scatter(index + 1, 4000));
        format!(r#"{{"device":"d{device}","detected":{detected},"round_trip_ms":{}}}"#, scatter(index + 2, 900))
    };
    assert_same_as_command_line(&(0..5000).map(event).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs the UMTS recording as JSON lines, at UMTS_EVENTS"]
fn it_matches_the_command_line_on_real_events() -> Result<()> {
    let events = std::fs::read_to_string(std::env::var_os("UMTS_EVENTS").context("set UMTS_EVENTS")?)?;
    assert_same_as_command_line(&events.lines().map(str::to_owned).collect::<Vec<_>>())
}

#[test]
fn ten_million_records_pass_through_eight_megabytes() -> Result<()> {
    let config = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nrange = 1000";
    let mut module = Loaded::new(&[("config", config)], 8 << 20)?;
    let mut released = 0;
    for first in (0..10_000_000).step_by(500) {
        let input = module.batch(records(&numbered((first..first + 500).map(|n| n + scatter(n, 900)))))?;
        released += module.call(input)?.len();
    }
    assert_eq!(released + module.flush()?.len(), 10_000_000);
    Ok(())
}

#[test]
fn keys_pass_and_a_records_own_time_can_be_sorted_on() -> Result<()> {
    let config = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['%timestamp']\nrange = '1s'";
    let mut module = Loaded::new(&[("config", config)], ROOMY)?;
    let stamped = |key: &[u8], value: &str, delta| {
        let mut record = Record::new_key_value(key, value);
        record.preamble.set_timestamp_delta(delta);
        record
    };
    let flush = Record::new(" { \"streamsort\": \"flush\" }\n");
    let batch = vec![stamped(b"\xff", "{}", 300), stamped(b"", "{ }", -200), stamped(b"bad", "not JSON", 0), flush];
    let input = module.batch(batch)?;
    let output = module.call(input)?;
    assert_eq!(texts(&output), ["{ }", "not JSON", "{}"]);
    let keys: Vec<_> = output.iter().map(|record| record.key().map(|key| key.to_vec())).collect();
    assert_eq!(keys, [Some(vec![]), Some(b"bad".to_vec()), Some(vec![0xff])]);
    Ok(())
}

#[test]
fn no_answer_is_over_max_bytes_and_a_record_that_cannot_fit_is_an_error() -> Result<()> {
    let mut module = Loaded::new(&[("config", HOLD_THREE), ("max_bytes", "2000")], ROOMY)?;
    let input = module.batch(records(&numbered(0..1000)))?;
    let first = module.call(input)?;
    assert!((1900..=2000).contains(&first.write_size(0)), "{}", first.write_size(0));
    assert_eq!([texts(&first), module.flush()?].concat(), numbered(0..1000));

    let error = module.feed(&["x".repeat(2000)]).unwrap_err().to_string();
    assert!(error.contains("does not fit in 2000; raise `max_bytes`"), "{error}");
    Ok(())
}

#[test]
fn offsets_that_never_came_stop_it_unless_they_are_expected() -> Result<()> {
    let mut module = Loaded::new(&[("config", HOLD_THREE)], ROOMY)?;
    module.feed(&numbered(0..2))?;
    module.offset = 40;
    for _ in 0..2 {
        let error = module.feed(&numbered(2..4)).unwrap_err().to_string();
        assert!(error.contains("offsets 2 to 39 never came") && error.contains("`filler`"), "{error}");
    }

    let mut module = Loaded::new(&[("config", HOLD_THREE), ("check_offsets", "false"), ("filler", "{}")], ROOMY)?;
    assert_eq!(module.feed(&numbered(0..2))?, ["{}"]);
    module.offset = 40;
    assert_eq!(module.feed(&numbered(2..4))?, numbered([0]));
    Ok(())
}

#[test]
fn a_source_connectors_equal_records_at_offset_zero_are_all_kept() -> Result<()> {
    let mut module = Loaded::new(&[("config", HOLD_THREE)], ROOMY)?;
    let mut output = Vec::new();
    for value in numbered([5, 5, 5, 2, 7, 7, 7, 6]) {
        module.offset = 0;
        output.extend(module.feed(&[value])?);
    }
    module.offset = 0;
    output.extend(module.flush()?);
    assert_eq!(output, numbered([2, 5, 5, 5, 6, 7, 7, 7]));
    Ok(())
}

#[test]
fn what_cannot_work_is_refused_at_the_start_with_the_reason() {
    let refusal = |params: &[(&str, &str)]| Loaded::new(params, ROOMY).err().expect("it started").to_string();
    for (setting, reason) in [("max_hold = '5s'", "clock"), ("when = '.n > 1'", "VRL")] {
        let error = refusal(&[("config", &format!("{HOLD_THREE}\n{setting}"))]);
        assert!(error.contains("5") && error.contains(reason), "{error}");
    }
    assert!(refusal(&[("config", "reorder.toml")]).contains("must hold the TOML itself"));
    assert!(refusal(&[("config", HOLD_THREE), ("range", "5s")]).contains("no parameter \"range\""));
}
