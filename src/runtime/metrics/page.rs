//! The status page. It needs no script, and refreshes itself.

use super::status::{Place, Status, Wait};
use crate::event::SenderState;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="2">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>streamsort</title>
<style>
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 56rem; margin: 1.2rem auto; padding: 0 1rem }
h1 { font-size: 1.2rem } h2 { font-size: 1rem; margin: 1.4rem 0 .3rem } small { font-weight: normal; opacity: .7 }
p { margin: .4rem 0; padding: .6rem .9rem; border-left: .35rem solid; border-radius: .2rem; font-size: 1.1rem }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #8884; overflow-wrap: anywhere }
th { font-weight: normal; opacity: .7 } th:first-child, td:first-child { text-align: left; width: 36% }
.good { background: #2a42; border-color: #2a4 } .waiting { background: #e903; border-color: #e90 } .bad { background: #d333; border-color: #d33 }
</style>
<h1>streamsort</h1>
"#;

/// Names come from events, so each must stay text.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn length(seconds: f64) -> String {
    match seconds.abs() {
        ..10.0 => format!("{seconds:.1} s"),
        ..600.0 => format!("{seconds:.0} s"),
        ..36_000.0 => format!("{:.0} min", seconds / 60.0),
        ..864_000.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

fn name(Place { component, partition_name, .. }: &Place) -> String {
    partition_name.as_ref().map_or(component.clone(), |partition| format!("{component}, {partition}"))
}

/// Each row has a class, and cells of plain text.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = (&'static str, [String; N])>) -> String {
    let row = |(class, cells): (&str, [String; N])| {
        format!("<tr class=\"{class}\">{}</tr>\n", cells.map(|cell| format!("<td>{}</td>", escape(&cell))).concat())
    };
    format!(
        "<table>\n<tr>{}</tr>\n{}</table>\n",
        header.map(|cell| format!("<th>{cell}</th>")).concat(),
        rows.map(row).collect::<String>()
    )
}

/// The one thing to know, or the few.
fn headline(status: &Status) -> String {
    const MOST_WAITS: usize = 5;
    let wait = |Wait { place, sender, reason, at_most_seconds }: &Wait| {
        let at_most =
            at_most_seconds.map_or(String::new(), |seconds| format!(" The wait ends in {} at most.", length(seconds)));
        format!(
            "<p class=\"waiting\">Waiting for <b>{}</b>, which {reason}.{at_most} <small>{}</small></p>\n",
            escape(sender),
            escape(&name(place))
        )
    };
    match &status.waiting_for[..] {
        _ if !status.ok => "<p class=\"bad\">Starting or stopping.</p>\n".to_owned(),
        [] => "<p class=\"good\">No sender holds the output back.</p>\n".to_owned(),
        waits => waits.iter().take(MOST_WAITS).map(wait).collect(),
    }
}

pub(super) fn render(status: &Status) -> String {
    let lag = |seconds: Option<f64>| seconds.map_or("–".to_owned(), length);
    let transforms = status.transforms.iter().map(|own| {
        let memory = format!("{:.1} MiB", own.held_bytes as f64 / f64::from(1 << 20));
        (
            "",
            [
                name(&own.place),
                own.held_events.to_string(),
                memory,
                lag(own.output_lag_seconds),
                own.late_events.to_string(),
            ],
        )
    });
    let sinks = status.sinks.iter().map(|own| {
        let cells = [
            name(&own.place),
            own.input.to_owned(),
            own.backlog_events.to_string(),
            own.undeliverable_events.to_string(),
        ];
        (if own.undeliverable_events > 0 { "bad" } else { "" }, cells)
    });
    let has_one_place = status.senders.windows(2).all(|pair| name(&pair[0].place) == name(&pair[1].place));
    let senders = status.senders.iter().map(|own| {
        let class = match own.standing {
            SenderState::Silent | SenderState::Behind => "waiting",
            SenderState::GivenUp => "bad",
            _ => "",
        };
        let who = if has_one_place { own.name.clone() } else { format!("{} ({})", own.name, name(&own.place)) };
        let heard = format!("{} ago", length(own.last_heard_seconds));
        (class, [who, own.state.replace('_', " "), lag(own.lag_seconds), heard, own.late_events.to_string()])
    });
    let counts = status.senders_by_state.iter().filter(|(_, count)| **count > 0);
    let counts: Vec<String> = counts.map(|(state, count)| format!("{count} {}", state.replace('_', " "))).collect();
    format!(
        "{HEAD}{}<h2>Transforms</h2>\n{}<h2>Sinks</h2>\n{}<h2>Senders <small>{}</small></h2>\n{}</html>\n",
        headline(status),
        table(["Name", "Events held", "Memory", "Output behind by", "Late events"], transforms),
        table(["Name", "Output", "Backlog", "Undeliverable"], sinks),
        if counts.is_empty() { "none".to_owned() } else { counts.join(", ") },
        table(["Name, worst first", "State", "Lag", "Last heard", "Late events"], senders),
    )
}
