//! The figures in Prometheus's text format. Every label comes from the configuration or a fixed list, never from an event.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::{Meters, Metrics, lock};
use crate::event::{Code, Counts, Histogram, SenderReport, SenderState};
use crate::time::{SECOND, wall_clock};

/// A metric's name and help. A counter's name ends in `_total`.
type Family = (&'static str, &'static str);

const RECEIVED: Family = ("component_received_events_total", "Events that came in.");
const SENT: Family = ("component_sent_events_total", "Events that were passed on, or that a sink confirmed.");
const DISCARDED: Family =
    ("component_discarded_events_total", "Events that were dropped, gone from the source, or kept as undeliverable.");
const ERRORS: Family = ("component_errors_total", "Bad events, bad requests and failed deliveries.");
const HELD_SECONDS: Family = ("streamsort_held_seconds", "How long released events had waited.");
const LATENESS: Family = ("streamsort_lateness_seconds", "By how much late events were late.");
const OUTPUT_LAG: Family =
    ("streamsort_output_lag_seconds", "How far the time of the output is behind the clock. NaN until it has one.");
const OLDEST_WAITING: Family =
    ("streamsort_oldest_waiting_seconds", "How long the oldest event that a sink has not confirmed has waited for it.");
const KEPT: Family = ("streamsort_undeliverable_events", "Events kept in `data_dir` for `streamsort resend`.");
const HELD_UP: Family =
    ("streamsort_partition_held_up", "1 while an output keeps a partition of a group from going on.");
const BUILD: Family = ("streamsort_build_info", "Always 1. Its label tells builds apart.");

type Figure = (Family, fn(&Counts) -> u64);

const OF_TRANSFORMS: [Figure; 18] = [
    (RECEIVED, |counts| counts.received),
    (SENT, |counts| counts.emitted),
    (DISCARDED, |counts| counts.dropped),
    (ERRORS, |counts| counts.errors),
    (("streamsort_late_events_total", "Events that came too late for their place."), |counts| counts.late),
    (("streamsort_bypassed_events_total", "Events that failed a condition, or that `remap` aborted."), |counts| {
        counts.bypassed
    }),
    (("streamsort_forced_releases_total", "Events released early to stay within the memory budget."), |counts| {
        counts.forced_releases
    }),
    (("streamsort_out_of_turn_events_total", "Events from a fast clock that left before their turn."), |counts| {
        counts.out_of_turn
    }),
    (("streamsort_skipped_values_total", "Values that an aggregate could not read."), |counts| counts.skipped_values),
    (("streamsort_forgotten_groups_total", "Empty groups that were forgotten."), |counts| counts.groups_forgotten),
    (("streamsort_forgotten_sources_total", "Senders that were given up on."), |counts| counts.sources_forgotten),
    (("streamsort_duplicate_events_total", "Events that `unique` left out."), |counts| counts.duplicates),
    (("streamsort_gaps_total", "Values that a `sequence` skipped."), |counts| counts.gaps),
    (("streamsort_jumps_total", "Times that a group moved by more than `max_jump`."), |counts| counts.jumps),
    (("streamsort_spilled_runs_total", "Sorted runs written to disk."), |counts| counts.spilled_runs),
    (("streamsort_held_events", "Events held, in memory or on disk."), |counts| counts.held_events),
    (("streamsort_held_bytes", "Memory in use, as the budget counts it."), |counts| counts.held_bytes),
    (("streamsort_groups", "Groups known."), |counts| counts.groups),
];

pub(super) fn render(metrics: &Metrics) -> String {
    let mut page = Page::default();
    page.put(BUILD, concat!("version=\"", env!("STREAMSORT_BUILD"), "\""), 1);
    lock(&metrics.partitions).iter().for_each(|partition| page.partition(partition));
    let families = page.0.iter().map(|((name, help), samples)| {
        let kind = match name {
            _ if [HELD_SECONDS.0, LATENESS.0].contains(name) => "histogram",
            _ if name.ends_with("_total") => "counter",
            _ => "gauge",
        };
        format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{samples}")
    });
    families.collect()
}

#[derive(Default)]
struct Page(BTreeMap<Family, String>);

