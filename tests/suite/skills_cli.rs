//! Skills on disk: how they load, the `skills` commands, and the bundled ones.

use std::{
    fs,
    io::{Cursor, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use teamhand::{
    config::Settings,
    skills::{Catalogue, SkillServer, Skills},
};
use tempfile::TempDir;
use tokio::process::Command;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::rig::{
    assert_has,
    bot::{Finished, finish},
    required_variable, within_patience,
};

const BUNDLED: [&str; 4] = ["analyse-data", "research-web", "summarise-thread", "write-skill"];

/// An operator's folder, whose configuration names no model.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("teamhand.toml", "");
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A skill named after its folder.
    fn skill(&self, folder: &str, more_keys: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.write(&format!("{folder}/SKILL.md"), manifest(name, more_keys));
    }

    fn open(&self) -> Skills {
        Skills::open(&Settings::load(Some(&self.path("teamhand.toml"))).unwrap())
    }

    async fn program(&self, program: &str, arguments: &[&str]) -> Finished {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.0.path()).env_clear().kill_on_drop(true);
        command.env("HOME", self.0.path()).env("PATH", required_variable("PATH"));
        finish(command, "").await
    }

    async fn run(&self, line: &str) -> Finished {
        self.program(env!("CARGO_BIN_EXE_teamhand"), &line.split(' ').collect::<Vec<_>>()).await
    }

    async fn succeeds(&self, line: &str) -> String {
        let run = self.run(line).await;
        assert!(run.succeeded, "{run:#?}");
        run.stdout + &run.stderr
    }

    async fn fails(&self, line: &str) -> String {
        let run = self.run(line).await;
        assert!(!run.succeeded, "{run:#?}");
        run.stdout + &run.stderr
    }

    async fn shell(&self, script: &str) {
        let run = self.program("sh", &["-ec", script]).await;
        assert!(run.succeeded, "{run:#?}");
    }

    fn installed(&self) -> Vec<String> {
        files_under(&self.path("skills"))
    }

    /// Runs the data skill's script as the binary holds it.
    async fn table(&self, line: &str) -> Finished {
        let catalogue = self.open().current().await;
        let skill = catalogue.get("analyse-data").unwrap();
        for (path, _) in skill.files().await {
            self.write(&format!("copy/{path}"), skill.read(&path).await.unwrap());
        }
        // Without `site`, there is only the standard library.
        let words = ["-S", "copy/scripts/table.py"].into_iter().chain(line.split(' '));
        self.program(&required_variable("TEAMHAND_TEST_PYTHON"), &words.collect::<Vec<_>>()).await
    }

    /// The labels and each series' values.
    async fn grouped(&self, line: &str) -> Value {
        let run = self.table(&format!("group {line}")).await;
        let chart: Value =
            serde_json::from_str(run.stdout.lines().next().expect(&run.stderr)).unwrap();
        let series = chart["series"].as_array().unwrap().iter().map(|it| it["values"].clone());
        [chart["labels"].clone()].into_iter().chain(series).collect()
    }
}

fn manifest(name: &str, more_keys: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}.\n{more_keys}---\nDo it.\n")
}

fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            files.extend(files_under(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

fn zipped(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        if let Some(target) = content.strip_prefix("-> ") {
            zip.add_symlink(*name, target, SimpleFileOptions::default()).unwrap();
        } else {
            zip.start_file(*name, SimpleFileOptions::default()).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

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
    within_patience("a new catalogue", changed).await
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
    let desk = Desk::new();
    for (index, (matter, _)) in cases.iter().enumerate() {
        desk.write(&format!("skills/s{index}/SKILL.md"), format!("{matter}\nOne\r\n---\r\nTwo\n"));
    }
    let catalogue = desk.open().current().await;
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
    let desk = Desk::new();
    for (index, list) in spellings.iter().enumerate() {
        desk.skill(&format!("skills/s{index}"), &format!("allowed-tools:{list}\ntools:{list}\n"));
    }
    let catalogue = desk.open().current().await;
    for index in 0..spellings.len() {
        let skill = catalogue.get(&format!("s{index}")).unwrap();
        assert_eq!(skill.allowed_tools, ["Bash(git add:*, git rm:*)", "Read"]);
        assert_eq!(skill.tools, skill.allowed_tools);
    }
}

#[tokio::test]
async fn servers_rounds_and_invocation_are_read_and_odd_names_made_safe() {
    let desk = Desk::new();
    let server = "mcp_servers:\n  - name: erp\n    url: https://erp.example/mcp\n";
    let keys = format!("{server}metadata:\n  max_rounds: 7\ndisable-model-invocation: true\n");
    desk.write("skills/a/SKILL.md", manifest("../Order Desk/", &keys));
    desk.skill("skills/team/周报", "metadata: {max_rounds: \"12\"}\n");
    let catalogue = desk.open().current().await;
    assert_eq!(own(&catalogue), ["Order-Desk", "周报"]);

    let (orders, weekly) = (catalogue.get("order desk").unwrap(), catalogue.get("周报").unwrap());
    let erp = SkillServer { name: "erp".into(), url: "https://erp.example/mcp".into() };
    assert_eq!(orders.mcp_servers, [erp]);
    assert_eq!((orders.max_rounds, orders.model_may_invoke), (Some(7), false));
    assert_eq!((weekly.max_rounds, weekly.model_may_invoke), (Some(12), true));
}

#[tokio::test]
async fn list_puts_the_operators_skills_first_and_survives_bad_ones() {
    let desk = Desk::new();
    let model = "[model]\nname = \"m\"\napi_key = \"${UNSET_KEY}\"";
    desk.write(
        "teamhand.toml",
        format!("skill_dirs = [\"first\", \"absent\", \"second\"]\n{model}"),
    );
    for folder in ["first/zebra", "first/write-skill", "first/.off/hidden", "second/apple"] {
        desk.skill(folder, "");
    }
    desk.write("second/zebra/SKILL.md", "---\ndescription: Outranked.\n---\n");
    desk.write("first/broken/SKILL.md", [0xff, 0xfe]);
    desk.shell("mkdir first/pipe; mkfifo first/pipe/SKILL.md").await;

    let run = desk.run("skills list --json").await;
    let listed: Vec<Value> = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let expected = ["apple", "write-skill", "zebra"]
        .map(|name| json!({"name": name, "description": format!("About {name}.")}));
    assert_eq!(listed[..3], expected);
    assert_eq!(listed[3..].iter().map(|it| &it["name"]).collect::<Vec<_>>(), BUNDLED[..3]);
    assert_has!(run.stderr, "broken/SKILL.md:1: error", "not a plain file", "also named `zebra`");
    assert_has!(desk.succeeds("skills list").await, "apple             About apple.");
    assert_has!(desk.fails("doctor").await, "ok       skills: 6 loaded", "broken/SKILL.md:1");
}

#[tokio::test]
async fn without_a_configuration_skills_live_in_the_data_folder() {
    let desk = Desk::new();
    fs::remove_file(desk.path("teamhand.toml")).unwrap();
    desk.skill("skills/stray", "");
    desk.skill("mine", "");
    assert_has!(desk.succeeds("skills add mine").await, "teamhand/skills/mine");
    let listed = desk.succeeds("skills list").await;
    assert!(listed.contains("mine") && !listed.contains("stray"), "{listed}");
}

#[tokio::test]
async fn changes_on_disk_are_seen_and_what_is_unchanged_stays_the_same() {
    let desk = Desk::new();
    for folder in ["skills/edited", "skills/kept", "skills/removed"] {
        desk.skill(folder, "");
    }
    let skills = desk.open();
    let first = skills.current().await;

    desk.write("draft", manifest("edited", "").replace("Do it", "Go on"));
    fs::rename(desk.path("draft"), desk.path("skills/edited/SKILL.md")).unwrap();
    let second = next(&skills, &first).await;
    assert_eq!(second.get("edited").unwrap().body, "Go on.");
    assert!(Arc::ptr_eq(first.get("kept").unwrap(), second.get("kept").unwrap()));

    desk.write("skills/broken/SKILL.md", "No front matter.");
    let noticed = async {
        while skills.complaints().await.is_empty() {
            assert!(Arc::ptr_eq(&second, &skills.current().await));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    within_patience("a look at the disk", noticed).await;

    desk.skill("skills/broken", "");
    fs::remove_dir_all(desk.path("skills/removed")).unwrap();
    assert_eq!(own(&*next(&skills, &second).await), ["broken", "edited", "kept"]);
}

#[tokio::test]
async fn nothing_outside_a_skills_folder_is_read_though_the_folder_is_a_link() {
    let desk = Desk::new();
    desk.write("canary", "canary");
    desk.skill("elsewhere/linked", "");
    desk.write("elsewhere/linked/references/a.md", "inside");
    desk.write("elsewhere/linked/.env", "canary");
    let large = fs::File::create(desk.path("elsewhere/linked/large")).unwrap();
    large.set_len(21 << 20).unwrap();
    desk.shell(
        "mkdir skills; ln -s ../elsewhere/linked skills/linked; top=$PWD; cd elsewhere/linked
         ln -s references/a.md alias; ln -s ../../canary out; ln -s $top/canary absolute
         ln -s ../.. up; ln -s .. references/loop; ln -s .env env; mkfifo pipe",
    )
    .await;

    let catalogue = desk.open().current().await;
    let skill = catalogue.get("linked").unwrap();
    let size = manifest("linked", "").len() as u64;
    let expected = [("SKILL.md", size), ("alias", 6), ("references/a.md", 6)];
    assert_eq!(skill.files().await, expected.map(|(path, size)| (path.to_owned(), size)));
    assert_eq!(skill.read("alias").await.unwrap(), b"inside");
    for path in ["out", "absolute", "up/canary", "../../canary", ".env", "env", "pipe", "large", ""]
    {
        let refusal = skill.read(path).await.unwrap_err();
        assert!(!refusal.contains(desk.0.path().to_str().unwrap()), "{refusal}");
    }
    assert!(skill.read(desk.path("canary").to_str().unwrap()).await.is_err());
}

#[tokio::test]
async fn check_gives_each_problem_its_line_and_remedy_and_fails_only_on_errors() {
    let desk = Desk::new();
    let keys = "allowed_tools: a\nallowed-tools: a, b\nmetadata:\n  max_rounds: many\n";
    desk.write("all/odd/SKILL.md", format!("---\nname: Odd\ndescription: In #ops\n{keys}---\nGo."));
    assert_has!(
        desk.succeeds("skills check all/odd/SKILL.md").await,
        "all/odd/SKILL.md:2: warning: `name`",
        ":3: warning: `description` ends at ` #`",
        ":4: warning: `allowed_tools` is not a known key",
        "Did you mean `allowed-tools`?",
        "Write `allowed-tools: a b`.",
        ":7: warning: `metadata.max_rounds` is ignored",
        "1 of 1. Errors: 0. Warnings: 5."
    );

    desk.skill("all/starts", "mcp_servers:\n  - name: erp\n    command: [erp]\n");
    desk.skill("all/twice", "license: MIT\nname: again\n");
    desk.skill("all/unclear", "disable-model-invocation: perhaps\n");
    desk.write("all/mute/SKILL.md", "---\nname: mute\n---\nGo.");
    desk.write("all/open/SKILL.md", "---\nname: open\n");
    desk.write("all/twin/SKILL.md", manifest("odd", ""));
    assert_has!(
        desk.fails("skills check all").await,
        "starts/SKILL.md:5: error: a skill cannot start a `command`",
        "twice/SKILL.md:5: error: the front matter is not YAML",
        "unclear/SKILL.md:4: error",
        "mute/SKILL.md:1: error: `description` is missing",
        "open/SKILL.md:1: error: the front matter never ends",
        "twin/SKILL.md:1: error: all/odd is also named `odd`",
        "1 of 7. Errors: 6."
    );
    assert_has!(desk.fails("skills check absent").await, "there is no skill at absent");
}

#[tokio::test]
async fn add_takes_a_folder_an_archive_or_a_git_url() {
    let desk = Desk::new();
    for folder in ["plain", "packed/tarred", "repo/skills/cloned", "repo/skills/unwanted", "local"]
    {
        desk.skill(folder, "");
    }
    desk.write("plain/scripts/go.py", "print(1)");
    desk.write("plain/.env", "KEY=1");
    desk.write("one.zip", zipped(&[("SKILL.md", &manifest("zipped", "")), ("assets\\a.txt", "a")]));
    symlink(desk.path("local"), desk.path("repo/skills/local")).unwrap();
    desk.shell(
        "ln -s ../../plain/.env packed/tarred/link; tar czf some.tgz packed; cd repo; git init -q
         git add .; git -c user.name=Test -c user.email=test@example.com commit -qm Start",
    )
    .await;

    let url = format!("file://{}", desk.path("repo").display());
    assert_has!(desk.succeeds("skills add plain").await, "Added plain at");
    desk.succeeds("skills add one.zip").await;
    assert_has!(desk.succeeds("skills add some.tgz").await, "tarred/link was left out");
    let refusal = desk.fails(&format!("skills add {url} --only local")).await;
    assert_has!(refusal, "Its skills are: cloned, unwanted");
    desk.succeeds(&format!("skills add {url} --only cloned")).await;
    let expected = [
        "cloned/SKILL.md",
        "plain/SKILL.md",
        "plain/scripts/go.py",
        "tarred/SKILL.md",
        "zipped/SKILL.md",
        "zipped/assets/a.txt",
    ];
    assert_eq!(desk.installed(), expected);
    assert_has!(desk.fails("skills add -- --config=a://b").await, "`git clone` failed");
}

#[tokio::test]
async fn add_changes_nothing_unless_all_is_well_and_replaces_only_when_told() {
    let desk = Desk::new();
    desk.skill("new/a", "");
    desk.write("new/b/SKILL.md", "No front matter.");
    assert_has!(desk.fails("skills add new").await, "new/b/SKILL.md:1: error");
    assert!(desk.installed().is_empty());

    desk.skill("new/b", "");
    desk.write("skills/older/SKILL.md", manifest("b", ""));
    desk.write("skills/older/stale.md", "");
    assert_has!(desk.fails("skills add new").await, "`b` is already at", "--force");
    assert_eq!(desk.installed(), ["older/SKILL.md", "older/stale.md"]);
    desk.succeeds("skills add new --force").await;
    assert_eq!(desk.installed(), ["a/SKILL.md", "older/SKILL.md"]);

    desk.skill("skills/team/inner", "");
    desk.skill("team", "");
    assert_has!(desk.fails("skills add team --force").await, "holds something other than `team`");
}

#[tokio::test]
async fn an_archive_can_neither_escape_nor_blow_up() {
    let desk = Desk::new();
    let (skill, target) = (manifest("a", ""), desk.path("escaped").display().to_string());
    for name in [format!("../../../..{target}"), target] {
        desk.write("bad.zip", zipped(&[("a/SKILL.md", &skill), (&name, "x")]));
        assert_has!(desk.fails("skills add bad.zip").await, "leads out of the archive");
    }
    // Gzip members follow one another, so one mebibyte of zeros can be packed once and repeated.
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let mut header = tar::Header::new_gnu();
    header.set_path("a/zeros").unwrap();
    header.set_size(300 << 20);
    header.set_cksum();
    desk.write("big.tgz", [gzip(header.as_bytes()), gzip(&vec![0; 1 << 20]).repeat(300)].concat());
    assert_has!(desk.fails("skills add big.tgz").await, "over 200 MiB");
    assert_has!(desk.fails("skills add bad.zip/absent").await, "Give a folder");
    assert!(desk.installed().is_empty());

    let link = format!("-> {}", desk.0.path().display());
    desk.write(
        "link.zip",
        zipped(&[("a/SKILL.md", &skill), ("a/up", &link), ("a/up/escaped", "x")]),
    );
    desk.succeeds("skills add link.zip").await;
    assert_eq!(desk.installed(), ["a/SKILL.md", "a/up/escaped"]);
    assert!(!desk.path("escaped").exists());
}

#[tokio::test]
async fn the_bundled_skills_are_whole_and_draw_no_warning() {
    let desk = Desk::new();
    let catalogue = desk.open().current().await;
    assert_eq!(catalogue.all().map(|skill| &skill.name).collect::<Vec<_>>(), BUNDLED);
    for skill in catalogue.all() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("skills").join(&skill.name);
        let mut on_disk = files_under(&folder);
        on_disk.retain(|path| !path.contains("__pycache__") && !path.starts_with('.'));
        assert_eq!(skill.files().await.into_iter().map(|it| it.0).collect::<Vec<_>>(), on_disk);
        symlink(folder, desk.path(&skill.name)).unwrap();
    }
    assert_has!(desk.succeeds("skills check .").await, "4 of 4. Errors: 0. Warnings: 0.");
}

#[tokio::test]
async fn the_data_script_finds_the_table_in_an_untidy_file_and_groups_it() {
    let desk = Desk::new();
    desk.write(
        "sales.csv",
        "\u{feff}Sales report\r\n\r\nDay;Region;Amount\r\n13.01.2025;华东;1.200,50 €\r\n\
         02.03.2025;North;(0,10 €)\r\n03.03.2025;华东;0,30 €\r\n04.03.2025;NORTH;n/a\r\n\
         Total;;1.200,70 €\r\n",
    );
    assert_has!(
        desk.table("profile sales.csv").await.stdout,
        "4 rows, 3 columns",
        "from 2025-01-13 to 2025-03-04",
        "sum 1200.7, in €, 1 empty",
        "Left out as a total (--keep-totals keeps it): line 8."
    );
    let by_region = desk.grouped("sales.csv --by region --sum Amount --count").await;
    assert_eq!(by_region, json!([["华东", "North"], [1200.8, -0.1], [2, 2]]));
    let by_month = desk.grouped("sales.csv --by Day --per month --sum Amount --split Region").await;
    assert_eq!(
        by_month,
        json!([["2025-01", "2025-02", "2025-03"], [1200.5, 0, 0.3], [0, 0, -0.1]])
    );
    let some = desk.grouped("sales.csv --where Day=2025-03 --where Amount>0 --mean Amount").await;
    assert_eq!(some, json!([["all"], [0.3]]));

    desk.table("export sales.csv clean.csv").await;
    assert_has!(fs::read_to_string(desk.path("clean.csv")).unwrap(), "2025-01-13,华东,1200.5\r\n");
}

#[tokio::test]
async fn the_data_script_asks_rather_than_guess() {
    let desk = Desk::new();
    desk.write(
        "a.tsv",
        "Day\tAmount\tCost\tPrice\n01/02/2025\t1.234\t5\t$1\n01/03/2025\t2\tsoon\t€2\n",
    );
    desk.write("shifted.csv", "Name,Amount\nMei,5\nOmar,1,200\nAna,7\n");
    desk.write("open.csv", "Name,Amount\nMei,5\n\"Omar,6\nAna,7\n");
    for (line, doubt) in [
        ("group a.tsv --sum Amount", "'1.234' on line 2 is ambiguous. Pass --decimal"),
        ("group a.tsv --by Day", "'01/02/2025' on line 2 is ambiguous. Pass --dates"),
        ("group a.tsv --sum Cost", "'soon' on line 3. Pass --skip-invalid"),
        ("group a.tsv --sum Price", "mixes"),
        ("profile shifted.csv", "Line 3 has more cells"),
        ("profile open.csv", "A quote on line 3 never closes"),
    ] {
        let run = desk.table(line).await;
        assert!(!run.succeeded && run.stderr.contains(doubt), "{run:#?}");
    }
    let settled = "a.tsv --by Day --per month --dates dmy --sum Amount --decimal comma";
    assert_eq!(desk.grouped(settled).await, json!([["2025-02", "2025-03"], [1234, 2]]));
}

#[tokio::test]
async fn the_data_script_reads_a_workbooks_dates_gaps_and_merged_labels() {
    let book = r#"<workbook xmlns:r="r"><sheets><sheet name="Old" state="hidden" r:id="a"/>
        <sheet name="Sales" r:id="b"/></sheets></workbook>"#;
    let links = r#"<all><Relationship Id="a" Target="old.xml"/>
        <Relationship Id="b" Target="/xl/sales.xml"/></all>"#;
    let strings = "<sst><si><t>Day</t></si><si><t>Region</t></si><si><t>Amount</t></si>
        <si><r><t>No</t></r><r><t>rth</t></r></si></sst>";
    let styles = r#"<styles><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styles>"#;
    let sheet = r#"<sheet><row><c t="s"><v>0</v></c><c t="s"><v>1</v></c><c t="s"><v>2</v></c></row>
        <row><c s="1"><v>45658</v></c><c t="s"><v>3</v></c><c><v>1.234</v></c></row>
        <row><c r="A3" s="1"><v>45689</v></c><c r="C3"><f>1+1</f><v>2</v></c></row>
        <mergeCell ref="B2:B3"/></sheet>"#;
    let desk = Desk::new();
    let parts = [
        ("xl/workbook.xml", book),
        ("xl/_rels/workbook.xml.rels", links),
        ("xl/sharedStrings.xml", strings),
        ("xl/styles.xml", styles),
        ("xl/sales.xml", sheet),
    ];
    desk.write("a.xlsx", zipped(&parts));
    let grouped =
        desk.grouped("a.xlsx --by Day --per month --where Region=north --sum Amount").await;
    assert_eq!(grouped, json!([["2025-01", "2025-02"], [1.234, 2]]));
}
