//! Draws a bar or line chart, with its axes and legend, on an in-memory canvas.

use teamhand_text::one_line;

use super::{
    Chart, ChartKind, HEIGHT, MARGIN, PALETTE, WIDTH,
    canvas::{Align, Canvas, GRID, INK, MUTED, Point},
    number, value_text,
};

const TEXT: f32 = 20.0;
const SMALL_TEXT: f32 = 17.0;
const MAX_LABEL_WIDTH: f32 = 220.0;

/// The plot's edges, and the values at its bottom and top.
struct Frame {
    left: f32,
    top: f32,
    bottom: f32,
    /// The width that each label gets.
    slot: f32,
    range: (f64, f64),
}

impl Frame {
    fn at(&self, label: usize, value: f64) -> Point {
        let share = (value - self.range.0) / (self.range.1 - self.range.0);
        let x = self.left + self.slot * (label as f32 + 0.5);
        (x, self.bottom - (self.bottom - self.top) * share as f32)
    }
}

pub fn draw(chart: &Chart, canvas: &mut Canvas, top: f32) {
    let top = legend(chart, canvas, top) + 22.0;
    let ticks = ticks(chart);
    let widest = |width: f32, text: &String| width.max(canvas.width(text, TEXT));
    let mut left = MARGIN + ticks.iter().map(|(_, text)| text).fold(0.0, widest) + 14.0;
    let label_width = chart.labels.iter().fold(0.0, widest).min(MAX_LABEL_WIDTH);
    let (count, is_bar) = (chart.labels.len() as f32, chart.kind == ChartKind::Bar);
    // Every bar needs its label, slanted if need be. A line can do with fewer.
    let slanted = is_bar && label_width + 12.0 > (WIDTH - MARGIN - left) / count;
    if slanted {
        left = left.max(canvas.width(&chart.labels[0], TEXT).min(MAX_LABEL_WIDTH) * 0.77);
    }
    let bottom = HEIGHT - MARGIN - if slanted { label_width * 0.65 + 14.0 } else { 28.0 };
    let range = (ticks[0].0, ticks[ticks.len() - 1].0);
    let frame = Frame { left, top, bottom, slot: (WIDTH - MARGIN - left) / count, range };

    for (value, text) in &ticks {
        let y = frame.at(0, *value).1.round();
        let colour = if *value == 0.0 { MUTED } else { GRID };
        canvas.rectangle((left, y), (WIDTH - MARGIN, y + 1.0), colour);
        canvas.write(text, (left - 12.0, y), TEXT, Align::Right, MUTED);
    }
    let (every, size, room, align) = if slanted {
        (1.0, TEXT.min(frame.slot * 0.75), MAX_LABEL_WIDTH, Align::Slanted)
    } else {
        let every = ((label_width + 12.0) / frame.slot).ceil().max(1.0);
        (every, TEXT, frame.slot * every - 8.0, Align::Centre)
    };
    for (nth, label) in chart.labels.iter().enumerate().step_by(every as usize) {
        let label = canvas.fitted(label, size, room);
        let half = if slanted { 0.0 } else { canvas.width(&label, size) / 2.0 };
        let x = frame.at(nth, 0.0).0.max(half + 4.0).min(WIDTH - half - 4.0);
        canvas.write(&label, (x, bottom + 22.0), size, align, INK);
    }
    if is_bar { bars(chart, canvas, &frame) } else { lines(chart, canvas, &frame) }
}

/// Writes the unit and the series' names, and returns where they end.
fn legend(chart: &Chart, canvas: &mut Canvas, top: f32) -> f32 {
    let (mut x, mut y) = (MARGIN, top);
    let unit = [(&chart.unit, None)].into_iter();
    let names = chart.series.iter().map(|series| &series.name).zip(PALETTE.map(Some));
    for (name, colour) in unit.chain(names).filter(|(name, _)| !name.is_empty()) {
        let name = canvas.fitted(&one_line(name, 80), TEXT, 400.0);
        let width = canvas.width(&name, TEXT) + if colour.is_some() { 26.0 } else { 0.0 };
        if x + width > WIDTH - MARGIN {
            (x, y) = (MARGIN, y + 30.0);
        }
        if let Some(colour) = colour {
            canvas.rectangle((x, y - 8.0), (x + 16.0, y + 8.0), colour);
        }
        canvas.write(&name, (x + width, y), TEXT, Align::Right, MUTED);
        x += width + 30.0;
    }
    if x == MARGIN { top } else { y + 24.0 }
}

/// At least two round values that span the data. Bars start at zero, or their lengths would lie.
fn ticks(chart: &Chart) -> Vec<(f64, String)> {
    let mut low = chart.values().fold(f64::MAX, f64::min);
    let mut high = chart.values().fold(f64::MIN, f64::max);
    let is_flat = high - low <= high.abs().max(low.abs()) * 1e-9;
    if chart.kind == ChartKind::Bar || is_flat || (low > 0.0 && low < high / 3.0) {
        (low, high) = (low.min(0.0), high.max(0.0));
    }
    // Leaves space for the values printed at the ends of the bars.
    let room = if chart.kind == ChartKind::Bar { (high - low) * 0.06 } else { 0.0 };
    (low, high) =
        (if low < 0.0 { low - room } else { low }, if high > 0.0 { high + room } else { high });
    let rough = if high - low < 1e-12 { 0.2 } else { (high - low) / 6.0 };
    let power = 10f64.powf(rough.log10().floor());
    let step =
        power * [1.0, 2.0, 5.0].into_iter().find(|times| power * times >= rough).unwrap_or(10.0);
    let (first, decimals) = ((low / step).floor() as i64, (-step.log10()).ceil().max(0.0) as usize);
    let last = ((high / step).ceil() as i64).max(first + 1);
    let values = (first..=last).map(|nth| nth as f64 * step);
    values.map(|value| (value, number(value, decimals))).collect()
}

fn bars(chart: &Chart, canvas: &mut Canvas, frame: &Frame) {
    let count = chart.series.len() as f32;
    let width = (frame.slot * 0.76 / count).min(120.0);
    let room = if chart.series.len() == 1 { frame.slot } else { width };
    let figures_fit =
        chart.values().all(|value| canvas.width(&value_text(value), SMALL_TEXT) + 2.0 <= room);
    for (nth, (series, colour)) in chart.series.iter().zip(PALETTE).enumerate() {
        for (label, value) in series.values.iter().enumerate() {
            let Some(value) = *value else { continue };
            let ((centre, end), (_, zero)) = (frame.at(label, value), frame.at(label, 0.0));
            let left = centre + width * (nth as f32 - count / 2.0);
            canvas.rectangle((left + 0.5, end), (left + width - 0.5, zero), colour);
            if figures_fit {
                let at = (left + width / 2.0, if value < 0.0 { end + 15.0 } else { end - 15.0 });
                canvas.write(&value_text(value), at, SMALL_TEXT, Align::Centre, INK);
            }
        }
    }
}

fn lines(chart: &Chart, canvas: &mut Canvas, frame: &Frame) {
    for (series, colour) in chart.series.iter().zip(PALETTE) {
        let values = series.values.iter().enumerate();
        let points: Vec<_> = values.map(|(nth, value)| Some(frame.at(nth, (*value)?))).collect();
        for stretch in points.split(Option::is_none) {
            let stretch: Vec<_> = stretch.iter().flatten().copied().collect();
            canvas.line(&stretch, 3.0, colour);
            if points.len() <= 40 || stretch.len() == 1 {
                stretch.iter().for_each(|point| canvas.dot(*point, 5.0, colour));
            }
        }
    }
}
