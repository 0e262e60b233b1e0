//! The answer, for programs.

use serde_json::{Value, json};

use super::Answer;
use crate::event::is_control;
use crate::operator::inspect::{Findings, GroupDisorder, Outcome};
use crate::time::SECOND;

pub(super) fn write(Answer { findings, report, late_target, .. }: &Answer) -> String {
    let outcome = |outcome: &Outcome| {
        let mut figures = json!({
            "range": range(findings, outcome),
            "late": outcome.late,
            "held": (outcome.held * 10.0).round() / 10.0,
            "holds_more": outcome.holds_more,
        });
        if findings.axis.is_time {
            figures["seconds"] = distance(findings, outcome.rung.range.as_f64());
        }
        figures
    };
    let worst = |kind: &str, groups: &[GroupDisorder]| -> Vec<Value> {
        let figures = |group: &GroupDisorder| {
            json!({
                kind: group.name,
                "events": group.disorder.events,
                "out_of_order": group.disorder.out_of_order,
                "max_disorder": distance(findings, group.disorder.greatest),
            })
        };
        groups.iter().map(figures).collect()
    };
    let by_sender = findings.by_sender.as_ref().map(|own| {
        json!({
            "paths": own.paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "senders": own.senders,
            "worst_senders": worst("sender", &own.worst),
            "suggested_range": findings.shorter_by_sender(*late_target).map(|(_, outcome)| range(findings, outcome)),
        })
    });
    let answer = json!({
        "type": if findings.axis.is_time { "timestamp" } else { "number" },
        "events": findings.disorder.events,
        "errors": report.errors,
        "out_of_order": findings.disorder.out_of_order,
        "max_disorder": distance(findings, findings.disorder.greatest),
        "ranges": findings.outcomes.iter().map(outcome).collect::<Vec<_>>(),
        "suggested_range": findings.enough_for(*late_target).map(|outcome| range(findings, outcome)),
        "exact": findings.is_exact(),
        "groups": findings.groups,
        "worst_groups": worst("group", &findings.worst_groups),
        "by_sender": by_sender,
    });
    let escaped = |c: char| if is_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    answer.to_string().chars().map(escaped).collect::<String>() + "\n"
}

/// As the option takes it: text for a duration, else a number.
fn range(findings: &Findings, outcome: &Outcome) -> Value {
    if findings.axis.is_time { json!(outcome.rung.label) } else { distance(findings, outcome.rung.range.as_f64()) }
}

fn distance(findings: &Findings, distance: f64) -> Value {
    match if findings.axis.is_time { distance / SECOND as f64 } else { distance.min(f64::MAX) } {
        whole if whole.fract() == 0.0 && whole < u64::MAX as f64 => json!(whole as u64),
        other => json!(other),
    }
}
