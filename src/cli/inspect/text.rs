//! The answer, for a terminal.

use super::Answer;
use super::words::{count, distance, mean, percent, size};
use crate::event::printable;
use crate::key::Axis;
use crate::operator::inspect::{Findings, GroupDisorder, Outcome};
use crate::options::{Node, Value};

const BAR_WIDTH: f64 = 30.0;

pub(super) fn write(answer: &Answer) -> String {
    let Findings { axis, worst_groups, by_sender, .. } = &answer.findings;
    let senders = by_sender.as_ref().map_or(Vec::new(), |own| {
        let paths: Vec<String> = own.paths.iter().map(ToString::to_string).collect();
        worst(&own.worst, *axis, format!("worst of {} senders, by {}", count(own.senders), paths.join(", ")))
    });
    let groups = worst(worst_groups, *axis, "worst groups".to_owned());
    let parts = [summary(answer), curve(answer), groups, senders, cautions(answer), configuration(answer)];
    let paragraph =
        |lines: &Vec<String>| lines.iter().map(|line| printable(line.trim_end()) + "\n").collect::<String>();
    parts.iter().filter(|lines| !lines.is_empty()).map(paragraph).collect::<Vec<_>>().join("\n")
}

fn summary(Answer { findings, report, key_label, is_guessed_epoch, .. }: &Answer) -> Vec<String> {
    let (disorder, axis) = (findings.disorder, findings.axis);
    let groups = if findings.groups > 1 { format!(" in {} groups", count(findings.groups)) } else { String::new() };
    let mut lines = vec![format!("Events:        {}{groups}, by {key_label}", count(disorder.events))];
    if *is_guessed_epoch {
        lines.push(format!("               (taken for an epoch time; if it is not, use -k {key_label}:number)"));
    }
    if report.errors > 0 {
        lines.push(format!("Unreadable:    {}, left out", count(report.errors)));
    }
    let share = percent(findings.share(disorder.out_of_order));
    lines.push(format!("Out of order:  {} ({share})", count(disorder.out_of_order)));
    let furthest = findings.furthest_behind.iter();
    lines.extend(furthest.map(|place| format!("Most behind:   {} ({place})", distance(axis, disorder.greatest))));
    lines
}

fn curve(Answer { findings, late_target, .. }: &Answer) -> Vec<String> {
    let enough = findings.enough_for(*late_target);
    let is_enough = |outcome: &Outcome| enough.is_some_and(|enough| std::ptr::eq(enough, outcome));
    let mut shown: Vec<&Outcome> = Vec::new();
    for outcome in &findings.outcomes {
        let is_news =
            outcome.rung.is_round && shown.last().is_none_or(|last| outcome.late as f64 <= 0.9 * last.late as f64);
        shown.extend((is_news || outcome.late == 0 || is_enough(outcome)).then_some(outcome));
    }
    let most = shown.first().map_or(0.0, |first| (first.late as f64).ln_1p());
    let header = ["range", "held", "bytes", "late", "share"].map(str::to_owned);
    let rows = shown.iter().map(|outcome| {
        let more = if outcome.holds_more { ">" } else { "" };
        let bar = "█".repeat(((outcome.late as f64).ln_1p() / most * BAR_WIDTH).ceil() as usize);
        let mark = if is_enough(outcome) { format!("◀ within {}", percent(*late_target)) } else { String::new() };
        let cells = [
            outcome.rung.label.clone(),
            format!("{more}{}", mean(outcome.held)),
            format!("{more}{}", size(outcome.held * findings.mean_event_bytes)),
            count(outcome.late),
            percent(findings.share(outcome.late)),
        ];
        (cells, format!("{bar} {mark}").trim_start().to_owned())
    });
    table([(header, "late, on a log scale".to_owned())].into_iter().chain(rows).collect())
}

fn worst(groups: &[GroupDisorder], axis: Axis, title: String) -> Vec<String> {
    if groups.is_empty() {
        return Vec::new();
    }
    let header = ["events", "out of order", "most behind"].map(str::to_owned);
    let rows = groups.iter().map(|group| {
        let disorder = group.disorder;
        ([count(disorder.events), count(disorder.out_of_order), distance(axis, disorder.greatest)], group.name.clone())
    });
    table([(header, title)].into_iter().chain(rows).collect())
}

