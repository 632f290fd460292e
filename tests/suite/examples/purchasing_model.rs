//! A scripted model for the procurement example's four agents. Each reply follows from the request
//! alone, so a request that is repeated after a crash gets the same one. Every figure that it gives
//! comes from a tool's result.

use serde_json::{Value, json};

use super::{capture, data};
use crate::rig::model::{ModelRequest, Role, Step, answers, calls};

pub const PREFER: &str = "I like pie charts";
pub const COMPARE: &str = "Compare suppliers for 500 M8 bolts";
pub const ORDER: &str = "Order them from the one you recommend";
pub const CHANGE: &str = "Make that 800";

const ITEM: &str = "M8 bolt";

pub fn reply(request: &ModelRequest) -> Step {
    let (brief, results) = (&request.messages[0].text, request.results());
    let has = |tool| request.tool_names().contains(&tool);
    match brief.contains("You are a subagent") {
        false => main_agent(request),
        true if has("chart") => analyst(brief, &results),
        true if has("erp__order_create") => buyer(brief, &results),
        true => researcher(brief, &results),
    }
}

fn main_agent(request: &ModelRequest) -> Step {
    let mut said = request.messages.iter().enumerate().filter(|(_, it)| it.role == Role::User);
    let known =
        |text: &str| [PREFER, COMPARE, ORDER, CHANGE].into_iter().find(|it| text.contains(it));
    let (at, message) = said.rfind(|(_, message)| known(&message.text).is_some()).unwrap();
    let since = request.messages[at..].iter().filter(|message| message.role == Role::Tool);
    let results: Vec<_> = since.map(|message| message.text.as_str()).collect();

    match (known(&message.text).unwrap(), &results[..]) {
        (PREFER, []) => calls(
            "memory",
            json!({"action": "add", "target": "settings", "content": "chart_type: pie"}),
        ),
        (PREFER, _) => answers("Noted."),
        (COMPARE, []) => calls("erp__supplier_list", json!({})),
        (COMPARE, [suppliers]) => {
            let suppliers = data(suppliers).unwrap();
            let task =
                |name| json!({"agent": "researcher", "goal": format!("Get a quote from {name}.")});
            delegate(suppliers.as_object().unwrap().keys().map(task).collect())
        }
        (COMPARE, [_, research]) => delegate(vec![
            json!({"agent": "analyst", "goal": "Compare the quotes.", "context": reports(research)}),
        ]),
        (ORDER, []) => {
            let earlier = request.texts(Role::Assistant).concat();
            let goal =
                format!("Order 500 from {}.", capture(r"I recommend ([A-Za-z ]+) at", &earlier));
            delegate(vec![json!({"agent": "buyer", "goal": goal})])
        }
        (CHANGE, []) => {
            delegate(vec![json!({"agent": "buyer", "goal": "Change the order to 800."})])
        }
        (_, results) => answers(reports(results.last().unwrap())),
    }
}

fn delegate(tasks: Vec<Value>) -> Step {
    calls("delegate_task", json!({"tasks": tasks}))
}

fn reports(result: &str) -> String {
    let reports = data(result).expect(result);
    let answer = |report: &Value| report["answer"].as_str().expect(result).to_owned();
    reports.as_array().unwrap().iter().map(answer).collect::<Vec<_>>().join("\n")
}

fn quote(supplier: &str) -> Step {
    calls("erp__supplier_quote", json!({"supplier": supplier, "item": ITEM, "quantity": 500}))
}

fn researcher(brief: &str, results: &[&str]) -> Step {
    let [result] = results else { return quote(capture(r"Get a quote from ([A-Za-z ]+)", brief)) };
    let quote = data(result).expect(result);
    answers(format!(
        "{} asks {} EUR, late {} of {}",
        quote["supplier"].as_str().unwrap(),
        quote["total_eur"],
        quote["late_deliveries"],
        quote["past_deliveries"],
    ))
}

fn analyst(brief: &str, results: &[&str]) -> Step {
    let line =
        regex::Regex::new(r"([A-Z][A-Za-z ]+) asks ([0-9.]+) EUR, late ([0-9]+) of ([0-9]+)")
            .unwrap();
    let offers = line.captures_iter(brief).map(|found| {
        let (_, [name, figures @ ..]) = found.extract::<4>();
        let [total, late, past] = figures.map(|figure| figure.parse::<f64>().unwrap());
        (name, total, late / past)
    });
    let offers: Vec<_> = offers.collect();
    if results.is_empty() {
        let (labels, totals): (Vec<_>, Vec<_>) = offers.iter().map(|it| (it.0, it.1)).unzip();
        let kind = if brief.contains("chart_type: pie") { "pie" } else { "bar" };
        let title = "500 M8 bolts, with shipping";
        return calls(
            "chart",
            json!({"type": kind, "title": title, "unit": "EUR", "labels": labels, "series": [{"values": totals}]}),
        );
    }
    let reliable = offers.iter().filter(|(_, _, late)| *late <= 0.2);
    let (name, total, _) = reliable.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    answers(format!("I recommend {name} at {total} EUR."))
}

fn buyer(brief: &str, results: &[&str]) -> Step {
    let is_change = brief.contains("Change the order to 800");
    let supplier = || capture(r"Order 500 from ([A-Za-z ]+)", brief);
    let results: Vec<_> = results.iter().map(|result| data(result)).collect();
    let order = match &results[..] {
        [] if is_change => return calls("erp__order_list", json!({})),
        [] => return quote(supplier()),
        [Some(list)] if is_change => {
            let id = &list["orders"][0]["id"];
            return calls("erp__order_change", json!({"order_id": id, "quantity": 800}));
        }
        // It was not told the site or the cost centre.
        [Some(quote)] => {
            let price = &quote["unit_price"];
            return calls(
                "erp__order_create",
                json!({"supplier": supplier(), "item": ITEM, "quantity": 500, "unit_price": price}),
            );
        }
        [_, Some(order)] => order,
        // A person's word that it was done stands in for the result.
        [_, None] => return calls("erp__order_list", json!({})),
        [_, None, Some(list)] => &list["orders"][0],
        _ => panic!("the buyer cannot go on from {results:?}"),
    };
    let total = order["total_eur"].as_f64().unwrap();
    answers(format!(
        "Order {} stands at {} pieces for {total} EUR.",
        order["id"], order["quantity"]
    ))
}
