//! Tests the log diagnosis example: a skill with its tool, its reference and its script.

use serde_json::json;

use super::{capture, data, install, search_path};
use crate::rig::{
    World, assert_has,
    bot::Bot,
    model::{ModelRequest, Step, answers, calls},
    platforms::on_every_platform,
};

pub const COMPLAINT: &str = "Customers cannot pay. Why?";
pub const VERDICT: &str = "The cause is DB-053 in checkout";

/// Follows the skill, with nothing but what its steps have returned.
pub fn reply(request: &ModelRequest) -> Step {
    match request.results()[..] {
        [] => calls("load_skill", json!({"name": "diagnose-logs"})),
        [_] => calls("logs__fetch", json!({})),
        [skill, _] => calls("read_file", json!({"path": capture(r"Read `(\S+)`", skill)})),
        [skill, log, _] => calls(
            "run_skill_script",
            json!({
                "skill": "diagnose-logs",
                "script": capture(r#"script: "(\S+)""#, skill),
                "args": [capture(r"(/workspace/\S+\.txt)", log)],
            }),
        ),
        [_, _, reference, summary] => calls(
            "write_file",
            json!({"path": "/workspace/diagnosis.md", "content": diagnosis(reference, summary)}),
        ),
        [_, _, _, _, _] => calls("send_file", json!({"path": "/workspace/diagnosis.md"})),
        [_, _, reference, summary, ..] => {
            answers(diagnosis(reference, summary).lines().next().unwrap())
        }
    }
}

fn diagnosis(reference: &str, summary: &str) -> String {
    let summary = data(summary).expect(summary);
    let mut findings = summary["findings"].as_array().unwrap().iter();
    let is_cause = |code: &str| reference.contains(&format!("| {code} | cause |"));
    let cause = findings.find(|finding| is_cause(finding["code"].as_str().unwrap())).unwrap();
    let [code, service, first, deployment] =
        ["code", "service", "first", "after_deployment"].map(|key| cause[key].as_str().unwrap());
    let remedy = capture(&format!(r"\| {code} \|.*\| (.+) \|"), reference);
    let count = &cause["count"];
    format!(
        "The cause is {code} in {service}.\n{count} times since {first}\nAfter {deployment}\n{remedy}\n"
    )
}

on_every_platform! {
    async fn a_skill_brings_its_tool_reads_its_reference_and_runs_its_script(world, chat) {
        install(world, "log-diagnosis");
        world.model.respond_with(reply);
        // Loading the skill changes the tools on offer.
        world.expect_epochs(2);
        let mut serve = world.command(&["serve"]);
        serve.env("PATH", search_path());
        let _bot = Bot::spawn(serve).ready().await;

        let spot = chat.mention("mei", "incidents", COMPLAINT).await;
        let (name, diagnosis) = chat.next_post(&spot).await.files.remove(0);
        assert_eq!(name, "diagnosis.md");
        assert_has!(
            String::from_utf8(diagnosis).unwrap(),
            "190 times since 2026-03-02T14:22:00",
            "After 2026-03-02T14:20:00 deployed version=2.14.0 changed=db_pool_size:50->5",
            "Set db_pool_size back",
        );
        assert_has!(chat.next_post(&spot).await.text.replace('\\', ""), VERDICT);

        let requests = world.model.requests();
        let offered = |step: usize| requests[step].tool_names().contains(&"logs__fetch");
        assert_eq!([offered(0), offered(1)], [false, true]);
        assert!(world.model.last_request().tokens() < 10_000, "the log itself is in the prompt");
    }
}
