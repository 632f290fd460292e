//! Tests behaviour that only the OpenSandbox backend has.

use super::*;
use crate::rig::opensandbox::Fault;

const PATH: &str = "/usr/bin:/bin";

#[tokio::test]
async fn each_command_gets_a_container_with_a_lifetime_and_only_the_listed_hosts() {
    let server = FakeOpenSandbox::start().await;
    let world = world(&server.settings()).await;
    let result = execute(&world, "echo user $((UID > 0)) token [$EXECD_ACCESS_TOKEN]").await;
    assert_has!(result, "user 1 token []");
    world.configure(r#"sandbox.allow_hosts = ["files.example", "*.corp.example"]"#);
    execute(&world, "true").await;

    let [closed, open] = &server.created()[..] else { panic!("{:?}", server.created()) };
    assert_eq!(closed["networkPolicy"], json!({"defaultAction": "deny", "egress": []}));
    let allowed =
        ["files.example", "*.corp.example"].map(|host| json!({"action": "allow", "target": host}));
    assert_eq!(open["networkPolicy"], json!({"defaultAction": "deny", "egress": allowed}));
    assert_eq!(
        (&closed["timeout"], &closed["resourceLimits"]["memory"]),
        (&json!(210), &json!("1024Mi"))
    );
    assert_ne!(closed["env"], open["env"]);
    server.all_deleted().await;
    assert_has!(
        diagnosis(&world, PATH).await,
        "ok",
        "OpenSandbox runs commands, with the listed hosts"
    );
}

#[tokio::test]
async fn a_container_that_fails_is_reported_and_deleted() {
    let server = FakeOpenSandbox::start().await;
    let world = world(&server.settings()).await;
    server.fail(Fault::FailsToStart);
    assert_has!(execute(&world, "true").await, "did not start", "No such image.");
    assert_has!(diagnosis(&world, PATH).await, "FAILED", "No such image.");

    server.fail(Fault::LosesTheCommand);
    assert_has!(execute(&world, "echo").await, "was lost", "broke off");
    server.all_deleted().await;
}

#[tokio::test]
async fn a_server_that_cannot_be_used_is_not_replaced_by_anything_else() {
    let server = FakeOpenSandbox::start().await;
    let world = world(&server.settings()).await;
    world.configure(r#"sandbox.opensandbox.api_key = "not-the-right-key""#);
    assert_no_code_runs(&world, PATH).await;
    assert_has!(diagnosis(&world, PATH).await, "FAILED", "401", "`api_key`");

    world.configure(&server.settings());
    world.configure(r#"sandbox.allow_hosts = ["files.example:8443"]"#);
    assert_has!(diagnosis(&world, PATH).await, "FAILED", "cannot enforce addresses or ports");
    assert_eq!(server.created().len(), 0);
}
