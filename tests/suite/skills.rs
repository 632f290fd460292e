//! Tests skills in a conversation: they load in stages, and hundreds of them add little to the
//! prompt.

use serde_json::json;

use crate::{
    context::{set_window, wants_summary},
    rig::{
        World, assert_has,
        model::{answers, calls},
        shop::text,
    },
    workspace::results_of,
};

fn install(world: &World, name: &str, more: &str, body: &str) {
    world.write(
        &format!("skills/{name}/SKILL.md"),
        format!("---\nname: {name}\ndescription: All about {name}.\n{more}\n---\n{body}"),
    );
}

#[tokio::test]
async fn a_skill_comes_in_four_stages_and_brings_its_tools() {
    let world = World::new().await;
    world.expect_epochs(2);
    world.configure(r#"mcp.shop.offer = "on-demand""#);
    install(&world, "triage", "tools: [order_get, no_such_tool]", "BODY: check the order first.");
    world.write("skills/triage/references/errors.md", "E42 means the order is locked.");
    world.write("skills/triage/scripts/echo.py", "import sys\nprint('got', sys.argv[1:])");

    let results = results_of(
        &world,
        &[
            ("load_skill", json!({"name": "triage"})),
            ("read_file", json!({"path": "/skills/triage/references/errors.md"})),
            (
                "run_skill_script",
                json!({"skill": "triage", "script": "echo.py", "args": ["a b; $(id)", 2]}),
            ),
            ("load_skill", json!({"name": "triage"})),
        ],
    )
    .await;
    let requests = world.model.requests();
    assert!(
        requests[0].system.contains("- triage: All about triage.") && !requests[0].contains("BODY")
    );
    assert_has!(
        results[0],
        "BODY",
        "references/errors.md",
        "scripts/echo.py",
        "no_such_tool is not available"
    );
    assert!(
        !requests[1].contains("E42")
            && ["shop__order_get", "run_skill_script"]
                .iter()
                .all(|tool| requests[1].tool_names().contains(tool))
    );
    assert_has!(results[1], "E42 means");
    assert_has!(results[2], "got ['a b; $(id)', '2']");
    assert_has!(results[3], "loaded already");
}

#[tokio::test]
async fn a_skill_that_is_closed_to_the_model_works_by_command() {
    let world = World::new().await;
    install(&world, "deploy", "disable-model-invocation: true", "BODY: ship it.");
    let tries = [
        ("load_skill", json!({"name": "deploy"})),
        ("read_file", json!({"path": "/skills/deploy/SKILL.md"})),
        ("find_tools", json!({"query": "deploy"})),
    ];
    results_of(&world, &tries).await;
    assert!(
        !world.model.last_request().contains("BODY")
            && !world.model.last_request().contains("All about deploy")
    );

    world.model.script([answers("Shipped.")]);
    assert_has!(
        world.chat(&["!skills", "!skill nope", "!skill deploy version 2"]).await,
        "`deploy`: All about",
        "no skill `nope`",
        "Shipped."
    );
    assert_has!(world.model.last_request().last_text(), "BODY: ship it.", "version 2");
}

#[tokio::test]
async fn max_rounds_ends_the_run_and_loading_again_buys_no_more() {
    let world = World::new().await;
    install(&world, "brief", "metadata:\n  max_rounds: 3", "Be quick.");
    let load = || calls("load_skill", json!({"name": "brief"}));
    world.model.script([
        load(),
        calls("shop__order_get", json!({"id": 1})),
        load(),
        calls("shop__order_get", json!({"id": 2})),
    ]);

    assert_has!(world.chat(&["go"]).await, "all the steps that its skill allows");
    assert_has!(world.model.last_request().last_text(), "nearly spent");
}

#[tokio::test]
async fn a_loaded_skill_survives_compaction() {
    let world = World::new().await;
    set_window(&world, 6_000);
    install(&world, "tally", "tools: [list_files]", "BODY: count in dozens.");
    world.shop.answers("order_get", text(&"a line about the order\n".repeat(60)));
    world.model.script([calls("load_skill", json!({"name": "tally"}))]);
    let step = std::sync::atomic::AtomicUsize::new(0);
    world.model.respond_with(move |request| {
        match step.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            _ if wants_summary(request) => answers("A summary."),
            id @ ..30 => calls("shop__order_get", json!({"id": id})),
            _ => answers("Done."),
        }
    });

    world.ask("count them").await;
    let request = world.model.last_request();
    assert_has!(request.messages[0].text, "A summary.", "BODY: count in dozens.");
    assert!(request.tool_names().contains(&"list_files"));
}

#[tokio::test]
async fn a_change_on_disk_is_picked_up_and_a_bad_skill_stops_no_other() {
    let world = World::new().await;
    world.expect_epochs(2);
    world.configure("limits.messages_per_minute = 1000");
    world.write("skills/broken/SKILL.md", "no front matter at all");
    world.model.respond_with(|request| {
        answers(if request.system.contains("All about fresh") { "Seen." } else { "Not yet." })
    });
    let bot = world.serve().await;
    let mei = world.slack.user("U0MEI");
    assert_eq!(mei.dms("well?").await.next_message().await.text(), "Not yet.");

    install(&world, "fresh", "", "New.");
    let asking = async { while mei.dms("well?").await.next_message().await.text() != "Seen." {} };
    crate::rig::wait_or_panic("the new skill", asking).await;
    assert_eq!(bot.log().lines().filter(|line| line.contains("broken")).count(), 1);
}

