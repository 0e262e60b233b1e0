//! Warnings and errors, on standard error.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use clap::{Arg, ArgMatches};
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::error::LINE_BREAK;
use crate::event::printable;
use crate::key::Program;
use crate::options::variables::conceal;
use crate::registry::Registry;
use crate::runtime::REPLAY;
use crate::time::{RateLimit, wall_clock};

/// With its label, a line of this many characters has 120.
const LONG_LINE: usize = 111;

static SHOWS_TIMES: AtomicBool = AtomicBool::new(false);

/// From now on each line begins with the time, as a service's log should.
pub(super) fn show_times() {
    SHOWS_TIMES.store(true, Ordering::Relaxed);
}

pub(super) fn flags() -> [Arg; 2] {
    let flag = |name: &'static str, values: &'static [&'static str], default: &'static str| {
        let flag = Arg::new(name).long(name).value_parser(values.to_vec()).default_value(default);
        flag.ignore_case(true).global(true).display_order(1000).help_heading(super::headings::OTHERS)
    };
    [
        flag("log-format", &["text", "json"], "text")
            .value_name("FORMAT")
            .help("How messages are written to standard error"),
        flag("log-level", &["error", "warn", "info", "debug", "trace"], "info")
            .value_name("LEVEL")
            .help("The least that a message must be to be written"),
    ]
}

pub(super) fn install(arguments: &ArgMatches, registry: &Registry) {
    let chosen = |name: &str| arguments.get_one::<String>(name).map_or("", String::as_str);
    let printer = Printer {
        is_json: chosen("log-format").eq_ignore_ascii_case("json"),
        has_colour: io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        log_limits: Mutex::default(),
    };
    let level = chosen("log-level").parse().unwrap_or(Level::INFO);
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_target("vrl::stdlib::log", level);
    let ours = ours.with_targets(registry.plugin_crates().map(|name| (name, level)));
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(printer));
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !Program::is_running() {
            report_panic(panic);
        }
    }));
}

struct Printer {
    is_json: bool,
    has_colour: bool,
    /// The limit of each `log()` of VRL, by its level and its place in the program.
    log_limits: Mutex<HashMap<(Identifier, u64), RateLimit>>,
}

impl Printer {
    fn is_due(&self, event: &Event<'_>, message: &Message) -> bool {
        let Some(pause) = message.rate_limit else { return true };
        let mut log_limits = self.log_limits.lock().unwrap_or_else(PoisonError::into_inner);
        let call = (event.metadata().callsite(), message.position);
        log_limits.entry(call).or_insert_with(|| RateLimit::new(1, pause)).admit(wall_clock()).is_some()
    }

    fn line(&self, level: Level, message: &str) -> String {
        let time = format!("{:.3}", jiff::Timestamp::now());
        let lines = message.split(|c| c == LINE_BREAK && level == Level::ERROR).map(printable);
        if self.is_json {
            let text = lines.collect::<Vec<_>>().join("\n");
            return format!(
                "{}\n",
                serde_json::json!({"time": time, "level": level.as_str().to_lowercase(), "message": text})
            );
        }
        let (label, colour) = match level {
            Level::ERROR => ("error", 31),
            Level::WARN => ("warning", 33),
            _ => ("streamsort", 32),
        };
        let time = if SHOWS_TIMES.load(Ordering::Relaxed) { time + " " } else { String::new() };
        let text = lines.map(|line| cause_first(line, LONG_LINE - time.len())).collect::<Vec<_>>().join("\n");
        let text = text.replace('\n', &format!("\n{time}"));
        if self.has_colour {
            format!("{time}\x1b[1;{colour}m{label}:\x1b[0m {text}\n")
        } else {
            format!("{time}{label}: {text}\n")
        }
    }
}

/// A message is its cause, and then details and advice after semicolons. One of over `width` characters is broken at those.
fn cause_first(line: String, width: usize) -> String {
    let indent = if line.starts_with(' ') { "    " } else { "  " };
    let (mut broken, mut rest) = (String::new(), &line[..]);
    while let Some(end) = first_semicolon(rest).filter(|_| rest.chars().count() > width) {
        broken.extend([&rest[..=end], "\n", indent]);
        rest = &rest[end + "; ".len()..];
    }
    broken + rest
}

/// The first that is outside quotes, and has a space after it.
fn first_semicolon(text: &str) -> Option<usize> {
    let mut is_quoted = false;
    text.char_indices().find_map(|(at, sign)| {
        is_quoted ^= matches!(sign, '"' | '`');
        (!is_quoted && text[at..].starts_with("; ")).then_some(at)
    })
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Printer {
    /// A span's message, such as a partition's name, goes before each message inside it.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut prefix = Message::default();
        attributes.record(&mut prefix);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Message { text: prefix.text + ": ", ..prefix });
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if context.event_span(event).is_some_and(|span| span.name() == REPLAY) {
            return;
        }
        let prefix = context.event_span(event).and_then(|span| span.extensions().get::<Message>().cloned());
        let mut message = prefix.unwrap_or_default();
        event.record(&mut message);
        if self.is_due(event, &message) {
            let line = self.line(*event.metadata().level(), &conceal(&message.text));
            super::progress::beside(|| drop(io::stderr().write_all(line.as_bytes())));
        }
    }
}

#[derive(Clone, Default)]
struct Message {
    text: String,
    /// These two come with VRL's `log()`.
    rate_limit: Option<Duration>,
    position: u64,
}

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            let _ = write!(self.text, "{value:?}");
        }
    }

    fn record_i64(&mut self, _: &Field, seconds: i64) {
        self.rate_limit = Some(Duration::from_secs(seconds.max(0).unsigned_abs()));
    }

    fn record_u64(&mut self, _: &Field, position: u64) {
        self.position = position;
    }
}
