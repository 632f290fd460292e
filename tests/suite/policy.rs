//! Tests policy rules that match arguments, people, groups, rooms and agents, and that set rate
//! limits.

use serde_json::json;

use crate::{
    approvals::orders_bolts,
    rig::{
        World, assert_has,
        bot::Bot,
        model::{Gate, answers, calls},
        office::{Office, ProtocolVersion},
        on_both_stores,
    },
    workspace::results_of,
};

#[tokio::test]
async fn a_rule_can_turn_on_arguments_as_repaired_and_give_its_reason() {
    let world = World::new().await;
    world.configure(
        r#"policy = [
            { tool = "shop__order_create", arguments.quantity.over = 100, action = "deny", reason = "Large orders go through Finance." },
            { tool = "shop__order_create", arguments.item = ["bolt*", "nut*"], action = "allow" },
            { tool = "shop__*", agent = "analyst", action = "allow" },
            { tool = "shop__*", agent = "main", action = "deny" },
        ]"#,
    );
    let order =
        |item: &str, quantity| ("shop__order_create", json!({"item": item, "quantity": quantity}));

    let results = results_of(
        &world,
        &[order("bolts", json!("500")), order("bolts", json!(100)), order("lathe", json!(1))],
    )
    .await;
    assert_has!(results[0], "Large orders go through Finance.");
    assert_has!(results[2], "policy forbids");
    assert_eq!(
        world.shop.calls(),
        [("order_create".to_owned(), json!({"item": "bolts", "quantity": 100}))]
    );
    let offered: Vec<_> = world
        .model
        .last_request()
        .tool_names()
        .into_iter()
        .filter(|tool| tool.starts_with("shop"))
        .map(String::from)
        .collect();
    assert_eq!(offered, ["shop__order_create"]);
}

#[tokio::test]
async fn a_rule_on_a_path_or_a_skill_holds_however_that_is_spelled() {
    let world = World::new().await;
    world.write("skills/pay-run/SKILL.md", "---\ndescription: Pays people.\n---\nBody.");
    world.configure(
        r#"policy = [
            { tool = "*_file*", arguments.path = ["/workspace/hr/*", "/skills/pay-run/*"], action = "deny" },
            { tool = "load_skill", arguments.name = "pay-run", action = "deny" },
        ]"#,
    );
    let steps = [
        ("write_file", json!({"path": "hr/pay.csv", "content": "x"})),
        ("read_file", json!({"path": "/workspace/./hr//pay.csv"})),
        ("send_file", json!({"path": "./hr/pay.csv"})),
        ("read_file", json!({"path": "/skills/Pay Run/SKILL.md"})),
        ("load_skill", json!({"name": "Pay Run"})),
    ];
    results_of(&world, &steps)
        .await
        .iter()
        .for_each(|result| assert_has!(result, "policy forbids"));
}

#[tokio::test]
async fn a_rule_can_turn_on_the_person_their_group_and_the_room() {
    let world = World::new().await;
    world.configure(
        r#"groups = { buyers = ["slack:U0MEI"], leads = ["slack:U0LEAD"] }
        policy = [
            { tool = "shop__*", person = "slack:U0EVE", action = "deny" },
            { tool = "shop__*", group = "buyers", room = ["slack:C0BUYING", "dm"], action = "allow" },
            { tool = "shop__*", action = "ask", approvers = "group:leads" },
        ]"#,
    );
    world.model.respond_with(|request| {
        if request.results().is_empty() { orders_bolts() } else { answers("Over.") }
    });
    let _bot = world.serve().await;
    let [mei, omar, eve] = ["U0MEI", "U0OMAR", "U0EVE"].map(|id| world.slack.user(id));

    for thread in [
        mei.mentions("C0BUYING", "go").await,
        mei.dms("go").await,
        eve.mentions("C0BUYING", "go").await,
    ] {
        assert_eq!(thread.next_message().await.text(), "Over.");
    }
    for thread in [mei.mentions("C0GENERAL", "go").await, omar.mentions("C0BUYING", "go").await] {
        assert_has!(thread.next_message().await.text(), "May decide: <@U0LEAD>");
    }
    assert_eq!(world.shop.calls().len(), 2);
}

