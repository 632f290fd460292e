//! Tests the drawing of charts, which needs no sandbox and no font on the machine.

use serde_json::{Value, json};

use crate::{
    rig::{World, assert_has},
    workspace::results_of,
};

fn chart(kind: &str, labels: Value, series: Value) -> (&'static str, Value) {
    (
        "chart",
        json!({"type": kind, "title": "各地区销售额 Sales by region", "unit": "万元", "labels": labels, "series": series}),
    )
}

/// How many pixels have the colour of the first series, and of the second. With
/// `TEAMHAND_TEST_PICTURES` set to a folder, the picture is left there to be looked at.
pub fn coloured(name: &str, png: &[u8]) -> [usize; 2] {
    if let Ok(folder) = std::env::var("TEAMHAND_TEST_PICTURES") {
        std::fs::write(format!("{folder}/{name}"), png).unwrap();
    }
    let picture =
        image::load_from_memory_with_format(png, image::ImageFormat::Png).unwrap().into_rgb8();
    [[0, 114, 178], [230, 159, 0]]
        .map(|colour| picture.pixels().filter(|pixel| pixel.0 == colour).count())
}

#[tokio::test]
async fn bars_slices_and_lines_are_drawn_in_proportion() {
    let world = World::new().await;
    let days: Vec<_> = (1..=90)
        .map(|day| format!("2026-{:02}-{:02}", 1 + (day - 1) / 30, 1 + (day - 1) % 30))
        .collect();
    let wave = |phase: f64| {
        (0..90)
            .map(|day| (day != 40).then(|| 500.0 + 80.0 * (f64::from(day) / 9.0 + phase).sin()))
            .collect::<Vec<_>>()
    };
    let firms: Vec<_> = (1..=14).map(|n| format!("第{n}供应商 Supplier Ltd")).collect();
    let steps = [
        chart(
            "bar",
            json!(["华东", "华北", 2026]),
            json!([{"name": "今年", "values": [1200, "900", -300]}, {"name": "去年", "values": [600, 450, 150]}]),
        ),
        chart("pie", json!(["华东", "华北", "其他 Others"]), json!([{"values": [60, 30, 10.5]}])),
        chart(
            "line",
            json!(days),
            json!([{"name": "上海", "values": wave(0.0)}, {"name": "北京", "values": wave(2.0)}]),
        ),
        chart(
            "bar",
            json!(firms),
            json!([{"values": (1..=14).map(|n| 0.013 * f64::from(n)).collect::<Vec<_>>()}]),
        ),
        chart("line", json!(["only"]), json!([{"values": [0]}])),
    ];
    results_of(&world, &steps).await;

    let names = ["chart.png", "2-chart.png", "3-chart.png", "4-chart.png", "5-chart.png"];
    let [bars, pie, lines, slanted, lone] = names.map(|name| {
        coloured(name, &std::fs::read(world.path("teamhand-files").join(name)).unwrap())
    });
    for [first, second] in [bars, pie] {
        assert!((1.9..2.1).contains(&(first as f64 / second as f64)), "{first} to {second}");
    }
    assert!(lines[0] > 1_000 && lines[1] > 1_000 && slanted[0] > 10_000 && lone[0] > 20);
}

#[tokio::test]
async fn a_chart_that_would_mislead_is_refused_with_the_reason() {
    let world = World::new().await;
    let steps = [
        chart("bar", json!(["a", "b"]), json!([{"name": "x", "values": [1]}])),
        chart("pie", json!(["a", "b"]), json!([{"values": [1, -1]}])),
        chart("line", json!([]), json!([])),
        chart("bar", json!(["😀"]), json!([{"values": [1]}])),
    ];
    let results = results_of(&world, &steps).await;
    ["1 values for 2 labels", "not negative", "takes 1 to", "font has no"]
        .iter()
        .zip(results)
        .for_each(|(why, result)| assert_has!(result, why));
    assert!(!world.path("teamhand-files").exists());
}
