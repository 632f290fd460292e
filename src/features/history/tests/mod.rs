//! Tests of the keyword index that a conversation cannot show, on both databases.
#![allow(clippy::unwrap_used)]

mod measure;

use std::collections::{BTreeMap, BTreeSet};

use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;
use teamhand_protocol::{ChannelId, Place, Platform, RoomId, RoomKind, WorkspaceId};

use super::{storage, *};
use crate::{
    domain::RunId,
    store::{
        Audience, Corpus, IndexedText, SEGMENT_SLOTS, Sql, inbox,
        index::{SearchHit, queries},
        tests::{TestStore, empty_stores},
    },
};

fn person(name: &str) -> PersonId {
    format!("slack:{name}").parse().unwrap()
}

/// The channel `dm` is a DM.
fn place(channel: &str) -> Place {
    Place {
        platform: Platform::chat("slack"),
        workspace: WorkspaceId::new("team"),
        channel: ChannelId::new(channel),
        thread: None,
        kind: if channel == "dm" { RoomKind::Direct } else { RoomKind::Group },
    }
}

impl TestStore {
    async fn audience(&self, who: &str, channel: &str) -> Audience {
        Audience::of(&self.store, &person(who), &place(channel)).await.unwrap()
    }

    async fn remember(&self, who: &str, room: &RoomId, entries: &[(&str, &str)]) {
        let mut tx = self.store.begin().await.unwrap();
        for (reference, text) in entries {
            queries::index(&mut tx, Corpus::Memory, &person(who), room, reference, text)
                .await
                .unwrap();
        }
        tx.commit().await.unwrap();
    }

    /// Puts new documents in Mei's DM.
    async fn load(&self, documents: &[IndexedText]) {
        let mut tx = self.store.begin().await.unwrap();
        queries::index_new(&mut tx, Corpus::Memory, &person("mei"), &place("dm").room(), documents)
            .await
            .unwrap();
        tx.commit().await.unwrap();
    }

