//! Tests what is read from a skill's folder, and when.

use std::{fs, sync::Arc, time::Duration};

use teamhand::{
    domain::SkillServer,
    features::skills::{Catalogue, Skills},
};

use super::{BUNDLED, OperatorFolder, manifest};
use crate::rig::wait_or_panic;

fn own(catalogue: &Catalogue) -> Vec<&str> {
    catalogue.all().map(|skill| &*skill.name).filter(|name| !BUNDLED.contains(name)).collect()
}

/// Nothing announces a change, so this asks as runs would.
async fn next(skills: &Skills, before: &Arc<Catalogue>) -> Arc<Catalogue> {
    let changed = async {
        loop {
            let now = skills.current().await;
            if !Arc::ptr_eq(&now, before) {
                return now;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    wait_or_panic("a new catalogue", changed).await
}

#[tokio::test]
async fn skills_load_as_people_really_write_them() {
    let cases = [
        ("\u{feff}---\ndescription: Plain\n---\n", "Plain"),
        ("---\r\ndescription: >\r\n  Two\r\n  lines\r\n---\r\n", "Two lines"),
        ("---\rdescription: Old Mac\r---\r", "Old Mac"),
        ("\n--- \ndescription: \"Quoted: yes\"\n---\t\n", "Quoted: yes"),
        ("---\ndescription: Use when: asked\n  for \"it\"\n---\n", "Use when: asked for \"it\""),
        ("---\ndescription:\n  Use when: asked\n---\n", "Use when: asked"),
        ("---\ndescription: [beta] 周报\nargument-hint: [a] [b]\n---\n", "[beta] 周报"),
        ("---\n# Note\ndescription: no\nmetadata:\n  a: b: c\n  v: 1.0\ntags:\n- x\n---\n", "no"),
    ];
    let operator = OperatorFolder::new();
    for (index, (matter, _)) in cases.iter().enumerate() {
        operator
            .write(&format!("skills/s{index}/SKILL.md"), format!("{matter}\nOne\r\n---\r\nTwo\n"));
    }
    let catalogue = operator.open().current().await;
    for (index, (matter, description)) in cases.into_iter().enumerate() {
        let skill = catalogue.get(&format!("s{index}")).expect(matter);
        assert_eq!((&*skill.description, &*skill.body), (description, "One\n---\nTwo"));
    }
}

#[tokio::test]
async fn each_spelling_of_a_tool_list_means_the_same() {
    let spellings = [
        " Bash(git add:*, git rm:*) Read",
        " Bash(git add:*, git rm:*),Read",
        " ['Bash(git add:*, git rm:*)', Read]",
        "\n  - Bash(git add:*, git rm:*)\n  - Read",
    ];
    let operator = OperatorFolder::new();
    for (index, list) in spellings.iter().enumerate() {
        operator
            .skill(&format!("skills/s{index}"), &format!("allowed-tools:{list}\ntools:{list}\n"));
    }
    let catalogue = operator.open().current().await;
    for index in 0..spellings.len() {
        let skill = catalogue.get(&format!("s{index}")).unwrap();
        assert_eq!(skill.allowed_tools, ["Bash(git add:*, git rm:*)", "Read"]);
        assert_eq!(skill.tools, skill.allowed_tools);
    }
}

#[tokio::test]
async fn servers_rounds_and_invocation_are_read_and_odd_names_made_safe() {
    let operator = OperatorFolder::new();
    let server = "mcp_servers:\n  - name: erp\n    url: https://erp.example/mcp\n";
    let keys = format!("{server}metadata:\n  max_rounds: 7\ndisable-model-invocation: true\n");
    operator.write("skills/a/SKILL.md", manifest("../Order Desk/", &keys));
    operator.skill("skills/team/周报", "metadata: {max_rounds: \"12\"}\n");
    let catalogue = operator.open().current().await;
    assert_eq!(own(&catalogue), ["Order-Desk", "周报"]);

    let (orders, weekly) = (catalogue.get("order desk").unwrap(), catalogue.get("周报").unwrap());
    let erp = SkillServer { name: "erp".into(), url: "https://erp.example/mcp".into() };
    assert_eq!(orders.mcp_servers, [erp]);
    assert_eq!((orders.max_rounds, orders.model_may_invoke), (Some(7), false));
    assert_eq!((weekly.max_rounds, weekly.model_may_invoke), (Some(12), true));
}

#[tokio::test]
async fn changes_on_disk_are_seen_and_what_is_unchanged_stays_the_same() {
    let operator = OperatorFolder::new();
    for folder in ["skills/edited", "skills/kept", "skills/removed"] {
        operator.skill(folder, "");
    }
    let skills = operator.open();
    let first = skills.current().await;

    operator.write("draft", manifest("edited", "").replace("Do it", "Go on"));
    fs::rename(operator.path("draft"), operator.path("skills/edited/SKILL.md")).unwrap();
    let second = next(&skills, &first).await;
    assert_eq!(second.get("edited").unwrap().body, "Go on.");
    assert!(Arc::ptr_eq(first.get("kept").unwrap(), second.get("kept").unwrap()));

    operator.write("skills/broken/SKILL.md", "No front matter.");
    let noticed = async {
        while skills.load_errors().await.is_empty() {
            assert!(Arc::ptr_eq(&second, &skills.current().await));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    wait_or_panic("a look at the disk", noticed).await;

    operator.skill("skills/broken", "");
    fs::remove_dir_all(operator.path("skills/removed")).unwrap();
    assert_eq!(own(&*next(&skills, &second).await), ["broken", "edited", "kept"]);
}

#[tokio::test]
async fn nothing_outside_a_skills_folder_is_read_though_the_folder_is_a_link() {
    let operator = OperatorFolder::new();
    operator.write("canary", "canary");
    operator.skill("elsewhere/linked", "");
    operator.write("elsewhere/linked/references/a.md", "inside");
    operator.write("elsewhere/linked/.env", "canary");
    let large = fs::File::create(operator.path("elsewhere/linked/large")).unwrap();
    large.set_len(21 << 20).unwrap();
    operator
        .shell(
            "mkdir skills; ln -s ../elsewhere/linked skills/linked; top=$PWD; cd elsewhere/linked
         ln -s references/a.md alias; ln -s ../../canary out; ln -s $top/canary absolute
         ln -s ../.. up; ln -s .. references/loop; ln -s .env env; mkfifo pipe",
        )
        .await;

    let catalogue = operator.open().current().await;
    let skill = catalogue.get("linked").unwrap();
    let size = manifest("linked", "").len() as u64;
    let expected = [("SKILL.md", size), ("alias", 6), ("references/a.md", 6)];
    assert_eq!(skill.files().await, expected.map(|(path, size)| (path.to_owned(), size)));
    assert_eq!(skill.read("alias").await.unwrap(), b"inside");
    for path in ["out", "absolute", "up/canary", "../../canary", ".env", "env", "pipe", "large", ""]
    {
        let refusal = skill.read(path).await.unwrap_err();
        assert!(!refusal.contains(operator.0.path().to_str().unwrap()), "{refusal}");
    }
    assert!(skill.read(operator.path("canary").to_str().unwrap()).await.is_err());
}
