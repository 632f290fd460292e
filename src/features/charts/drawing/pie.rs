//! Draws a pie chart on an in-memory canvas, with the figures in a key beside it.

use std::f32::consts::TAU;

use super::{
    Chart, HEIGHT, MARGIN, PALETTE, WIDTH,
    canvas::{Align, Canvas, INK, MUTED, WHITE},
    value_text,
};

const TEXT: f32 = 22.0;
const ROW: f32 = 44.0;

pub fn draw(chart: &Chart, canvas: &mut Canvas, top: f32) {
    let radius = ((HEIGHT - MARGIN - top) / 2.0).min(270.0);
    let centre = (MARGIN + radius + 10.0, (top + HEIGHT - MARGIN) / 2.0);
    let on_rim = |turn: f32| {
        (centre.0 + radius * (turn * TAU).sin(), centre.1 - radius * (turn * TAU).cos())
    };
    let total: f64 = chart.values().sum();
    let values = chart.series[0].values.iter().map(|value| value.unwrap_or_default());

    let (key, right) = (centre.0 + radius + 50.0, WIDTH - MARGIN);
    let (mut start, mut y) = (0.0, centre.1 - ROW * (chart.labels.len() as f32 - 1.0) / 2.0);
    let mut cuts = Vec::new();
    let unit = canvas.fitted(&chart.unit, 18.0, 300.0);
    canvas.write(&unit, (right - 90.0, y - 32.0), 18.0, Align::Right, MUTED);
    for ((label, value), colour) in chart.labels.iter().zip(values).zip(PALETTE) {
        let share = (value / total) as f32;
        let steps = (share * 360.0).ceil().max(1.0);
        let rim = (0..=steps as u16).map(|step| on_rim(start + share * f32::from(step) / steps));
        canvas.polygon(&[centre].into_iter().chain(rim).collect::<Vec<_>>(), colour);
        cuts.extend((share > 0.0 && share < 1.0).then(|| on_rim(start)));
        start += share;

        let figure = value_text(value);
        let room = right - 90.0 - canvas.width(&figure, TEXT) - 16.0 - (key + 30.0);
        canvas.rectangle((key, y - 9.0), (key + 18.0, y + 9.0), colour);
        canvas.write(&canvas.fitted(label, TEXT, room), (key + 30.0, y), TEXT, Align::Left, INK);
        canvas.write(&figure, (right - 90.0, y), TEXT, Align::Right, MUTED);
        canvas.write(&format!("{:.1}%", share * 100.0), (right, y), TEXT, Align::Right, INK);
        y += ROW;
    }
    cuts.into_iter().for_each(|rim| canvas.line(&[centre, rim], 2.0, WHITE));
}
