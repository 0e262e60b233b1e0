//! The answer, as an SVG chart: what each range leaves late, above what it holds.

use super::Answer;
use super::words::{count, distance, mean, percent};
use crate::event::printable;
use crate::operator::inspect::Outcome;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 480.0;
const LEFT: f64 = 78.0;
const RIGHT: f64 = WIDTH - 36.0;
/// The bottom and top of each panel. Below the upper one is a row for "none", which a log scale has no place for.
const LATE_PANEL: (f64, f64) = (252.0, 104.0);
const NONE_ROW: f64 = 276.0;
const HELD_PANEL: (f64, f64) = (424.0, 326.0);
const LATE_COLOUR: &str = "#c2410c";
const HELD_COLOUR: &str = "#1d4ed8";
const INK: &str = "#1f2937";
const FAINT_INK: &str = "#6b7280";

/// A log scale.
#[derive(Clone, Copy)]
struct Scale {
    powers: (f64, f64),
    pixels: (f64, f64),
}

impl Scale {
    /// From one power of ten to another, around the values that are above zero.
    fn around(values: impl Iterator<Item = f64> + Clone, pixels: (f64, f64)) -> Scale {
        let powers = values.filter(|value| *value > 0.0).map(f64::log10);
        let low = powers.clone().reduce(f64::min).unwrap_or(0.0).floor();
        Scale { powers: (low, powers.fold(low + 1.0, f64::max).ceil()), pixels }
    }

    fn at(self, value: f64) -> f64 {
        let part = (value.log10() - self.powers.0) / (self.powers.1 - self.powers.0);
        self.pixels.0 + (self.pixels.1 - self.pixels.0) * if part.is_finite() { part } else { 0.5 }
    }

    fn ticks(self) -> impl Iterator<Item = f64> {
        let (low, high) = (self.powers.0 as i32, self.powers.1 as i32);
        (low..=high).step_by(1 + (high - low) as usize / 7).map(|power| 10f64.powi(power))
    }
}

#[derive(Default)]
struct Canvas(String);

impl Canvas {
    fn text(&mut self, (x, y): (f64, f64), style: &str, text: &str) {
        self.0 += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {style}>{}</text>\n", escape(text));
    }

    fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), style: &str) {
        self.0 += &format!("<path d=\"M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}\" {style}/>\n");
    }

    fn level(&mut self, y: f64, label: &str) {
        self.line((LEFT, y), (RIGHT, y), "stroke=\"#e5e7eb\"");
        self.text((LEFT - 8.0, y + 4.0), "text-anchor=\"end\"", label);
    }

    fn curve(&mut self, points: impl Iterator<Item = (f64, f64)> + Clone, colour: &str) {
        let path: Vec<String> = points.clone().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        self.0 += &format!(
            "<polyline points=\"{}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n",
            path.join(" ")
        );
        points.for_each(|(x, y)| {
            self.0 += &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"2.5\" fill=\"{colour}\"/>\n")
        });
    }
}

pub(super) fn draw(answer: &Answer) -> String {
    let (findings, mut canvas) = (&answer.findings, Canvas::default());
    let disorder = findings.disorder;
    let title = format!("What range does {} need?", crate::event::excerpt(answer.key_label.as_bytes()));
    canvas.text((24.0, 34.0), &format!("font-size=\"18\" font-weight=\"600\" fill=\"{INK}\""), &title);
    let summary = format!(
        "{} events, {} out of order ({}), by up to {}",
        count(disorder.events),
        count(disorder.out_of_order),
        percent(findings.share(disorder.out_of_order)),
        distance(findings.axis, disorder.greatest),
    );
    canvas.text((24.0, 55.0), "font-size=\"13\"", &summary);
    // The scale has no place for 0, and the ranges that do hardly better would only be a flat line.
    let is_flat = |outcome: &&Outcome| outcome.late as f64 > 0.9 * findings.outcomes[0].late as f64;
    let flat = findings.outcomes.iter().take_while(is_flat).count();
    match findings.outcomes.get(flat.max(2) - 1..) {
        Some(outcomes @ [_, ..]) => plot(answer, outcomes, &mut canvas),
        _ => canvas.text(
            (WIDTH / 2.0, HEIGHT / 2.0),
            "text-anchor=\"middle\" font-size=\"16\"",
            "No event is late, even at a range of 0.",
        ),
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {HEIGHT}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" role=\"img\" \
         font-family=\"system-ui, sans-serif\" font-size=\"12\" fill=\"{FAINT_INK}\">\n<title>{} {}</title>\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#ffffff\"/>\n{}</svg>\n",
        escape(&title),
        escape(&summary),
        canvas.0,
    )
}

