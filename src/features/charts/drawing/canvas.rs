//! Draws shapes and text on a white image in memory, and encodes it as PNG. Units are pixels.

use image::{ExtendedColorType::Rgba8, ImageEncoder, ImageResult, codecs::png::PngEncoder};
use tiny_skia::{Color, FillRule, LineJoin, Paint, PathBuilder, Pixmap, Rect, Stroke, Transform};
use ttf_parser::{Face, OutlineBuilder};

static FONT: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/config/fonts/chart.ttf"));

/// A colour as `0xRRGGBB`.
pub type Rgb = u32;
pub type Point = (f32, f32);

pub const INK: Rgb = 0x212529;
pub const MUTED: Rgb = 0x5f666e;
pub const GRID: Rgb = 0xe2e5e9;
pub const WHITE: Rgb = 0xffffff;

/// Which part of a text lies at its anchor point. Text is always centred vertically.
#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Centre,
    Right,
    /// Its end, with the text rising to it at 40 degrees.
    Slanted,
}

pub struct Canvas {
    pixmap: Pixmap,
    face: Face<'static>,
}

impl Canvas {
    pub fn new(width: f32, height: f32) -> Option<Self> {
        let mut pixmap = Pixmap::new(width as u32, height as u32)?;
        pixmap.fill(Color::WHITE);
        Some(Self { pixmap, face: Face::parse(FONT, 0).ok()? })
    }

    pub fn rectangle(&mut self, (left, top): Point, (right, bottom): Point, colour: Rgb) {
        if let Some(rect) = Rect::from_ltrb(left, top.min(bottom), right, top.max(bottom)) {
            self.pixmap.fill_rect(rect, &paint(colour), Transform::identity(), None);
        }
    }

    pub fn line(&mut self, points: &[Point], width: f32, colour: Rgb) {
        if let Some(path) = path_through(points).finish() {
            let stroke = Stroke { width, line_join: LineJoin::Round, ..Stroke::default() };
            self.pixmap.stroke_path(&path, &paint(colour), &stroke, Transform::identity(), None);
        }
    }

    pub fn polygon(&mut self, points: &[Point], colour: Rgb) {
        self.fill(path_through(points), colour, Transform::identity());
    }

    pub fn dot(&mut self, (x, y): Point, radius: f32, colour: Rgb) {
        let mut circle = PathBuilder::new();
        circle.push_circle(x, y, radius);
        self.fill(circle, colour, Transform::identity());
    }

    fn fill(&mut self, path: PathBuilder, colour: Rgb, transform: Transform) {
        if let Some(path) = path.finish() {
            self.pixmap.fill_path(&path, &paint(colour), FillRule::Winding, transform, None);
        }
    }

    pub fn can_write(&self, c: char) -> bool {
        c.is_whitespace() || self.face.glyph_index(c).is_some()
    }

    fn advance(&self, c: char, size: f32) -> f32 {
        let units = self.face.glyph_index(c).and_then(|glyph| self.face.glyph_hor_advance(glyph));
        f32::from(units.unwrap_or_default()) * size / f32::from(self.face.units_per_em())
    }

    pub fn width(&self, text: &str, size: f32) -> f32 {
        text.chars().map(|c| self.advance(c, size)).sum()
    }

    /// Returns the text, cut with an ellipsis if it is wider than `room` pixels.
    pub fn fitted(&self, text: &str, size: f32, room: f32) -> String {
        if self.width(text, size) <= room {
            return text.to_owned();
        }
        let mut used = self.advance('…', size);
        let fitting = text.chars().take_while(|c| {
            used += self.advance(*c, size);
            used <= room
        });
        fitting.chain(['…']).collect()
    }

    pub fn write(&mut self, text: &str, (x, y): Point, size: f32, align: Align, colour: Rgb) {
        let (width, scale) = (self.width(text, size), size / f32::from(self.face.units_per_em()));
        let (mut pen, angle) = match align {
            Align::Left => (0.0, 0.0),
            Align::Centre => (-width / 2.0, 0.0),
            Align::Right => (-width, 0.0),
            Align::Slanted => (-width, -40.0),
        };
        for c in text.chars() {
            let mut outline = Outline(PathBuilder::new());
            self.face.glyph_index(c).and_then(|glyph| self.face.outline_glyph(glyph, &mut outline));
            let placed =
                Transform::from_translate(x, y).pre_rotate(angle).pre_translate(pen, size * 0.36);
            self.fill(outline.0, colour, placed.pre_scale(scale, -scale));
            pen += self.advance(c, size);
        }
    }

    pub fn png(&self) -> ImageResult<Vec<u8>> {
        let (width, height) = (self.pixmap.width(), self.pixmap.height());
        let mut png = Vec::new();
        PngEncoder::new(&mut png).write_image(self.pixmap.data(), width, height, Rgba8)?;
        Ok(png)
    }
}

fn paint(colour: Rgb) -> Paint<'static> {
    let [_, red, green, blue] = colour.to_be_bytes();
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}

fn path_through(points: &[Point]) -> PathBuilder {
    let mut path = PathBuilder::new();
    for (nth, (x, y)) in points.iter().enumerate() {
        if nth == 0 { path.move_to(*x, *y) } else { path.line_to(*x, *y) }
    }
    path
}

struct Outline(PathBuilder);

impl OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}
