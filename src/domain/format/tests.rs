use serde::Deserialize;
use serde_json::Value;
use strum::VariantNames;

use super::{NewerFormat, StoredEvent, newest_version, snapshot::Snapshot};
use crate::domain::{conversation::Conversation, event::Event};

#[derive(Deserialize)]
struct Sample {
    kind: String,
    version: i64,
    event: Value,
}

impl Sample {
    fn stored(&self) -> StoredEvent {
        StoredEvent { kind: self.kind.clone(), version: self.version, json: self.event.to_string() }
    }
}

fn samples() -> Vec<Sample> {
    include_str!("samples.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_version_of_every_kind_has_a_sample() {
    let samples = samples();
    for kind in Event::VARIANTS {
        for version in 1..=newest_version(kind) {
            let has_one = samples.iter().any(|it| it.kind == *kind && it.version == version);
            assert!(has_one, "add a line for version {version} of {kind} to samples.jsonl");
        }
    }
}

#[test]
fn every_sample_is_read_and_the_newest_are_written_as_they_stand() {
    for sample in samples() {
        let event = sample.stored().decode().unwrap();
        let written = StoredEvent::encode(&event).unwrap();
        assert_eq!(written.kind, sample.kind);
        if written.version == sample.version {
            let json: Value = serde_json::from_str(&written.json).unwrap();
            assert_eq!(
                json, sample.event,
                "the JSON of {} changed: raise its version",
                sample.kind
            );
        }
    }
}

#[test]
fn a_snapshot_of_any_version_loses_nothing_in_the_working_state() {
    const RESET: [&str; 6] = [
        "pinned",
        "written",
        "fingerprint",
        "measured",
        "compaction_wanted",
        "compaction_skipped_at",
    ];
    /// Whether `whole` has every field and item of `part`.
    fn holds(whole: &Value, part: &Value) -> bool {
        match part {
            Value::Object(fields) => fields.iter().all(|(name, it)| holds(&whole[name], it)),
            Value::Array(items) => items.iter().enumerate().all(|(at, it)| holds(&whole[at], it)),
            _ => whole == part,
        }
    }
    for mut sample in samples().into_iter().filter(|it| it.kind == "compacted") {
        let Event::Compacted { state, .. } = sample.stored().decode().unwrap() else { panic!() };
        let again = Snapshot::from(Conversation::from(*state));
        let fields = sample.event["state"].as_object_mut().unwrap();
        fields.retain(|name, _| !RESET.contains(&name.as_str()));
        assert!(holds(&serde_json::to_value(again).unwrap(), &sample.event["state"]));
    }
}

#[test]
fn only_a_later_kind_or_version_is_newer() {
    let told = r#"{"type":"told","text":"t"}"#;
    for (kind, version, json, is_newer) in [
        ("told", 2, told, true),
        ("dreamed", 1, r#"{"type":"dreamed"}"#, true),
        ("told", 1, r#"{"type":"told"}"#, false),
        ("", 0, "rubbish", false),
    ] {
        let error =
            StoredEvent { kind: kind.into(), version, json: json.into() }.decode().unwrap_err();
        assert_eq!(error.is::<NewerFormat>(), is_newer, "{kind} {version}");
    }
}