/// `outcomes` is not empty, and leaves out the range 0.
fn plot(Answer { findings, late_target, .. }: &Answer, outcomes: &[Outcome], canvas: &mut Canvas) {
    let power = |outcome: &Outcome| outcome.rung.range.as_f64().log10();
    let across = Scale { powers: (power(&outcomes[0]), power(&outcomes[outcomes.len() - 1])), pixels: (LEFT, RIGHT) };
    let late = Scale::around(outcomes.iter().map(|outcome| findings.share(outcome.late)), LATE_PANEL);
    let held = Scale::around(outcomes.iter().map(|outcome| outcome.held.max(1.0)), HELD_PANEL);
    let x = |outcome: &Outcome| across.at(outcome.rung.range.as_f64());

    canvas.text((24.0, LATE_PANEL.1 - 14.0), &format!("font-weight=\"600\" fill=\"{LATE_COLOUR}\""), "Late events");
    late.ticks().for_each(|share| canvas.level(late.at(share), &percent(share)));
    canvas.level(NONE_ROW, "none");
    canvas.text(
        (24.0, HELD_PANEL.1 - 14.0),
        &format!("font-weight=\"600\" fill=\"{HELD_COLOUR}\""),
        "Events held, on average",
    );
    held.ticks().for_each(|events| canvas.level(held.at(events), &mean(events)));
    let mut last_label = f64::MIN;
    for outcome in outcomes.iter().filter(|outcome| outcome.rung.is_round || outcomes.len() < 6) {
        if x(outcome) - last_label > 8.0 + 7.0 * outcome.rung.label.len() as f64 {
            last_label = x(outcome);
            canvas.line((last_label, HELD_PANEL.0), (last_label, HELD_PANEL.0 + 5.0), "stroke=\"#9ca3af\"");
            canvas.text((last_label, HELD_PANEL.0 + 19.0), "text-anchor=\"middle\"", &outcome.rung.label);
        }
    }
    canvas.text(((LEFT + RIGHT) / 2.0, HEIGHT - 15.0), &format!("text-anchor=\"middle\" fill=\"{INK}\""), "range");

    let late_at = |outcome: &Outcome| if outcome.late == 0 { NONE_ROW } else { late.at(findings.share(outcome.late)) };
    canvas.curve(outcomes.iter().map(|outcome| (x(outcome), late_at(outcome))), LATE_COLOUR);
    let known = outcomes.iter().filter(|outcome| !outcome.holds_more);
    canvas.curve(known.map(|outcome| (x(outcome), held.at(outcome.held.max(1.0)))), HELD_COLOUR);

    if let Some(enough) = findings.enough_for(*late_target).filter(|enough| enough.rung.range.as_f64() > 0.0) {
        let x = x(enough);
        canvas.line((x, LATE_PANEL.1 - 26.0), (x, HELD_PANEL.0), &format!("stroke=\"{INK}\" stroke-dasharray=\"4 4\""));
        let (share, more) = (percent(findings.share(enough.late)), if enough.holds_more { "over " } else { "" });
        let note = format!("range = {}: {share} late, {more}{} held", enough.rung.label, mean(enough.held));
        let (x, anchor) = if x > WIDTH / 2.0 { (x - 8.0, "end") } else { (x.max(LEFT + 32.0) + 8.0, "start") };
        canvas.text(
            (x, LATE_PANEL.1 - 14.0),
            &format!("text-anchor=\"{anchor}\" font-weight=\"600\" fill=\"{INK}\""),
            &note,
        );
    }
}

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