    /// Journals the texts as questions and answers by turns, and gives the first one's run.
    async fn converse(&self, channel: &str, texts: &[String]) -> RunId {
        let mut tx = self.store.begin().await.unwrap();
        let session = inbox::session(&mut tx, &person("mei"), &place(channel)).await.unwrap();
        let extend = Sql::write(
            "UPDATE sessions SET last_seq = last_seq + $2 WHERE id = $1
            RETURNING last_seq - $2 + 1 AS first",
        );
        let row = extend.int(session.id.0).int(texts.len() as i64).row(tx.on()).await.unwrap();
        let first = row.unwrap().int("first").unwrap();
        for (nth, text) in (0..).zip(texts) {
            let event = match nth % 2 {
                0 => json!({
                    "type": "said", "by": {"id": session.owner, "name": "Mei"}, "text": text,
                    "at": jiff::Timestamp::now(), "plan_first": false, "context": "", "images": [],
                }),
                _ => json!({
                    "type": "model_replied", "model": "model", "message": {"text": text},
                    "usage": teamhand_llm::Usage::default(), "worked_ms": 1,
                }),
            };
            Sql::write("INSERT INTO journal (session_id, seq, owner, room, run_id, kind, event, version, created_at)
                VALUES ($1, $2, $3, $4, $5, $6, $7, 1, NOW_MS)")
            .int(session.id.0)
            .int(first + nth)
            .text(&session.owner)
            .text(session.place.room())
            .text(format!("{channel}{}", first + nth / 2 * 2))
            .text(event["type"].as_str().unwrap())
            .text(event)
            .run(tx.on())
            .await
            .unwrap();
        }
        tx.commit().await.unwrap();
        RunId::new(format!("{channel}{first}"))
    }

    async fn recall(&self, who: &str, channel: &str, query: &str) -> Vec<SearchHit> {
        let audience = self.audience(who, channel).await;
        queries::search(&self.store, Corpus::Memory, &audience, query, 10).await.unwrap()
    }

    async fn found(&self, channel: &str, query: &str) -> Vec<String> {
        self.recall("mei", channel, query).await.into_iter().map(|hit| hit.reference).collect()
    }

    async fn terms(&self) -> BTreeSet<String> {
        let select =
            Sql::read("SELECT term FROM search_postings UNION SELECT terms FROM search_documents");
        let rows = select.rows(self.store.on()).await.unwrap();
        rows.iter().flat_map(|row| row.text("term").unwrap().split(' ')).map(Into::into).collect()
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn words_are_found_in_other_forms_and_identifiers_whole() {
    for bench in empty_stores().await {
        let entries = [
            ("42", "the log says net.ERR_CONN_42 again, and then it stops for good"),
            ("43", "42 times ERR_CONN_43"),
            ("deploy", "She deployed the \"services\"\\\0"),
            ("采购", "下周给ＡＣＭＥ发采购订单"),
            ("购物", "单位旁边采光好的购物中心"),
            ("empty", "?!"),
        ];
        bench.remember("mei", &place("dm").room(), &entries).await;
        assert_eq!(bench.found("dm", "err_conn_42").await, ["42", "43"]);
        assert_eq!(bench.found("dm", "is the service deploying?").await, ["deploy"]);
        assert_eq!(bench.found("dm", "采购单").await, ["采购", "购物"]);
        assert_eq!(bench.found("dm", "acme").await, ["采购"]);
        assert_eq!(bench.found("dm", "and then").await, ["42"]);
        assert_eq!(bench.found("dm", "' \" \0 %").await, [""; 0]);

        let filler = String::from_iter((0..200).map(|n| format!("word{n} ")));
        assert_eq!(bench.found("dm", &format!("{filler} ERR_CONN_43 {filler}")).await[0], "43");
        assert_eq!(bench.found("dm", &format!("{filler} who deployed?")).await, ["deploy"]);

        let coverage = async |query| bench.recall("mei", "dm", query).await[0].coverage;
        assert!(coverage("what was deployed?").await > 0.99);
        assert!((coverage("deploy tomorrow").await - 0.5).abs() < 0.01);
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn what_is_outside_the_audience_is_not_found_and_moves_no_score() {
    for bench in empty_stores().await {
        bench.remember("mei", &place("ops").room(), &[("ops", "the merger is in May")]).await;
        bench.remember("mei", &RoomId::new("*"), &[("all", "I like May")]).await;
        let before = bench.recall("mei", "ops", "merger may").await;
        assert_eq!(before.len(), 2);

        bench.remember("mei", &place("dm").room(), &[("dm", "merger with Acme")]).await;
        bench.remember("omar", &place("ops").room(), &[("omar", "merger")]).await;
        bench.remember("omar", &RoomId::new("*"), &[("omar's", "merger")]).await;
        assert_eq!(bench.recall("mei", "ops", "merger may").await.len(), 2);
        for (now, then) in bench.recall("mei", "ops", "merger may").await.iter().zip(before) {
            assert!((now.score - then.score).abs() < 1e-9);
        }
        assert_eq!(bench.found("dm", "merger").await, ["dm", "ops"]);
        assert_eq!(bench.found("sales", "merger may").await, ["all"]);
        let audience = bench.audience("mei", "dm").await;
        assert_eq!(
            queries::search(&bench.store, Corpus::History, &audience, "merger", 9).await.unwrap(),
            []
        );

        let mut tx = bench.store.begin().await.unwrap();
        queries::unindex_owner(&mut tx, &person("mei")).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(Vec::from_iter(bench.terms().await), ["merger"]);
        assert_eq!(bench.recall("omar", "ops", "merger").await.len(), 2);
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn any_changes_leave_the_index_as_if_only_what_remains_had_been_added() {
    for bench in empty_stores().await {
        let (mut random, mut remaining) = (StdRng::seed_from_u64(7), BTreeMap::new());
        let mut tx = bench.store.begin().await.unwrap();
        for _ in 0..150 {
            let reference = random.random_range(..10u8).to_string();
            let room = place(["dm", "ops"][random.random_range(..2usize)]).room();
            let words = (0..random.random_range(..8u8)).map(|_| random.random_range(..60u8));
            let text = String::from_iter(words.map(|word| format!("w{word} ")));
            if random.random_bool(0.3) {
                queries::unindex(&mut tx, Corpus::Memory, &[&reference]).await.unwrap();
                remaining.remove(&reference);
            } else {
                queries::index(&mut tx, Corpus::Memory, &person("mei"), &room, &reference, &text)
                    .await
                    .unwrap();
                remaining.insert(reference, text);
            }
        }
        tx.commit().await.unwrap();
        let words = remaining.values().flat_map(|text| text.split_whitespace());
        let mut terms = bench.terms().await;
        terms.remove("");
        assert_eq!(terms, words.map(Into::into).collect());

        for (reference, text) in &remaining {
            bench.remember("omar", &place("dm").room(), &[(&format!("+{reference}"), text)]).await;
        }
        for term in terms {
            let scores = async |who| {
                let hits = bench.recall(who, "dm", &term).await.into_iter();
                BTreeMap::from_iter(hits.map(|hit| (hit.reference.replace('+', ""), hit.score)))
            };
            assert_eq!(scores("mei").await, scores("omar").await);
        }
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn a_full_segment_is_followed_by_another_and_of_equals_the_later_comes_first() {
    for bench in empty_stores().await {
        let text = |n: usize| {
            if [0, SEGMENT_SLOTS - 1, SEGMENT_SLOTS].contains(&n) { "rare" } else { "common" }
        };
        bench
            .load(&Vec::from_iter(
                (0..=SEGMENT_SLOTS).map(|n| IndexedText::new(n.to_string(), text(n))),
            ))
            .await;
        assert_eq!(bench.found("dm", "rare").await, ["4096", "4095", "0"]);
        assert_eq!(bench.found("dm", "rare common").await[2..5], ["0", "4094", "4093"]);
    }
}

#[tokio::test]
#[cfg_attr(not(feature = "services"), ignore = "needs Postgres; run scripts/test")]
async fn a_long_history_is_indexed_once_and_its_old_part_is_forgotten_in_batches() {
    for bench in empty_stores().await {
        let (store, audience) = (&bench.store, bench.audience("mei", "dm").await);
        bench.converse("dm", &Vec::from_iter((0..452).map(|n| format!("both w{n}")))).await;
        let catch_up = || storage::catch_up_on_history(store, &audience, None);
        let (one, other) = tokio::join!(catch_up(), catch_up());
        assert!(one.unwrap() && other.unwrap());
        let search = async |query| {
            queries::search(store, Corpus::History, &audience, query, 999).await.unwrap()
        };
        assert_eq!(search("both").await.len(), 452);

        Sql::write("UPDATE history SET created_at = seq").run(store.on()).await.unwrap();
        for batch in [200, 200, 50, 0] {
            assert_eq!(storage::delete_history_before(store, 451).await.unwrap(), batch);
        }
        assert!(!storage::index_history(store, 0).await.unwrap());
        assert_eq!(Vec::from_iter(bench.terms().await), ["both", "w450", "w451"]);
        assert_eq!(search("both").await.len(), 2);
    }
}
