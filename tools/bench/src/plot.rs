//! The report as a picture: a line for each row, and on it each peer's ratio.

use svg::Document;
use svg::node::element::{Circle, Line, Rectangle, Text};

use crate::peers::FLOOR;
use crate::report::Report;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 170.0;
const TOP: f64 = 74.0;
const ROW: f64 = 17.0;
/// The axis is logarithmic. A ratio beyond it is drawn at its end.
const TICKS: [f64; 9] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];
/// Told apart with any kind of colour vision.
const COLOURS: [&str; 5] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"];

fn x_of(ratio: f64) -> f64 {
    let [least, .., most] = TICKS;
    let share = (ratio.clamp(least, most) / least).ln() / (most / least).ln();
    (LEFT + share * (WIDTH - LEFT - 30.0)).round()
}

fn text(words: &str, x: f64, y: f64, anchor: &str) -> Text {
    let text = Text::new(words).set("text-anchor", anchor);
    text.set("x", x).set("y", y + 4.0)
}

fn line([x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) -> Line {
    let line = Line::new().set("x1", x1).set("y1", y1);
    line.set("x2", x2).set("y2", y2).set("stroke", colour)
}

fn dot(x: f64, y: f64, (fill, stroke): (&str, &str)) -> Circle {
    let dot = Circle::new().set("cx", x).set("cy", y).set("r", 4);
    dot.set("fill", fill).set("stroke", stroke)
}

pub fn draw(report: &Report) -> Document {
    let solid = COLOURS.into_iter().cycle().map(|colour| (colour, colour));
    let peers = report.peers.iter().map(String::as_str).zip(solid);
    let series = Vec::from_iter(peers.chain([(FLOOR, ("none", "#444"))]));
    let rows = Vec::from_iter(report.rows.iter().filter(|row| !row.is_ours_alone));
    let bottom = TOP + ROW * rows.len() as f64;
    let paper = Rectangle::new().set("width", WIDTH).set("fill", "white");
    let title = "Their time over oxshmem's: right of 1, oxshmem is ahead";
    let mut picture = Document::new()
        .set("viewBox", (0, 0, WIDTH, bottom + 8.0))
        .set("width", WIDTH)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(paper.set("height", bottom + 8.0))
        .add(text(title, LEFT, 14.0, "start").set("font-weight", "bold"));
    for (index, &(name, style)) in series.iter().enumerate() {
        let x = LEFT + 4.0 + 110.0 * index as f64;
        picture = picture.add(dot(x, 36.0, style));
        picture = picture.add(text(name, x + 10.0, 36.0, "start"));
    }
    for tick in TICKS {
        let (x, colour) = (x_of(tick), if tick == 1.0 { "#444" } else { "#ddd" });
        picture = picture.add(line([x, TOP - 8.0], [x, bottom], colour));
        picture = picture.add(text(&format!("{tick}×"), x, TOP - 17.0, "middle"));
    }
    for (index, row) in rows.iter().enumerate() {
        let y = TOP + ROW * index as f64 + 4.0;
        picture = picture.add(line([LEFT, y], [WIDTH - 30.0, y], "#eee"));
        picture = picture.add(text(&row.name, LEFT - 12.0, y, "end"));
        for &(name, style) in &series {
            if let Some(ratio) = row.results[name].ratio {
                picture = picture.add(dot(x_of(ratio), y, style));
            }
        }
    }
    picture
}
