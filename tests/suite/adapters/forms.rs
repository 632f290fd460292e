//! Tests that each adapter opens a form with preset values, and returns what was submitted.

use teamhand_protocol::{Content, Destination, Field, Form, RoomKind};

use super::{Harness, request};

#[tokio::test]
async fn a_form_opens_from_a_dm_with_its_presets_and_returns_those_left_alone() {
    let json = "{\n  \"item\": \"螺栓 <M6> & co\"\n}";
    let longest = "字\n".repeat(Field::MAX_VALUE_CHARS / 2);
    let field = |label: &str, value: &str| Field {
        is_multiple: false,
        label: label.into(),
        value: value.into(),
        ..Field::default()
    };
    let fields = vec![
        Field { required: true, ..field("Arguments", json) },
        Field { options: vec!["Slow".into(), "Fast".into()], ..field("Speed", "Fast") },
        field("Terms", &longest),
        field("Note", ""),
    ];
    let presets: Vec<_> = fields.iter().map(|it| (it.label.clone(), it.value.clone())).collect();
    let [id, title, submit, cancel] = ["edit", "Edit", "Save", "Cancel"].map(String::from);
    let form = Form { id, title, submit, cancel, fields };

    for harness in
        Harness::all().await.iter().filter(|harness| harness.adapter.capabilities().forms)
    {
        let chat = &harness.chat;
        harness.core.0.send_modify(|notes| notes.form = Some(form.clone()));
        harness.send(&Destination::Person(harness.person("lead")), Content::Card(request())).await;
        chat.click("lead", &chat.next_post(&chat.dm_of("lead")).await, "Go").await;

        assert_eq!(chat.open_form("lead").await, presets);
        chat.fill_form("lead", &[("Note", "one\ntwo")]).await;

        let submission = harness.take(|notes| &mut notes.submissions).await;
        assert_eq!(submission.values, [json, "Fast", &longest, "one\ntwo"]);
        assert_eq!(submission.click.place.kind, RoomKind::Direct);
    }
}