impl Page {
    fn partition(&mut self, meters: &Meters) {
        let partition = meters.partition.map(|partition| format!(",partition=\"{partition}\"")).unwrap_or_default();
        let labels = |id: &str, kind: &str, of_type: &str| {
            format!("component_id=\"{}\",component_kind=\"{kind}\",component_type=\"{of_type}\"{partition}", escape(id))
        };
        let source = labels("source", "source", meters.source_kind);
        for (family, counter) in [
            (RECEIVED, &meters.source.events),
            (SENT, &meters.source.events),
            (DISCARDED, &meters.source.discarded),
            (ERRORS, &meters.source.errors),
        ] {
            self.put(family, &source, counter.get());
        }
        lock(&meters.source.senders).iter().for_each(|report| self.senders(report, &source));
        let kept: u64 = lock(&meters.sinks).iter().map(|sink| sink.flow.discarded.get()).sum();
        self.put(KEPT, &source, meters.kept_before.get() + kept);
        self.put(HELD_UP, &source, u8::from(meters.is_held_up.load(std::sync::atomic::Ordering::Relaxed)));
        if let Some(journal) = *lock(&meters.journal) {
            self.put(OLDEST_WAITING, &source, journal.waiting_since.map_or(0.0, |since| since.elapsed().as_secs_f64()));
            self.put(
                ("streamsort_refused_requests_total", "Requests that were told to retry."),
                &source,
                meters.source.refused_requests.get(),
            );
            self.put(
                (
                    "streamsort_repeated_requests_total",
                    "Requests that came again for want of an answer, and were not added.",
                ),
                &source,
                meters.source.repeated_requests.get(),
            );
            self.put(
                ("streamsort_accepting", "1 while input is taken, 0 at `max_journal` or on a full disk."),
                &source,
                u8::from(journal.is_accepting),
            );
            self.put(("streamsort_journal_bytes", "The size of the journal on disk."), &source, journal.bytes);
            self.put(
                ("streamsort_waiting_events", "Events that wait for the slowest sink."),
                &source,
                journal.backlog.events,
            );
            self.put(
                ("streamsort_waiting_bytes", "Their size, which `max_journal` limits."),
                &source,
                journal.backlog.bytes,
            );
        }
        for counts in &*lock(&meters.transforms) {
            self.transform(counts, &labels(&counts.name, "transform", counts.kind));
        }
        for sink in &*lock(&meters.sinks) {
            let labels = format!("{},input=\"{}\"", labels(&sink.name, "sink", sink.kind), sink.input.name());
            let (sent, discarded) = (sink.flow.events.get(), sink.flow.discarded.get() + sink.flow.rejected.get());
            for (family, count) in
                [(RECEIVED, sent + discarded), (SENT, sent), (DISCARDED, discarded), (ERRORS, sink.flow.errors.get())]
            {
                self.put(family, &labels, count);
            }
        }
    }

    fn transform(&mut self, counts: &Counts, labels: &str) {
        OF_TRANSFORMS.iter().for_each(|(family, figure)| self.put(*family, labels, figure(counts)));
        counts.senders.iter().for_each(|report| self.senders(report, labels));
        if let Some(range) = counts.range {
            self.put(("streamsort_range", "The range in force: seconds, or the key's own unit."), labels, range);
        }
        for (name, figure) in &counts.custom {
            let labels = format!("{labels},name=\"{}\"", escape(name));
            self.put(("streamsort_custom", "A figure that a plugin reports."), &labels, figure);
        }
        for code in Code::ALL.map(Code::name) {
            self.put(
                ("streamsort_event_errors_total", "Events that could not be read, by cause."),
                &format!("{labels},code=\"{code}\""),
                counts.error_codes.get(code).unwrap_or(&0),
            );
        }
        let lag = counts.output_time.map(|time| wall_clock().saturating_sub(time) as f64 / SECOND as f64);
        self.put(OUTPUT_LAG, labels, lag.unwrap_or(f64::NAN));
        self.histogram(HELD_SECONDS, labels, &counts.held_times);
        self.histogram(LATENESS, labels, &counts.lateness);
    }

    fn senders(&mut self, report: &SenderReport, labels: &str) {
        for (state, count) in SenderState::ALL.map(SenderState::name).into_iter().zip(report.by_state) {
            self.put(("streamsort_senders", "Senders known, by state."), &format!("{labels},state=\"{state}\""), count);
        }
    }

    fn histogram(&mut self, family: Family, labels: &str, Histogram { buckets, total_millis }: &Histogram) {
        let mut total = 0;
        for (index, count) in buckets.iter().enumerate() {
            total += count;
            let bound = if index + 1 == buckets.len() {
                "+Inf".to_owned()
            } else {
                (4f64.powi(index as i32) / 1e3).to_string()
            };
            self.sample(family, "_bucket", &format!("{labels},le=\"{bound}\""), total);
        }
        self.sample(family, "_sum", labels, *total_millis as f64 / 1e3);
        self.sample(family, "_count", labels, total);
    }

    fn put(&mut self, family: Family, labels: &str, value: impl Display) {
        self.sample(family, "", labels, value);
    }

    fn sample(&mut self, family: Family, suffix: &str, labels: &str, value: impl Display) {
        *self.0.entry(family).or_default() += &format!("{}{suffix}{{{labels}}} {value}\n", family.0);
    }
}

fn escape(label: &str) -> String {
    label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_name_stays_text_and_buckets_are_cumulative() {
        let mut counts = Counts { name: "a\"} 1\nb\\".to_owned(), kind: "reorder", late: 7, ..Counts::default() };
        counts.range = Some(0.25);
        counts.held_times.record(Duration::from_millis(3), 2);
        counts.held_times.record(Duration::from_secs(1), 1);
        let metrics = Metrics::default();
        (0..2)
            .for_each(|partition| metrics.add_partition(Some(partition), "topic").set_transforms(vec![counts.clone()]));
        let page = render(&metrics);
        let labels = r#"component_id="a\"} 1\nb\\",component_kind="transform",component_type="reorder",partition="1""#;
        let expected = [
            format!("streamsort_late_events_total{{{labels}}} 7"),
            format!("streamsort_held_seconds_bucket{{{labels},le=\"0.001\"}} 0"),
            format!("streamsort_held_seconds_bucket{{{labels},le=\"0.004\"}} 2"),
            format!("streamsort_held_seconds_bucket{{{labels},le=\"1.024\"}} 3"),
            format!("streamsort_held_seconds_bucket{{{labels},le=\"+Inf\"}} 3"),
            format!("streamsort_range{{{labels}}} 0.25"),
            format!("streamsort_held_seconds_sum{{{labels}}} 1.006"),
        ];
        expected.iter().for_each(|line| assert!(page.lines().any(|found| found == line), "{line} is not in\n{page}"));
        assert_eq!(page.matches("# TYPE streamsort_late_events_total counter").count(), 1);
    }
}