#[tokio::test]
async fn with_200_tools_and_500_skills_the_first_request_is_small_and_any_can_be_found_and_used() {
    const NOUNS: [&str; 25] = [
        "invoice", "shipment", "contract", "payroll", "ticket", "budget", "campaign", "lease",
        "patent", "audit", "vendor", "refund", "forecast", "warranty", "license", "survey",
        "incident", "roster", "quote", "claim", "permit", "asset", "grant", "tariff", "pension",
    ];
    const VERBS: [&str; 20] = [
        "approve",
        "archive",
        "compare",
        "export",
        "merge",
        "renew",
        "cancel",
        "translate",
        "classify",
        "redact",
        "schedule",
        "verify",
        "estimate",
        "split",
        "escalate",
        "reconcile",
        "publish",
        "annotate",
        "rank",
        "restore",
    ];
    let pairs = |deeds: usize| {
        NOUNS
            .into_iter()
            .flat_map(move |thing| VERBS[..deeds].iter().map(move |deed| (*deed, thing)))
    };
    let about = |deed: &str, thing: &str| {
        format!(
            "Use this to {deed} a {thing} for the team. {}",
            "It follows the company's usual practice. ".repeat(8)
        )
    };
    let world = World::new().await;
    world.expect_epochs(usize::MAX);
    world.configure("mcp.shop.offer = 'on-demand'\nlimits.steps_per_run = 1000\nlimits.tokens_per_run = 1000000000");
    let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let tool = |(deed, thing)| json!({"name": format!("{thing}_{deed}"), "description": about(deed, thing), "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    world.shop.lists(pairs(8).map(tool).collect());
    for (deed, thing) in pairs(20) {
        world.write(
            &format!("skills/{deed}-{thing}/SKILL.md"),
            format!(
                "---\nname: {deed}-{thing}\ndescription: {}\n---\nBODY {deed} {thing}",
                about(deed, thing)
            ),
        );
    }

    let sample: Vec<_> = pairs(8).step_by(19).collect();
    let steps = sample.iter().flat_map(|(deed, thing)| {
        [
            ("find_tools".to_owned(), json!({"query": format!("I need to {deed} some {thing}s")})),
            (format!("shop__{thing}_{deed}"), json!({"id": 1})),
            ("load_skill".to_owned(), json!({"name": format!("{deed}-{thing}")})),
        ]
    });
    let steps: Vec<_> = steps.collect();
    let results = results_of(
        &world,
        &steps
            .iter()
            .map(|(tool, arguments)| (tool.as_str(), arguments.clone()))
            .collect::<Vec<_>>(),
    )
    .await;

    let requests = world.model.requests();
    println!("the first request is {} bytes", requests[0].body.len());
    assert!(requests[0].body.len() <= 12_000);
    for (nth, (deed, thing)) in sample.iter().enumerate() {
        let (tool, found) = (format!("shop__{thing}_{deed}"), &results[3 * nth]);
        assert_has!(found, &format!(">\n{tool}: "), &format!(">\n{deed}-{thing}: "));
        assert!(requests[3 * nth + 1].tool_names().contains(&tool.as_str()));
        assert_has!(results[3 * nth + 1], "is receipt");
        assert_has!(results[3 * nth + 2], &format!("BODY {deed} {thing}"));
    }
}

#[tokio::test]
async fn an_uploaded_csv_is_analysed_by_a_skills_script_in_the_sandbox_and_a_chart_comes_back() {
    use crate::rig::chat::{Chat, Upload};
    let world = World::new().await;
    world.expect_epochs(2);
    // The model knows nothing of its own here: each step only passes on what the last one gave it.
    world.model.respond_with(|request| match request.results().len() {
        0 => calls("load_skill", json!({"name": "analyse-data"})),
        1 => {
            let path = regex::Regex::new(r"/workspace/\S+csv").unwrap().find(&request.messages[0].text).unwrap().as_str();
            calls("run_skill_script", json!({"skill": "analyse-data", "script": "table.py", "args": ["group", path, "--by", "地区", "--sum", "金额"]}))
        }
        2 => {
            let printed = request.last_text().lines().find(|line| line.contains("\"labels\"")).unwrap_or_else(|| panic!("{}", request.last_text()));
            let mut chart: serde_json::Value = serde_json::from_str(printed).unwrap();
            (chart["type"], chart["title"]) = (json!("bar"), json!("各地区销售额（元）"));
            calls("chart", chart)
        }
        _ => answers("华东最高。"),
    });
    let _bot = world.serve().await;

    let csv = "\u{feff}2026 年销售\r\n\r\n地区;金额\r\n华东;1.200,50\r\n华北;800,00\r\n华东;2.000,00\r\n华南;1.500,25\r\n";
    let file =
        Upload { name: "销售.csv".into(), media_type: "text/csv".into(), bytes: csv.into() };
    let spot = world.slack.dm_with_file("mei", "哪个地区卖得最好？", file).await;
    let [(name, png)] = &world.slack.next_post(&spot).await.files[..] else {
        panic!("expected a picture")
    };
    assert!(name == "chart.png" && crate::charts::coloured("sales.png", png)[0] > 10_000);
    assert_eq!(world.slack.next_post(&spot).await.text, "华东最高。");
    let drawn = world.model.last_request().calls()[2].arguments.clone();
    assert_eq!(
        (&drawn["labels"], &drawn["series"][0]["values"][0]),
        (&json!(["华东", "华南", "华北"]), &json!(3200.5))
    );
}
