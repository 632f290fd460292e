//! Tests adding and removing documents, with `teamhand knowledge` and from configured folders.

use axum::{Router, http::header::CONTENT_TYPE, response::Redirect, routing::get};
use serde_json::Value;

use super::{HANDBOOK, found, knowledge, search};
use crate::{
    documents::fixture,
    rig::{World, assert_has, on_both_stores},
};

on_both_stores! {
    async fn every_kind_is_found_with_its_heading_and_page_in_both_languages(world) {
        world.write("docs/handbook.md", HANDBOOK);
        world.write("docs/ops/POLICY.PDF", fixture("policy.pdf"));
        world.write("docs/word.docx", fixture("policy.docx"));
        world.write("docs/orders.xlsx", fixture("orders.xlsx"));
        world.write("docs/page.html", "<script>var hidden</script><h1>VPN</h1><p>Use <b>WireGuard</b>.");
        world.write("docs/errors.txt", "ERR_CONN_43 is a slow peer.\n\nIt had 42 errors in one connection.");
        world.write("docs/logo.png", "");
        world.write("docs/.secret/notes.md", "WireGuard keys");
        let rows = String::from_iter((0..300).map(|n| format!("part{n};{n}\n")));
        world.write("docs/stock.csv", format!("Item;Count\n{rows}"));
        assert_eq!(knowledge(world, &["add", "docs"]).await, "Added 7, replaced 0, unchanged 0, skipped 1.\n");

        let best = async |query| search(world, query).await.remove(0);
        let hit = best("how many days carry over until March?").await;
        assert_eq!(hit["source"], world.path("docs/handbook.md").canonicalize().unwrap().to_str().unwrap());
        assert_eq!((&hit["heading"], &hit["text"]), (&"Handbook > Leave > Carrying over".into(), &"Five days carry over until March.".into()));
        let hit = best("医生证明").await;
        assert_eq!((&hit["heading"], &hit["page"]), (&"Sick leave".into(), &2.into()));
        assert_eq!(found(world, "err_conn_42").await[..3], ["word.docx", "POLICY.PDF", "errors.txt"]);
        assert_eq!(found(world, "年假").await[0], "word.docx");
        assert_eq!(best("螺栓").await["heading"], "订单");
        assert_eq!(found(world, "wireguard hidden").await[0], "page.html");
        assert_eq!(found(world, "keys var script").await, [""; 0]);
        let rows = best("part299").await["text"].as_str().unwrap().to_owned();
        assert!(rows.starts_with("| Item | Count |\n| --- | --- |\n| part2") && !rows.contains("part0 "), "{rows}");

        let many = world.run(&["knowledge", "search", "--json", "--limit", "1", "-"], "\u{feff}laptop\r\n\r\ngiraffe\r\n病假").await;
        let counts = many.stdout.lines().map(|line| serde_json::from_str::<Vec<Value>>(line).unwrap().len());
        assert_eq!(Vec::from_iter(counts), [1, 0, 0, 1]);
        assert_has!(knowledge(world, &["search", "replacing", "laptops"]).await, "handbook.md · Handbook > Equipment");
    }

    async fn what_has_changed_is_replaced_and_what_is_removed_leaves_no_trace(world) {
        let long = |word: &str| String::from_iter((0..600).map(|n| format!("# Part {n}\n\n{word} w{n}\n\n")));
        world.write("docs/a.md", long("apricot"));
        world.write("docs/b.md", "banana");
        world.write("docs-old/c.md", "cherry");
        knowledge(world, &["add", "docs", "docs-old"]).await;
        world.write("docs/a.md", long("damson"));
        assert_eq!(knowledge(world, &["add", "./docs/", "docs/b.md"]).await, "Added 0, replaced 1, unchanged 1.\n");
        assert_eq!(found(world, "apricot").await, [""; 0]);
        assert_eq!(search(world, "w599").await[0]["text"], "damson w599");
        assert_eq!(world.database.tables_holding("apricot").await, [""; 0]);

        std::fs::remove_dir_all(world.path("docs")).unwrap();
        assert_eq!(knowledge(world, &["remove", "docs"]).await, "Removed 2.\n");
        assert_eq!(found(world, "damson banana cherry").await, ["c.md"]);
        assert_has!(knowledge(world, &["list"]).await, " 1 chunk\t");
        assert_eq!(world.database.tables_holding("damson").await, [""; 0]);
        assert_has!(world.run(&["knowledge", "remove", "docs"], "").await.stderr, "nothing was added from docs");
    }
}