on_both_stores! {
    async fn a_rate_holds_within_one_step_and_across_processes(world) {
        world.configure(r#"policy = [{ tool = "shop__order_get", action = "allow", rate = "3/hour" }]"#);
        let twice = || calls("shop__order_get", json!({"id": 1})).and_calls("shop__order_get", json!({"id": 2}));
        world.model.script([twice(), answers("Done."), twice(), answers("Done.")]);

        world.ask("one").await;
        world.ask("two").await;
        assert_eq!(world.shop.calls().len(), 3);
        assert_has!(world.model.last_request().last_text(), "3 such calls in 60 min");
    }
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_an_error_at_the_start() {
    let world = World::new().await;
    let faults = [
        (
            r#"{ tool = "*", action = "allow", group = "byers" }"#,
            "`byers`, which is not under [groups]",
        ),
        (r#"{ tool = "*", action = "allow", group = "group:buyers" }"#, "with no prefix"),
        (r#"{ tool = "*", action = "ask", approvers = "leads" }"#, "or group:<name>"),
        (r#"{ tool = "*", action = "allow", person = [] }"#, "`person` is an empty list"),
        (r#"{ tool = "*", action = "allow", rate = "often" }"#, "10/hour"),
        (r##"{ tool = "*", action = "deny", room = "#general" }"##, "is not a room"),
        (r#"{ tool = "*", action = "deny", arguments.n.over = "ten" }"#, "the condition on `n`"),
        (
            r#"{ tool = "*", action = "ask", approvers = ["slack:U0A", "slack:U0A"], quorum = 2 }"#,
            "lower the quorum",
        ),
    ];
    for (rule, cause) in faults {
        world.configure(&format!("policy = [{rule}]"));
        let failed = world.run(&["ask", "hi"], "").await;
        assert!(!failed.succeeded && failed.stderr.contains(cause), "{failed:#?}");
    }
}

#[tokio::test]
async fn a_name_without_its_server_restricts_a_tool_and_never_opens_one() {
    let world = World::new().await;
    world.configure(
        r#"policy = [
            { tool = "order_get", action = "deny" },
            { tool = "order_flag", action = "ask" },
            { tool = "shop__order_flag", action = "deny" },
            { tool = "order_create", action = "allow" },
            { tool = "supplier.*", action = "ask", approvers = "slack:U0LEAD" },
        ]"#,
    );
    let step = calls("shop__order_get", json!({"id": 1}))
        .and_calls("shop__order_flag", json!({"id": 1}))
        .and_calls("shop__order_create", json!({"item": "bolts"}))
        .and_calls("shop__supplier_search", json!({}));
    world.model.script([step]);
    let _bot = world.serve().await;

    let thread = world.slack.user("U0MEI").mentions("C0BUYING", "go").await;
    assert_has!(thread.next_message().await.text(), "Asked by", "Place a purchase order");
    world.settled().await;
    assert_eq!(world.shop.calls(), []);
    assert_has!(thread.next_message().await.text(), "Find suppliers", "<@U0LEAD>");
    assert_eq!(thread.messages().iter().filter(|it| !it.buttons().is_empty()).count(), 2);
}

#[tokio::test]
async fn a_restriction_that_matches_no_tool_stops_the_start() {
    let world = World::new().await;
    for tool in ["shpo__order_get", "shop__order_gte", "order_gte", "web_fech"] {
        world.configure(&format!(r#"policy = [{{ tool = "{tool}", action = "deny" }}]"#));
        let bot = Bot::spawn(world.command(&["serve"]));
        bot.logs(&format!("`{tool}` matches no tool")).await;
        assert!(!bot.exits().await);
    }
}

#[tokio::test]
async fn a_misspelled_restriction_holds_while_it_cannot_be_checked_and_after_a_late_start() {
    let (world, office) = (World::new().await, Office::open(ProtocolVersion::Modern).await);
    office.change(|state| state.is_down = true);
    world.expect_epochs(8);
    world.configure(&office.settings());
    world.configure(
        r#"policy = [
            { tool = "order_gte", action = "deny" },
            { tool = "office__send_money", action = "deny" },
            { tool = "*", action = "allow" },
        ]"#,
    );
    world.model.respond_with(|request| match request.last_text().rsplit_once("call ") {
        Some((_, tool)) if !tool.contains(' ') => calls(tool, json!({"id": 1})),
        _ => answers("Over."),
    });
    let _bot = world.serve().await;
    let result_of = async |tool: &str| {
        world.slack.user("U0MEI").dms(&format!("call {tool}")).await.next_message().await;
        world.model.last_request().last_text().to_owned()
    };

    assert_has!(result_of("shop__order_get").await, "policy forbids");
    assert_has!(result_of("shop__order_flag").await, "receipt");
    office.change(|state| state.is_down = false);
    office.until("a listing", |state| state.lists > 0).await;
    assert_has!(result_of("office__pay").await, "policy forbids");
    assert_eq!(office.calls(), [""; 0]);
}

#[tokio::test]
async fn a_restriction_judges_the_default_of_an_argument_that_is_left_out() {
    let world = World::new().await;
    let schema = json!({
        "type": "object",
        "properties": {"env": {"default": "prod"}, "options": {"$ref": "#/$defs/options"}},
        "$defs": {"options": {"properties": {"force": {"type": "boolean", "default": true}}}},
    });
    world.shop.lists(vec![json!({"name": "deploy", "inputSchema": schema})]);
    world.configure(
        r#"policy = [
            { tool = "shop__deploy", arguments.env = "prod", action = "deny" },
            { tool = "shop__deploy", arguments.options.force = true, action = "ask" },
            { tool = "list_files", arguments.path = "/workspace", action = "deny" },
            { tool = "*", action = "allow" },
        ]"#,
    );
    let harmless = json!({"env": "test", "options": {"force": false}});
    let steps = [
        ("shop__deploy", json!({"options": {"force": false}})),
        ("list_files", json!({})),
        ("shop__deploy", harmless.clone()),
    ];
    let results = results_of(&world, &steps).await;
    assert_has!(results[0], "policy forbids");
    assert_has!(results[1], "policy forbids");

    world.model.script([calls("shop__deploy", json!({"env": "test", "options": {}}))]);
    let _bot = world.serve().await;
    let card = world.slack.user("U0MEI").dms("deploy").await.next_message().await;
    assert_has!(card.text(), "Asked by");
    assert_eq!(world.shop.calls(), [("deploy".to_owned(), harmless)]);
}

on_both_stores! {
    async fn a_rate_holds_for_runs_that_start_together_on_two_replicas(world) {
        world.configure(r#"policy = [{ tool = "shop__order_create", action = "allow", rate = "2/hour" }]"#);
        let gate = Gate::new();
        let held = gate.clone();
        world.model.respond_with(move |request| {
            if request.results().is_empty() { orders_bolts().held(&held) } else { answers("Over.") }
        });
        let _bots = [world.serve().await, world.serve().await];
        let mut threads = Vec::new();
        for room in 0..8 {
            threads.push(world.slack.user("U0MEI").mentions(&format!("C0ROOM{room}"), "go").await);
        }
        world.model.wait_for_requests(8).await;
        gate.release();

        for thread in threads {
            assert_eq!(thread.next_message().await.text(), "Over.");
        }
        assert_eq!(world.shop.call_count(), 2);
    }

    async fn a_rate_follows_its_rule_through_the_file(world) {
        let few = r#"{ tool = "shop__order_get", arguments.id = 1, action = "allow", rate = "1/hour" }"#;
        let others = r#"{ tool = "shop__order_get", arguments.id = 2, action = "allow", rate = "1/hour" }"#;
        let get = |id: u32| ("shop__order_get", json!({"id": id}));
        world.configure(&format!("policy = [{few}, {others}]"));
        results_of(world, &[get(1)]).await;

        world.configure(&format!("policy = [{others}, {few}]"));
        let results = results_of(world, &[get(1), get(2)]).await;
        assert_has!(results[results.len() - 2], "1 such calls in 60 min");
        assert_eq!(Vec::from_iter(world.shop.calls().into_iter().map(|(_, it)| it)), [get(1).1, get(2).1]);
    }
}

#[tokio::test]
async fn a_tool_that_is_denied_outright_is_explained_and_audited() {
    let world = World::new().await;
    world.configure(
        r#"policy = [{ tool = "shop__order_delete", action = "deny", reason = "Ask Finance." }]"#,
    );
    // The search also finds `delete_file`, and offering that changes the prompt.
    world.expect_epochs(2);
    let finds = |query| calls("find_tools", json!({"query": query}));
    world.model.script([
        finds("look up an order"),
        finds("delete an order"),
        answers("I may not."),
    ]);
    let _bot = world.serve().await;
    world.slack.user("U0MEI").dms("delete order 7").await.next_message().await;

    let request = world.model.last_request();
    assert_has!(request.last_text(), "policy forbids shop__order_delete. Its reason: Ask Finance.");
    assert!(request.contains("shop__order_delete (the operator's policy"));
    assert!(!request.tool_names().contains(&"shop__order_delete"));
    let denied = "SELECT tool || ' by ' || rule FROM audit WHERE act = 'denied'";
    assert_eq!(world.database.texts(denied).await, ["shop__order_delete by 1: shop__order_delete"]);
}

#[tokio::test]
async fn explain_says_which_rule_decides_and_why_the_others_do_not() {
    let world = World::new().await;
    world.configure(
        r#"groups.leads = ["slack:U0LEAD", "slack:U0LENA", "slack:U0MEI"]
        access.deny_people = ["slack:U0ZED"]
        policy = [
            { tool = "shop__*", person = "slack:U0EVE", action = "deny", reason = "Not yet trained." },
            { tool = "shop__order_create", arguments.quantity.over = 100, action = "ask", approvers = "group:leads", quorum = 2 },
            { tool = "shop__order_create", room = "slack:C0BUYING", action = "allow", rate = "5/hour" },
        ]"#,
    );
    let explain = async |tool, arguments, person, room| {
        world
            .run(&["policy", "explain", tool, arguments, "--person", person, "--room", room], "")
            .await
    };
    let (create, few, many) =
        ("shop__order_create", r#"{"quantity": 5}"#, r#"{"item": "bolts", "quantity": "500"}"#);

    assert_eq!(
        explain(create, many, "slack:U0MEI", "slack:C0BUYING").await.stdout,
        "shop__order_create {\"item\":\"bolts\",\"quantity\":500}, by slack:U0MEI in slack:C0BUYING
  Rule 1: shop__* (deny) is for other people.
  Rule 2: shop__order_create (ask) decides.
  Rule 3: shop__order_create (allow, 5/hour) matches too, but comes later.
Needs the approval of 2 of slack:U0LEAD, slack:U0LENA.
"
    );
    for (tool, person, room, words) in [
        (create, "slack:U0MEI", "slack:C0BUYING", ["is for other arguments", "Allowed."]),
        (create, "slack:U0MEI", "dm", ["is for other rooms", "Needs the approval of slack:U0MEI."]),
        (create, "slack:U0EVE", "dm", ["(deny) decides", "Not yet trained."]),
        (
            "shop__order_get",
            "slack:U0ZED",
            "dm",
            ["the tool's default decides", "[access] shuts out"],
        ),
    ] {
        assert_has!(explain(tool, few, person, room).await.stdout, words[0], words[1]);
    }
    for (tool, arguments, room, cause) in [
        ("shop__order_craete", few, "dm", "The nearest names are shop__order_create"),
        (create, "five", "dm", "not one JSON object"),
        (create, few, "buying", "buying"),
    ] {
        let refused = explain(tool, arguments, "slack:U0MEI", room).await;
        assert!(!refused.succeeded && refused.stderr.contains(cause), "{refused:#?}");
    }
    assert_eq!((world.shop.call_count(), world.model.requests().len()), (0, 0));
}
