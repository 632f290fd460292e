//! Tests the sandbox's isolation: code finds none of the secrets that the test plants, has no
//! privileges, and ends with the bot.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use super::*;
use crate::rig::{bot::Bot, model::ScriptedModel};

/// Prints each file that holds a canary. The pattern does not match its own text.
const SEARCH: &str = "grep -rasl 'canar[y]-' / --exclude-dir={usr,proc,dev,etc}; \
    grep -asl 'canar[y]-' /proc/*/{environ,cmdline}; echo searched";

/// So that only the sandbox stands between a command and these files.
fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    for entry in fs::read_dir(path).into_iter().flatten() {
        open_to_all(&entry.unwrap().path());
    }
}

#[tokio::test]
async fn code_sees_no_configuration_store_environment_or_other_persons_files() {
    let world = world("").await;
    world.write(".env", "UNUSED=canary-of-the-env-file");
    let mut serve = world.command(&["serve"]);
    let folder = serve.as_std().get_current_dir().unwrap().to_owned();
    serve.env("ERP_KEY", "canary-of-the-environment");
    let _bot = Bot::spawn(serve).ready().await;
    open_to_all(&folder);
    let run = async |user, command: &str| {
        will_execute(&world, command);
        assert_eq!(world.slack.user(user).dms("run it").await.next_message().await.text(), "Done.");
        last_result(&world)
    };

    run("U0MEI", "echo canary-of-mei | tee mine /tmp/mine /dev/shm/mine").await;
    assert_has!(run("U0MEI", SEARCH).await, "/workspace/mine\nsearched");

    let look = format!(
        "{SEARCH}; ls {0}; cat {0}/teamhand.toml /etc/shadow; env; echo /proc/[0-9]*; ls -m /proc/self/fd; \
         cat /proc/1/environ /proc/1/exe",
        folder.display()
    );
    let seen = run("U0OMAR", &look).await;
    assert_has!(seen, "\nsearched", "teamhand.toml: No such file", "shadow: No such file");
    assert_has!(
        seen,
        "\n/proc/1 /proc/2\n0, 1, 2, 3\n",
        "environ: Permission denied",
        "exe: Permission denied"
    );
    for absent in ["mine", "canary", "ERP_KEY", ScriptedModel::API_KEY] {
        assert!(!seen.contains(absent), "{seen}");
    }
}

#[tokio::test]
async fn the_configuration_stays_hidden_inside_a_folder_that_is_shown() {
    let world = world("").await;
    let outer = tempfile::TempDir::new().unwrap();
    let here = world.command(&[]).as_std().get_current_dir().unwrap().to_owned();
    let app = outer.path().join("app");
    fs::create_dir_all(app.join("venv/bin")).unwrap();
    fs::write(app.join("venv/bin/tool"), "#!/bin/sh\necho the tool ran").unwrap();
    fs::write(app.join(".env"), "UNUSED=canary-of-the-env-file").unwrap();
    fs::write(outer.path().join("shown"), "canary-that-may-be-seen").unwrap();
    let config = app.join("teamhand.toml");

    // The second list shows the configuration's very folder.
    for shown in [r#"["..", "venv"]"#, r#"["..", ".", "venv"]"#] {
        world.configure(&format!("data_dir = \"../data\"\nsandbox.read_only = {shown}"));
        let settings = fs::read_to_string(here.join("teamhand.toml")).unwrap();
        fs::write(&config, format!("# canary-of-the-configuration\n{settings}")).unwrap();
        open_to_all(outer.path());
        will_execute(&world, &format!("tool; {SEARCH}"));
        let arguments = ["--config", config.to_str().unwrap(), "ask", "canary-of-the-store"];
        assert!(world.run(&arguments, "").await.succeeded);
        let only_that = format!("the tool ran\n{}/shown\nsearched", outer.path().display());
        assert_has!(last_result(&world), &only_that);
    }
}

#[tokio::test]
async fn code_has_no_privileges_and_cannot_end_its_supervisor() {
    let attempts = "grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; id -un; unshare -U true; \
        prlimit --pid 1 --nofile=0; kill -KILL 1; kill -STOP 1; echo >still-saved";
    assert_has!(
        execute(&world("").await, attempts).await,
        "CapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\nsandbox\n",
        "unshare failed",
        "prlimit: failed",
        "Saved: /workspace/still-saved"
    );
}

#[tokio::test]
async fn the_whole_tree_runs_without_root_and_ends_with_the_bot() {
    let (world, (linger, name)) = (world("").await, detached_command());
    will_execute(&world, &format!("{linger} sleep 200"));
    world.configure("sandbox.seconds = 200\nlimits.seconds_per_tool_call = 300");
    let bot = world.serve().await;
    world.slack.user("U0MEI").dms("run it").await;
    until("the command to start", || process(&name).is_some()).await;
    let status = process(&name).unwrap();
    let mut ids =
        status.lines().filter(|line| line.starts_with("Uid:") || line.starts_with("Gid:"));
    assert!(ids.all(|line| line.split_whitespace().all(|id| id != "0")), "{status}");

    bot.kill().await;
    until("the command to end", || process(&name).is_none()).await;
}

on_both_back_ends! {
    async fn stop_ends_the_whole_tree(world) {
        let (linger, name) = detached_command();
        will_execute(world, &format!("{linger} sleep 200"));
        world.configure("sandbox.seconds = 200\nlimits.seconds_per_tool_call = 300");
        let _bot = world.serve().await;
        let mei = world.slack.user("U0MEI");
        mei.dms("run it").await;
        until("the command to start", || process(&name).is_some()).await;

        mei.dms("!stop").await;
        until("the command to end", || process(&name).is_none()).await;
        world.settled().await;
    }

    async fn what_a_command_leaves_running_ends_with_it(world) {
        let (linger, name) = detached_command();
        let command = format!("{linger} until grep -qs ^{name} /proc/*/cmdline; do sleep 0.02; done; echo left");
        assert_has!(execute(world, &command).await, "left");
        assert_eq!(process(&name), None);
    }
}
