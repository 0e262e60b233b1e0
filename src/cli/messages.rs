//! Warnings and errors, on standard error.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write as _};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::error::Error;
use crate::key::Program;

/// Stands for a line break of our own, since any other is a user's text and gets escaped.
const BREAK: char = '\u{2028}';

/// An error whose line breaks are ours, if it has any.
pub(super) struct Lines<'a>(pub &'a Error);

impl fmt::Display for Lines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Error::Config(error) => f.write_str(&error.to_string().replace('\n', &BREAK.to_string())),
            other => other.fmt(f),
        }
    }
}

pub(super) fn install() {
    let printer = Printer {
        has_colour: io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(printer));
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !Program::is_running() {
            report_panic(panic);
        }
    }));
}

struct Printer {
    has_colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Printer {
    /// A span's message, such as a partition's name, goes before each message inside it.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut prefix = Message::default();
        attributes.record(&mut prefix);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Message(prefix.0 + ": "));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let level = *event.metadata().level();
        let (label, colour) = match level {
            Level::ERROR => ("error", 31),
            Level::WARN => ("warning", 33),
            _ => ("streamsort", 32),
        };
        let mut line = if self.has_colour { format!("\x1b[1;{colour}m{label}:\x1b[0m ") } else { format!("{label}: ") };
        let prefix = context.event_span(event).and_then(|span| span.extensions().get::<Message>().cloned());
        let mut message = prefix.unwrap_or_default();
        event.record(&mut message);
        let lines = message.0.split(|c| c == BREAK && level == Level::ERROR);
        line += &lines.map(printable).collect::<Vec<_>>().join("\n");
        line.push('\n');
        super::progress::beside(|| drop(io::stderr().write_all(line.as_bytes())));
    }
}

/// Escapes what a terminal would obey rather than show.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

#[derive(Clone, Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self.0, "{value:?}");
    }
}
