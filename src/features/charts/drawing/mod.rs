//! Validates a bar, line or pie chart and renders it as a PNG in memory, with a built-in font.

mod axes;
mod canvas;
mod pie;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use teamhand_text::one_line;

use self::canvas::{Align, Canvas, INK, Rgb};

const WIDTH: f32 = 1_200.0;
const HEIGHT: f32 = 720.0;
const MARGIN: f32 = 44.0;
/// Okabe and Ito's colours, which people with colour blindness tell apart, and four more.
const PALETTE: [Rgb; 12] = [
    0x0072b2, 0xe69f00, 0x009e73, 0xd55e00, 0xcc79a7, 0x56b4e9, 0x787878, 0xc8be28, 0x5a3c96,
    0x8c564b, 0x143c5a, 0xa0d2aa,
];

#[derive(Deserialize, JsonSchema)]
pub struct Chart {
    #[serde(rename = "type")]
    kind: ChartKind,
    #[serde(default)]
    title: String,
    #[serde(deserialize_with = "texts")]
    #[schemars(extend("items" = {"anyOf": [{"type": "string"}, {"type": "number"}]}), with = "Vec<String>")]
    labels: Vec<String>,
    series: Vec<Series>,
    /// What the values count
    #[serde(default)]
    unit: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ChartKind {
    Bar,
    Line,
    Pie,
}

#[derive(Deserialize, JsonSchema)]
struct Series {
    #[serde(default)]
    name: String,
    // None leaves a gap. A doc comment here would reach the model.
    #[schemars(extend("items" = {"anyOf": [{"type": "number"}, {"type": "null"}]}))]
    values: Vec<Option<f64>>,
}

/// Reads labels as text, accepting numbers such as years too.
fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let text =
        |label: Value| label.as_str().map_or_else(|| label.to_string(), |text| one_line(text, 80));
    Ok(Vec::<Value>::deserialize(input)?.into_iter().map(text).collect())
}

impl Chart {
    /// Renders the PNG. Fails with a message for the model if it would mislead or be unreadable.
    pub fn draw(&self) -> Result<Vec<u8>, String> {
        self.check()?;
        let mut canvas = Canvas::new(WIDTH, HEIGHT).ok_or("The chart could not be drawn.")?;
        let names = self.series.iter().map(|series| &series.name);
        let texts = self.labels.iter().chain(names).chain([&self.title, &self.unit]);
        if let Some(c) = texts.flat_map(|text| text.chars()).find(|c| !canvas.can_write(*c)) {
            return Err(format!(
                "The chart's font has no {c:?}. It has Latin, Greek, Cyrillic, Chinese and Japanese; reword the text."
            ));
        }
        let mut top = MARGIN;
        if !self.title.trim().is_empty() {
            let title = canvas.fitted(&one_line(&self.title, 200), 32.0, WIDTH - 2.0 * MARGIN);
            canvas.write(&title, (MARGIN, top + 12.0), 32.0, Align::Left, INK);
            top += 58.0;
        }
        match self.kind {
            ChartKind::Bar | ChartKind::Line => axes::draw(self, &mut canvas, top),
            ChartKind::Pie => pie::draw(self, &mut canvas, top),
        }
        canvas.png().map_err(|error| error.to_string())
    }

    fn check(&self) -> Result<(), String> {
        let labels = self.labels.len();
        let (max_labels, max_series) = match self.kind {
            ChartKind::Bar => (60 / self.series.len().clamp(1, 4), 8),
            ChartKind::Line => (1_000, 8),
            ChartKind::Pie => (PALETTE.len(), 1),
        };
        if !(1..=max_labels).contains(&labels) || !(1..=max_series).contains(&self.series.len()) {
            return Err(format!(
                "This chart takes 1 to {max_labels} labels and 1 to {max_series} series. Group the smallest, or use another type."
            ));
        }
        if let Some(Series { name, values }) =
            self.series.iter().find(|it| it.values.len() != labels)
        {
            return Err(format!(
                "The series {name:?} has {} values for {labels} labels. Use null for a gap.",
                values.len()
            ));
        }
        if self.values().next().is_none() || self.values().any(|value| value.abs() > 1e18) {
            return Err("A chart needs at least one value, and none beyond 1e18.".into());
        }
        let are_shares =
            self.values().all(|value| value >= 0.0) && self.values().sum::<f64>() > 0.0;
        if self.kind == ChartKind::Pie && !are_shares {
            let why = "A pie needs values that are not negative and not all zero. Use a bar chart.";
            return Err(why.into());
        }
        Ok(())
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.series.iter().flat_map(|series| series.values.iter().flatten().copied())
    }
}

/// Formats a number with commas between thousands.
fn number(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let sign = if value < 0.0 && digits.contains(|c| ('1'..='9').contains(&c)) { "-" } else { "" };
    format!("{sign}{}{fraction}", groups.join(","))
}

/// Formats a value to at least four significant figures, without trailing zeros.
fn value_text(value: f64) -> String {
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 10.0) as usize;
    let text = number(value, decimals);
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}
