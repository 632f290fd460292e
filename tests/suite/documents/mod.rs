//! Tests reading PDF, Word, spreadsheet and other documents, as attachments and through the file
//! tools.

mod refusals;

use serde_json::json;

use crate::{
    message_context::sends,
    rig::{
        World, assert_has,
        bot::Bot,
        model::{answers, calls},
    },
};

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

async fn reader(settings: &str) -> (World, Bot) {
    let world = World::new().await;
    world.configure(settings);
    world.model.respond_with(|_| answers("Read."));
    let bot = world.serve().await;
    (world, bot)
}

/// What the model is shown of a file that the person hears no complaint about.
async fn shown(world: &World, name: &str, bytes: impl Into<Vec<u8>>) -> String {
    assert_eq!(sends(world, name, bytes.into()).await, None, "{name}");
    world.model.last_request().last_text().to_owned()
}

#[tokio::test]
async fn a_pdf_keeps_its_pages_headings_tables_and_chinese() {
    let (world, _bot) = reader("").await;
    for (name, file) in
        [("POLICY.PDF", "policy.pdf"), ("download", "policy.pdf"), ("a.pdf", "no-copying.pdf")]
    {
        assert_has!(
            shown(&world, name, fixture(file)).await,
            "<!-- Page 1 -->\n\n# Leave policy\n\nEveryone gets 25 days",
            "|Grade|Days|Carried over|\n|---|---|---|\n|Junior|25|5|\n",
            "<!-- Page 2 -->\n\n# Sick leave\n\n病假需要医生证明，最多十五天。",
            "ERR_CONN_42"
        );
    }
    for (name, text) in [
        ("embedded-font.pdf", "报销须在三十天内提交，并附上发票。"),
        ("searchable-scan.pdf", "Signed and agreed by both parties"),
    ] {
        assert_has!(shown(&world, name, fixture(name)).await, text);
    }
}

#[tokio::test]
async fn pages_that_are_pictures_are_named_and_the_rest_is_read() {
    let (world, _bot) = reader("").await;
    for (name, page, text) in [
        ("partly-scanned.pdf", ": 3", "again later.\n\n<!-- Page 3 -->\n\n[This page is a scan"),
        ("slides.pdf", ": 1", "Ship the new portal by March"),
    ] {
        let notice = sends(&world, name, fixture(name)).await.unwrap();
        assert!(notice.contains("scans or pictures") && notice.ends_with(page), "{notice}");
        assert_has!(world.model.last_request().last_text(), text);
    }
}

#[tokio::test]
async fn a_word_document_keeps_its_headings_numbering_and_tables() {
    let (world, _bot) = reader("").await;
    assert_has!(
        shown(&world, "Policy.DOCX", fixture("policy.docx")).await,
        "# Leave policy\n\n年假为二十五天。 See ERR_CONN_42.\n\n## Steps\n\n1. Ask\n2. Book\n",
        "| Grade | Days |\n| --- | --- |\n| Junior | 25 |\n| 高级 | 30 |"
    );
}

#[tokio::test]
async fn a_workbook_names_every_sheet_and_reads_as_its_cells_show() {
    let (world, _bot) = reader("").await;
    for name in ["orders.xlsx", "orders-1904.xlsx"] {
        assert_has!(
            shown(&world, name, fixture(name)).await,
            "## 订单\n\nOrders in March\n\n| Item | Day | Price | Share | Code | Sum |\n",
            "| 螺栓 | 2025-03-04 | ¥1,234.50 | 12.5% | 00042 | 0.3 |\n",
            "| nuts \\|<br>washers | 2025-03-05 | (7.00) | | 13800138000 | TRUE |\n",
            "## Shifts\n",
            "| 2025-03-04 09:30 | 12:15 | 36:00 |\n",
            "## Blank\n\n(no cells)\n",
            "## Rates (hidden)\n\nVAT\n\n| | stray |\n"
        );
    }
    assert_has!(
        shown(&world, "a.xlsx", fixture("uncalculated.xlsx")).await,
        "## Costs\n",
        "| 100 | =A2*1.2 |\n| 1.01 | 12.5 |\n| 1234567 | -¥5.00 |\n"
    );
}

