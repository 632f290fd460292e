//! Tests the sandbox's limits on time, output, disk, memory and processes. Commands that use up a
//! resource also have a bound of their own.

use super::*;

on_both_back_ends! {
    async fn an_endless_loop_gets_sigterm_then_sigkill_and_its_files_are_saved(world) {
        world.configure("sandbox.seconds = 2");
        let result = execute(world, "trap 'echo >last-words' TERM; echo begun; while :; do sleep 0.05; done").await;
        assert_has!(result, "time limit of 2 s", "begun", "Saved: /workspace/last-words");
    }

    async fn endless_output_is_stopped(world) {
        world.configure("sandbox.output_kb = 1");
        let result = execute(world, "echo >before; yes Z").await;
        assert_has!(result, "output limit of 1 KiB", "Saved: /workspace/before");
        assert_eq!(result.matches("Z\n").count(), 512);
    }

    async fn a_huge_file_is_stopped(world) {
        world.configure("sandbox.disk_mb = 4");
        let result = execute(world, "echo >before; head -c 20M /dev/zero >/tmp/huge").await;
        assert_has!(result, "disk limit of 4 MiB", "Saved: /workspace/before");
    }
}

#[tokio::test]
async fn a_command_ends_before_its_tool_call_does() {
    let world = world("limits.seconds_per_tool_call = 12").await;
    assert_has!(execute(&world, "echo >before; sleep 100").await, "time limit of 6 s", "Saved");
}

#[tokio::test]
async fn the_workspace_and_tmp_share_one_disk() {
    let world = world("sandbox.disk_mb = 4").await;
    let result = execute(&world, "head -c 3M /dev/zero >/tmp/a && head -c 3M /dev/zero >b").await;
    assert_has!(result, "disk limit of 4 MiB");
}

#[tokio::test]
async fn memory_is_counted_over_all_processes() {
    let world = world("sandbox.memory_mb = 64").await;
    let hold = r#"python3 -c 'import sys, time; held = b"x" * (40 << 20); time.sleep(float(sys.argv[1]))'"#;
    assert_has!(execute(&world, &format!("{hold} 0.2 && echo one fits")).await, "one fits");
    assert_has!(execute(&world, &format!("{hold} 60 & {hold} 60")).await, "memory limit of 64 MiB");
}

#[tokio::test]
async fn forking_is_stopped() {
    let world = world("sandbox.processes = 10").await;
    // With SIGTERM ignored, only the kernel's limit can end the loop early.
    let fork = "exec python3 -c '
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for count in range(40):
    try:
        if os.fork() == 0:
            break
    except BlockingIOError:
        print(\"refused after\", count)
        break
time.sleep(30)'";
    assert_has!(execute(&world, fork).await, "limit of 10 processes", "refused after 10");
}

#[tokio::test]
async fn no_more_sandboxes_run_at_once_than_allowed() {
    let world = world("sandbox.at_once = 1").await;
    let clock = json!({"command": "echo from $EPOCHREALTIME; sleep 0.5; echo to $EPOCHREALTIME"});
    world.model.respond_with(move |request| match request.results().last() {
        None => calls("execute", clock.clone()),
        Some(_) => answers("Done."),
    });
    let _bot = world.serve().await;
    let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));
    for dm in [mei.dms("run it").await, omar.dms("run it").await] {
        dm.next_message().await;
    }
    let requests = world.model.requests();
    let lines = requests.iter().flat_map(|request| request.results()).flat_map(str::lines);
    let mut marks: Vec<_> = lines
        .filter_map(|line| line.split_once(' '))
        .filter(|(mark, _)| ["from", "to"].contains(mark))
        .collect();
    marks.sort_by_key(|(_, time)| *time);
    assert_eq!(
        marks.iter().map(|(mark, _)| *mark).collect::<Vec<_>>(),
        ["from", "to", "from", "to"]
    );
}

#[tokio::test]
async fn a_command_that_waits_for_a_sandbox_takes_its_files_only_when_it_starts() {
    let (world, (linger, name)) = (world("sandbox.at_once = 1").await, detached_command());
    world.configure("sandbox.seconds = 200\nlimits.seconds_per_tool_call = 300");
    world.model.script([
        calls("execute", json!({"command": format!("{linger} sleep 200")})),
        calls("execute", json!({"command": "cat late"})),
        calls("write_file", json!({"path": "late", "content": "written meanwhile"})),
        answers("Written."),
        answers("Done."),
    ]);
    let _bot = world.serve().await;
    let (mei, omar) = (world.slack.user("U0MEI"), world.slack.user("U0OMAR"));
    omar.dms("take the sandbox").await;
    until("the first command to start", || process(&name).is_some()).await;
    let waiting = mei.mentions("C0GENERAL", "run it").await;
    let queueing = async {
        while world.events("tool_started").await.len() < 2 {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    wait_or_panic("the second command to wait", queueing).await;

    assert_eq!(mei.mentions("C0GENERAL", "write it").await.next_message().await.text(), "Written.");
    omar.dms("!stop").await;
    assert_eq!(waiting.next_message().await.text(), "Done.");
    assert_has!(last_result(&world), "written meanwhile");
}