/// Columns of figures, each row ending in free text.
fn table<const N: usize>(rows: Vec<([String; N], String)>) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|(cells, _)| cells[at].len()).max().unwrap_or(0));
    let line = |(cells, rest): &([String; N], String)| {
        cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect::<String>() + rest
    };
    rows.iter().map(line).collect()
}

fn cautions(Answer { findings, late_target, .. }: &Answer) -> Vec<String> {
    let Findings { disorder, doubtful, groups_forgotten, .. } = *findings;
    let notes = [
        findings.leap.as_ref().map(|(place, leap)| {
            let leap = distance(findings.axis, leap.as_f64());
            format!("One key leapt {leap} ahead ({place}). If that is a bad clock, max_jump mends it, and a far smaller range will do.")
        }),
        (findings.share(disorder.out_of_order) > 0.9 && findings.leap.is_none())
            .then(|| "Nearly every event is out of order. If the keys fall, add :desc to -k; if they have no order, use sort.".to_owned()),
        ((disorder.events as f64) < 1.0 / late_target)
            .then(|| format!("This is too small a sample to show a share of {}; leave a margin.", percent(*late_target))),
        (doubtful > 0).then(|| {
            format!("{} events came after the keys around them were forgotten, so late may be too high by as many; raise --memory-limit.", count(doubtful))
        }),
        (groups_forgotten > 0).then(|| {
            format!("{} groups were forgotten, so every figure may be too low; raise --memory-limit.", count(groups_forgotten))
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn configuration(Answer { findings, late_target, source, options, .. }: &Answer) -> Vec<String> {
    let by_sender = findings.shorter_by_sender(*late_target);
    let Some(enough) = by_sender.map(|(_, shorter)| shorter).or(findings.enough_for(*late_target)) else {
        return vec![format!("No range leaves as few as {} late; use sort, or max_jump.", percent(*late_target))];
    };
    let mut lines = assignments(source);
    if !lines.is_empty() {
        lines.insert(0, "[source]".to_owned());
    }
    lines.extend(["[[transforms]]".to_owned(), "type = \"reorder\"".to_owned()]);
    let is_clock_bound = findings.axis.is_time && !findings.axis.descending;
    let shared = ["sort_paths", "order", "when", "group_by", "watermark_by"]
        .into_iter()
        .chain(is_clock_bound.then_some("max_future"));
    lines.extend(shared.filter_map(|name| Some(format!("{name} = {}", plainly(options.member(name)?)))));
    lines.extend(by_sender.map(|(paths, _)| {
        let paths =
            Node::flag(Value::List(paths.iter().map(|path| Node::flag(Value::Text(path.to_string()))).collect()));
        format!("watermark_by = {paths}  # waits for the slowest sender, so a shorter range is enough")
    }));
    let (quote, label) = (if findings.axis.is_time { "\"" } else { "" }, &enough.rung.label);
    lines.push(format!(
        "range = {quote}{label}{quote}  # {} of {} late",
        count(enough.late),
        count(findings.disorder.events)
    ));
    lines
}

fn assignments(table: &Node) -> Vec<String> {
    let Value::Table(members) = &table.value else { return Vec::new() };
    members.iter().map(|(name, node)| format!("{name} = {}", plainly(node))).collect()
}

/// As a person would write it: a key that is only a path needs no table.
fn plainly(node: &Node) -> String {
    match &node.value {
        Value::List(items) => format!("[{}]", items.iter().map(plainly).collect::<Vec<_>>().join(", ")),
        Value::Table(members) => match &members[..] {
            [(name, path)] if name == "path" => path.to_string(),
            _ => {
                let mut members = assignments(node);
                members.sort_by_key(|member| !member.starts_with("path"));
                format!("{{ {} }}", members.join(", "))
            }
        },
        _ => node.to_string(),
    }
}