#[tokio::test]
async fn a_csv_reads_the_same_however_it_was_saved() {
    let (world, _bot) = reader("").await;
    let clean = "品名,Price\nbolts,\"1,50\"\nnuts,\"0,20\"\n";
    let semicolons = "品名;Price\r\nbolts;1,50\r\nnuts;0,20\r\n";
    let tabs = format!("\u{feff}{}", semicolons.replace(';', "\t"));
    let saved: [(&str, Vec<u8>); 7] = [
        ("clean.csv", clean.into()),
        ("MARKED.CSV", format!("\u{feff}{clean}").into()),
        ("semicolons.csv", semicolons.into()),
        ("named.csv", format!("sep=;\r\n{semicolons}").into()),
        ("unicode.csv", tabs.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("titled.csv", format!("Prices, March\r\n\r\n{semicolons}").into()),
        ("padded.csv", format!("Prices;\r\n;\r\n{semicolons};\r\n").into()),
    ];
    for (name, bytes) in saved {
        assert_has!(
            shown(&world, name, bytes).await,
            "\n| 品名 | Price |\n| --- | --- |\n| bolts | 1,50 |\n| nuts | 0,20 |\n"
        );
    }
    let list = "Names\nMei\nOmar, the elder\nAna\n";
    assert_has!(shown(&world, "list.csv", list).await, list);
}

#[tokio::test]
async fn a_saved_page_loses_its_markup_and_keeps_its_rows() {
    let (world, _bot) = reader("").await;
    let page = "\u{feff}<style>p {}</style><h2>年假</h2>\r\n<table><tr><td><p>Grade</p></td>\r\n\
        <td><p>Days</p></td></tr><tr><td><p>Junior</p></td><td><p>25</p></td></tr></table><p>End";
    assert_has!(
        shown(&world, "Leave.HTM", page).await,
        "\n## 年假\n\n| Grade | Days\n| Junior | 25\n\nEnd"
    );
}

#[tokio::test]
async fn documents_are_searched_and_paged_by_the_same_lines_and_source_stays_source() {
    let (world, _bot) = reader("").await;
    let stored = regex::Regex::new(r"/workspace/\S+(pdf|csv)").unwrap();
    let mut paths = Vec::new();
    for (name, bytes) in [
        ("policy.pdf", fixture("policy.pdf")),
        ("stock.csv", b"item;count\nbolts;40\n".into()),
        ("locked.pdf", fixture("locked.pdf")),
    ] {
        sends(&world, name, bytes).await;
        let request = world.model.last_request();
        paths.push(stored.find(request.last_text()).unwrap().as_str().to_owned());
    }
    let steps = [
        calls("search_files", json!({"pattern": "医生|bolts"})),
        calls("read_file", json!({"path": paths[0], "offset": 16, "limit": 1})),
        calls("read_file", json!({"path": paths[1], "raw": true})),
        calls("read_file", json!({"path": paths[2]})),
        calls("write_file", json!({"path": "page.html", "content": "<p>Mine</p>"})),
        calls("read_file", json!({"path": "page.html"})),
        answers("Done."),
    ];
    world.expect_epochs(2);
    world.model.script(steps);
    let dm = world.slack.user("U0MEI").dms("look").await;
    dm.next_message_where(|message| message.text() == "Done.").await;

    let request = world.model.last_request();
    let results = request.results();
    assert_has!(
        results[0],
        "policy.pdf:16: 病假需要医生证明",
        "stock.csv:3: | bolts | 40 |",
        "locked.pdf was not searched. It is encrypted"
    );
    assert_has!(results[1], "病假需要医生证明", "Read on with offset 17");
    assert_has!(results[2], "item;count\nbolts;40\n");
    assert_has!(results[3], "encrypted");
    assert_has!(results[5], "<p>Mine</p>");
}
