//! Line plots as SVG that needs no script or style sheet.

use html_escape::encode_quoted_attribute;

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 260.0;
/// The margins: left, right, top and bottom.
const MARGINS: [f64; 4] = [52.0, 22.0, 28.0, 42.0];

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    Log,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub scales: [Scale; 2],
    pub points: Vec<[f64; 2]>,
    /// A dashed line to compare with, and its name.
    pub reference: Option<(&'a str, [[f64; 2]; 2])>,
}

struct Axis {
    scale: Scale,
    /// Evenly spaced from one end to the other, as logarithms on a log scale.
    ticks: Vec<f64>,
    pixels: [f64; 2],
}

impl Axis {
    fn new(scale: Scale, values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Axis {
        let (low, high) =
            values.fold((f64::MAX, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        let (first, last, step) = if scale == Scale::Log {
            let (first, last) = (low.min(high).max(1.0).log10().floor(), high.max(1.0).log10());
            (first, last, ((last - first) / 7.0).ceil().max(1.0))
        } else {
            let rough = high.max(1.0) / 5.0;
            let power = 10f64.powf(rough.log10().floor());
            (
                0.0,
                high,
                [1.0, 2.0, 5.0]
                    .map(|digit| digit * power)
                    .into_iter()
                    .find(|&step| step >= rough)
                    .unwrap_or(10.0 * power),
            )
        };
        let steps = ((last - first) / step).ceil().max(1.0) as usize;
        Axis { scale, ticks: (0..=steps).map(|index| first + index as f64 * step).collect(), pixels }
    }

    fn pixel(&self, value: f64) -> f64 {
        let value = if self.scale == Scale::Log { value.max(1.0).log10() } else { value };
        let (first, last) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        self.pixels[0] + (value - first) / (last - first) * (self.pixels[1] - self.pixels[0])
    }

    /// Each tick's pixel and label.
    fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let values =
            self.ticks.iter().map(|&tick| if self.scale == Scale::Log { 10f64.powf(tick) } else { tick });
        values.map(|value| (self.pixel(value), crate::text::abbreviated(value, "")))
    }
}

impl Plot<'_> {
    pub fn svg(&self) -> String {
        let [left, right, top, bottom] = [MARGINS[0], WIDTH - MARGINS[1], MARGINS[2], HEIGHT - MARGINS[3]];
        let all = || self.points.iter().chain(self.reference.iter().flat_map(|(_, ends)| ends));
        let x = Axis::new(self.scales[0], all().map(|point| point[0]), [left, right]);
        let y = Axis::new(self.scales[1], all().map(|point| point[1]), [bottom, top]);
        let text = |x: f64, y: f64, anchor: &str, text: &str| {
            format!(
                r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
                encode_quoted_attribute(text)
            )
        };
        let line = |points: &[[f64; 2]], style: &str| {
            let pixels: Vec<_> = points
                .iter()
                .map(|point| format!("{:.1},{:.1}", x.pixel(point[0]), y.pixel(point[1])))
                .collect();
            format!(r#"<polyline points="{}" fill="none" {style}/>"#, pixels.join(" "))
        };
        let mut parts = vec![
            text(left, 16.0, "start", self.title),
            text(left.midpoint(right), HEIGHT - 6.0, "middle", self.x_label),
        ];
        for (at, label) in x.labels() {
            parts.push(
                format!(r##"<path d="M{at:.1} {top}V{bottom}" stroke="#e3e3e3"/>"##)
                    + &text(at, bottom + 16.0, "middle", &label),
            );
        }
        for (at, label) in y.labels() {
            parts.push(
                format!(r##"<path d="M{left} {at:.1}H{right}" stroke="#e3e3e3"/>"##)
                    + &text(left - 6.0, at + 4.0, "end", &label),
            );
        }
        if let Some((name, ends)) = &self.reference {
            parts.push(line(ends, r##"stroke="#777" stroke-dasharray="5 4""##));
            parts.push(text(x.pixel(ends[1][0]), y.pixel(ends[1][1]) + 18.0, "middle", name));
            let dot = |point: &[f64; 2]| {
                format!(
                    r##"<circle cx="{:.1}" cy="{:.1}" r="3" fill="#c2410c"/>"##,
                    x.pixel(point[0]),
                    y.pixel(point[1])
                )
            };
            parts.extend(self.points.iter().map(dot));
        }
        parts.push(line(&self.points, r##"stroke="#c2410c" stroke-width="2""##));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{}" font-family="sans-serif" font-size="12" fill="#333"><rect width="100%" height="100%" fill="#fff"/>{}</svg>"##,
            encode_quoted_attribute(self.title),
            parts.join("\n")
        )
    }
}
