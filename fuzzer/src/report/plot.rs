//! Draws line plots as SVG that needs no script or style sheet.

use html_escape::encode_quoted_attribute;

// The size of the image and the edges of the plotting area, in pixels from the top left corner.
const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 260.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 22.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = HEIGHT - 42.0;

// The positions of the text, in pixels.
const TITLE_BASELINE: f64 = 16.0;
const X_LABEL_BASELINE: f64 = HEIGHT - 6.0;
const X_TICK_BASELINE: f64 = BOTTOM + 16.0;
const Y_TICK_END: f64 = LEFT - 6.0;
/// The distance from a horizontal grid line down to the baseline of its label, which centres the label.
const Y_TICK_DROP: f64 = 4.0;
/// The distance from the end of the reference line down to the baseline of its label.
const REFERENCE_LABEL_DROP: f64 = 18.0;

/// The most intervals between the ticks of a logarithmic axis.
const MAX_LOG_INTERVALS: f64 = 7.0;
/// The most intervals between the ticks of a linear axis.
const MAX_LINEAR_INTERVALS: f64 = 5.0;

/// The way in which an axis maps values to distances.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// A linear scale that starts at zero.
    Linear,
    /// A logarithmic scale with ticks at powers of ten. Values below 1 are drawn as 1.
    Log,
}

/// A data point.
#[derive(Clone, Copy)]
pub struct Point {
    /// The value on the horizontal axis.
    pub x: f64,
    /// The value on the vertical axis.
    pub y: f64,
}

/// A straight, dashed line to compare the data with.
pub struct Reference<'a> {
    /// The text that is written below the line's end.
    pub label: &'a str,
    /// The left end of the line.
    pub start: Point,
    /// The right end of the line.
    pub end: Point,
}

/// A line plot of one series.
pub struct Plot<'a> {
    /// The heading, which also says what the vertical axis measures.
    pub title: &'a str,
    /// The caption of the horizontal axis.
    pub x_label: &'a str,
    /// The scale of the horizontal axis.
    pub x_scale: Scale,
    /// The scale of the vertical axis.
    pub y_scale: Scale,
    /// The data, in the order in which the line joins it.
    pub points: Vec<Point>,
    /// A line to compare with. If there is one, each data point is also drawn as a dot.
    pub reference: Option<Reference<'a>>,
}

struct Axis {
    scale: Scale,
    /// The ticks, evenly spaced from one end of the axis to the other. On a logarithmic scale they are
    /// exponents of ten.
    ticks: Vec<f64>,
    first_pixel: f64,
    last_pixel: f64,
}

impl Axis {
    /// Returns an axis with round ticks that covers all the `values`.
    fn new(scale: Scale, values: impl Iterator<Item = f64>, first_pixel: f64, last_pixel: f64) -> Axis {
        let mut low = f64::MAX;
        let mut high = 0.0;
        for value in values {
            low = value.min(low);
            high = value.max(high);
        }
        let ticks = match scale {
            Scale::Log => {
                let first = low.min(high).max(1.0).log10().floor();
                let last = high.max(1.0).log10();
                ticks(first, last, ((last - first) / MAX_LOG_INTERVALS).ceil().max(1.0))
            }
            Scale::Linear => ticks(0.0, high, round_step(high.max(1.0) / MAX_LINEAR_INTERVALS)),
        };
        Axis { scale, ticks, first_pixel, last_pixel }
    }

    fn pixel(&self, value: f64) -> f64 {
        let value = if self.scale == Scale::Log { value.max(1.0).log10() } else { value };
        let first = self.ticks[0];
        let last = self.ticks[self.ticks.len() - 1];
        self.first_pixel + (value - first) / (last - first) * (self.last_pixel - self.first_pixel)
    }

    /// Returns the pixel and the label of each tick.
    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let values =
            self.ticks.iter().map(|&tick| if self.scale == Scale::Log { 10f64.powf(tick) } else { tick });
        values.map(|value| (self.pixel(value), crate::text::abbreviated(value, "")))
    }
}

/// Returns at least two ticks, `step` apart, that start at `first` and reach `last`.
fn ticks(first: f64, last: f64, step: f64) -> Vec<f64> {
    let intervals = ((last - first) / step).ceil().max(1.0) as usize;
    (0..=intervals).map(|index| first + index as f64 * step).collect()
}

/// Rounds a step up to 1, 2 or 5 times a power of ten.
fn round_step(step: f64) -> f64 {
    let power = 10f64.powf(step.log10().floor());
    [power, 2.0 * power, 5.0 * power].into_iter().find(|&round| round >= step).unwrap_or(10.0 * power)
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, encode_quoted_attribute(text))
}

impl Plot<'_> {
    /// Renders the plot as an `<svg>` element.
    pub fn svg(&self) -> String {
        let reference_ends =
            || self.reference.iter().flat_map(|reference| [&reference.start, &reference.end]);
        let all_points = || self.points.iter().chain(reference_ends());
        let x = Axis::new(self.x_scale, all_points().map(|point| point.x), LEFT, RIGHT);
        let y = Axis::new(self.y_scale, all_points().map(|point| point.y), BOTTOM, TOP);
        let line = |points: &[Point], style: &str| {
            let pixels: Vec<_> = points
                .iter()
                .map(|point| format!("{:.1},{:.1}", x.pixel(point.x), y.pixel(point.y)))
                .collect();
            format!(r#"<polyline points="{}" fill="none" {style}/>"#, pixels.join(" "))
        };
        let mut elements = vec![
            text(LEFT, TITLE_BASELINE, "start", self.title),
            text(LEFT.midpoint(RIGHT), X_LABEL_BASELINE, "middle", self.x_label),
        ];
        for (at, label) in x.labels() {
            let grid_line = format!(r##"<path d="M{at:.1} {TOP}V{BOTTOM}" stroke="#e3e3e3"/>"##);
            elements.push(grid_line + &text(at, X_TICK_BASELINE, "middle", &label));
        }
        for (at, label) in y.labels() {
            let grid_line = format!(r##"<path d="M{LEFT} {at:.1}H{RIGHT}" stroke="#e3e3e3"/>"##);
            elements.push(grid_line + &text(Y_TICK_END, at + Y_TICK_DROP, "end", &label));
        }
        if let Some(Reference { label, start, end }) = self.reference {
            elements.push(line(&[start, end], r##"stroke="#777" stroke-dasharray="5 4""##));
            elements.push(text(x.pixel(end.x), y.pixel(end.y) + REFERENCE_LABEL_DROP, "middle", label));
            for point in &self.points {
                elements.push(format!(
                    r##"<circle cx="{:.1}" cy="{:.1}" r="3" fill="#c2410c"/>"##,
                    x.pixel(point.x),
                    y.pixel(point.y)
                ));
            }
        }
        elements.push(line(&self.points, r##"stroke="#c2410c" stroke-width="2""##));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{}" font-family="sans-serif" font-size="12" fill="#333"><rect width="100%" height="100%" fill="#fff"/>{}</svg>"##,
            encode_quoted_attribute(self.title),
            elements.join("\n")
        )
    }
}