#[tokio::test]
async fn a_file_gives_the_same_text_however_it_was_saved() {
    let world = World::new().await;
    let utf16 = |text: &str| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    let (notes, table) =
        ("# 年假\n\nApricot days.\nAll of them.\n", "品名,Price\nbolts,4\nnuts,2\n");
    let windows = |text: &str| text.replace('\n', "\r\n");
    let saved: [(&str, Vec<u8>); 10] = [
        ("1.md", notes.into()),
        ("2.MD", format!("\u{feff}{}", windows(notes)).into()),
        ("3.Md", utf16(&windows(notes))),
        ("4.md", notes.replace('\n', "\r").into()),
        ("5.md", notes.replace("them.", "them.data:image/png;base64,iVBORw0KGgo=").into()),
        ("1.csv", table.into()),
        ("2.CSV", format!("\u{feff}{}", windows(table)).into()),
        ("3.csv", windows(table).replace(',', ";").into()),
        ("4.csv", utf16(&windows(table).replace(',', "\t"))),
        ("5.csv", format!("Prices\n\n{table}").into()),
    ];
    saved.iter().for_each(|(name, bytes)| world.write(&format!("docs/{name}"), bytes));
    knowledge(&world, &["add", "docs"]).await;
    let table = "| 品名 | Price |\n| --- | --- |\n| bolts | 4 |\n| nuts | 2 |";
    for (query, heading, text) in
        [("apricot", "年假", "Apricot days.\nAll of them."), ("bolts", "", table)]
    {
        let hits = search(&world, query).await;
        assert_eq!(hits.len(), 5);
        for hit in hits {
            let found = hit["text"].as_str().unwrap().trim_start_matches("Prices\n\n");
            assert_eq!((hit["heading"].as_str().unwrap(), found), (heading, text), "{hit}");
        }
    }
}

#[tokio::test]
async fn each_file_that_cannot_be_read_is_named_with_its_cause_and_the_rest_is_added() {
    let world = World::new().await;
    let cases: [(&str, Vec<u8>, &str); 9] = [
        ("scan.pdf", fixture("scan.pdf"), "a scan"),
        ("locked.pdf", fixture("locked.pdf"), "encrypted"),
        ("bomb.pdf", fixture("bomb.pdf"), "unpacks"),
        ("old.xls", fixture("old.xls"), "old Office format"),
        ("cut.docx", fixture("policy.docx")[..700].into(), "damaged"),
        ("gbk.txt", b"\xc4\xea\xbc\xd9 leave".into(), "unknown encoding"),
        ("binary.txt", (1..32).cycle().take(500).chain(*b"abc").collect(), "unknown encoding"),
        ("app.html", b"<script>boot()</script>".into(), "no text"),
        ("empty.md", Vec::new(), "no text"),
    ];
    cases.iter().for_each(|(name, bytes, _)| world.write(&format!("docs/{name}"), bytes));
    std::fs::File::create(world.path("docs/huge.md")).unwrap().set_len(100 << 30).unwrap();
    world.write("docs/partly.pdf", fixture("partly-scanned.pdf"));
    world.write("private.md", "salaries");
    std::os::unix::fs::symlink(world.path("private.md"), world.path("docs/link.md")).unwrap();

    let ran = world.run(&["knowledge", "add", "docs", "missing.md"], "").await;
    let said =
        |name: &str| ran.stderr.lines().find(|line| line.contains(name)).unwrap_or(name).to_owned();
    cases.iter().for_each(|(name, _, cause)| assert_has!(said(name), "not added", *cause));
    assert_has!(said("huge.md"), "the limit is 50 MiB");
    assert_has!(said("missing.md"), "No such file");
    assert_has!(said("partly.pdf"), "no text was read from p. 3: a scan");
    assert_has!(said("link.md"), "skipped");
    assert_has!(ran.stderr, "Reading 11 of 11", "error: 11 could not be added");
    assert_eq!(
        (ran.succeeded, ran.stdout.as_str()),
        (false, "Added 1, replaced 0, unchanged 0, skipped 1.\n")
    );
    assert_eq!(found(&world, "salaries scan picture").await, [""; 0]);

    world.write("docs/partly.pdf", fixture("locked.pdf"));
    let ran = world.run(&["knowledge", "add", "docs/partly.pdf"], "").await;
    assert_has!(ran.stderr, "Its earlier version stays");
    assert_eq!(found(&world, "sick leave").await[0], "partly.pdf");
}

