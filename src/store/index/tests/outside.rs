//! Ranking on CapRetrieval, whose authors labelled the passages.

use serde_json::Value;

use super::*;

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
        let documents = Vec::from_iter(lines(language, "candidates.jsonl").iter().map(|passage| {
            Document::new(passage["id"].as_str().unwrap().into(), passage["text"].as_str().unwrap())
        }));
        for bench in empty_stores().await {
            bench.load(&documents).await;
            let mut shares = Vec::new();
            for query in lines(language, "queries.jsonl") {
                let labels = query["positives"].as_array().unwrap();
                let gain = |label: &Value| label["score"].as_u64().unwrap();
                let mut ideal = Vec::from_iter(labels.iter().map(gain));
                ideal.sort();
                if ideal.is_empty() {
                    continue;
                }
                let found = bench.found("dm", query["query"].as_str().unwrap()).await;
                let gains = found
                    .iter()
                    .map(|id| labels.iter().find(|label| label["id"] == *id).map_or(0, gain));
                shares.push(discounted(gains) / discounted(ideal.into_iter().rev()));
            }
            let ndcg = 100.0 * shares.iter().sum::<f64>() / shares.len() as f64;
            println!(
                "{language} on {}: nDCG@10 {ndcg:.1} over {} queries",
                bench.name,
                shares.len()
            );
            assert!(ndcg >= least);
        }
    }
}
