//! Tests keyword ranking on the CapRetrieval data set, whose authors labelled the passages.

use serde_json::Value;

use crate::rig::{Engine, WAIT_TIMEOUT, World, bot::finish_within};

fn lines(language: &str, file: &str) -> Vec<Value> {
    let folder = std::env::var("TEAMHAND_OUTSIDE_DATA").unwrap();
    let text = std::fs::read_to_string(format!("{folder}/retrieval/{language}/{file}")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn discounted(gains: impl Iterator<Item = u64>) -> f64 {
    gains.take(10).zip(2..).map(|(gain, rank)| gain as f64 / f64::from(rank).log2()).sum()
}

#[tokio::test]
#[ignore = "needs TEAMHAND_OUTSIDE_DATA"]
async fn keywords_rank_better_than_the_published_bm25() {
    for (language, least) in [("zh", 76.0), ("en", 70.0)] {
        for engine in [Engine::Sqlite, Engine::Postgres] {
            let (world, text) =
                (World::on(engine).await, |it: &Value| it.as_str().unwrap().to_owned());
            for passage in lines(language, "candidates.jsonl") {
                world.write(&format!("docs/{}.txt", text(&passage["id"])), text(&passage["text"]));
            }
            // Thousands of commits, beside all the other tests.
            let adding = world.command(&["knowledge", "add", "docs"]);
            assert!(finish_within(WAIT_TIMEOUT * 4, adding, "").await.succeeded);
            let mut queries = lines(language, "queries.jsonl");
            queries.retain(|query| query["positives"] != serde_json::json!([]));
            let input = String::from_iter(queries.iter().map(|it| text(&it["query"]) + "\n"));
            let found = world.run(&["knowledge", "search", "--json", "-"], &input).await.stdout;
            let share = |(query, hits): (&Value, &str)| {
                let labels = query["positives"].as_array().unwrap();
                let gain = |label: &Value| label["score"].as_u64().unwrap();
                let mut ideal = Vec::from_iter(labels.iter().map(gain));
                ideal.sort();
                let gains =
                    serde_json::from_str::<Vec<Value>>(hits).unwrap().into_iter().map(|hit| {
                        let is_it = |label: &&Value| {
                            text(&hit["source"]).ends_with(&format!("/{}.txt", text(&label["id"])))
                        };
                        labels.iter().find(is_it).map_or(0, gain)
                    });
                discounted(gains) / discounted(ideal.into_iter().rev())
            };
            let ndcg = 100.0 * queries.iter().zip(found.lines()).map(share).sum::<f64>()
                / queries.len() as f64;
            assert!(ndcg >= least, "{language} on {engine:?}: nDCG@10 is {ndcg:.1}");
        }
    }
}