#[tokio::test]
async fn urls_are_added_and_a_sign_in_page_elsewhere_is_not() {
    let world = World::new().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let site = Router::new()
        .route(
            "/vpn",
            get(async || ([(CONTENT_TYPE, "text/html")], "<h1>VPN</h1><p>Use WireGuard.")),
        )
        .route(
            "/policy",
            get(async || ([(CONTENT_TYPE, "application/pdf")], fixture("policy.pdf"))),
        )
        .route("/private", get(async || Redirect::to("/login?next=private")))
        .route(
            "/wiki",
            get(async move || Redirect::to(&format!("http://localhost:{}/vpn", address.port()))),
        );
    let _site = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
        axum::serve(listener, site).into_future(),
    ));
    let [vpn, policy, wiki, gone] =
        ["vpn", "policy", "wiki", "gone"].map(|it| format!("http://{address}/{it}"));

    let ran = world
        .run(
            &[
                "knowledge",
                "add",
                &format!("{vpn}#top"),
                &policy,
                &wiki,
                &gone,
                &vpn.replace("vpn", "private"),
            ],
            "",
        )
        .await;
    assert_has!(ran.stderr, "wiki: It redirects", "private: It redirects", "404");
    assert_eq!(search(&world, "wireguard").await[0]["source"], vpn);
    assert_eq!(search(&world, "医生").await[0]["page"], 2);
    assert_has!(knowledge(&world, &["add", &vpn]).await, "unchanged 1");
    knowledge(&world, &["remove", &vpn]).await;
    assert_eq!(found(&world, "wireguard").await, [""; 0]);

    knowledge(&world, &["add", &format!("{vpn}?page=7&access_token=opensesame")]).await;
    super::always_searches(&world);
    world.ask("wireguard").await;
    assert_has!(world.model.last_request().last_text(), "/vpn?page=7 | VPN");
}

#[tokio::test]
async fn a_configured_folder_is_kept_in_step_and_outlasts_being_away() {
    let world = World::new().await;
    world.configure("knowledge.team.folders = ['docs']\nlimits.seconds_between_syncs = 1");
    world.write("docs/a.md", "apricot");
    world.write("docs/b.md", "banana");
    world.write("docs/loose.json", "elderberry");
    knowledge(&world, &["add", "docs/loose.json"]).await;
    let bot = world.serve().await;
    bot.logs("stored=2 removed=0").await;
    assert_has!(
        world.run(&["knowledge", "remove", "docs/a.md"], "").await.stderr,
        "it would come back"
    );

    std::fs::rename(world.path("docs"), world.path("away")).unwrap();
    bot.logs("docs is left out of the knowledge").await;
    assert_eq!(found(&world, "apricot banana").await.len(), 2);

    world.write("away/a.md", "cherry");
    std::fs::remove_file(world.path("away/b.md")).unwrap();
    std::fs::rename(world.path("away"), world.path("docs")).unwrap();
    bot.logs("stored=1 removed=1").await;
    assert_eq!(found(&world, "apricot banana").await, [""; 0]);
    assert_eq!(found(&world, "cherry").await, ["a.md"]);

    bot.kill().await;
    world.unconfigure("knowledge");
    assert_has!(knowledge(&world, &["sync"]).await, "removed 1");
    assert_eq!(found(&world, "cherry elderberry").await, ["loose.json"]);
}

#[tokio::test]
async fn tables_pages_and_plain_text_keep_what_their_parts_belong_to() {
    let world = World::new().await;
    let long = "And so on. ".repeat(150);
    world.write(
        "docs/faults.csv",
        format!("Owner:,Finance\nId,Cause,Fix\nF-17,{long}apricot,banana\n"),
    );
    world.write(
        "docs/faq.html",
        "<h2><button>Cherry?</button></h2><aside>Never damson.</aside><button>Elder</button>",
    );
    world.write("docs/runbook.txt", "stop it\n# then wipe\n\nEscalate to fig.");
    let gbk: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"\xc4\xea.md");
    let has_odd_names = std::fs::write(world.path("docs").join(gbk), "grape").is_ok();
    let added = world.run(&["knowledge", "add", "docs"], "").await;
    assert_eq!(added.stderr.contains("Its name is not UTF-8"), has_odd_names);

    let row = search(&world, "banana").await[0]["text"].as_str().unwrap().to_owned();
    assert!(
        row.starts_with("| Id | Cause | Fix |\n| --- | --- | --- |\n| F-17 | … And so"),
        "{row}"
    );
    let answer = search(&world, "damson elder").await.remove(0);
    assert_eq!((&answer["heading"], &answer["text"]), (&"Cherry?".into(), &"Never damson.".into()));
    assert_eq!(search(&world, "fig").await[0]["heading"], "");
}
