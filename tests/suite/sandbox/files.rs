//! What goes into a sandbox and what comes out.

use super::*;

async fn saved(world: &World) -> Vec<String> {
    world.database.texts("SELECT path FROM files ORDER BY path").await
}

fn add_skill(world: &World) -> tempfile::TempDir {
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::create_dir_all(folder.path().join("greet/scripts")).unwrap();
    let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
    write("greet/SKILL.md", "---\nname: greet\ndescription: Greets people.\n---\nRun hello.");
    write("greet/scripts/hello", "#!/bin/sh\nprintf '<%s>' \"$@\"");
    world.configure(&format!("skill_dirs = [{:?}]", folder.path()));
    folder
}

on_both_back_ends! {
    async fn changes_to_the_workspace_last_even_when_the_command_fails(world) {
        let first = r#"mkdir -p a/b; printf '\0\377' >'a/b/$HOME 表.bin'; echo one >kept; echo two >changed
            echo >gone; echo >/tmp/scrap; chmod 0 kept a/b; echo out; echo err >&2; exit 3"#;
        assert_has!(execute(world, first).await, "Exit code 3", "out\nerr");

        let second = execute(world, "od -An -tx1 a/b/*; cat kept; ls /tmp; echo TWO >changed; rm gone").await;
        assert_has!(second, "00 ff\none", "[Saved: /workspace/changed]");
        assert!(!second.contains("scrap") && !second.contains("Exit code"), "{second}");
        assert_eq!(saved(world).await, ["/workspace/a/b/$HOME 表.bin", "/workspace/changed", "/workspace/kept"]);
    }

    async fn links_and_other_odd_files_bring_nothing_out(world) {
        let odd = r"echo outside >/tmp/target; ln -s /tmp/target link; ln -s /usr/bin folder
            ln -s /proc/1/environ first; mkfifo pipe; echo >$'\xff'; echo >plain";
        assert_has!(execute(world, odd).await, "only regular files", "/workspace/link", "/workspace/pipe");
        assert_eq!(saved(world).await, ["/workspace/plain"]);

        execute(world, "mkdir /tmp/other; echo >/tmp/other/file; cd /; rm -r workspace; ln -s /tmp/other workspace").await;
        assert_eq!(saved(world).await, [""; 0]);
    }

    async fn only_so_much_is_saved_and_a_moved_file_is_not_lost_with_it(world) {
        // On a busy machine, saving a thousand files outlasts the tests' short lease.
        world.configure("sandbox.saved_mb = 1\nstore.lease_seconds = 60");
        execute(world, "echo precious >old").await;
        let result = execute(world, "mv old big; truncate -s 2M big; echo >small").await;
        assert_has!(result, "1 MiB: \"/workspace/big\"", "Removed files are kept");
        assert_eq!(saved(world).await, ["/workspace/old", "/workspace/small"]);

        assert_has!(execute(world, "touch {1..1010}").await, "can save 1000 files", "and 5 more");
        assert_eq!(saved(world).await.len(), 1002);
    }

    async fn a_script_is_executable_and_gets_its_arguments_as_words(world) {
        let _skills = add_skill(world);
        let arguments = json!({"skill": "greet", "script": "hello", "args": ["a b", "", "$(id); '"]});
        world.model.script([calls("run_skill_script", arguments), answers("Done.")]);
        world.ask("greet").await;
        assert_has!(last_result(world), "<a b><><$(id); '>");
    }
}

#[tokio::test]
async fn skills_and_programs_are_read_only() {
    let world = world("").await;
    let _skills = add_skill(&world);
    let attempts = "chmod +w /skills/greet/SKILL.md; rm /skills/greet/SKILL.md; touch /skills/new /usr/new /dev/new";
    let result = execute(&world, attempts).await;
    assert_eq!(result.matches("Read-only file system").count(), 5, "{result}");
}
