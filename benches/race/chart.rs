//! The race as a bar chart in SVG.

pub struct Pair {
    pub job: &'static str,
    pub ours: f64,
    /// The fastest peer, and its seconds.
    pub peer: (&'static str, f64),
}

const LEFT: f64 = 170.0;
const LONGEST_BAR: f64 = 420.0;
const ROW: usize = 50;

pub fn draw(pairs: &[Pair]) -> String {
    let scale = LONGEST_BAR / pairs.iter().map(|pair| pair.ours.max(pair.peer.1)).fold(0.0, f64::max);
    let height = 44 + ROW * pairs.len();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 730 {height}\" width=\"730\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"730\" height=\"{height}\" fill=\"white\"/>\n\
         <text x=\"12\" y=\"24\" font-weight=\"bold\">Seconds for each job, beside the fastest peer (less is better)</text>\n"
    );
    for (top, pair) in (42..).step_by(ROW).zip(pairs) {
        svg += &format!("<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text>\n", LEFT - 10.0, top + 22, pair.job);
        for (top, (who, seconds), colour) in
            [(top, ("streamsort", pair.ours), "#1f6feb"), (top + 19, pair.peer, "#b1b7c0")]
        {
            let (width, baseline) = (seconds * scale, top + 13);
            svg += &format!("<rect x=\"{LEFT}\" y=\"{top}\" width=\"{width:.0}\" height=\"17\" fill=\"{colour}\"/>\n");
            svg += &format!("<text x=\"{:.0}\" y=\"{baseline}\">{seconds:.2} {who}</text>\n", LEFT + width + 6.0);
        }
    }
    svg + "</svg>\n"
}
